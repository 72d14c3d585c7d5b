"""How users' own networks train: Adam on their loss, with each slice scaled as it will be when it is scored."""

import collections
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from data_prep.fourier import center_fit
from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.evaluation.cases import make_case
from recon_tf.methods.base import as_pairs, zero_filled
from recon_tf.physics.complex import Tensor
from recon_tf.training.drawing import stack
from recon_tf.training.image_learner import ImageLearner
from recon_tf.training.learner import GENERATOR, Batch, Learner, Losses
from recon_tf.training.optimizers import FusedAdam
from recon_tf.training.settings import Settings

Loss = Callable[[Tensor, Tensor], Tensor]


def _losses(loss: Loss, network: keras.Model, reference: Tensor, result: Tensor) -> Losses:
    """The user's loss, and any that the network's layers add."""
    terms = {"loss": ops.mean(loss(reference, result))}
    if added := network.losses:
        terms["regularization"] = sum(ops.sum(ops.cast(term, "float32")) for term in added)
    return terms


class FromImages(ImageLearner):
    """For a network of zero-filled magnitudes."""

    def __init__(
        self, loss: Loss, network: keras.Model, settings: Settings, slices: SliceSet, masks: MaskSource
    ) -> None:
        self._loss = loss
        super().__init__(network, settings, slices, masks)

    def make_optimizer(self, name: str, network: keras.Model) -> keras.Optimizer:
        """Adam."""
        return FusedAdam(self.settings.learning_rate)

    def draw_example(self, image: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The slice, mirrored at random along each axis."""
        return {"image": image[:: rng.choice((1, -1)), :: rng.choice((1, -1))] if self.settings.augment else image}

    def make_pair(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Undersamples, and scales."""
        aliased = self.undersample(batch["image"], batch)
        peak = ops.max(aliased, axis=(1, 2, 3), keepdims=True)
        return ops.divide_no_nan(aliased, peak), ops.divide_no_nan(batch["image"], peak)

    def content_losses(self, result: Tensor, reference: Tensor) -> Losses:
        """The user's."""
        return _losses(self._loss, self.network, reference, result)


class FromKspace(Learner):
    """For a network of k-space and its mask. It learns from whole slices, made into cases as for scoring."""

    def __init__(
        self, loss: Loss, network: keras.Model, settings: Settings, slices: SliceSet, masks: MaskSource
    ) -> None:
        super().__init__(network, settings, slices, masks)
        self._loss = loss
        self.register(GENERATOR, network, FusedAdam(settings.learning_rate))
        self._shapes = [(*entry.shape, *entry.image_shape) for entry, _ in slices.index]
        self._alike = collections.defaultdict(list)
        for index, shape in enumerate(self._shapes):
            self._alike[shape].append(index)
        self.fixed_shapes = len(self._alike) == 1

    def draw(self, step: int, numbers: range) -> dict[str, np.ndarray]:
        """Slices of one shape: `kspace`, `mask`, and the `reference` inside a `window` of ones."""
        rng, examples = np.random.default_rng([self.settings.seed, 2, step]), []
        picked = rng.choice(self._alike[self._shapes[rng.integers(len(self._shapes))]], self.settings.batch_size)
        for number in numbers:
            case = make_case(self.slices, picked[number], self.example_masks(self.example(step, number)[1]))
            given = case.measurement()
            peak = max(zero_filled(given.kspace).max(), 1e-12)
            reference, window = (
                center_fit(image, given.mask.shape)[..., None]
                for image in (case.reference / peak, np.ones_like(case.reference))
            )
            inputs = {"kspace": as_pairs(given.kspace / peak), "mask": given.mask[None]}
            examples.append(inputs | {"reference": reference, "window": window})
        return stack(examples)

    def step(self, batch: Batch, phase: Any) -> Losses:
        """One update."""
        with tf.GradientTape() as tape:
            result = self.network(batch["kspace"], batch["mask"], training=True) * batch["window"]
            terms = _losses(self._loss, self.network, batch["reference"], result)
            total = sum(terms.values())
        self.update(GENERATOR, tape, total)
        return terms
