"""How SARA-GAN trains."""

import keras
import numpy as np

from recon_tf.nn.discriminator import Discriminator
from recon_tf.physics.complex import Tensor
from recon_tf.training.image_learner import DISCRIMINATOR, ImageLearner
from recon_tf.training.learner import Batch, Losses
from recon_tf.training.optimizers import CentralizedAdam, transposed_kernels
from sara_gan_tf import augment, losses


class ContentLearner(ImageLearner):
    """What the paper's models share: augmentation before undersampling, and three content losses."""

    degrees = 20.0
    input_peak = 0.5  # volumes are scaled to a maximum of 1, which leaves a typical zero-filled slice at about half

    def draw_example(self, image: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The slice, scaled by its volume's maximum, and its warp."""
        return {"image": image, **augment.draw_parameters(rng, self.slices.size, self.degrees)}

    def make_pair(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Warps, then undersamples."""
        images = batch["image"]
        if self.settings.augment:
            images = augment.augment(images, batch["affine"], batch["elastic"], batch["gamma"])
        return self.undersample(images, batch), images

    def content_losses(self, result: Tensor, reference: Tensor) -> Losses:
        """The first three terms of equation 18."""
        terms = {
            "pixel": losses.PIXEL_WEIGHT * losses.pixel_loss(result, reference),
            "frequency": losses.FREQUENCY_WEIGHT * losses.frequency_loss(result, reference, self.slices.size),
        }
        if self.vgg:
            terms["perceptual"] = self.settings.perceptual_weight * losses.perceptual_loss(result, reference, self.vgg)
        return terms


class SaraGanLearner(ContentLearner):
    """Adds a relativistic average discriminator and gradient centralisation."""

    spectral = True

    def make_discriminator(self) -> keras.Model:
        """The 11-layer discriminator. Batch norm would undo the bound that spectral normalisation puts on its slope."""
        return Discriminator(self.settings.discriminator_width, self.spectral, self.settings.discriminator_norm)

    def make_optimizer(self, name: str, network: keras.Model) -> keras.Optimizer:
        """Centralised Adam; the discriminator learns twice as fast."""
        rate = self.settings.learning_rate * (2 if name == DISCRIMINATOR else 1)
        return CentralizedAdam(rate, transposed_kernels(network), beta_1=0.5)

    def discriminator_loss(self, reference: Tensor, result: Tensor, batch: Batch) -> Tensor:
        """Equation 11."""
        real, generated = self.logits(reference, result)
        return losses.relativistic_loss(real, generated)

    def adversarial_loss(self, reference: Tensor, result: Tensor) -> Tensor:
        """Equation 12."""
        real, generated = self.logits(reference, result)
        return losses.relativistic_loss(generated, real)


class NoSpectralNormLearner(SaraGanLearner):
    """The ablation without spectral normalisation, which we drop from the discriminator too."""

    spectral = False
