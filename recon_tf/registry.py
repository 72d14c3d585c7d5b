"""The table of methods, classical and learned. A run folder can name only a model that is listed or registered."""

import dataclasses
import importlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from data_prep.dataset import Dataset
from data_prep.errors import InputError
from data_prep.slice_set import SliceSet
from recon_tf.methods import outside
from recon_tf.methods.base import Reconstructor
from recon_tf.methods.trained import ImageModel, Trained
from recon_tf.runs import checkpoint
from recon_tf.runs.record import RunRecord, read_record
from recon_tf.startup import import_tensorflow

ZERO_FILLED = "zero_filled"
#: Methods that need no training, and their classes.
CLASSICAL = {
    ZERO_FILLED: "recon_tf.methods.base.ZeroFilled",
    "sense": "recon_tf.methods.sense.Sense",
    "grappa": "recon_tf.methods.grappa.Grappa",
    "l1_wavelet": "recon_tf.methods.l1_wavelet.L1Wavelet",
}
#: Networks, and the modules that hold their recipes.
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
        method: Runs the network on measurements.
        input_peak: For an `ImageModel`, the maximum that each input slice is scaled to when there is no reference.
        real_images: Whether the model, if it learns from images, holds only for k-space simulated from magnitudes.
        continuous: False if rounding can change a discrete choice inside the network, such as a graph's neighbours.
        self_supervised: Whether its learner can also do with undersampled scans.
    """

    network: Callable[..., Any]
    learner: Callable[..., Any]
    config: Mapping[str, Any]
    tiny: Mapping[str, Any]
    defaults: Mapping[str, Any]
    quick: Mapping[str, Any]
    method: type[Trained] = ImageModel
    input_peak: float | None = None
    real_images: bool = True
    continuous: bool = True
    self_supervised: bool = False

    def splits(self, dataset: Dataset, magnitudes: bool = False) -> dict[str, SliceSet]:
        """The slices as this model learns from them: k-space as it was measured, unless it cannot or `magnitudes`."""
        magnitudes |= self.real_images and not self.method.magnitude_only
        return {name: split.as_magnitudes() if magnitudes else split for name, split in dataset.splits.items()}


#: Users' networks, which `recon_tf.register` adds.
REGISTERED: dict[str, Recipe] = {}


def model_names(package: str) -> list[str]:
    """The models that a package's train command offers, its default first."""
    return [name for name, module in MODELS.items() if module.startswith(package + ".")]


def default_model(real: bool) -> str:
    """The best shipped model for the k-space of real-valued images, or for any other."""
    return "cascade_magnitude" if real else "cascade"


def get_recipe(name: str) -> Recipe:
    """Imports a model's recipe."""
    if name in REGISTERED:
        return REGISTERED[name]
    if name not in MODELS:
        raise InputError(f"unknown model {name!r}; the models are {', '.join(MODELS)}")
    import_tensorflow()
    return importlib.import_module(MODELS[name]).RECIPES[name]


def new_record(name: str, tiny: bool = False, **fields: Any) -> RunRecord:
    """The record of a new network, with any further `fields` of `RunRecord`."""
    recipe = get_recipe(name)
    network = dict(recipe.tiny if tiny else recipe.config)
    fields.setdefault("real_images", recipe.real_images)
    return RunRecord(model=name, network=network, input_peak=recipe.input_peak, **fields)


def _saved_model(model: str | Path) -> Path | None:
    """The folder that `model` names, if it is a SavedModel. Our own names win."""
    folder = Path(model).expanduser()
    return (
        folder if model not in (*CLASSICAL, *checkpoint.shipped_models()) and outside.is_saved_model(folder) else None
    )


def exists(model: str) -> bool:
    """Whether this is a method's name, or a folder that could hold one."""
    return model in (*CLASSICAL, *checkpoint.shipped_models()) or os.path.isdir(os.path.expanduser(model))


def _buildable_record(folder: Path) -> RunRecord:
    record = read_record(folder)
    if record.model not in (*MODELS, *REGISTERED):
        plugin = record.settings.get("plugin")
        raise InputError(
            f"{folder} is a run of {record.model!r}; it opens only with the --plugin that registers it"
            + (f" (it was trained with --plugin {plugin})" if plugin else "")
        )
    return record


def find_record(model: str | Path) -> RunRecord | None:
    """The record of whatever `load` takes. Classical methods and others' SavedModels have none. Loads no network."""
    if folder := _saved_model(model):
        return outside.exported_record(folder)
    return None if model in CLASSICAL else _buildable_record(checkpoint.find_model(model, tuple(CLASSICAL)))


def build_network(record: RunRecord) -> Any:
    """The untrained Keras model that a record describes, with its variables made."""
    recipe = get_recipe(record.model)
    network = recipe.network(**record.network)
    if not network.built:
        network(*recipe.method.blank_inputs(64))
    return network


def wrap(network: Any, record: RunRecord, training: bool = False) -> Trained:
    """The method that runs a built network."""
    return get_recipe(record.model).method(network, record, training)


def load_trained(model: str | Path, weights: str = checkpoint.BEST) -> Trained:
    """Loads a run folder or a shipped model by name."""
    folder = checkpoint.find_model(model)
    record = _buildable_record(folder)
    network = build_network(record)
    checkpoint.restore(checkpoint.named_weights(network), folder / weights)
    loaded = wrap(network, record)
    loaded.folder = folder
    return loaded


def load(model: str | Path = "cascade") -> Reconstructor:
    """Loads a run folder, a SavedModel, or a shipped model or classical method by name."""
    if folder := _saved_model(model):
        return outside.load_saved_model(folder)
    if find_record(model):
        return load_trained(model)
    module, _, name = CLASSICAL[str(model)].rpartition(".")
    method = getattr(importlib.import_module(module), name)()
    method.name = model
    return method
