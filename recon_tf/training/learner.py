"""What a model's recipe gives the trainer: batches, a train step and a rate schedule."""

import abc
import functools
import math
from collections.abc import Hashable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.checkpoint import named_weights
from recon_tf.evaluation.cases import Case, make_case
from recon_tf.physics import Tensor
from recon_tf.training.settings import Settings

Batch = dict[str, Tensor]
Losses = dict[str, Tensor]
GENERATOR = "generator"


def pick_window(weights: np.ndarray, length: int, rng: np.random.Generator) -> int:
    """The start of a run of `length` positions, drawn mostly where `weights` (a profile of the signal) is large."""
    if length >= len(weights):
        return 0
    chance = np.convolve(weights.astype(np.float64), np.ones(length), "valid")
    chance += 0.05 * chance.max() + 1e-12
    return int(rng.choice(len(chance), p=chance / chance.sum()))


class Learner(abc.ABC):
    """Trains one model. Every random draw follows from the seed and the step, so the step is the data's position."""

    #: Epochs without a better validation score after which the paper stops; None never stops early.
    patience: int | None = None
    #: Whether all batches have one shape.
    fixed_shapes = True

    def __init__(self, network: keras.Model, settings: Settings, slices: SliceSet, masks: MaskSource) -> None:
        self.network, self.settings, self.slices, self.masks = network, settings, slices, masks
        self.networks: dict[str, keras.Model] = {}
        self.optimizers: dict[str, keras.Optimizer] = {}
        self._peak_rates: dict[str, float] = {}
        self.rows = min(settings.strip_rows or slices.size, slices.size)
        self.steps_per_epoch = math.ceil(len(slices) * slices.size / self.rows / settings.batch_size)
        self._order = functools.lru_cache(2)(self._shuffled)

    def register(self, name: str, network: keras.Model, optimizer: keras.Optimizer) -> None:
        """Adds a built network and its optimiser to the state that is saved."""
        self._peak_rates[name] = float(optimizer.learning_rate)
        if self.settings.precision == "float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        optimizer.build(network.trainable_variables)
        self.networks[name], self.optimizers[name] = network, optimizer

    def variables(self) -> dict[str, Any]:
        """Every network's weights, random state and optimiser."""
        found: dict[str, Any] = {}
        for name, network in self.networks.items():
            found |= {f"{name}/{path}": variable for path, variable in named_weights(network).items()}
            seeds = [variable for variable in network.variables if variable.name == "seed_generator_state"]
            found |= {f"{name}_random/{n}": variable for n, variable in enumerate(seeds)}
            found |= {f"{name}_optimizer/{n}": variable for n, variable in enumerate(self.optimizers[name].variables)}
        return found

    def scale_rates(self, factor: float) -> None:
        """Sets each learning rate to `factor` times its peak."""
        for name, optimizer in self.optimizers.items():
            optimizer.learning_rate = self._peak_rates[name] * factor

    def update(self, name: str, tape: tf.GradientTape, loss: Tensor) -> None:
        """One optimiser step on a loss that is a mean over this replica's examples."""
        optimizer, variables = self.optimizers[name], self.networks[name].trainable_variables
        share = optimizer.scale_loss(tf.constant(1 / tf.distribute.get_strategy().num_replicas_in_sync))
        sources = [variable.value for variable in variables]
        optimizer.apply(tape.gradient(loss, sources, share, tf.UnconnectedGradients.ZERO), variables)

    def _shuffled(self, turn: int) -> np.ndarray:
        return np.random.default_rng([self.settings.seed, 0, turn]).permutation(len(self.slices))

    def example(self, step: int, number: int) -> tuple[np.ndarray, np.random.Generator]:
        """The slice at place `number` of a step's batch, and a generator for its own random draws."""
        position = step * self.settings.batch_size + number
        turn, place = divmod(position, len(self.slices))
        return self.slices[self._order(turn)[place]], np.random.default_rng([self.settings.seed, 1, position])

    def validation_case(self, slices: SliceSet, index: int) -> Case:
        """One validation slice as a test; the same in every epoch."""
        return make_case(slices, index, self.masks)

    def paper_rate(self, step: int) -> float:
        """The paper's learning rate at `step`, as a share of its peak."""
        return 1.0

    def phase(self, step: int) -> Hashable:
        """Which variant of the train step runs at `step`; each variant is traced once."""
        return None

    @abc.abstractmethod
    def draw(self, step: int, numbers: range) -> dict[str, np.ndarray]:
        """The examples at places `numbers` of a step's batch, as float32 arrays."""

    @abc.abstractmethod
    def step(self, batch: Batch, phase: Any) -> Losses:
        """Updates the networks once and returns the weighted losses by name."""


def stack(examples: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Examples to a float32 batch."""
    return {key: np.stack([example[key] for example in examples]).astype(np.float32) for key in examples[0]}
