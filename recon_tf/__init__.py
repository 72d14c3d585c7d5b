"""What all models share: physics, training, evaluation and export. TensorFlow is imported on first need."""

from recon_tf.inference.job import reconstruct_file
from recon_tf.inference.reconstruction import Reconstruction
from recon_tf.methods.base import Reconstructor
from recon_tf.registry import load

__all__ = ["Reconstruction", "Reconstructor", "load", "reconstruct_file"]
