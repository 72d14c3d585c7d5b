"""The two cascades: one network, for scanner data and for the papers' real-valued images."""

from typing import Any

from recon_tf.cascade.network import Cascade
from recon_tf.methods.trained import KspaceModel
from recon_tf.registry import Recipe

_REPHASE = [[3, 0.12], [7, 0.2]]


def _learner(*arguments: Any) -> Any:
    from recon_tf.cascade.learner import CascadeLearner  # its simulator is slow to import, and only training needs it

    return CascadeLearner(*arguments)


def _cascade(real: bool) -> Recipe:
    return Recipe(
        network=Cascade,
        learner=_learner,
        config={"stages": 12, "width": 32, "blocks": [1, 1], "real": real} | ({} if real else {"rephase": _REPHASE}),
        tiny={"stages": 2, "width": 4, "blocks": [1, 1], "real": real},
        defaults={
            "epochs": 10,
            "batch_size": 6,
            "strip_rows": 32,
            "learning_rate": 4e-3,
            "schedule": "decay",
            "val_slices": 48,
        },
        quick={"epochs": 3, "max_minutes": 4},
        method=KspaceModel,
        real_images=real,
        self_supervised=not real,
    )


RECIPES = {"cascade": _cascade(real=False), "cascade_magnitude": _cascade(real=True)}
