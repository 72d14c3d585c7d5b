"""How the cascades train."""

import collections
import enum
import math

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from data_prep import withholding
from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.cascade import examples, objective, simulator
from recon_tf.evaluation.cases import Case, make_case
from recon_tf.methods.base import zero_filled
from recon_tf.training.drawing import stack
from recon_tf.training.learner import GENERATOR, Batch, Learner, Losses
from recon_tf.training.settings import Settings

_VALIDATION_MASKS = (
    MaskSource("gauss1d", 30),
    MaskSource("gauss2d", 20),
    MaskSource("equispaced", 25),
    MaskSource("radial", 10),
)
_LEAST_SPLITTING_STEPS = 20  # in an epoch, since a few slices still have many splits


class Phase(enum.Enum):
    """What a step learns from. Each has its own graph."""

    GRID = enum.auto()
    TRAJECTORY = enum.auto()
    WITHHELD = enum.auto()


class CascadeLearner(Learner):
    """Random masks on simulated or measured k-space. The loss is the logarithm of the squared error, like PSNR.

    A batch of undersampled slices is self-supervised: its error is that on samples withheld from the network.
    """

    fixed_shapes = False

    def __init__(self, network: keras.Model, settings: Settings, slices: SliceSet, masks: MaskSource) -> None:
        super().__init__(network, settings, slices, masks)
        self.register(GENERATOR, network, objective.make_optimizer(settings.learning_rate))
        self._chances = examples.slice_chances(slices)
        shapes = [
            (entry.sampling, *entry.shape) if slices.measured(n) else () for n, (entry, _) in enumerate(slices.index)
        ]
        numbers = {shape: number for number, shape in enumerate(sorted(set(shapes)))}
        self._groups = np.array([numbers[shape] for shape in shapes])
        if any(entry.sampling for entry in slices.entries):
            self.steps_per_epoch = max(self.steps_per_epoch, _LEAST_SPLITTING_STEPS)

    def _pick(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Slices of one shape."""
        group = self._groups[rng.choice(len(self._chances), p=self._chances)]
        chances = self._chances * (self._groups == group)
        return rng.choice(len(chances), count, p=chances / chances.sum())

    def _plan(self, step: int) -> tuple[examples.Layout, np.ndarray]:
        """What a step's examples share, and their slices."""
        shared = np.random.default_rng([self.settings.seed, 2, step])
        layout = examples.draw_layout(shared, self.slices.size, self.rows, self.masks, self.network.real)
        picked = self._pick(shared, self.settings.batch_size)
        if (entry := self.slices.index[picked[0]][0]).sampling:
            coils, *shape = entry.shape
            rows, columns = shape[::-1] if entry.sampling == "rows" else shape
            lines = entry.sampling != "other"
            layout = examples.Layout(lines, (min(rows, 2 * self.rows) if lines else rows, columns), coils)
        elif self.settings.augment and not (self.masks or self.network.real or entry.measured):
            layout = examples.off_grid(layout, self.slices.size, shared)
        return layout, picked

    def phase(self, step: int) -> Phase:
        """That of the step's examples."""
        layout, picked = self._plan(step)
        if self.slices.undersampled(picked[0]):
            return Phase.WITHHELD
        return Phase.TRAJECTORY if layout.trajectory else Phase.GRID

    def _split(self, index: int, rows: int, rng: np.random.Generator) -> examples.Example:
        """If the slice validates too, training never sees the samples that it is scored on."""
        entry, whole = self.slices.index[index][0], self.slices.measurement(index)
        whole = withholding.for_scoring(self.slices, index, whole) if entry.shared else whole
        return examples.from_undersampled(whole, entry.sampling, rows, rng, self.settings.augment)

    def draw(self, step: int, numbers: range) -> dict[str, np.ndarray]:
        """A batch of `examples`. Each fills as many places as it has the area of strips, which its `share` reflects."""
        (layout, picked), drawn = self._plan(step), []
        from_image = examples.from_real_image if self.network.real else examples.from_image
        span = max(1, round(math.prod(layout.shape) / (self.rows * self.slices.size)))
        places = collections.Counter(number - number % span for number in numbers)
        for number in places:
            index, rng = picked[number], np.random.default_rng([self.settings.seed, 3, step, number])
            masks = self.example_masks(rng)
            if self.slices.undersampled(index):
                drawn.append(self._split(index, layout.shape[0], rng))
            elif self.slices.measured(index):
                drawn.append(examples.from_kspace(self.slices[index], layout, masks, rng))
            else:
                drawn.append(from_image(self.slices[index], layout, masks, rng, self.settings.augment))
        return stack(drawn) | {"share": np.array(list(places.values()), np.float32) / len(numbers)}

    def validation_case(self, slices: SliceSet, index: int) -> Case:
        """Four kinds of mask, unless the run has its own. Images get the simulator's phase, coils and noise."""
        turn = index % len(_VALIDATION_MASKS)
        case = make_case(slices, index, self.masks or _VALIDATION_MASKS[turn])
        if self.network.real or slices.index[index][0].measured:
            return case
        coils, rng = (1, 1, 8, 4)[turn], np.random.default_rng(index)
        kspace = np.add(*simulator.simulate(case.reference, case.mask.shape, coils, rng))
        return Case(kspace, case.mask, zero_filled(kspace))

    def step(self, batch: Batch, phase: Phase) -> Losses:
        """One update."""
        with tf.GradientTape() as tape:
            if phase is Phase.WITHHELD:
                each = objective.withheld_losses(self.network, batch)
            else:
                each = objective.losses(self.network, batch, phase is Phase.TRAJECTORY)
            losses = {name: ops.sum(batch["share"] * loss) for name, loss in each.items()}
            total = sum(losses.values())
        self.update(GENERATOR, tape, total)
        return losses
