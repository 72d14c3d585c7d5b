"""ESPIRiT (Uecker et al., 2014) in `keras.ops`, with repeated squaring in place of its eigendecompositions.

Only matrix products are used, so the calibration exports with a network. Maps are found on a coarse grid.
"""

import math
from typing import NamedTuple

import numpy as np
from keras import ops

from recon_tf.physics.complex import TINY, Complex, Tensor, coil_sum, frobenius, identity_like, rejected, unit

BOX, _KERNEL, _GRID = 40, 4, 40  # sides of the calibration region, of a patch and of the maps' grid, in samples
_DOUBLINGS = 17  # each halves the eigenvalue that counts as signal
_NOISE_RANK, _MARGIN = 0.8, 3.5  # the share of eigenvalues above the noise level; doublings from there to the signal
_FIRST_SQUARINGS, _SECOND_SQUARINGS, _SECOND_POWER = 6, 2, 8
_START_REACH = 8  # samples
_WEIGHTING = 0.75  # patches are divided by this power of their energy, which keeps the eigenvalues within float32


class Eigenmaps(NamedTuple):
    """What the calibration data say.

    Attributes:
        first: `(slice, coil, row, column)` maps of unit norm.
        second: Maps orthogonal to them, whose norm is near 1 where tissue overlaps, and falls with their eigenvalue.
        emptiness: `(slice, 1, row, column)`, from 0 where there is signal to 1 where there is none.
        noise: The r.m.s. in one coil, `(slice, 1, 1, 1)`.
    """

    first: Complex
    second: Complex
    emptiness: Tensor
    noise: Tensor


def _central(x: Tensor) -> Tensor:
    """The central `BOX` x `BOX` of `(slice, coil, row, column)`, padded if need be."""
    for axis in (2, 3):
        size = ops.shape(x)[axis]
        wanted = ops.arange(BOX) + size // 2 - BOX // 2
        nearest = ops.maximum(ops.minimum(wanted, size - 1), 0)
        inside = ops.cast(ops.equal(wanted, nearest), "float32")
        x = ops.take(x, nearest, axis) * (inside[:, None] if axis == 2 else inside)
    return x


def _patches(x: Tensor) -> Tensor:
    """Every patch of a central region as a column: `(slice, coil * tap, patch)`."""
    side = BOX - _KERNEL + 1
    starts = (np.arange(side)[:, None] * BOX + np.arange(side)).ravel()
    taps = (np.arange(_KERNEL)[:, None] * BOX + np.arange(_KERNEL)).ravel()
    count = ops.shape(x)[0]
    flat = ops.take(ops.reshape(x, (count, -1, BOX**2)), np.int32(taps[:, None] + starts), axis=2)
    return ops.reshape(flat, (count, -1, side**2))


def _signal_space(box: Complex) -> tuple[Complex, Tensor]:
    """A soft projector on the patches' signal space, and the noise's r.m.s. in one coil (infinite with no patch).

    After k steps of E <- 2E - E^2, an eigenvalue v of the covariance has become 1 - (1 - v)^(2^k), a soft threshold
    at 2^-k. The trace counts the eigenvalues above it, which shows where the noise begins.
    """
    power = _patches(ops.sum(box.power(), axis=1, keepdims=True))
    whole = ops.cast(ops.min(power, axis=1, keepdims=True) > 0, "float32")
    weight = whole * ops.power(ops.mean(power, axis=1, keepdims=True) + 1e-12, -_WEIGHTING)
    patches = box.apply(_patches).scaled(ops.sqrt(weight))
    covariance = patches.matmul(patches.adjoint())
    size, identity = frobenius(covariance), identity_like(covariance.real)
    steps = [covariance.scaled(1 / size)]
    for _ in range(_DOUBLINGS):
        steps.append(steps[-1].scaled(2.0).minus(steps[-1].matmul(steps[-1])))
    counts = [ops.sum(step.real * identity, axis=(1, 2), keepdims=True) for step in steps]
    rank = ops.minimum(ops.sum(whole, axis=2, keepdims=True), ops.sum(identity))
    noise_step = sum(ops.sigmoid(20 * (_NOISE_RANK - count / (rank + TINY))) for count in counts)
    chosen = ops.maximum(noise_step - _MARGIN, 3.0)
    shares = [ops.relu(1 - ops.abs(chosen - number)) for number in range(len(steps))]
    projector = Complex(
        *(sum(s * part for s, part in zip(shares, parts, strict=True)) for parts in zip(*steps, strict=True))
    )
    variance = size * ops.exp(-math.log(2) * noise_step) / (ops.sum(weight, axis=2, keepdims=True) + TINY)
    return projector, ops.sqrt(ops.where(rank > 0, variance, 1e12))[..., None]


def _waves(frequencies: np.ndarray) -> Complex:
    """exp(2 pi i k x) as `(x, k)`, on the coarse grid."""
    return Complex.from_array(np.exp(2j * np.pi * np.outer(np.arange(_GRID) / _GRID - 0.5, frequencies)))


