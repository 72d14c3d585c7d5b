"""Shipped weights, in `pretrained/`. Runs started from a checkout also land here, ignored by git."""
