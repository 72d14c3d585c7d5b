"""MRI physics in `keras.ops`: the Fourier transform, the encoding operator and coil maps.

Complex tensors are `(real, imaginary)` pairs of float32. k-space is `(slice, coil, row, column)`, centred and
orthonormal; images and masks keep the coil axis, with length 1.
"""

import contextlib
import contextvars
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import ops

Tensor = Any
PLANE = (-2, -1)
_TINY = 1e-20
_BY_MATRICES = contextvars.ContextVar("by_matrices", default=False)
_CALIBRATION_SAMPLES, _CALIBRATION_SHARE = 3.0, 0.07
_REFIT_REACH, _REFIT_GAIN = 0.05, 1.5  # above 1, since the residual holds only the sampled part of the error


def root(power: Tensor) -> Tensor:
    """The square root, with a finite gradient at zero."""
    return ops.sqrt(power + _TINY)


class Complex(NamedTuple):
    """A complex tensor."""

    real: Tensor
    imag: Tensor

    @classmethod
    def from_pairs(cls, pairs: Tensor) -> "Complex":
        """From a tensor whose last axis is (real, imaginary)."""
        return cls(*ops.unstack(pairs, 2, axis=-1))

    @classmethod
    def from_real(cls, real: Tensor) -> "Complex":
        """With a zero imaginary part."""
        return cls(real, ops.zeros_like(real))

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Complex":
        """From a NumPy array."""
        return cls(array.real.astype(np.float32), array.imag.astype(np.float32))

    def to_array(self) -> np.ndarray:
        """As a complex NumPy array."""
        return ops.convert_to_numpy(self.real) + 1j * ops.convert_to_numpy(self.imag)

    def apply(self, function: Any) -> "Complex":
        """A real-linear `function` of both parts."""
        return Complex(function(self.real), function(self.imag))

    def plus(self, other: "Complex") -> "Complex":
        """The sum."""
        return Complex(self.real + other.real, self.imag + other.imag)

    def minus(self, other: "Complex") -> "Complex":
        """The difference."""
        return Complex(self.real - other.real, self.imag - other.imag)

    def scaled(self, factor: Tensor) -> "Complex":
        """The product with a real factor."""
        return Complex(self.real * factor, self.imag * factor)

    def times(self, other: "Complex") -> "Complex":
        """The product."""
        return Complex(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    def times_conj(self, other: "Complex") -> "Complex":
        """The product with `other`'s conjugate."""
        return Complex(self.real * other.real + self.imag * other.imag, self.imag * other.real - self.real * other.imag)

    def power(self) -> Tensor:
        """The squared magnitude."""
        return ops.square(self.real) + ops.square(self.imag)

    def magnitude(self) -> Tensor:
        """The magnitude."""
        return root(self.power())


def rolled(x: Tensor, shifts: Sequence[Tensor], axes: Sequence[int] = PLANE) -> Tensor:
    """`ops.roll` by less than a turn, as slices, which convert to ONNX at any size."""
    for shift, axis in zip(shifts, axes, strict=True):
        before = (slice(None),) * (axis % len(x.shape))
        x = ops.concatenate([x[(*before, slice(-shift, None))], x[(*before, slice(None, -shift))]], len(before))
    return x


def _shift(x: Tensor, sign: int) -> Tensor:
    """`fftshift` for sign 1, `ifftshift` for sign -1."""
    return rolled(x, [sign * (size // 2) for size in ops.shape(x)[-2:]])


def pixel_count(x: Tensor) -> Tensor:
    """Rows times columns, as float32."""
    return ops.cast(ops.shape(x)[-2] * ops.shape(x)[-1], "float32")


@contextlib.contextmanager
def by_matrices() -> Iterator[None]:
    """Within this, transforms are matrix products: for export formats that have no usable FFT."""
    token = _BY_MATRICES.set(True)
    try:
        yield
    finally:
        _BY_MATRICES.reset(token)


def _transposed_dft(x: Complex) -> Complex:
    """Transforms the last axis, then swaps the last two."""
    size = ops.shape(x.real)[-1]
    turns = ops.cast(ops.outer(ops.arange(size), ops.arange(size)) % size, "float32") / ops.cast(size, "float32")
    cosine, sine = ops.cos(2 * math.pi * turns), ops.sin(2 * math.pi * turns)
    spectrum = Complex(x.real @ cosine + x.imag @ sine, x.imag @ cosine - x.real @ sine)
    return spectrum.apply(lambda part: ops.swapaxes(part, -1, -2))


def _fft(x: Complex) -> Complex:
    if _BY_MATRICES.get():
        return _transposed_dft(_transposed_dft(x))
    return Complex(*ops.fft2(tuple(x)))


def _swapped(x: Complex) -> Complex:
    """Swapping the parts before and after a forward transform gives the inverse one."""
    return Complex(x.imag, x.real)


def fft2c(image: Complex) -> Complex:
    """The centred, orthonormal transform of the last two axes."""
    kspace = _fft(image.apply(lambda part: _shift(part, -1)))
    return kspace.apply(lambda part: _shift(part, 1)).scaled(ops.rsqrt(pixel_count(image.real)))


def ifft2c(kspace: Complex) -> Complex:
    """The inverse of `fft2c`."""
    return _swapped(fft2c(_swapped(kspace)))


def filtered(image: Complex, weight: Tensor) -> Complex:
    """`ifft2c(weight * fft2c(image))`. A circular convolution commutes with shifts, so only the weight is shifted."""
    weighted = _fft(image).scaled(_shift(weight, -1) / pixel_count(weight))
    return _swapped(_fft(_swapped(weighted)))


def coil_sum(x: Tensor) -> Tensor:
    """The sum over coils, which keeps their axis."""
    return ops.sum(x, axis=1, keepdims=True)


def rss(coil_images: Complex) -> Tensor:
    """Root sum of squares, `(slice, 1, row, column)`."""
    return root(coil_sum(coil_images.power()))


def mirrored(mask: Tensor) -> Tensor:
    """The mask reflected through the zero frequency."""
    return _shift(rolled(_shift(mask, -1)[..., ::-1, ::-1], (1, 1)), 1)


def _frequencies(like: Tensor) -> tuple[Tensor, Tensor]:
    """The centred frequencies of the rows, `(row, 1)`, and of the columns, `(1, column)`, in cycles per pixel."""
    row, column = (
        ops.cast(ops.arange(size) - size // 2, "float32") / ops.cast(size, "float32") for size in ops.shape(like)[-2:]
    )
    return row[:, None], column[None, :]


def _radius(like: Tensor) -> Tensor:
    return ops.sqrt(Complex(*_frequencies(like)).power())


def _hann(like: Tensor, reach: Tensor) -> Tensor:
    """A round window that falls to zero at `reach` cycles per pixel."""
    return ops.square(ops.cos(math.pi / 2 * ops.minimum(_radius(like) / reach, 1.0)))


def _calibration_window(mask: Tensor) -> Tensor:
    """A window over the largest fully sampled disc at the centre of k-space, within limits."""
    nearest_gap = ops.min(_radius(mask) + mask, axis=PLANE, keepdims=True)
    least = _CALIBRATION_SAMPLES / ops.cast(ops.shape(mask)[-1], "float32")
    return _hann(mask, ops.maximum(ops.minimum(nearest_gap, _CALIBRATION_SHARE), least))


def coil_maps(kspace: Complex, mask: Tensor) -> Complex:
    """Maps from the centre of k-space of about unit size. Their squares sum to 1, and they carry the smooth phase."""
    smooth = ifft2c(kspace.scaled(_calibration_window(mask)))
    offset = Complex(smooth.real + 1e-5, smooth.imag)  # where there is no signal, rounding would set the phase
    return offset.scaled(1 / rss(offset))


def refitted_maps(maps: Complex, image: Complex, residual: Complex) -> Complex:
    """Maps corrected by a local least-squares fit of `image` to the `residual` coil images that it leaves."""
    window, power = _hann(image.real, _REFIT_REACH), image.power()
    weight = ops.abs(filtered(Complex.from_real(power), window).real) + 0.05 * ops.mean(power, PLANE, keepdims=True)
    moved = maps.plus(filtered(residual.times_conj(image), window).scaled(_REFIT_GAIN / (weight + 1e-12)))
    return moved.scaled(1 / rss(moved))


def outer_level(kspace: Complex, mask: Tensor) -> Tensor:
    """The r.m.s. of the outermost measured samples, `(slice, 1, 1, 1)`: an upper estimate of the noise per coil."""
    row, column = _frequencies(mask)
    weight = mask * (ops.square(ops.square(4 * row * column)) + 1e-16)  # off the axes, where edges put their energy
    power = ops.mean(kspace.power(), axis=1, keepdims=True)
    total = ops.sum(weight, axis=PLANE, keepdims=True)
    return ops.sqrt(ops.sum(weight * power, axis=PLANE, keepdims=True) / (total + _TINY))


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
