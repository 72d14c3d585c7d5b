"""SARA-GAN's generator. The paper gives the counts of layers; kernels, widths, norms and skips are inferred."""

from typing import Any

import keras
from keras import ops

from recon_tf.nn.layers import Block, Network, Unit, conv, crop_like, pad_to_multiple, prelu
from recon_tf.physics.complex import Tensor
from sara_gan_tf.attention import SelfAttention


def _unit(name: str, filters: int, size: int, stride: int, spectral: bool, **kwargs: Any) -> Unit:
    norm, transposed = kwargs.pop("norm", True), kwargs.pop("transposed", False)
    start = keras.initializers.TruncatedNormal(stddev=0.02)
    linear = conv(filters, size, stride, transposed, use_bias=not norm, kernel_initializer=start)
    return Unit(linear, name, norm=norm, spectral=spectral, **kwargs)


class ResidualBlock(Block):
    """Two 3x3 convolutions, added to their input."""

    def __init__(self, width: int, spectral: bool, name: str) -> None:
        super().__init__(name=name)
        self.first = _unit("first", width, 3, 1, spectral, activation=prelu())
        self.second = _unit("second", width, 3, 1, spectral, gamma=keras.initializers.Constant(0.1))

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        """Keeps the shape."""
        return x + self.second(self.first(x, training=training), training=training)


def refine(images: Tensor, change: Tensor) -> Tensor:
    """Adds a change made on the papers' [-1, 1] scale to images in [0, 1], and clips."""
    return ops.clip(images + ops.cast(crop_like(change, images), "float32") / 2, 0.0, 1.0)


class Generator(Network):
    """Three steps down, residual blocks, self-attention and three steps up, with skips.

    A learned gain on the output starts at zero. It is our addition: spectral normalisation would cancel a small
    initial kernel, and the untrained network would be far from the identity.
    """

    def __init__(self, width: int = 64, blocks: int = 7, attention: bool = True, spectral: bool = True) -> None:
        super().__init__("generator")
        self.down = [
            _unit(f"down{n + 1}", width * 2**n, 4, 2, spectral, norm=n > 0, activation=prelu()) for n in range(3)
        ]
        self.blocks = [ResidualBlock(4 * width, spectral, f"block{n + 1}") for n in range(blocks)]
        self.attention = SelfAttention(4 * width, spectral) if attention else None
        self.up = [
            _unit(f"up{n}", width * (3 - n), 4, 2, spectral, transposed=True, activation=prelu()) for n in (1, 2)
        ]
        self.last = _unit("up3", 1, 4, 2, spectral, norm=False, transposed=True)

    def build(self, shape: Any) -> None:
        """Makes the output gain."""
        self.gain = self.add_weight((), "zeros", name="gain", autocast=False)

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Zero-filled `(slice, row, column, 1)` magnitudes in [0, 1] to reconstructions, at any size."""
        x, skips = 2 * pad_to_multiple(images, 8) - 1, []
        for unit in self.down:
            x = unit(x, training=training)
            skips.append(x)
        for block in self.blocks:
            x = block(x, training=training)
        if self.attention:
            x = self.attention(x, training=training)
        for unit in (*self.up, self.last):
            x = unit(x + skips.pop(), training=training)
        return refine(images, ops.tanh(self.gain * ops.cast(x, "float32")))
