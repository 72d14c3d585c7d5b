"""Two sets of sensitivity maps, their phase and the noise level in `keras.ops`, so that they export with a network.

Maps are `(slice, 2, coil, row, column)`. The first set has unit norm, and the second is orthogonal to it.
"""

from keras import ops

from recon_tf.physics.autocalibration import Eigenmaps
from recon_tf.physics.complex import PLANE, TINY, Complex, Tensor, coil_sum, rejected, root, unit
from recon_tf.physics.fft import frequencies, hann

_LEAST_SAMPLES, _MOST_SAMPLES, _MOST_SHARE = 3.0, 10.0, 0.07  # limits of the calibration window's radius
_UNKNOWN = 100.0  # a noise above this says that there were no calibration data
_CENTRED = 2.0  # an echo within this many samples of the centre counts as centred


def as_sets(first: Complex, second: Complex) -> Complex:
    """Two `(slice, coil, row, column)` sets as one tensor."""
    return Complex(*(ops.stack(pair, 1) for pair in zip(first, second, strict=True)))


def _set(maps: Complex, number: int) -> Complex:
    return maps.apply(lambda part: part[:, number])


def uniform_maps(like: Tensor, noise: Tensor) -> Eigenmaps:
    """Those of a single coil."""
    zero = ops.zeros_like(like)
    return Eigenmaps(Complex(zero + 1, zero), Complex(zero, zero), coil_sum(zero), noise)


def with_given_maps(found: Eigenmaps, maps: Complex) -> Eigenmaps:
    """With a user's one or more sets, at any scale. Calibration data, if any, still show the noise and the object."""
    maps = maps.scaled(1 / (ops.max(maps.magnitude(), axis=(1, 2, 3, 4), keepdims=True)))
    first = unit(_set(maps, 0))
    second = rejected(_set(maps, -1), first).scaled(1 / (root(coil_sum(_set(maps, 0).power())) + 1e-3))
    second = second.scaled(1 / ops.maximum(root(coil_sum(second.power())), 1.0))
    emptiness = ops.where(found.noise < _UNKNOWN, found.emptiness, ops.relu(1 - 0.8 * coil_sum(first.power())))
    return Eigenmaps(first, second, emptiness, found.noise)


def echo_distance(kspace: Complex) -> Tensor:
    """Each sample's distance from the echo, `(slice, 1, row, column)` in cycles per pixel."""
    power = coil_sum(kspace.power())
    weight = ops.square(power / (ops.max(power, PLANE, keepdims=True) + TINY))
    weight = weight / (ops.sum(weight, PLANE, keepdims=True) + TINY)
    offsets = []
    for frequency, size in zip(frequencies(power), ops.shape(power)[-2:], strict=True):
        echo, slack = ops.sum(weight * frequency, PLANE, keepdims=True), _CENTRED / ops.cast(size, "float32")
        offsets.append(frequency - echo * ops.clip(ops.abs(echo) / slack - 1, 0.0, 1.0))
    return ops.sqrt(Complex(*offsets).power())


def calibration_window(mask: Tensor, distance: Tensor) -> Tensor:
    """A window over the largest fully sampled disc around the echo, within limits."""
    nearest_gap = ops.min(distance + 2 * mask, axis=PLANE, keepdims=True)
    sample = 1 / ops.cast(ops.shape(mask)[-1], "float32")
    most = ops.maximum(_MOST_SAMPLES * sample, _MOST_SHARE)
    return hann(distance, ops.maximum(ops.minimum(nearest_gap, most), _LEAST_SAMPLES * sample))


def phase_of(image: Complex) -> Complex:
    """Unit numbers with the phase of an image of about unit size."""
    offset = Complex(image.real + 1e-5, image.imag)  # where there is no signal, rounding would set the phase
    return offset.scaled(1 / offset.magnitude())


def outer_level(kspace: Complex, mask: Tensor) -> Tensor:
    """The r.m.s. of the outermost measured samples, `(slice, 1, 1, 1)`: an upper estimate of the noise per coil."""
    row, column = frequencies(mask)
    weight = mask * (ops.square(ops.square(4 * row * column)) + 1e-16)  # off the axes, where edges put their energy
    power = ops.mean(kspace.power(), axis=1, keepdims=True)
    total = ops.sum(weight, axis=PLANE, keepdims=True)
    return ops.sqrt(ops.sum(weight * power, axis=PLANE, keepdims=True) / (total + TINY))
