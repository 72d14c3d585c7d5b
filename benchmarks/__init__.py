"""Benchmarks. They are not installed with the package; run them from a checkout with `python -m`."""
