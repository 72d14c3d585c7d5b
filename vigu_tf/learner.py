"""How ViGU and ViGU-GAN train."""

import keras
import numpy as np

from recon_tf.physics.complex import Tensor
from recon_tf.training.image_learner import DISCRIMINATOR, ImageLearner, Updates
from recon_tf.training.learner import Batch, Losses
from recon_tf.training.optimizers import FusedAdam
from vigu_tf import losses
from vigu_tf.discriminator import UNetDiscriminator

_FIRST_HALVING, _HALVING_EVERY = 50_000, 10_000
_DISCRIMINATOR_EVERY, _DISCRIMINATOR_RATE = 5, 1 / 6  # 1e-4 beside the generator's 6e-4


class ViguLearner(ImageLearner):
    """Charbonnier losses in both domains, and the VGG loss."""

    discriminator_first = False
    input_peak = 0.9  # slices are scaled to a maximum of 1, which leaves a typical zero-filled one at about this

    def make_optimizer(self, name: str, network: keras.Model) -> keras.Optimizer:
        """Adam."""
        return FusedAdam(self.settings.learning_rate * (_DISCRIMINATOR_RATE if name == DISCRIMINATOR else 1))

    def paper_rate(self, step: int) -> float:
        """Halved at step 50,000 and every 10,000 after."""
        return 0.5 ** max(0, (step - _FIRST_HALVING) // _HALVING_EVERY + 1)

    def draw_example(self, image: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The slice scaled to [0, 1], in one of eight orientations.

        The lineage turns it after undersampling, which puts 1-D aliasing on the wrong axis; we turn first.
        """
        if self.settings.augment:
            image = np.rot90(image[:: rng.choice((1, -1))], int(rng.integers(4)))
        return {"image": (image - image.min()) / max(np.ptp(image), 1e-12)}

    def make_pair(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Undersamples."""
        return self.undersample(batch["image"], batch), batch["image"]

    def content_losses(self, result: Tensor, reference: Tensor) -> Losses:
        """Equation 7."""
        terms = {
            "image": losses.IMAGE_WEIGHT * losses.charbonnier(result - reference),
            "frequency": losses.FREQUENCY_WEIGHT * losses.frequency_loss(result, reference, self.slices.size),
        }
        if self.vgg:
            terms["perceptual"] = self.settings.perceptual_weight * losses.perceptual_loss(result, reference, self.vgg)
        return terms


class ViguGanLearner(ViguLearner):
    """Equation 9: adds a U-Net discriminator, which learns in every fifth step."""

    def make_discriminator(self) -> keras.Model:
        """The U-Net discriminator."""
        return UNetDiscriminator(self.settings.discriminator_width)

    def phase(self, step: int) -> Updates:
        """The discriminator learns in every fifth step."""
        return Updates(discriminator=step % _DISCRIMINATOR_EVERY == 0)
