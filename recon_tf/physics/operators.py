"""The encoding operator in `keras.ops`."""

import functools
from typing import NamedTuple

from keras import ops

from recon_tf.physics.complex import Complex, Tensor, coil_sum
from recon_tf.physics.fft import fft2c, filtered, ifft2c


class Encoding(NamedTuple):
    """The operator A = mask x FFT x sensitivity maps, from `(slice, set, row, column)` images to k-space.

    `maps` are `(slice, set, coil, row, column)`. Without them there is one set, and one uniform coil.
    A `mask` of one row holds for every row, and then only the columns are transformed.
    Along a trajectory, `kernel` is its `Trajectory.kernel`, and k-space is the transform of gridded images. Then
    `forward` gives A x after gridding, `adjoint` takes it so, and `mask` only shows where the samples lie.
    """

    mask: Tensor
    maps: Complex | None = None
    kernel: Tensor | None = None

    def _sets(self) -> list[Complex]:
        """Products with one set at a time take half as long as one that broadcasts over the sets."""
        assert self.maps is not None
        return list(map(Complex, *(ops.unstack(part, axis=1) for part in self.maps), strict=True))

    def expand(self, image: Complex) -> Complex:
        """An image to coil images."""
        if self.maps is None:
            return image
        sets = self._sets()
        images = map(Complex, *(ops.split(part, len(sets), axis=1) for part in image), strict=True)
        return functools.reduce(Complex.plus, map(Complex.times, images, sets, strict=True))

    def combine(self, coil_images: Complex) -> Complex:
        """The adjoint of `expand`."""
        if self.maps is None:
            return coil_images
        images = (coil_images.times_conj(maps).apply(coil_sum) for maps in self._sets())
        return Complex(*(ops.concatenate(parts, 1) for parts in zip(*images, strict=True)))

    def sampled(self, coil_images: Complex) -> Complex:
        """The zero-filled or gridded images of these images' samples."""
        if self.kernel is None:
            return filtered(coil_images, self.mask)
        rows, columns = ops.shape(coil_images.real)[-2:]
        padded = coil_images.apply(lambda part: ops.pad(part, [[0, 0], [0, 0], [0, rows], [0, columns]]))
        return filtered(padded, self.kernel).apply(lambda part: part[..., :rows, :columns])

    def forward(self, image: Complex) -> Complex:
        """A x."""
        if self.kernel is not None:
            return fft2c(self.sampled(self.expand(image)))
        return fft2c(self.expand(image)).scaled(self.mask)

    def adjoint(self, kspace: Complex) -> Complex:
        """A* y."""
        return self.combine(ifft2c(kspace.scaled(self.mask) if self.kernel is None else kspace))

    def normal(self, image: Complex) -> Complex:
        """A* A x."""
        return self.combine(self.sampled(self.expand(image)))

    def correction(self, image: Complex, zero_filled: Complex) -> Complex:
        """A* (y - A x), given `zero_filled` = A* y. With one coil, adding it puts the measured samples back."""
        return zero_filled.minus(self.normal(image))

    def complete(self, image: Complex, zero_filled_coils: Complex) -> Complex:
        """Coil images that keep every measured sample and take the others from `image`."""
        coil_images = self.expand(image)
        if self.kernel is not None:
            return zero_filled_coils.plus(coil_images.minus(self.sampled(coil_images)))
        return zero_filled_coils.plus(filtered(coil_images, 1 - self.mask))


def undersample(images: Tensor, mask: Tensor) -> Tensor:
    """The papers' input: the zero-filled magnitude of real `(slice, row, column, 1)` images."""
    return filtered(Complex.from_real(images[..., 0]), mask).magnitude()[..., None]
