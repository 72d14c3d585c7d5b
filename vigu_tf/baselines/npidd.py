"""A reconstruction of nPIDD-GAN (Huang et al., 2022), whose layers are unpublished.

It follows the outline (a residual U-Net, frequency channel attention, image and edge discriminators), with widths
chosen to match the MACs that the ViGU paper lists. Its scores are not the original's.
"""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from recon_tf.nn.discriminator import Discriminator, cross_entropy
from recon_tf.nn.layers import Block, Composite, Network, Unit, conv, crop_like, leaky_relu, pad_to_multiple
from recon_tf.physics.complex import Tensor
from recon_tf.training.learner import Batch
from recon_tf.training.optimizers import FusedAdam
from vigu_tf.learner import ViguLearner

_FREQUENCIES = ((0, 0), (0, 1), (1, 0), (1, 1))
_JUDGE_WEIGHTS = (0.6, 0.4)  # image, edges
_HALVING_EPOCHS = 5


def edges(images: Tensor) -> Tensor:
    """Half the sum of the absolute Sobel responses of images clipped to [0, 1]."""
    sobel = np.outer([1, 2, 1], [1, 0, -1])
    kernel = np.stack([sobel, sobel.T], axis=-1)[:, :, None].astype(np.float32)
    return ops.mean(ops.abs(ops.conv(ops.clip(images, 0.0, 1.0), kernel, padding="same")), axis=-1, keepdims=True)


class FrequencyAttention(Composite):
    """Channel attention that sums each quarter of the channels against its own 2-D cosine (Qin et al., 2021)."""

    def __init__(self, width: int, name: str = "attention") -> None:
        super().__init__(name=name)
        self.squeeze = layers.Dense(max(1, width // 16), "relu", name="squeeze")
        self.excite = layers.Dense(width, "sigmoid", name="excite")

    def call(self, x: Tensor) -> Tensor:
        """Scales each channel."""
        orders = np.repeat(np.array(_FREQUENCIES, np.float32), x.shape[-1] // len(_FREQUENCIES), axis=0)
        row, column = (
            ops.cos(
                math.pi
                * orders[:, axis]
                * ((ops.cast(ops.arange(size), "float32") + 0.5) / ops.cast(size, "float32"))[:, None]
            )
            for axis, size in enumerate(ops.shape(x)[1:3])
        )
        spectrum = ops.mean(x * ops.cast(row[:, None] * column[None], x.dtype), axis=(1, 2))
        return x * self.excite(self.squeeze(spectrum))[:, None, None]


class Step(Block):
    """A stride-2 convolution, attention and a residual block, with a shortcut round all three."""

    def __init__(self, width: int, up: bool, name: str) -> None:
        super().__init__(name=name)
        self.resize = Unit(conv(width, 3, 2, up), "resize", True, activation=leaky_relu)
        self.attention = FrequencyAttention(width)
        self.first = Unit(conv(width, 3), "first", True, activation=leaky_relu)
        self.second, self.shortcut = Unit(conv(width, 3), "second", True), Unit(conv(width, 2, 2, up), "shortcut")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        """Halves or doubles the grid."""
        main = self.attention(self.resize(x, training=training))
        main += self.second(self.first(main, training=training), training=training)
        return main + self.shortcut(x, training=training)


class Generator(Network):
    """Four steps down and four up, with added skips and the input added to the output."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__("generator")
        self.first = Unit(conv(widths[0], 3), "first", activation=leaky_relu)
        self.down = [Step(width, False, f"down{n}") for n, width in enumerate(widths[1:], 1)]
        self.up = [Step(width, True, f"up{n}") for n, width in enumerate(widths[-2::-1], 1)]
        self.last = Unit(conv(1, 3, kernel_initializer="zeros"), "last")

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Zero-filled `(slice, row, column, 1)` magnitudes in [0, 1] to reconstructions, at any size."""
        skips = [self.first(pad_to_multiple(images, 16), training=training)]
        for step in self.down:
            skips.append(step(skips[-1], training=training))
        x = skips.pop()
        for step in self.up:
            x = step(x, training=training) + skips.pop()
        return images + ops.cast(crop_like(self.last(x, training=training), images), "float32")


class DualDiscriminator(Network):
    """One discriminator for the image and one for its edges."""

    def __init__(self, width: int) -> None:
        super().__init__("discriminator")
        self.image, self.edge = (Discriminator(width, False, size=3, name=name) for name in ("image", "edge"))

    def call(self, images: Tensor, training: bool = False, parts: int = 1) -> Tensor:
        """`(slice, 2)` logits."""
        views = ((self.image, images), (self.edge, edges(images)))
        return ops.concatenate([judge(view, training=training, parts=parts) for judge, view in views], axis=1)


def _weighted(logits: Tensor, real: bool) -> Tensor:
    return sum(weight * cross_entropy(logits[:, n], real) for n, weight in enumerate(_JUDGE_WEIGHTS))


class NpiddLearner(ViguLearner):
    """ViGU's content losses, with both discriminators."""

    def make_discriminator(self) -> keras.Model:
        """Both discriminators, as one network."""
        return DualDiscriminator(self.settings.discriminator_width)

    def make_optimizer(self, name: str, network: keras.Model) -> keras.Optimizer:
        """Adam at one rate for all networks."""
        return FusedAdam(self.settings.learning_rate, beta_1=0.5)

    def paper_rate(self, step: int) -> float:
        """Halved every five epochs."""
        return 0.5 ** (step // self.steps_per_epoch // _HALVING_EPOCHS)

    def discriminator_loss(self, reference: Tensor, result: Tensor, batch: Batch) -> Tensor:
        """Cross-entropy, weighted between image and edges."""
        real, generated = self.logits(reference, result)
        return _weighted(real, True) + _weighted(generated, False)

    def adversarial_loss(self, reference: Tensor, result: Tensor) -> Tensor:
        """Cross-entropy against "real", weighted likewise."""
        return _weighted(self.logits(result)[0], True)
