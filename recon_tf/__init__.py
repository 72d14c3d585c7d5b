"""What all models share: physics, training, evaluation and export. TensorFlow is imported on first need."""

from recon_tf.methods.base import Reconstructor, load

__all__ = ["Reconstructor", "load"]
