"""The cascades' task on the shared trainer."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.cascade import task
from recon_tf.evaluation.cases import Case
from recon_tf.training.learner import GENERATOR, Batch, Learner, Losses
from recon_tf.training.settings import Settings


class CascadeLearner(Learner):
    """Trains a cascade on its `task.Task`."""

    fixed_shapes = False

    def __init__(self, network: keras.Model, settings: Settings, slices: SliceSet, masks: MaskSource) -> None:
        super().__init__(network, settings, slices, masks)
        self.register(GENERATOR, network, task.make_optimizer(settings.learning_rate))
        self._task = task.Task(settings, slices, masks, network.real)

    def draw(self, step: int, numbers: range) -> dict[str, np.ndarray]:
        """See `Task.draw`."""
        return self._task.draw(step, numbers)

    def validation_case(self, slices: SliceSet, index: int) -> Case:
        """See `Task.validation_case`."""
        return self._task.validation_case(slices, index)

    def step(self, batch: Batch, phase: Any) -> Losses:
        """One update."""
        with tf.GradientTape() as tape:
            loss = task.log_error(self.network(batch["kspace"], batch["mask"], training=True), batch)
        self.update(GENERATOR, tape, loss)
        return {"log_error": loss}
