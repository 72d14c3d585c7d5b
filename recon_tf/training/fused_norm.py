"""Batch norm in training as TensorFlow's single kernel. Keras spells it out in dozens of operations."""

import keras
import tensorflow as tf

from recon_tf.physics.complex import Tensor


def fused_batch_norm(layer: keras.layers.BatchNormalization, x: Tensor) -> Tensor:
    """`layer(x, training=True)` on one replica, for `(slice, row, column, channel)` or `(node, channel)`."""
    images = x if len(x.shape) == 4 else tf.reshape(x, (1, -1, 1, x.shape[-1]))
    result, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        images, layer.gamma.value, layer.beta.value, epsilon=layer.epsilon
    )
    count = tf.cast(tf.size(x) // x.shape[-1], tf.float32)
    variance *= (count - 1) / count  # the kernel reports the sample variance, and Keras keeps the population's
    for average, value in ((layer.moving_mean.value, mean), (layer.moving_variance.value, variance)):
        average.assign_add((1 - layer.momentum) * (tf.stop_gradient(value) - average))
    return result if images is x else tf.reshape(result, (-1, x.shape[-1]))
