"""The table of models. A checkpoint can name only what is listed here."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from typing import Any

from data_prep.dataset import Dataset
from data_prep.errors import InputError
from data_prep.slice_set import SliceSet
from recon_tf.startup import import_tensorflow

MODELS = {
    **dict.fromkeys(("sara_gan", "ra_gan", "sara_gan_nosn", "dagan", "dawgan", "dawgan_gp"), "sara_gan_tf.recipes"),
    **dict.fromkeys(("vigu4", "vigu2", "vigu4_gan", "vigu2_gan", "swinmr", "npidd_gan"), "vigu_tf.recipes"),
    **dict.fromkeys(("cascade", "cascade_magnitude"), "recon_tf.cascade.recipes"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that the trainer, the scorer and the exporter need to know of a model.

    Attributes:
        network: Builds the Keras model from the arguments in `config`, or in `tiny` for tests.
        learner: Builds the `Learner` that trains it.
        defaults: `Settings` fields; for a paper's model, the paper's values.
        quick: What replaces them on the embedded sample.
        input_peak: For a model of zero-filled magnitudes, the maximum that each input slice is scaled to
            when there is no reference. None for a model that takes k-space and a mask.
        real_images: Whether the model holds only for k-space simulated from magnitude images.
        continuous: False if rounding can change a discrete choice inside the network, such as a graph's neighbours.
    """

    network: Callable[..., Any]
    learner: Callable[..., Any]
    config: Mapping[str, Any]
    tiny: Mapping[str, Any]
    defaults: Mapping[str, Any]
    quick: Mapping[str, Any]
    input_peak: float | None = None
    real_images: bool = True
    continuous: bool = True

    def splits(self, dataset: Dataset) -> dict[str, SliceSet]:
        """The slices as this model learns from them."""
        return {name: split.as_magnitudes() if self.real_images else split for name, split in dataset.splits.items()}


def model_names(package: str) -> list[str]:
    """The models that a package's train command offers, its default first."""
    return [name for name, module in MODELS.items() if module.startswith(package + ".")]


def get_recipe(name: str) -> Recipe:
    """Imports a model's recipe."""
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}; the models are {', '.join(MODELS)}")
    import_tensorflow()
    return importlib.import_module(MODELS[name]).RECIPES[name]
