"""What a model's recipe gives the trainer: batches, a train step and a rate schedule."""

import abc
import dataclasses
import functools
import math
from collections.abc import Hashable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from data_prep.mask_source import MaskSource
from data_prep.masks import Shape
from data_prep.slice_set import SliceSet
from recon_tf.evaluation.cases import Case, make_case
from recon_tf.nn.layers import Block, Unit, iterate_spectral_norms, sublayers
from recon_tf.physics.complex import Tensor
from recon_tf.runs.checkpoint import named_weights
from recon_tf.training.fused_norm import fused_batch_norm
from recon_tf.training.optimizers import SharedLossScale
from recon_tf.training.settings import Settings

Batch = dict[str, Tensor]
Losses = dict[str, Tensor]
GENERATOR = "generator"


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
        self._gradient_sums: dict[str, list[tf.Variable]] = {}
        self._replicas = tf.distribute.get_strategy().num_replicas_in_sync
        self.shape = self.slice_shape()
        self.rows = min(settings.strip_rows or self.shape[0], self.shape[0])
        self.steps_per_epoch = math.ceil(len(slices) * self.shape[0] / self.rows / settings.batch_size)
        self._order = functools.lru_cache(2)(self._shuffled)

    def slice_shape(self) -> Shape:
        """The rows and columns of a whole training slice."""
        return self.slices.size, self.slices.size

    def register(self, name: str, network: keras.Model, optimizer: keras.Optimizer) -> None:
        """Adds a built network and its optimiser to the state that is saved."""
        self._peak_rates[name] = float(optimizer.learning_rate.numpy())
        if self.settings.precision == "float16":
            optimizer = SharedLossScale(optimizer)
        optimizer.build(network.trainable_variables)
        self.networks[name], self.optimizers[name] = network, optimizer
        for layer in sublayers(network):
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.synchronized = self._replicas > 1
            if isinstance(layer, Unit) and self._replicas == 1:
                layer.train_norm = fused_batch_norm
            if isinstance(layer, Block):
                layer.recompute = self.settings.recompute
        if self.settings.micro_batches > 1:
            each_replicas_own = {"synchronization": tf.VariableSynchronization.ON_READ, "trainable": False}
            self._gradient_sums[name] = [
                tf.Variable(tf.zeros(variable.shape), **each_replicas_own) for variable in network.trainable_variables
            ]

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
        """Learns from a loss that is a mean over this replica's examples: now, or with micro-batches in `end_step`."""
        share = self.optimizers[name].scale_loss(tf.constant(1 / self._replicas / self.settings.micro_batches))
        sources = [variable.value for variable in self.networks[name].trainable_variables]
        gradients = tape.gradient(loss, sources, share, tf.UnconnectedGradients.ZERO)
        gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
        if self.settings.micro_batches == 1:
            return self.apply(name, gradients)
        for total, gradient in zip(self._gradient_sums[name], gradients, strict=True):
            total.assign_add(gradient)

    def apply(self, name: str, gradients: list[Tensor]) -> None:
        """One optimiser step, on gradients that the optimiser sums over the replicas."""
        self.optimizers[name].apply(gradients, self.networks[name].trainable_variables)

    def learning(self, phase: Any) -> list[str]:
        """The networks that a step of this phase updates."""
        return list(self.networks)

    def begin_step(self, phase: Any) -> None:
        """One power iteration of spectral normalisation."""
        for name in self.learning(phase):
            iterate_spectral_norms(self.networks[name])

    def end_step(self, phase: Any) -> None:
        """Applies the gradients that micro-batches have added up."""
        for name in self.learning(phase) if self.settings.micro_batches > 1 else ():
            self.apply(name, [total.read_value() for total in self._gradient_sums[name]])
            for total in self._gradient_sums[name]:
                total.assign(tf.zeros_like(total))

    def _shuffled(self, turn: int) -> np.ndarray:
        return np.random.default_rng([self.settings.seed, 0, turn]).permutation(len(self.slices))

    def example(self, step: int, number: int) -> tuple[int, np.random.Generator]:
        """The index of the slice at place `number` of a step's batch, and a generator for its own random draws."""
        position = step * self.settings.batch_size + number
        turn, place = divmod(position, len(self.slices))
        return self._order(turn)[place], np.random.default_rng([self.settings.seed, 1, position])

    def example_masks(self, rng: np.random.Generator) -> MaskSource:
        """One example's masks: the run's, or with `--random_masks` a new pattern of their kind."""
        if not (self.settings.random_masks and self.masks):
            return self.masks
        return dataclasses.replace(self.masks, mask_seed=int(rng.integers(2**31)))

    def settle(self) -> None:  # noqa: B027
        """Readies the trained network to be validated and saved."""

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
        """Calls `update` for each network that is `learning`, and returns the weighted losses by name."""
