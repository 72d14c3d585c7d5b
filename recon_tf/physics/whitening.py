"""Noise prewhitening with no noise scan, in `keras.ops`. The coils' covariance is read from the quietest pixels."""

from typing import NamedTuple

from keras import ops

from recon_tf.physics.complex import PLANE, TINY, Complex, Tensor, coil_sum, frobenius, identity_like
from recon_tf.physics.fft import fft2, filtered, frequencies

_SMOOTHING, _CHOOSINESS = 180.0, 4  # a Gaussian of 3 pixels; a pixel's weight falls with this power of its energy
_SHRINKAGE = 0.5  # of the mean variance. Aliased edges leak into the estimate, so it is trusted only in part
_LEAST_SHRINKAGE, _ITERATIONS = 0.06, 8  # of the norm, so that this many converge for any coils


class Whitening(NamedTuple):
    """A `(slice, coil, coil)` matrix that evens out the coils' noise, and its inverse."""

    forward: Complex
    inverse: Complex


def _flat(x: Tensor) -> Tensor:
    return ops.reshape(x, (*ops.shape(x)[:-2], -1))


def mixed(matrix: Complex, coils: Complex) -> Complex:
    """`(..., coil, row, column)` data with `matrix` applied across the coils."""
    return matrix.matmul(coils.apply(_flat)).apply(lambda part: ops.reshape(part, ops.shape(coils.real)))


def noise_covariance(kspace: Complex) -> Complex:
    """`(slice, coil, coil)` with a mean diagonal of 1, from images of the corners of zero-filled k-space."""
    row, column = frequencies(kspace.real)
    corners = kspace.scaled(ops.square(ops.minimum(16 * ops.abs(row * column), 1.0)))
    images = fft2(corners)  # shifted, mirrored and scaled, none of which matters here
    power = coil_sum(images.power())
    level = ops.mean(power, PLANE, keepdims=True) + TINY
    window = ops.exp(-_SMOOTHING * (ops.square(row) + ops.square(column)))
    nearby = ops.abs(filtered(Complex.from_real(power / level), window).real) + 1e-3
    weight = ops.power(ops.min(nearby, PLANE, keepdims=True) / nearby, _CHOOSINESS)
    samples = images.scaled(ops.sqrt(weight / level)).apply(_flat)
    covariance = samples.matmul(samples.adjoint())
    identity = identity_like(covariance.real)
    return covariance.scaled(ops.sum(identity) / (ops.sum(covariance.real * identity, PLANE, keepdims=True) + TINY))


def whitening(kspace: Complex) -> Whitening:
    """The shrunk covariance to the powers -1/2 and 1/2, up to a factor, by Newton and Schulz's iteration."""
    covariance = noise_covariance(kspace)
    identity = Complex.from_real(identity_like(covariance.real) + ops.zeros_like(covariance.real))
    root = covariance.plus(identity.scaled(ops.maximum(_SHRINKAGE, _LEAST_SHRINKAGE * frobenius(covariance))))
    root, inverse_root = root.scaled(1 / frobenius(root)), identity
    for _ in range(_ITERATIONS):
        step = identity.scaled(1.5).minus(inverse_root.matmul(root).scaled(0.5))
        root, inverse_root = root.matmul(step), step.matmul(inverse_root)
    return Whitening(inverse_root, root)
