"""The train step of the papers' models: zero-filled magnitude in, image out, with or without a discriminator."""

import abc
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from data_prep.mask_source import MaskSource
from data_prep.masks import Shape
from data_prep.slice_set import SliceSet
from recon_tf.evaluation.cases import make_case
from recon_tf.nn.discriminator import cross_entropy
from recon_tf.nn.vgg import Vgg16
from recon_tf.physics import operators
from recon_tf.physics.complex import Tensor
from recon_tf.training import measured_pairs, norm_statistics
from recon_tf.training.drawing import pick_window, stack
from recon_tf.training.learner import GENERATOR, Batch, Learner, Losses
from recon_tf.training.settings import Settings

DISCRIMINATOR = "discriminator"
_SETTLING = [range(first, first + 4) for first in range(0, 16, 4)]  # the examples that norms are refitted to


class Updates(NamedTuple):
    """Which networks a step updates."""

    generator: bool = True
    discriminator: bool = True


class ImageLearner(Learner):
    """Subclasses give the augmentation, the losses and the networks' optimisers. Images are in [0, 1]."""

    #: Whether the generator's loss sees the discriminator as this step left it, or as it found it.
    discriminator_first = True
    #: The maximum that a zero-filled slice is scaled to when it is scored, and when it comes from measured k-space.
    input_peak = 1.0

    def __init__(self, network: keras.Model, settings: Settings, slices: SliceSet, masks: MaskSource) -> None:
        super().__init__(network, settings, slices, masks)
        self._measured = slices.any_measured
        self.vgg = Vgg16(settings.vgg_weights, network.compute_dtype) if settings.perceptual_weight else None
        self.register(GENERATOR, network, self.make_optimizer(GENERATOR, network))
        self.discriminator = self.make_discriminator() if settings.adversarial_weight else None
        if self.discriminator:
            self.discriminator(np.zeros((2, *self.patch_shape(), 1), "float32"))
            self.register(DISCRIMINATOR, self.discriminator, self.make_optimizer(DISCRIMINATOR, self.discriminator))

    def slice_shape(self) -> Shape:
        """Measured k-space keeps its own size."""
        return measured_pairs.canvas(self.slices) if self.slices.any_measured else super().slice_shape()

    def patch_shape(self) -> Shape:
        """The rows and columns that the networks train on."""
        return self.rows, self.shape[1]

    def make_discriminator(self) -> keras.Model | None:
        """The discriminator. Its batch holds `parts` equal runs of images, such as real then generated ones."""
        return None

    @abc.abstractmethod
    def make_optimizer(self, name: str, network: keras.Model) -> keras.Optimizer:
        """The optimiser of the generator or of the discriminator."""

    @abc.abstractmethod
    def draw_example(self, image: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """A `(row, column, 1)` `image` and the random numbers that `make_pair` needs."""

    @abc.abstractmethod
    def make_pair(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Whole zero-filled and reference slices, simulated from magnitudes and augmented on the training device."""

    def undersample(self, images: Tensor, batch: Batch) -> Tensor:
        """The zero-filled magnitudes of real images, under the run's mask or each example's own."""
        mask = batch["mask"] if "mask" in batch else self.masks.for_shape(self.shape).astype(np.float32)
        return operators.undersample(images, mask)

    @abc.abstractmethod
    def content_losses(self, result: Tensor, reference: Tensor) -> Losses:
        """The weighted losses that need no discriminator."""

    def discriminator_loss(self, reference: Tensor, result: Tensor, batch: Batch) -> Tensor:
        """What the discriminator minimises: by default, cross-entropy."""
        real, generated = self.logits(reference, result)
        return cross_entropy(real, real=True) + cross_entropy(generated, real=False)

    def adversarial_loss(self, reference: Tensor, result: Tensor) -> Tensor:
        """What the generator minimises, before its weight: by default, cross-entropy against "real"."""
        return cross_entropy(self.logits(result)[0], real=True)

    def logits(self, *batches: Tensor) -> list[Tensor]:
        """The discriminator's float32 verdicts on each batch of images, from one pass."""
        joined = self.networks[DISCRIMINATOR](ops.concatenate(batches), training=True, parts=len(batches))
        return ops.split(ops.cast(joined, "float32"), len(batches))

    def phase(self, step: int) -> Updates:
        """Both networks learn in every step."""
        return Updates()

    def learning(self, phase: Updates) -> list[str]:
        """Without a discriminator, the generator learns in every step."""
        return [name for name in self.networks if getattr(phase, name) or not self.discriminator]

    def _example(self, index: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        masks = self.example_masks(rng)
        if not self._measured:
            own = {"mask": masks.for_shape(self.shape)} if self.settings.random_masks else {}
            return self.draw_example(self.slices[index][..., None], rng) | own
        case = make_case(self.slices, index, masks)
        pair = measured_pairs.scaled_pair(case, self.shape, self.input_peak)
        aliased, image = measured_pairs.mirrored(pair, case.mask, rng) if self.settings.augment else pair
        return self.draw_example(image, rng) | {"aliased": aliased, "image": image}

    def pair(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """A batch's whole zero-filled and reference slices."""
        return (batch["aliased"], batch["image"]) if "aliased" in batch else self.make_pair(batch)

    def draw(self, step: int, numbers: range) -> dict[str, np.ndarray]:
        """Whole slices, with the rows and columns of the patch to train on."""
        examples = []
        for number in numbers:
            index, rng = self.example(step, number)
            example = self._example(index, rng)
            signal = example["image"][..., 0] > 0.1 * example["image"].max()
            for name, axis, size in zip(("rows", "columns"), (1, 0), self.patch_shape(), strict=True):
                example[name] = pick_window(signal.sum(axis), size, rng) + np.arange(size)
            examples.append(example)
        return stack(examples)

    def settle(self) -> None:
        """Refits the norms to whole slices. In a strip, deep layers see mostly padding, so its statistics mislead."""
        if self.patch_shape() != self.shape:
            batches = (tf.nest.map_structure(tf.constant, self.draw(0, numbers)) for numbers in _SETTLING)
            norm_statistics.refit(self.network, (self.pair(batch)[0] for batch in batches))

    def _patches(self, images: Tensor, batch: Batch) -> Tensor:
        for axis, name in enumerate(("rows", "columns"), 1):
            if batch[name].shape[1] != images.shape[axis]:
                images = tf.gather(images, tf.cast(batch[name], tf.int32), axis=axis, batch_dims=1)
        return images

    def _update_discriminator(self, reference: Tensor, result: Tensor, batch: Batch) -> Losses:
        with tf.GradientTape() as tape:
            loss = self.discriminator_loss(reference, ops.stop_gradient(result), batch)
        self.update(DISCRIMINATOR, tape, loss)
        return {DISCRIMINATOR: loss}

    def step(self, batch: Batch, phase: Updates) -> Losses:
        """One generator pass serves both networks' updates."""
        zero_filled, reference = (self._patches(images, batch) for images in self.pair(batch))
        learning = self.learning(phase)
        losses: Losses = {}
        with tf.GradientTape() as tape:
            result = self.network(zero_filled, training=True)
        if DISCRIMINATOR in learning and self.discriminator_first:
            losses |= self._update_discriminator(reference, result, batch)
        if GENERATOR in learning:
            with tape:
                terms = self.content_losses(result, reference)
                if self.discriminator:
                    terms["adversarial"] = self.settings.adversarial_weight * self.adversarial_loss(reference, result)
                total = sum(terms.values())
            self.update(GENERATOR, tape, total)
            losses |= terms
        if DISCRIMINATOR in learning and not self.discriminator_first:
            losses |= self._update_discriminator(reference, result, batch)
        return losses
