"""Trains a paper's model with JAX, for a machine that has a GPU but no TensorFlow. Set KERAS_BACKEND=jax.

The flags, batches, losses, optimisers and schedules are those of the train commands, on whole slices and one device.
"""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np

from data_prep import command
from data_prep.dataset import open_dataset
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf import registry
from recon_tf.evaluation.cases import make_case
from recon_tf.physics.complex import Tensor
from recon_tf.runs import checkpoint
from recon_tf.runs.record import read_record
from recon_tf.training import job, measured_pairs, run_folder
from recon_tf.training.image_learner import DISCRIMINATOR, ImageLearner, Updates
from recon_tf.training.learner import GENERATOR, Batch, Losses
from recon_tf.training.settings import Settings
from scripts import jax_runs

_VALIDATIONS = 10
State = list[Tensor]


class _Stepper:
    """A learner's variables as JAX arrays, and `ImageLearner.step` as a function of them."""

    def __init__(self, learner: ImageLearner) -> None:
        self._learner, self._variables = learner, learner.variables()
        self._state = jax.device_put(list(checkpoint.values(self._variables).values()))
        self._step = jax.jit(self._pure_step, static_argnums=3, donate_argnums=0)
        self._images = jax.jit(self._pure_images)

    def _holding(self, state: State) -> keras.StatelessScope:
        return keras.StatelessScope(list(zip(self._variables.values(), state, strict=True)))

    def _current(self) -> State:
        return [variable.value for variable in self._variables.values()]

    def _taped(self, name: str, function: Callable[[], Tensor]) -> tuple[Tensor, Callable[[Tensor], None]]:
        """`function()`, and what updates network `name` from the gradient of a loss with respect to it."""
        network = self._learner.networks[name]
        weights, others = network.trainable_variables, network.non_trainable_variables

        def pure(values: State) -> tuple[Tensor, State]:
            with self._holding(self._current()):
                for variable, value in zip(weights, values, strict=True):
                    variable.assign(value)
                return function(), [variable.value for variable in others]

        result, pullback, assigned = jax.vjp(pure, [variable.value for variable in weights], has_aux=True)
        for variable, value in zip(others, assigned, strict=True):
            variable.assign(value)
        return result, lambda slope: self._learner.apply(name, *pullback(slope))

    def _update_discriminator(self, reference: Tensor, result: Tensor, batch: Batch) -> Losses:
        loss, learn = self._taped(DISCRIMINATOR, lambda: self._learner.discriminator_loss(reference, result, batch))
        learn(np.float32(1))
        return {DISCRIMINATOR: loss}

    def _generator_loss(self, result: Tensor, reference: Tensor) -> tuple[Tensor, Losses]:
        with self._holding(self._current()):
            terms = self._learner.generator_losses(result, reference)
        return sum(terms.values()), terms

    def _pure_step(self, state: State, batch: Batch, rate: Tensor, phase: Updates) -> tuple[State, Losses]:
        learner, losses = self._learner, Losses()
        with self._holding(state):
            learner.scale_rates(rate)
            learner.begin_step(phase)
            (zero_filled, reference), learning = learner.pair(batch), learner.learning(phase)
            result, learn = self._taped(GENERATOR, lambda: learner.network(zero_filled, training=True))
            if DISCRIMINATOR in learning and learner.discriminator_first:
                losses |= self._update_discriminator(reference, result, batch)
            if GENERATOR in learning:
                slope, terms = jax.grad(self._generator_loss, has_aux=True)(result, reference)
                learn(slope)
                losses |= terms
            if DISCRIMINATOR in learning and not learner.discriminator_first:
                losses |= self._update_discriminator(reference, result, batch)
            return self._current(), losses

    def _pure_images(self, state: State, zero_filled: Tensor) -> Tensor:
        with self._holding(state):
            return self._learner.network(zero_filled, training=False)

    def step(self, number: int, share: float) -> Losses:
        """One update, at this `share` of the schedule. Returns the losses without waiting for them."""
        learner = self._learner
        batch, rate = learner.draw(number, range(learner.settings.batch_size)), learner.rate_factor(number, share)
        self._state, losses = self._step(self._state, batch, np.float32(rate), learner.phase(number))
        return losses

    def score(self, pairs: np.ndarray) -> jax_runs.Row:
        """For zero-filled images and references, `(slice, 2, row, column, 1)`."""
        images = np.concatenate([self._images(self._state, pair[:1]) for pair in pairs])
        return jax_runs.scores(zip(pairs[:, 1, ..., 0], images[..., 0], strict=True))

    def weights(self) -> dict[str, Any]:
        """The generator's, by name."""
        named = (name.partition("/") for name in self._variables)
        return {path: value for (owner, _, path), value in zip(named, self._state, strict=True) if owner == GENERATOR}


def _train(learner: ImageLearner, validation: SliceSet, folder: Path) -> None:
    """The clock starts once the first step has been compiled."""
    settings, stepper, history = learner.settings, _Stepper(learner), list[jax_runs.Row]()
    cases = (make_case(validation, index, learner.masks) for index in range(len(validation)))
    pairs = np.float32([measured_pairs.scaled_pair(case, learner.shape, learner.input_peak) for case in cases])
    steps = min((settings.epochs or math.inf) * learner.steps_per_epoch, settings.max_steps or math.inf)
    step, losses = 1, [jax.block_until_ready(stepper.step(0, 0))]
    began = time.monotonic()
    for turn in range(1, _VALIDATIONS + 1):
        while True:
            minutes = (time.monotonic() - began) / 60
            if (share := max(step / steps, minutes / (settings.max_minutes or math.inf))) >= turn / _VALIDATIONS:
                break
            losses.append(stepper.step(step, share))
            step += 1
        if losses:
            row = {"step": step, "epoch": step / learner.steps_per_epoch, "minutes": minutes} | stepper.score(pairs)
            losses = jax.device_get(losses)
            names = sorted({name for one in losses for name in one})
            history.append(row | {name: float(np.mean([one[name] for one in losses if name in one])) for name in names})
            jax_runs.keep(folder, history, stepper.weights())
            losses = []


def main(flags: dict, mask: dict) -> None:
    """Trains, and keeps the weights with the best validation PSNR."""
    settings, masks = job.with_defaults(flags), MaskSource(**mask)
    recipe, folder = registry.get_recipe(settings.model), run_folder.default_folder(settings, masks)
    if not masks or settings.strip_rows or settings.micro_batches > 1:
        raise InputError("give a mask, and neither --strip_rows nor --micro_batches")
    jax_runs.start(folder := settings.run_dir or folder, settings.precision)
    dataset = open_dataset(settings.data_dir, ("train", "val"))
    record, splits = run_folder.make_record(settings, masks, dataset, recipe), recipe.splits(dataset, True)
    keras.utils.set_random_seed(settings.seed)
    with jax.default_device(jax.devices("cpu")[0]):  # making the variables is quicker there
        learner = recipe.learner(registry.build_network(record), settings, splits["train"], masks)
        if settings.init_from:
            earlier = checkpoint.find_model(settings.init_from)
            checkpoint.restore(checkpoint.named_weights(learner.network), earlier / checkpoint.BEST)
            record = record.after(read_record(earlier))
    with run_folder.claimed(folder, record, settings, masks, dataset):
        _train(learner, splits["val"].spread(settings.val_slices), folder)


if __name__ == "__main__":
    command.run(__doc__, main, Settings, MaskSource)
