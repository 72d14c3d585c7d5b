"""The encoding operator in `keras.ops`."""

from typing import NamedTuple

from recon_tf.physics.complex import Complex, Tensor, coil_sum
from recon_tf.physics.fft import fft2c, filtered, ifft2c


class Encoding(NamedTuple):
    """The operator A = mask x FFT x coil maps. Without maps there is one uniform coil."""

    mask: Tensor
    maps: Complex | None = None

    def expand(self, image: Complex) -> Complex:
        """An image to coil images."""
        return image if self.maps is None else image.times(self.maps)

    def combine(self, coil_images: Complex) -> Complex:
        """The adjoint of `expand`."""
        return coil_images if self.maps is None else coil_images.times_conj(self.maps).apply(coil_sum)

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
