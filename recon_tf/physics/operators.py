"""The encoding operator in `keras.ops`."""

from typing import NamedTuple

from keras import ops

from recon_tf.physics.complex import Complex, Tensor
from recon_tf.physics.fft import fft2c, filtered, ifft2c


class Encoding(NamedTuple):
    """The operator A = mask x FFT x sensitivity maps, from `(slice, set, row, column)` images to k-space.

    `maps` are `(slice, set, coil, row, column)`. Without them there is one set, and one uniform coil.
    """

    mask: Tensor
    maps: Complex | None = None

    def expand(self, image: Complex) -> Complex:
        """An image to coil images."""
        if self.maps is None:
            return image
        return image.apply(lambda part: ops.expand_dims(part, 2)).times(self.maps).apply(lambda part: ops.sum(part, 1))

    def combine(self, coil_images: Complex) -> Complex:
        """The adjoint of `expand`."""
        if self.maps is None:
            return coil_images
        by_set = coil_images.apply(lambda part: ops.expand_dims(part, 1)).times_conj(self.maps)
        return by_set.apply(lambda part: ops.sum(part, 2))

    def forward(self, image: Complex) -> Complex:
        """A x."""
        return fft2c(self.expand(image)).scaled(self.mask)

    def adjoint(self, kspace: Complex) -> Complex:
        """A* y."""
        return self.combine(ifft2c(kspace.scaled(self.mask)))

    def normal(self, image: Complex) -> Complex:
        """A* A x."""
        return self.combine(filtered(self.expand(image), self.mask))

    def correction(self, image: Complex, zero_filled: Complex) -> Complex:
        """A* (y - A x), given `zero_filled` = A* y. With one coil, adding it puts the measured samples back."""
        return zero_filled.minus(self.normal(image))

    def complete(self, image: Complex, zero_filled_coils: Complex) -> Complex:
        """Coil images that keep every measured sample and take the others from `image`."""
        return zero_filled_coils.plus(filtered(self.expand(image), 1 - self.mask))


def undersample(images: Tensor, mask: Tensor) -> Tensor:
    """The papers' input: the zero-filled magnitude of real `(slice, row, column, 1)` images."""
    return filtered(Complex.from_real(images[..., 0]), mask).magnitude()[..., None]
