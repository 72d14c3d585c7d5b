"""The cascade: small U-Nets that alternate with data consistency."""

from collections.abc import Callable, Sequence
from typing import Any

from keras import ops

from recon_tf.cascade.layers import Combination, Consistency, Control, Stage
from recon_tf.cascade.problem import Problem, changes, if_several, real_problem, scan_problem
from recon_tf.nn.layers import Network, crop_like, pad_to_multiple
from recon_tf.physics.complex import PLANE, TINY, Complex, Tensor, coil_sum, root

# The last stage smooths clean data too much, so a denoised image takes a part of one more step towards the samples.
_LAST_STEP, _LAST_DOUBT = 0.8, 60.0  # chosen on simulated validation scans
_PLANES, _FURTHER_PLANES, _FACTS = 7, 11, 7  # the channels that the stages and the control are given


def _channels(planes: Sequence[Tensor]) -> Tensor:
    """`(slice, 1, row, column)` planes as a stage's input."""
    return pad_to_multiple(ops.transpose(ops.concatenate(planes, 1), (0, 2, 3, 1)), 4)


def _planes(update: Tensor, like: Tensor) -> list[Tensor]:
    """A stage's output as planes."""
    update = ops.cast(crop_like(update, like[:, 0, :, :, None]), "float32")
    return ops.split(0.1 * ops.transpose(update, (0, 3, 1, 2)), update.shape[-1], axis=1)


def _evidence(image: Complex, change: Complex, start: Complex) -> list[Tensor]:
    return [*image, *change.scaled(8.0), *image.minus(start).scaled(4.0)]


def _powers(problem: Problem) -> tuple[Tensor, Tensor]:
    """The mean power of the starting image, and the noise's share of it."""
    power = ops.mean(coil_sum(problem.start.power()), PLANE, keepdims=True)
    return power, ops.divide_no_nan(problem.level**2, power)


def _facts(problem: Problem, power: Tensor) -> Tensor:
    """Numbers of about unit size that describe each slice, `(slice, 1, 1, fact)`."""
    mask, coils = problem.encoding.mask, ops.cast(ops.shape(problem.coils.real)[1], "float32")
    facts = [
        *(0.4 * ops.log(ops.square(noise) / (power + TINY) + 1e-6) + 2.5 for noise in (problem.level, problem.noise)),
        1.5 * ops.log(ops.mean(mask, PLANE, keepdims=True) + 1e-3) + 2,
        changes(mask, 2) / (changes(mask, 3) + 1),
        2 * ops.mean(problem.overlap, PLANE, keepdims=True),
        ops.log(coils) - 1,
        ops.minimum(coils, 2.0) - 1,
    ]
    return ops.concatenate([fact + ops.zeros_like(power) for fact in facts], -1)


def _upright(mask: Tensor) -> Callable[[Tensor, int], Tensor]:
    """A function that puts skipped lines along columns, as in training, or back. It takes the axis of the rows."""
    sideways = ops.sum(changes(mask, 2)) > 4 * ops.sum(changes(mask, 3))
    return lambda x, rows: ops.cond(sideways, lambda: ops.swapaxes(x, rows, rows + 1), lambda: x)


