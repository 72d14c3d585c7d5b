"""The models of the SARA-GAN paper."""

from recon_tf.registry import Recipe
from sara_gan_tf.baselines import dagan, wasserstein
from sara_gan_tf.generator import Generator
from sara_gan_tf.learner import NoSpectralNormLearner, SaraGanLearner

_PAPER = {"epochs": 30, "batch_size": 16, "learning_rate": 1e-4, "schedule": "paper"}
_QUICK = {
    "epochs": 3,
    "max_minutes": 4,
    "batch_size": 4,
    "strip_rows": 32,
    "learning_rate": 1e-3,
    "schedule": "decay",
    "discriminator_width": 8,
}


def _sara_gan(attention: bool = True, spectral: bool = True) -> Recipe:
    parts = {"attention": attention, "spectral": spectral}
    return Recipe(
        network=Generator,
        learner=SaraGanLearner if spectral else NoSpectralNormLearner,
        config={"width": 64, "blocks": 7, **parts},
        tiny={"width": 4, "blocks": 1, **parts},
        defaults=_PAPER,
        quick=_QUICK,
        input_peak=SaraGanLearner.input_peak,
    )


def _dagan(learner: type, rate: float) -> Recipe:
    return Recipe(
        network=dagan.Generator,
        learner=learner,
        config={"width": 64},
        tiny={"width": 2},
        defaults=_PAPER | {"batch_size": 25, "learning_rate": rate},
        quick=_QUICK | {"epochs": 2},
        input_peak=SaraGanLearner.input_peak,
    )


RECIPES = {
    "sara_gan": _sara_gan(),
    "ra_gan": _sara_gan(attention=False),
    "sara_gan_nosn": _sara_gan(spectral=False),
    "dagan": _dagan(dagan.DaganLearner, 1e-4),
    "dawgan": _dagan(wasserstein.ClippedLearner, 5e-5),
    "dawgan_gp": _dagan(wasserstein.PenalizedLearner, 1e-4),
}
