"""Complex tensors in `keras.ops`, as `(real, imaginary)` pairs of float32.

k-space is `(slice, coil, row, column)`, centred and orthonormal; images and masks keep the coil axis, with length 1.
"""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

Tensor = Any
PLANE = (-2, -1)
TINY = 1e-20


def root(power: Tensor) -> Tensor:
    """The square root, with a finite gradient at zero."""
    return ops.sqrt(power + TINY)


class Complex(NamedTuple):
    """A complex tensor."""

    real: Tensor
    imag: Tensor

    @classmethod
    def from_pairs(cls, pairs: Tensor) -> Complex:
        """From a tensor whose last axis is (real, imaginary)."""
        return cls(*ops.unstack(pairs, 2, axis=-1))

    @classmethod
    def from_real(cls, real: Tensor) -> Complex:
        """With a zero imaginary part."""
        return cls(real, ops.zeros_like(real))

    @classmethod
    def from_array(cls, array: np.ndarray) -> Complex:
        """From a NumPy array."""
        return cls(array.real.astype(np.float32), array.imag.astype(np.float32))

    def to_array(self) -> np.ndarray:
        """As a complex NumPy array."""
        return ops.convert_to_numpy(self.real) + 1j * ops.convert_to_numpy(self.imag)

    def apply(self, function: Any) -> Complex:
        """A real-linear `function` of both parts."""
        return Complex(function(self.real), function(self.imag))

    def plus(self, other: Complex) -> Complex:
        """The sum."""
        return Complex(self.real + other.real, self.imag + other.imag)

    def minus(self, other: Complex) -> Complex:
        """The difference."""
        return Complex(self.real - other.real, self.imag - other.imag)

    def scaled(self, factor: Tensor) -> Complex:
        """The product with a real factor."""
        return Complex(self.real * factor, self.imag * factor)

    def times(self, other: Complex) -> Complex:
        """The product."""
        return Complex(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    def times_conj(self, other: Complex) -> Complex:
        """The product with `other`'s conjugate."""
        return Complex(self.real * other.real + self.imag * other.imag, self.imag * other.real - self.real * other.imag)

    def matmul(self, other: Complex) -> Complex:
        """The matrix product over the last two axes."""
        return Complex(self.real @ other.real - self.imag @ other.imag, self.real @ other.imag + self.imag @ other.real)

    def adjoint(self) -> Complex:
        """The conjugate transpose of the last two axes."""
        return Complex(ops.swapaxes(self.real, -1, -2), -ops.swapaxes(self.imag, -1, -2))

    def power(self) -> Tensor:
        """The squared magnitude."""
        return ops.square(self.real) + ops.square(self.imag)

    def magnitude(self) -> Tensor:
        """The magnitude."""
        return root(self.power())


def coil_sum(x: Tensor) -> Tensor:
    """The sum over coils, which keeps their axis."""
    return ops.sum(x, axis=1, keepdims=True)


def rss(coil_images: Complex) -> Tensor:
    """Root sum of squares, `(slice, 1, row, column)`."""
    return root(coil_sum(coil_images.power()))


def unit(vectors: Complex, axis: int = 1) -> Complex:
    """Scaled to a norm of 1 along `axis`, by default the coils'. Zero stays zero."""
    return vectors.scaled(ops.rsqrt(ops.sum(vectors.power(), axis=axis, keepdims=True) + TINY))


def rejected(vectors: Complex, direction: Complex) -> Complex:
    """The part of each pixel's coil vector that is orthogonal to the unit `direction`."""
    return vectors.minus(direction.times(vectors.times_conj(direction).apply(coil_sum)))


def frobenius(matrix: Complex) -> Tensor:
    """The Frobenius norm of the last two axes."""
    return ops.sqrt(ops.sum(matrix.power(), axis=PLANE, keepdims=True) + TINY)


def identity_like(like: Tensor) -> Tensor:
    """The identity matrix of the last axis's size."""
    index = ops.arange(ops.shape(like)[-1])
    return ops.cast(ops.equal(index[:, None], index), "float32")