class Cascade(Network):
    """From undersampled k-space to coil images that keep every measured sample, at any scale.

    If `real`, the image is taken to be real-valued, as in the papers' protocol. Otherwise there is one image for each
    of two sets of maps, which take up the image's phase anew at each (stage, cycles per pixel) of `rephase`.
    """

    def __init__(
        self, stages: int, width: int, blocks: Sequence[int], real: bool, rephase: Sequence[Sequence[float]] = ()
    ) -> None:
        super().__init__("cascade")
        self.real, self.width, self.rephase = real, width, tuple(map(tuple, rephase))
        self.stages = [Stage(width, blocks, real, f"stage{n}") for n in range(stages)]
        self.steps = [Consistency(f"consistency{n}") for n in range(stages - 1)]
        self.combination = Combination()
        self.combination.build(None)
        self.control = None if real else Control(stages, width + 3)
        self.build(None)

    def build(self, shape: Any) -> None:
        """Makes the variables. A blank call would take nearly as long as a real slice."""
        if self.control:
            self.control.build((None, _FACTS))
        for stage in self.stages:
            stage.build(_PLANES, _FURTHER_PLANES)
        for step in self.steps:
            step.build(None)

    def _real_image(self, problem: Problem) -> Complex:
        """The last stage's image."""
        image = start = problem.start
        noise, noise_share = 4 * problem.level + start.imag, _powers(problem)[1]
        change, carried = start.apply(ops.zeros_like), list[Tensor]()
        for stage, step in zip(self.stages, (*self.steps, None), strict=True):
            (update,), carried = stage(_channels([*_evidence(image, change, start), noise]), *carried)
            image = Complex(image.real + _planes(update, noise)[0], image.imag)
            if step:
                change = Complex(problem.encoding.correction(image, start).real, image.imag)
                image = image.plus(change.scaled(step(noise_share)[0]))
        return image

    def _scan_image(self, problem: Problem) -> tuple[Problem, Complex]:
        """The problem with its last maps, and the last stage's `(slice, 2, row, column)` image."""
        assert self.control is not None
        image, (power, noise_share) = problem.start, _powers(problem)
        size, overlap = root(power), problem.overlap
        outer, noise = (4 * level + ops.zeros_like(overlap) for level in (problem.level, problem.noise))
        context = [noise, overlap * size, problem.emptiness * size]
        controls = self.control(_facts(problem, power))
        change = stride = image.apply(ops.zeros_like)
        carried: list[Tensor] = []
        for number, (stage, step) in enumerate(zip(self.stages, (*self.steps, None), strict=True)):
            if reach := dict(self.rephase).get(number):  # type: ignore[arg-type,call-overload]
                problem, phase = problem.rephased(image, reach)
                image, change, stride = (part.times_conj(phase) for part in (image, change, stride))
            evidence = _evidence(image, change, problem.start)
            first, second = zip(*(ops.split(part, 2, axis=1) for part in evidence), strict=True)
            gains, doubt, boost, momentum = ops.split(controls[number], [self.width + n for n in range(3)], axis=-1)
            further = [*second, ops.sqrt(image.power() + 1e-6 * power + TINY), *context]
            updates, carried = stage(_channels([*first, outer]), _channels(further), gains, *carried)
            real, imag, real2, imag2, *gates = (plane for update in updates for plane in _planes(update, outer))
            update = Complex(ops.concatenate([real, real2 * overlap], 1), ops.concatenate([imag, imag2 * overlap], 1))
            image = image.scaled(1 + ops.tanh(ops.concatenate(gates, 1) / size)).plus(update)
            if step:
                weight, boost = step(noise_share, doubt, boost)
                change = self._correction(problem, image, boost)
                stride = change.scaled(weight).plus(stride.scaled(ops.tanh(momentum)))
                image = image.plus(stride)
        return problem, image

    @staticmethod
    def _correction(problem: Problem, image: Complex, boost: Tensor) -> Complex:
        change = problem.encoding.correction(image, problem.start)
        if problem.encoding.kernel is not None:
            return problem.hastened(change)
        return if_several(
            problem.coils.real, lambda: change.plus(problem.encoding.correction(change, change).scaled(boost)), change
        )

    def solve(
        self,
        kspace: Tensor,
        mask: Tensor,
        calibration: Tensor | None = None,
        maps: Tensor | None = None,
        kernels: Tensor | None = None,
        *,
        lines: bool = False,
    ) -> tuple[Complex, Callable[[], Complex]]:
        """Coil images that keep every sample, and what gives the network's own. Skipped lines must be columns."""
        if self.real:
            problem = real_problem(kspace, mask)
            image = self._real_image(problem)
            kept = Complex.from_real(problem.encoding.complete(image, problem.coils).real)
            return problem.restored(kept), lambda: problem.restored(image)
        problem, image = self._scan_image(scan_problem(kspace, mask, calibration, maps, kernels, lines))
        change = problem.encoding.correction(image, problem.start)
        kept = problem.encoding.complete(image.plus(change), problem.coils)
        return problem.restored(kept), lambda: problem.restored(self._denoised(problem, image, change, kept))

    def _denoised(self, problem: Problem, image: Complex, change: Complex, kept: Complex) -> Complex:
        """The image's coil images, and what stands out from the noise in the part of `kept` that the maps miss."""
        encoding, step = problem.encoding, _LAST_STEP / (1 + _LAST_DOUBT * _powers(problem)[1])
        outside = kept.minus(encoding.expand(encoding.combine(kept)))
        power = coil_sum(outside.power())
        share = ops.sqrt(self.combination(power) / (power + 1e-9) + 1e-8)
        return encoding.expand(image.plus(change.scaled(step))).plus(outside.scaled(share))

    def coil_images(
        self,
        kspace: Tensor,
        mask: Tensor,
        calibration: Tensor | None = None,
        maps: Tensor | None = None,
        denoise: bool = False,
        kernels: Tensor | None = None,
        lines: bool = False,
    ) -> Complex:
        """`(slice, coil, row, column)` images that keep every measured sample, or with `denoise` the network's own.

        `kspace` and `calibration` are `(slice, coil, row, column, 2)`, `mask` is `(slice, 1, row, column)`, and `maps`
        are `(slice, set, coil, row, column, 2)`. Along trajectories, `kernels` are those of the `Encoding`.
        `lines` saves time, and promises that all masks are of whole columns, or all of whole rows.
        """
        turn = _upright(mask)
        inputs = ((kspace, 2), (mask, 2), (calibration, 2), (maps, 3), (kernels, 2))
        kept, own = self.solve(*(None if x is None else turn(x, rows) for x, rows in inputs), lines=lines)
        result = own() if denoise else kept
        return (result.apply(ops.relu) if self.real else result).apply(lambda part: turn(part, 2))

    def call(self, kspace: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        """Magnitudes, `(slice, row, column, 1)`. In training, the input is upright, and real images may be negative."""
        coils = self.solve(kspace, mask)[0] if training else self.coil_images(kspace, mask)
        magnitude = coils.real if self.real else ops.sqrt(coil_sum(coils.power()))
        return magnitude[:, 0, :, :, None]
