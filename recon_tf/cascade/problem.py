"""What the cascade's stages work on: a scaled measurement, with its operator and what is known of its noise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops

from recon_tf.physics import coil_maps
from recon_tf.physics.autocalibration import eigenmaps
from recon_tf.physics.complex import PLANE, Complex, Tensor, coil_sum, rss
from recon_tf.physics.fft import PORTABLE, hann, ifft2c, mirrored, pixel_count, rolled
from recon_tf.physics.operators import Encoding
from recon_tf.physics.whitening import mixed, whitening

_GRADIENTS, _LEAST_DAMPING, _NOISE_DAMPING = 3, 0.03, 30.0


def if_several(coils: Tensor, several: Callable[[], Any], one: Any) -> Any:
    """`several()` if a `(slice, coil, row, column)` tensor has more than one coil, else `one`, which it resembles."""
    flat, wanted = keras.tree.flatten, ops.shape(coils)[1] > 1
    if isinstance(wanted, bool):
        return several() if wanted else one
    if PORTABLE.get():
        return keras.tree.map_structure(lambda first, second: ops.where(wanted, first, second), several(), one)
    return keras.tree.pack_sequence_as(one, ops.cond(wanted, lambda: flat(several()), lambda: flat(one)))


def changes(mask: Tensor, axis: int) -> Tensor:
    """How often each slice's mask changes along `axis`, `(slice, 1, 1, 1)`."""
    return ops.sum(ops.abs(mask - rolled(mask, [1], [axis])), PLANE, keepdims=True)


class Problem(NamedTuple):
    """A batch of slices in units of `scale`. Numbers that hold for a whole slice are `(slice, 1, 1, 1)`.

    Attributes:
        encoding: The operator A.
        coils: The zero-filled coil images.
        start: A* y.
        scale: The largest sample, as a quarter of that of a uniform image.
        level: An upper estimate of one coil's noise.
        noise: A closer estimate, from the calibration data. With one coil it is `level`.
        emptiness, distance: As from `eigenmaps` and `echo_distance`.
        overlap: The norm of the second set of maps, `(slice, 1, row, column)`.
        colouring: The matrix that undoes the coils' whitening.
    """

    encoding: Encoding
    coils: Complex
    start: Complex
    scale: Tensor
    level: Tensor
    noise: Tensor = None
    emptiness: Tensor = None
    distance: Tensor = None
    overlap: Tensor = None
    colouring: Complex | None = None

    def restored(self, coil_images: Complex) -> Complex:
        """As the scanner's own coils see them, in its units."""
        return (coil_images if self.colouring is None else mixed(self.colouring, coil_images)).scaled(self.scale)

    def aligned(self, smooth: Complex) -> tuple[Problem, Complex]:
        """With maps that carry the phase of a `smooth` image, so that it becomes real; and that phase."""
        phase = coil_maps.phase_of(smooth).apply(ops.stop_gradient)
        return self._replace(encoding=self.encoding.turned(phase), start=self.start.times_conj(phase)), phase

    def rephased(self, image: Complex, reach: float) -> tuple[Problem, Complex]:
        """`aligned` to `image`, out to `reach` cycles per pixel: a phase that is faster than the ACS can show."""
        return self.aligned(self.encoding.smoothed(image.apply(ops.stop_gradient), hann(self.distance, reach)))

    def hastened(self, change: Complex) -> Complex:
        """For a trajectory: (1 + m) (A* A + m)^-1 `change`, roughly, with a damping m that rises with the noise.

        There the norm of A* A is up to 2, so conjugate gradients take the place of the boost learned on the grid.
        """
        power = _dot(self.start, self.start) / pixel_count(self.start.real)
        damping = ops.minimum(_LEAST_DAMPING + _NOISE_DAMPING * ops.divide_no_nan(self.noise**2, power), 1.0)

        def solved() -> Complex:
            result, residual, direction = change.apply(ops.zeros_like), change, change
            for _ in range(_GRADIENTS):
                product = self.encoding.normal(direction).plus(direction.scaled(damping))
                size = _dot(residual, residual)
                length = ops.divide_no_nan(size, _dot(direction, product))
                result, residual = result.plus(direction.scaled(length)), residual.minus(product.scaled(length))
                direction = residual.plus(direction.scaled(ops.divide_no_nan(_dot(residual, residual), size)))
            return result.scaled(1 + damping)

        return if_several(self.coils.real, solved, change)


def _dot(one: Complex, other: Complex) -> Tensor:
    """The real part of each slice's inner product."""
    return ops.sum(one.real * other.real + one.imag * other.imag, (1, 2, 3), keepdims=True)


def _scaled(kspace: Complex) -> tuple[Complex, Tensor]:
    largest = ops.maximum(*kspace.apply(lambda part: ops.max(ops.abs(part), axis=(1, 2, 3), keepdims=True)))
    scale = 4 * largest * ops.rsqrt(pixel_count(kspace.real))
    return kspace.apply(lambda part: ops.divide_no_nan(part, scale)), scale


def real_problem(kspace: Tensor, mask: Tensor) -> Problem:
    """For a real-valued image, each of whose samples also gives its mirror image."""
    (measured, scale), twins = _scaled(Complex.from_pairs(kspace).scaled(mask)), mirrored(mask)
    plane = coil_sum(ifft2c(measured.scaled(2 / (1 + twins))).real)  # of one coil, which a graph now knows
    image = Complex.from_real(plane)
    return Problem(Encoding(ops.maximum(mask, twins)), image, image, scale, coil_maps.outer_level(measured, mask))


def scan_problem(
    kspace: Tensor, mask: Tensor, calibration: Tensor | None, maps: Tensor | None, kernel: Tensor | None, lines: bool
) -> Problem:
    """For scanner data. The maps are the user's, or come from `calibration`, or from the centre of `kspace`.

    With a trajectory's `kernel`, k-space is that of gridded images, and none of it is dropped. `lines` promises
    a mask of whole columns.
    """
    measured, scale = _scaled(Complex.from_pairs(kspace).scaled(mask if kernel is None else 1.0))
    whiten, colouring = whitening(measured)
    measured, gain = _scaled(mixed(whiten, measured))
    level, like = coil_maps.outer_level(measured, mask), measured.real
    acs = measured if calibration is None else _scaled(mixed(whiten, Complex.from_pairs(calibration)))[0]
    found = if_several(like, lambda: eigenmaps(acs, like), coil_maps.uniform_maps(like, level))
    if maps is not None:
        found = coil_maps.with_given_maps(
            found, mixed(whiten.apply(lambda part: part[:, None]), Complex.from_pairs(maps))
        )
    encoding = Encoding(
        ops.max(mask, 2, keepdims=True) if lines else mask, coil_maps.as_sets(found.first, found.second), kernel
    )
    distance = coil_maps.echo_distance(measured)
    coils, noise = ifft2c(measured), ops.minimum(found.noise, level)
    start, overlap = encoding.combine(coils), rss(found.second)
    problem = Problem(encoding, coils, start, scale * gain, level, noise, found.emptiness, distance, overlap, colouring)
    return problem.aligned(encoding.combine(ifft2c(measured.scaled(coil_maps.calibration_window(mask, distance)))))[0]
