"""Trains a cascade, then scores and exports it. The same command resumes."""

from recon_tf.training.job import run_command

if __name__ == "__main__":
    run_command("recon_tf", __doc__)