def _on_grid(spectrum: Complex, frequencies: np.ndarray) -> Complex:
    """`(slice, n, frequency, frequency)` to `(slice, pixel, n)`."""
    count, waves = ops.shape(spectrum.real)[0], _waves(frequencies)
    image = waves.matmul(spectrum).matmul(waves.apply(np.transpose))
    return image.apply(lambda part: ops.swapaxes(ops.reshape(part, (count, -1, _GRID**2)), 1, 2))


def _pixel_matrices(projector: Complex, coils: Tensor) -> Complex:
    """The projector as a convolution, which is a `(slice, pixel, coil, coil)` matrix with eigenvalues from 0 to 1."""
    count, taps, lags = ops.shape(projector.real)[0], np.arange(_KERNEL), np.arange(1 - _KERNEL, _KERNEL)
    along = (taps[:, None] - taps)[..., None] == lags
    adding = np.einsum("abk,cdl->acbdkl", along, along).reshape(_KERNEL**4, -1).astype(np.float32) / _KERNEL**2

    def kernel(part: Tensor) -> Tensor:
        blocks = ops.swapaxes(ops.reshape(part, (count, coils, _KERNEL**2, coils, _KERNEL**2)), 2, 3)
        return ops.reshape(ops.reshape(blocks, (-1, _KERNEL**4)) @ adding, (count, -1, len(lags), len(lags)))

    return _on_grid(projector.apply(kernel), lags).apply(lambda part: ops.reshape(part, (count, -1, coils, coils)))


def _sharpened(matrices: Complex, squarings: int) -> Complex:
    """A high power of each matrix, at unit size."""
    for _ in range(squarings):
        matrices = matrices.scaled(1 / frobenius(matrices))
        matrices = matrices.matmul(matrices)
    return matrices.scaled(1 / frobenius(matrices))


def _leading_value(matrices: Complex, sharpened: Complex) -> Tensor:
    """The largest eigenvalue, as the Rayleigh quotient of a high power."""
    return ops.sum(sharpened.matmul(matrices).times_conj(sharpened).real, axis=(2, 3), keepdims=True)


def _cubic(size: Tensor) -> Tensor:
    """Keys's periodic interpolation from the coarse grid, `(size, _GRID)`."""
    position = ops.cast(ops.arange(size) - size // 2, "float32") / ops.cast(size, "float32") + 0.5
    offset = ops.abs(_GRID * position[:, None] - np.arange(_GRID, dtype=np.float32))
    t = ops.minimum(offset, _GRID - offset)
    return ops.where(t < 1, (1.5 * t - 2.5) * t * t + 1, -0.5 * (t - 1) * ops.square(ops.relu(2 - t)))


def _enlarged(values: Tensor, like: Tensor) -> Tensor:
    """`(slice, pixel, n, 1)` on the coarse grid to `(slice, n, row, column)`."""
    count, _, rows, columns = ops.shape(like)
    planes = ops.reshape(ops.swapaxes(values, 1, 2), (count, -1, _GRID, _GRID))
    return (_cubic(rows) @ planes) @ ops.transpose(_cubic(columns))


def eigenmaps(calibration: Complex, like: Tensor) -> Eigenmaps:
    """Maps of `like`'s size, from the centre of `(slice, coil, row, column)` k-space, zero where unmeasured.

    With no 4x4 block of samples to learn from, the first maps are the low-resolution image's, and there are no second.
    """
    box, coils = calibration.apply(_central), ops.shape(calibration.real)[1]
    scale = ops.sqrt(ops.max(box.power(), axis=(1, 2, 3), keepdims=True) + TINY) / BOX
    box = box.scaled(1 / scale)
    projector, noise = _signal_space(box)
    matrices = _pixel_matrices(projector, coils)
    identity = identity_like(matrices.real)

    frequencies = np.arange(BOX) - BOX // 2
    window = np.exp(-4 * (frequencies[:, None] ** 2 + frequencies**2) / _START_REACH**2).astype(np.float32)
    smooth = _on_grid(box.scaled(window), frequencies).apply(lambda part: part[..., None])
    smooth = Complex(smooth.real + 1e-4, smooth.imag)  # where there is no signal, rounding would set the direction
    sharp = _sharpened(Complex(matrices.real + 0.02 * identity, matrices.imag), _FIRST_SQUARINGS)
    first, emptiness = sharp.matmul(smooth), ops.sqrt(ops.relu(1 - _leading_value(matrices, sharp)) + 1e-3)

    direction = unit(first, 2)
    others = Complex.from_real(identity).minus(direction.matmul(direction.adjoint()))
    rest = others.matmul(matrices).matmul(others)
    sharp = _sharpened(rest, _SECOND_SQUARINGS)
    value = _leading_value(rest, sharp)
    angles = ops.square(ops.cast(ops.arange(coils), "float32"))[:, None]  # any start that favours no coil
    second = sharp.matmul(sharp.matmul(Complex(ops.cos(angles), ops.sin(angles))))

    first, second = (maps.apply(lambda part: _enlarged(part, like)) for maps in (first, second))
    first = unit(first)
    weight = ops.clip(_enlarged(ops.power(ops.relu(value), _SECOND_POWER), like), 0.0, 1.0)
    emptiness = coil_sum(_enlarged(emptiness, like))  # one plane, and now known to be so in a graph
    return Eigenmaps(first, unit(rejected(second, first)).scaled(weight), emptiness, noise * scale)
