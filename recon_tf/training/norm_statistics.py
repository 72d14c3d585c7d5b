"""Batch norm's statistics for inference, measured on given inputs (Ioffe and Szegedy, 2015, algorithm 2)."""

import collections
from collections.abc import Iterable

import keras
import numpy as np
from keras import ops

from recon_tf.nn.layers import Unit, sublayers
from recon_tf.physics.complex import Tensor


def refit(network: keras.Model, batches: Iterable[Tensor]) -> None:
    """Replaces each norm's moving averages with the mean and variance of its input over all `batches`."""
    units = [layer for layer in sublayers(network) if isinstance(layer, Unit) and layer.norm]
    if not units:
        return
    seen = collections.defaultdict(list)

    def measuring(norm: keras.layers.BatchNormalization, x: Tensor) -> Tensor:
        exact = ops.cast(x, "float32")
        mean, variance = ops.moments(exact, list(range(len(x.shape) - 1)))
        seen[norm].append((mean, variance))
        normed = ops.batch_normalization(exact, mean, variance, -1, norm.beta, norm.gamma, norm.epsilon)
        return ops.cast(normed, x.dtype)

    usual = [unit.train_norm for unit in units]
    try:
        for unit in units:
            unit.train_norm = measuring
        for batch in batches:
            network(batch, training=True)
    finally:
        for unit, train_norm in zip(units, usual, strict=True):
            unit.train_norm = train_norm
    for norm, moments in seen.items():
        means, variances = np.swapaxes(moments, 0, 1)
        norm.moving_mean.assign(means.mean(0))
        norm.moving_variance.assign(variances.mean(0) + means.var(0))
