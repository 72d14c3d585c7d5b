"""The encoding operator in `keras.ops`."""

import copy
import functools
from typing import Any

from keras import ops

from recon_tf.physics.complex import Complex, Tensor, coil_sum
from recon_tf.physics.fft import filtered, ifft2c, uncentred
from recon_tf.physics.packed import convolved, pack, unpack


class Encoding:
    """The operator A = mask x FFT x sensitivity maps, from `(slice, set, row, column)` images to k-space.

    `maps` are `(slice, set, coil, row, column)`. Without them there is one set, and one uniform coil.
    A `mask` of one row holds for every row, and then only the columns are transformed.
    Along a trajectory, `kernel` is its `Trajectory.kernel`, and k-space is the transform of gridded images. Then
    `adjoint` takes k-space after gridding, and `mask` only shows where the samples lie.
    """

    def __init__(self, mask: Tensor, maps: Complex | None = None, kernel: Tensor | None = None) -> None:
        self.mask, self.kernel = mask, kernel
        self._weight = uncentred(mask if kernel is None else kernel)
        # Products with one set at a time take half as long as one that broadcasts over the sets.
        sets = [] if maps is None else list(zip(*(ops.unstack(part, axis=1) for part in maps), strict=True))
        self._sets = [pack(Complex(real, imag)) for real, imag in sets]
        self._conjugates = [pack(Complex(real, -imag)) for real, imag in sets]

    def turned(self, phase: Complex) -> Encoding:
        """With each set of maps multiplied by its plane of `phase`."""
        turned, planes = copy.copy(self), list(zip(*(ops.split(x, len(self._sets), 1) for x in phase), strict=True))
        turned._sets = [one.times(pack(Complex(*plane))) for one, plane in zip(self._sets, planes, strict=True)]
        turned._conjugates = [
            one.times(pack(Complex(real, -imag))) for one, (real, imag) in zip(self._conjugates, planes, strict=True)
        ]
        return turned

    def _expand(self, image: Any) -> Any:
        if not self._sets:
            return image
        images = map(type(image), *(ops.split(part, len(self._sets), axis=1) for part in image), strict=True)
        return functools.reduce(type(image).plus, map(type(image).times, images, self._sets, strict=True))

    def _combine(self, coil_images: Any) -> Any:
        if not self._sets:
            return coil_images
        images = (coil_images.times(maps).apply(coil_sum) for maps in self._conjugates)
        return type(coil_images)(*(ops.concatenate(parts, 1) for parts in zip(*images, strict=True)))

    def _sampled(self, coil_images: Any) -> Any:
        if self.kernel is None:
            return convolved(coil_images, self._weight)
        rows, columns = ops.shape(coil_images[0])[-2:]
        padded = coil_images.apply(lambda part: ops.pad(part, [[0, 0], [0, 0], [0, rows], [0, columns]]))
        return convolved(padded, self._weight).apply(lambda part: part[..., :rows, :columns])

    def expand(self, image: Complex) -> Complex:
        """An image to coil images."""
        return unpack(self._expand(pack(image)))

    def combine(self, coil_images: Complex) -> Complex:
        """The adjoint of `expand`."""
        return unpack(self._combine(pack(coil_images)))

    def adjoint(self, kspace: Complex) -> Complex:
        """A* y."""
        return self.combine(ifft2c(kspace.scaled(self.mask) if self.kernel is None else kspace))

    def normal(self, image: Complex) -> Complex:
        """A* A x."""
        return unpack(self._combine(self._sampled(self._expand(pack(image)))))

    def smoothed(self, image: Complex, window: Tensor) -> Complex:
        """`normal`, with a centred `window` in place of the sampling."""
        return unpack(self._combine(convolved(self._expand(pack(image)), uncentred(window))))

    def correction(self, image: Complex, zero_filled: Complex) -> Complex:
        """A* (y - A x), given `zero_filled` = A* y. With one coil, adding it puts the measured samples back."""
        return zero_filled.minus(self.normal(image))

    def complete(self, image: Complex, zero_filled_coils: Complex) -> Complex:
        """Coil images that keep every measured sample and take the others from `image`."""
        coil_images = self._expand(pack(image))
        return zero_filled_coils.plus(unpack(coil_images.minus(self._sampled(coil_images))))


def undersample(images: Tensor, mask: Tensor) -> Tensor:
    """The papers' input: the zero-filled magnitude of real `(slice, row, column, 1)` images."""
    return filtered(Complex.from_real(images[..., 0]), mask).magnitude()[..., None]
