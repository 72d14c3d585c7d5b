"""DAGAN (Yang et al., 2018), with the layers and settings of its published code."""

import keras
from keras import ops

from recon_tf.nn.discriminator import Discriminator
from recon_tf.nn.layers import Network, Unit, conv, crop_like, leaky_relu
from recon_tf.physics.complex import Tensor
from recon_tf.training.optimizers import FusedAdam
from sara_gan_tf.generator import refine
from sara_gan_tf.learner import ContentLearner

# In multiples of the first layer's width.
_ENCODER, _DECODER = (1, 2, 4, 8, 8, 8, 8, 8), (8, 16, 16, 16, 4, 2, 1, 1)
_HALVING_EPOCHS = 5


class Generator(Network):
    """A U-Net of eight steps down and eight up, whose output refines its input."""

    def __init__(self, width: int = 64) -> None:
        super().__init__("generator")

        def unit(name: str, multiple: int, norm: bool, up: bool) -> Unit:
            linear = conv(multiple * width, 4, 2, up, kernel_initializer=keras.initializers.TruncatedNormal(0, 0.01))
            gamma = keras.initializers.RandomNormal(1, 0.02)
            return Unit(linear, name, norm, activation=ops.relu if up else leaky_relu, gamma=gamma)

        self.encoder = [unit(f"down{n}", multiple, 1 < n < 8, False) for n, multiple in enumerate(_ENCODER, 1)]
        self.decoder = [unit(f"up{n}", multiple, True, True) for n, multiple in enumerate(_DECODER, 1)]
        self.last = Unit(conv(1, 1, kernel_initializer=keras.initializers.TruncatedNormal(0, 0.02)), "last")

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Zero-filled `(slice, row, column, 1)` magnitudes in [0, 1] to reconstructions, at any size."""
        skips = [2 * images - 1]
        for unit in self.encoder:
            skips.append(unit(skips[-1], training=training))
        x = skips.pop()
        for unit in self.decoder:
            skip = skips.pop()
            x = crop_like(unit(x, training=training), skip)
            x = ops.concatenate([x, skip], axis=-1) if skips else x
        return refine(images, ops.tanh(ops.cast(self.last(x, training=training), "float32")))


class DaganLearner(ContentLearner):
    """Cross-entropy against the 11-layer discriminator; the rate halves every five epochs."""

    degrees = 10.0
    patience = 10

    def make_discriminator(self) -> keras.Model:
        """Without spectral normalisation."""
        return Discriminator(self.settings.discriminator_width, spectral=False)

    def make_optimizer(self, name: str, network: keras.Model) -> keras.Optimizer:
        """Adam at one rate for both networks."""
        return FusedAdam(self.settings.learning_rate, beta_1=0.5)

    def paper_rate(self, step: int) -> float:
        """Halved every five epochs."""
        return 0.5 ** (step // self.steps_per_epoch // _HALVING_EPOCHS)
