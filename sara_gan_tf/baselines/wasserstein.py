"""DAWGAN and DAWGAN-GP. The paper gives no settings: these are DAGAN's networks with the WGAN papers' defaults."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from recon_tf.nn.discriminator import Discriminator
from recon_tf.physics.complex import Tensor
from recon_tf.training.image_learner import DISCRIMINATOR, Updates
from recon_tf.training.learner import Batch
from recon_tf.training.optimizers import FusedAdam
from sara_gan_tf.baselines.dagan import DaganLearner

CRITIC_STEPS, CLIP, PENALTY_WEIGHT = 5, 0.01, 10.0


@tf.RegisterGradient("XlaDynamicUpdateSlice")
def _update_slice_gradient(op: tf.Operation, upstream: Tensor) -> list[Tensor]:
    """Under XLA this operation is a slice's gradient. The penalty differentiates it again, and TensorFlow cannot."""
    _, update, start = op.inputs
    inside = tf.slice(upstream, start, tf.shape(update))
    margins = tf.stack([start, tf.shape(upstream) - start - tf.shape(update)], axis=1)
    return [upstream - tf.pad(inside, margins), inside, None]


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
    """mean((||gradient|| - 1)^2) at `mix`tures of images in [0, 1], with the gradient taken on the [-1, 1] scale."""
    between = generated + mix * (real - generated)
    with tf.GradientTape() as tape:
        tape.watch(between)
        verdicts = critic(between)
    slope = tape.gradient(verdicts, between) / 2
    return ops.mean(ops.square(ops.sqrt(ops.sum(ops.square(slope), axis=(1, 2, 3)) + 1e-12) - 1))


class _WassersteinLearner(DaganLearner):
    def phase(self, step: int) -> Updates:
        """The critic learns in every step and the generator in every fifth."""
        return Updates(generator=step % CRITIC_STEPS == 0)

    def discriminator_loss(self, reference: Tensor, result: Tensor, batch: Batch) -> Tensor:
        """Minus the critic's estimate of the Wasserstein distance."""
        real, generated = self.logits(reference, result)
        return ops.mean(generated) - ops.mean(real)

    def adversarial_loss(self, reference: Tensor, result: Tensor) -> Tensor:
        """Minus the critic's mean verdict."""
        return -ops.mean(self.logits(result)[0])


class ClippedLearner(_WassersteinLearner):
    """DAWGAN: RMSProp, with the critic's weights clipped after each update."""

    def make_optimizer(self, name: str, network: keras.Model) -> keras.Optimizer:
        """RMSProp for both networks."""
        return keras.optimizers.RMSprop(self.settings.learning_rate)

    def apply(self, name: str, gradients: list[Tensor]) -> None:
        """One optimiser step, then the clipping."""
        super().apply(name, gradients)
        if name == DISCRIMINATOR:
            tf.distribute.get_replica_context().merge_call(self._clip)

    def _clip(self, strategy: tf.distribute.Strategy) -> None:
        for variable in self.networks[DISCRIMINATOR].trainable_variables:
            strategy.extended.update(variable.value, lambda copy: copy.assign(ops.clip(copy, -CLIP, CLIP)))


class PenalizedLearner(_WassersteinLearner):
    """DAWGAN-GP: Adam (0, 0.9), a gradient penalty, and no batch norm in the critic."""

    def make_discriminator(self) -> keras.Model:
        """Without batch norm, which would tie one image's gradient to the others."""
        return Discriminator(self.settings.discriminator_width, spectral=False, norm=False)

    def make_optimizer(self, name: str, network: keras.Model) -> keras.Optimizer:
        """Adam without momentum."""
        return FusedAdam(self.settings.learning_rate, beta_1=0.0, beta_2=0.9)

    def draw_example(self, image: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Adds the point between real and generated at which the penalty is taken."""
        return super().draw_example(image, rng) | {"mix": rng.random((1, 1, 1))}

    def discriminator_loss(self, reference: Tensor, result: Tensor, batch: Batch) -> Tensor:
        """Adds the penalty."""
        penalty = gradient_penalty(lambda images: self.logits(images)[0], reference, result, batch["mix"])
        return super().discriminator_loss(reference, result, batch) + PENALTY_WEIGHT * penalty
