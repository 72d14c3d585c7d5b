"""The centred, orthonormal Fourier transform in `keras.ops`, and the geometry of k-space."""

import contextlib
import contextvars
import math
from collections.abc import Iterator, Sequence

from keras import ops

from recon_tf.physics.complex import PLANE, Complex, Tensor

PORTABLE = contextvars.ContextVar("portable", default=False)


def rolled(x: Tensor, shifts: Sequence[Tensor], axes: Sequence[int] = PLANE) -> Tensor:
    """`ops.roll` by less than a turn. When `portable` it is made of slices, which convert to ONNX at any size."""
    if not PORTABLE.get():
        return ops.roll(x, list(shifts), list(axes))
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
def portable() -> Iterator[None]:
    """For export formats with no usable FFT or large branches. Within this, transforms are matrix products."""
    token = PORTABLE.set(True)
    try:
        yield
    finally:
        PORTABLE.reset(token)


def _transposed_dft(x: Complex) -> Complex:
    """Transforms the last axis, then swaps the last two."""
    size = ops.shape(x.real)[-1]
    turns = ops.cast(ops.outer(ops.arange(size), ops.arange(size)) % size, "float32") / ops.cast(size, "float32")
    cosine, sine = ops.cos(2 * math.pi * turns), ops.sin(2 * math.pi * turns)
    spectrum = Complex(x.real @ cosine + x.imag @ sine, x.imag @ cosine - x.real @ sine)
    return spectrum.apply(lambda part: ops.swapaxes(part, -1, -2))


def fft2(x: Complex) -> Complex:
    """The plain transform of the last two axes: neither centred nor scaled."""
    if PORTABLE.get():
        return _transposed_dft(_transposed_dft(x))
    return Complex(*ops.fft2(tuple(x)))


def _fft_of_rows(x: Complex) -> Complex:
    return Complex(*ops.fft(tuple(x)))


def _swapped(x: Complex) -> Complex:
    """Swapping the parts before and after a forward transform gives the inverse one."""
    return Complex(x.imag, x.real)


def fft2c(image: Complex) -> Complex:
    """The centred, orthonormal transform of the last two axes."""
    kspace = fft2(image.apply(lambda part: _shift(part, -1)))
    return kspace.apply(lambda part: _shift(part, 1)).scaled(ops.rsqrt(pixel_count(image.real)))


def ifft2c(kspace: Complex) -> Complex:
    """The inverse of `fft2c`."""
    return _swapped(fft2c(_swapped(kspace)))


def uncentred(weight: Tensor) -> Tensor:
    """With the zero frequency first."""
    return _shift(weight, -1)


def convolved(image: Complex, weight: Tensor) -> Complex:
    """`filtered`, for an `uncentred` weight."""
    transform = _fft_of_rows if weight.shape[-2] == 1 else fft2
    return _swapped(transform(_swapped(transform(image).scaled(weight / pixel_count(weight)))))


def filtered(image: Complex, weight: Tensor) -> Complex:
    """`ifft2c(weight * fft2c(image))`. A circular convolution commutes with shifts, so only the weight is shifted."""
    return convolved(image, uncentred(weight))


def mirrored(mask: Tensor) -> Tensor:
    """The mask reflected through the zero frequency."""
    return _shift(rolled(_shift(mask, -1)[..., ::-1, ::-1], (1, 1)), 1)


def frequencies(like: Tensor) -> tuple[Tensor, Tensor]:
    """The centred frequencies of the rows, `(row, 1)`, and of the columns, `(1, column)`, in cycles per pixel."""
    row, column = (
        ops.cast(ops.arange(size) - size // 2, "float32") / ops.cast(size, "float32") for size in ops.shape(like)[-2:]
    )
    return row[:, None], column[None, :]


def hann(distance: Tensor, reach: Tensor) -> Tensor:
    """A window that falls to zero at a `distance` of `reach`."""
    return ops.square(ops.cos(math.pi / 2 * ops.minimum(distance / reach, 1.0)))
