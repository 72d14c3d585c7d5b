"""The models of the ViGU paper."""

from recon_tf.registry import Recipe
from vigu_tf.baselines import npidd, swinmr
from vigu_tf.learner import ViguGanLearner, ViguLearner
from vigu_tf.unet import Vigu

# On the paper's 4,000 training slices, 200 epochs are 100,000 steps.
_PAPER = {"epochs": 200, "batch_size": 8, "learning_rate": 6e-4, "schedule": "paper"}
_QUICK = {
    "epochs": 2,
    "max_minutes": 3,
    "batch_size": 2,
    "strip_rows": 64,
    "schedule": "decay",
    "discriminator_width": 8,
    "val_slices": 8,
}


def _vigu(patch: int, learner: type) -> Recipe:
    return Recipe(
        network=Vigu,
        learner=learner,
        config={"patch": patch, "width": 96, "depths": [3, 3, 3, 1, 3, 3, 3], "pooling": "max"},
        tiny={"patch": patch, "width": 8, "depths": [1, 1, 1, 1, 0, 0, 1], "pooling": "max"},
        defaults=_PAPER,
        quick=_QUICK,
        input_peak=ViguLearner.input_peak,
        continuous=False,
    )


RECIPES = {
    "vigu4": _vigu(4, ViguLearner),
    "vigu2": _vigu(2, ViguLearner),
    "vigu4_gan": _vigu(4, ViguGanLearner),
    "vigu2_gan": _vigu(2, ViguGanLearner),
    "swinmr": Recipe(
        network=swinmr.SwinMr,
        learner=swinmr.SwinMrLearner,
        config={"width": 180, "groups": 6, "depth": 6, "heads": 6},
        tiny={"width": 8, "groups": 1, "depth": 2, "heads": 2},
        defaults=_PAPER | {"epochs": 240, "learning_rate": 2e-4},
        quick=_QUICK | {"batch_size": 1, "strip_rows": 16, "val_slices": 2},
        input_peak=ViguLearner.input_peak,
    ),
    "npidd_gan": Recipe(
        network=npidd.Generator,
        learner=npidd.NpiddLearner,
        config={"widths": [68, 136, 272, 544, 848]},
        tiny={"widths": [4, 4, 4, 4, 8]},
        defaults=_PAPER | {"epochs": 30, "learning_rate": 1e-4},  # at 1e-3, the shortcuts diverge
        quick=_QUICK | {"strip_rows": 32},
        input_peak=ViguLearner.input_peak,
    ),
}
