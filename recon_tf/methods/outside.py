"""Methods from outside a run folder: a user's function, and an exported SavedModel."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.fourier import center_fit
from data_prep.measurement import Measurement
from recon_tf.methods.base import Reconstructor, Solution, by_mask, with_borrowed_phase
from recon_tf.methods.trained import ImageModel, KspaceModel, KspaceToImage, Trained
from recon_tf.runs.checkpoint import RECORD
from recon_tf.runs.record import RunRecord, read_record
from recon_tf.startup import import_tensorflow

GRAPH, EXTRAS = "saved_model.pb", "assets.extra"
#: The signature from which a cascade's export gives coil images, and its inputs.
COIL_SIGNATURE, COIL_INPUTS = "coil_images", ("kspace", "masks")


class Function(Reconstructor):
    """`function(kspace, mask)`, with the arguments and the result of `reconstruct`. Complex images are taken too."""

    magnitude_only, needs_calibration = True, False

    def __init__(self, function: Callable[[np.ndarray, np.ndarray], Any], name: str) -> None:
        self._function, self.name = function, name

    def _solve(self, batch: Sequence[Measurement], denoise: bool) -> list[Solution]:
        magnitudes: list[np.ndarray] = []
        for kspace, mask in by_mask(batch):
            images, wanted = np.asarray(self._function(kspace, mask.copy())), (len(kspace), *mask.shape)
            if images.shape not in (wanted, (len(kspace), *batch[0].image_shape)):
                raise InputError(f"{self.name} returned shape {images.shape}; (slice, row, column) is {wanted}")
            magnitudes += [*center_fit(np.abs(images).astype(np.float32), mask.shape)]
        return with_borrowed_phase(batch, np.stack(magnitudes))


class Exported(Trained):
    """A model whose network is a SavedModel's signature. Before and after it, all is as for the run folder."""

    def __init__(self, loaded: Any, signature: str, record: RunRecord) -> None:
        self._loaded, self._signature = loaded, loaded.signatures[signature]
        self.record, self.name, self.server = record, record.model, self._call  # type: ignore[assignment]

    def expect(self, slices: float) -> None:
        """An export is a graph already."""

    def _call(self, inputs: Mapping[str, np.ndarray], denoise: bool = False, **hints: bool) -> np.ndarray:
        import tensorflow as tf

        if denoise or set(inputs) != set(self._signature.structured_input_signature[1]):
            raise InputError("a cascade's SavedModel takes no --denoise, maps or reference scan; use its run folder")
        shape = next(iter(inputs.values())).shape
        try:
            (result,) = self._signature(**inputs).values()
        except (tf.errors.OpError, TypeError, ValueError) as error:
            raise InputError(f"{self.name} failed on an input of shape {shape} ({type(error).__name__})") from error
        wanted = shape if "mask" not in inputs else (shape[0], *inputs["mask"].shape, 1)
        if tuple(result.shape) != wanted:
            raise InputError(f"{self.name} returned shape {tuple(result.shape)}, and not {wanted}")
        return result.numpy()

    def cost(self) -> dict[str, float]:
        """Not counted."""
        return {}


class _ExportedImageModel(Exported, ImageModel):
    """`image` in."""


class _ExportedKspaceToImage(Exported, KspaceToImage):
    """`kspace` and `mask` in."""


class _ExportedCascade(Exported, KspaceModel):
    """Coil images out."""

    takes_maps = takes_trajectories = False


def is_saved_model(folder: Path) -> bool:
    """Whether a folder holds a SavedModel."""
    return (folder / GRAPH).is_file()


def exported_record(folder: Path) -> RunRecord | None:
    """The record inside a SavedModel, or else that of the run folder around it."""
    places = (folder / EXTRAS, folder.resolve().parent)
    return next((read_record(place) for place in places if (place / RECORD).is_file()), None)


def load_saved_model(folder: Path) -> Exported:
    """Opens an export of ours, or any SavedModel with the same `serving_default`."""
    import_tensorflow()
    import tensorflow as tf

    try:
        loaded = tf.saved_model.load(str(folder))
    except Exception as error:
        raise InputError(f"{folder} cannot be opened as a SavedModel ({type(error).__name__})") from error
    record = exported_record(folder) or RunRecord(model=str(folder), network={}, input_peak=None, real_images=False)
    if COIL_SIGNATURE in loaded.signatures:
        return _ExportedCascade(loaded, COIL_SIGNATURE, record)
    serving = loaded.signatures.get("serving_default")
    names = set(serving.structured_input_signature[1]) if serving else set()
    for kind in (_ExportedImageModel, _ExportedKspaceToImage):
        if names == set(kind.export_inputs):
            return kind(loaded, "serving_default", record)
    raise InputError(
        f"{folder}: its serving_default must take image, or kspace and mask; it takes {', '.join(names) or 'nothing'}"
    )
