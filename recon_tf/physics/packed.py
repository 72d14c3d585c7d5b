"""TensorFlow's own complex64, for the encoding operator: one product in place of six, and no copies around an FFT."""

from typing import Any, NamedTuple

import keras
from keras import ops

from recon_tf.physics import fft
from recon_tf.physics.complex import Complex, Tensor


class Packed(NamedTuple):
    """A complex64 tensor, with those of `Complex`'s methods that the operator needs."""

    value: Tensor

    def apply(self, function: Any) -> Packed:
        """A linear `function`."""
        return Packed(function(self.value))

    def plus(self, other: Packed) -> Packed:
        """The sum."""
        return Packed(self.value + other.value)

    def minus(self, other: Packed) -> Packed:
        """The difference."""
        return Packed(self.value - other.value)

    def times(self, other: Packed) -> Packed:
        """The product."""
        return Packed(self.value * other.value)


def pack(x: Complex) -> Any:
    """`x` as `Packed`; or as it is, for other backends and for portable exports."""
    if fft.PORTABLE.get() or keras.backend.backend() != "tensorflow":
        return x
    import tensorflow as tf

    return Packed(tf.complex(*x))


def unpack(x: Complex | Packed) -> Complex:
    """Undoes `pack`."""
    return x if isinstance(x, Complex) else Complex(ops.real(x.value), ops.imag(x.value))


def convolved(x: Complex | Packed, weight: Tensor) -> Any:
    """`fft.convolved`, for what `pack` gives."""
    if isinstance(x, Complex):
        return fft.convolved(x, weight)
    import tensorflow as tf

    forward, inverse = (tf.signal.fft, tf.signal.ifft) if weight.shape[-2] == 1 else (tf.signal.fft2d, tf.signal.ifft2d)
    return Packed(inverse(forward(x.value) * tf.cast(weight, tf.complex64)))
