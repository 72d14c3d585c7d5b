"""Trains miniatures of SARA-GAN and ViGU for a few steps, in one process. They only stand in for the real models."""

import recon_tf

SHORT = {"tiny": True, "max_steps": 3, "val_slices": 1, "adversarial_weight": 0, "perceptual_weight": 0}

for model in ("sara_gan", "vigu4"):
    for acceleration in (4, 8):
        folder = f"runs/{model}_{acceleration}x"
        recon_tf.train_model(model, size=128, acceleration=acceleration, acs=12, run_dir=folder, **SHORT)
        print(f"{folder}: a miniature {model}, trained for {SHORT['max_steps']} steps")
