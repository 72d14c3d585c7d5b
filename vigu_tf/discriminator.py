"""ViGU-GAN's U-Net discriminator, with the layers of the first author's other published work."""

import keras
from keras import ops

from recon_tf.nn.layers import Network, Unit, conv, leaky_relu, pad_to_multiple
from recon_tf.physics.complex import Tensor


class UNetDiscriminator(Network):
    """Three steps down and three up, spectrally normalised, to one logit per pixel."""

    def __init__(self, width: int = 64) -> None:
        super().__init__("discriminator")

        def unit(name: str, filters: int, size: int = 3, stride: int = 1, inner: bool = True) -> Unit:
            linear = conv(
                filters, size, stride, use_bias=not inner, kernel_initializer=keras.initializers.Orthogonal(0.2)
            )
            return Unit(linear, name, spectral=inner, activation=None if name == "last" else leaky_relu)

        self.down = [unit("first", width, inner=False), *(unit(f"down{n}", width * 2**n, 4, 2) for n in (1, 2, 3))]
        self.up = [unit(f"up{n}", width * 2 ** (3 - n)) for n in (1, 2, 3)]
        self.head = [unit("head1", width), unit("head2", width), unit("last", 1, inner=False)]

    def call(self, images: Tensor, training: bool = False, parts: int = 1) -> Tensor:
        """`(slice, row, column, 1)` images to logits. With no batch norm, `parts` makes no difference."""
        x, skips = pad_to_multiple(images, 8), []
        for unit in self.down:
            x = unit(x, training=training)
            skips.append(x)
        for unit, skip in zip(self.up, skips[2::-1], strict=True):
            # Resizing has a float32 gradient whatever its input's type, and XLA refuses a mismatch.
            doubled = ops.image.resize(ops.cast(x, "float32"), skip.shape[1:3])
            x = ops.concatenate([unit(doubled, training=training), skip], axis=-1)
        for unit in self.head:
            x = unit(x, training=training)
        return x
