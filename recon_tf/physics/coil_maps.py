"""Sensitivity maps and the noise level in `keras.ops`, so that they export with a network."""

from keras import ops

from recon_tf.physics.complex import PLANE, TINY, Complex, Tensor, rss
from recon_tf.physics.fft import filtered, frequencies, hann, ifft2c, radius

_CALIBRATION_SAMPLES, _CALIBRATION_SHARE = 3.0, 0.07
_REFIT_REACH, _REFIT_GAIN = 0.05, 1.5  # above 1, since the residual holds only the sampled part of the error


def _calibration_window(mask: Tensor) -> Tensor:
    """A window over the largest fully sampled disc at the centre of k-space, within limits."""
    nearest_gap = ops.min(radius(mask) + mask, axis=PLANE, keepdims=True)
    least = _CALIBRATION_SAMPLES / ops.cast(ops.shape(mask)[-1], "float32")
    return hann(mask, ops.maximum(ops.minimum(nearest_gap, _CALIBRATION_SHARE), least))


def coil_maps(kspace: Complex, mask: Tensor) -> Complex:
    """Maps from the centre of k-space of about unit size. Their squares sum to 1, and they carry the smooth phase."""
    smooth = ifft2c(kspace.scaled(_calibration_window(mask)))
    offset = Complex(smooth.real + 1e-5, smooth.imag)  # where there is no signal, rounding would set the phase
    return offset.scaled(1 / rss(offset))


def refitted_maps(maps: Complex, image: Complex, residual: Complex) -> Complex:
    """Maps corrected by a local least-squares fit of `image` to the `residual` coil images that it leaves."""
    window, power = hann(image.real, _REFIT_REACH), image.power()
    weight = ops.abs(filtered(Complex.from_real(power), window).real) + 0.05 * ops.mean(power, PLANE, keepdims=True)
    moved = maps.plus(filtered(residual.times_conj(image), window).scaled(_REFIT_GAIN / (weight + 1e-12)))
    return moved.scaled(1 / rss(moved))


def outer_level(kspace: Complex, mask: Tensor) -> Tensor:
    """The r.m.s. of the outermost measured samples, `(slice, 1, 1, 1)`: an upper estimate of the noise per coil."""
    row, column = frequencies(mask)
    weight = mask * (ops.square(ops.square(4 * row * column)) + 1e-16)  # off the axes, where edges put their energy
    power = ops.mean(kspace.power(), axis=1, keepdims=True)
    total = ops.sum(weight, axis=PLANE, keepdims=True)
    return ops.sqrt(ops.sum(weight * power, axis=PLANE, keepdims=True) / (total + TINY))
