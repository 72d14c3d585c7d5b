"""Trains SARA-GAN, or a method that it is compared with, then scores and exports it. The same command resumes."""

from recon_tf.training.job import run_command

if __name__ == "__main__":
    run_command("sara_gan_tf", __doc__)
