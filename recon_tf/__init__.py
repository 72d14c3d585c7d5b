"""What all models share: physics, training, evaluation and export. TensorFlow is imported on first need."""

from recon_tf.evaluation.job import compare
from recon_tf.inference.job import reconstruct_file
from recon_tf.inference.reconstruction import Reconstruction
from recon_tf.methods.base import Reconstructor
from recon_tf.plugins import register
from recon_tf.registry import load
from recon_tf.training.job import train_model

__all__ = ["Reconstruction", "Reconstructor", "compare", "load", "reconstruct_file", "register", "train_model"]
