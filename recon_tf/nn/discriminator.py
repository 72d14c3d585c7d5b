"""DAGAN's 11-layer discriminator, which SARA-GAN and nPIDD-GAN are inferred to share, and the plain GAN loss."""

import keras
from keras import layers, ops

from recon_tf.nn.layers import Network, Unit, conv, leaky_relu
from recon_tf.physics.complex import Tensor


class Discriminator(Network):
    """Six strided convolutions, two 1x1, a three-layer residual branch, and a dense layer to one logit."""

    def __init__(
        self, width: int = 64, spectral: bool = True, norm: bool = True, size: int = 4, name: str = "discriminator"
    ) -> None:
        super().__init__(name)

        def start(mean: float = 0.0) -> keras.Initializer:
            return keras.initializers.RandomNormal(mean, 0.02)

        def unit(number: int, multiple: int, size: int, stride: int = 1, active: bool = True) -> Unit:
            normed = norm and number > 1
            linear = conv(multiple * width, size, stride, use_bias=not normed, kernel_initializer=start())
            return Unit(linear, f"layer{number}", normed, spectral, leaky_relu if active else None, start(1.0))

        self.trunk = [*(unit(n + 1, 2**n, size, 2) for n in range(6)), unit(7, 16, 1), unit(8, 8, 1, active=False)]
        self.branch = [unit(9, 2, 1), unit(10, 2, 3), unit(11, 8, 3, active=False)]
        self.head = Unit(layers.Dense(1, kernel_initializer=start()), "head", spectral=spectral)

    def call(self, images: Tensor, training: bool = False, parts: int = 1) -> Tensor:
        """`(slice, row, column, 1)` images in [0, 1] to `(slice, 1)` logits."""
        x = 2 * images - 1
        for unit in self.trunk:
            x = unit(x, training=training, parts=parts)
        branch = x
        for unit in self.branch:
            branch = unit(branch, training=training, parts=parts)
        return self.head(ops.reshape(leaky_relu(x + branch), (x.shape[0], -1)), training=training)


def cross_entropy(logits: Tensor, real: bool) -> Tensor:
    """The mean cross-entropy of logits against the label "real" or "generated"."""
    return ops.mean(ops.softplus(-logits if real else logits))
