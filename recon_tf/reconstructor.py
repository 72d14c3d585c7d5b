"""One interface for zero-filling, compressed sensing and every network."""

import abc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import InputError
from data_prep.fourier import ifftc, rss
from data_prep.mask_source import mask_digest
from recon_tf import checkpoint
from recon_tf.startup import import_tensorflow

ZERO_FILLED = "zero_filled"
_BATCH_SAMPLES = 4 * 256 * 256


def zero_filled(kspace: np.ndarray) -> np.ndarray:
    """The root-sum-of-squares image of `(slice, coil, row, column)` k-space."""
    return rss(ifftc(kspace))


def as_pairs(kspace: np.ndarray) -> np.ndarray:
    """Complex values as float32 with a last axis of (real, imaginary)."""
    return np.ascontiguousarray(kspace, np.complex64)[..., None].view(np.float32)


def _checked(kspace: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kspace, mask = np.asarray(kspace), np.asarray(mask)
    if kspace.ndim != 4 or not kspace.size:
        raise InputError(f"k-space is (slice, coil, row, column), with no axis left out or empty; got {kspace.shape}")
    if not np.iscomplexobj(kspace):
        raise InputError(f"k-space must be complex; got {kspace.dtype}")
    if mask.shape != kspace.shape[2:]:
        raise InputError(f"the mask has shape {mask.shape} but the slices have {kspace.shape[2:]}")
    if not mask.any() or not np.isin(mask, (0, 1)).all():
        raise InputError("the mask must be true or 1 where k-space was sampled, and false or 0 elsewhere")
    return kspace, mask.astype(bool)


class Reconstructor(abc.ABC):
    """Turns undersampled k-space into images. `folder` is where a trained model came from."""

    folder: Path | None = None

    def caveats(self, mask: np.ndarray, measured: bool) -> list[str]:
        """How this mask and kind of k-space differ from what the model was trained for."""
        return []

    def reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Magnitudes in the input's units, float32 `(slice, row, column)`.

        Args:
            kspace: Complex `(slice, coil, row, column)`, centred and orthonormal. Samples outside the mask are ignored.
            mask: Boolean `(row, column)`, true where sampled.
        """
        kspace, mask = _checked(kspace, mask)
        images = np.empty((len(kspace), *mask.shape), np.float32)
        step = max(1, _BATCH_SAMPLES // kspace[0].size)
        for start in range(0, len(kspace), step):
            batch = np.where(mask, kspace[start : start + step], 0).astype(np.complex64)
            if not np.isfinite(batch).all():
                raise InputError("k-space holds NaN or infinite samples")
            images[start : start + step] = zero_filled(batch) if mask.all() else self._reconstruct(batch, mask)
        return images

    @abc.abstractmethod
    def _reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """As `reconstruct`, for one small, checked and masked batch."""


class ZeroFilled(Reconstructor):
    """The inverse transform, with missing samples left at zero."""

    def _reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return zero_filled(kspace)


class NetworkReconstructor(Reconstructor):
    """A trained network. `frozen` is faster, but does not follow later changes to the weights."""

    def __init__(self, network: Any, record: dict[str, Any], frozen: bool = True) -> None:
        from recon_tf import serving

        self.network, self.record = network, record
        self._takes_kspace = record["input_peak"] is None
        self._serve: Callable[..., Any] = serving.trace(network, record["input_peak"], frozen)

    def caveats(self, mask: np.ndarray, measured: bool) -> list[str]:
        """How this mask and kind of k-space differ from what the model was trained for."""
        found, trained = [], self.record["mask"]
        if trained and trained["digest"] != mask_digest(mask):
            size = "x".join(map(str, trained["shape"]))
            found.append(f"was trained for one {size} mask ({trained['name']}); this one differs, so expect worse images")
        if measured and self.record["real_images"]:
            found.append("was trained on real-valued images, with no phase or coils; use cascade for measured k-space")
        return found

    def served_inputs(self, kspace: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
        """The arrays that this model's export takes, for masked k-space."""
        return [as_pairs(kspace), mask.astype(np.float32)] if self._takes_kspace else [zero_filled(kspace)[..., None]]

    def _reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.asarray(self._serve(*self.served_inputs(kspace, mask)))[..., 0]


def load_trained(model: str | Path) -> NetworkReconstructor:
    """Loads a run folder or a shipped model by name."""
    folder = checkpoint.find_model(model)
    record = checkpoint.read_record(folder)
    import_tensorflow()
    from recon_tf import serving

    loaded = NetworkReconstructor(serving.load_network(folder), record)
    loaded.folder = folder
    return loaded


def load(model: str | Path = "cascade") -> Reconstructor:
    """Loads a run folder, a shipped model by name, or `zero_filled`."""
    return ZeroFilled() if model == ZERO_FILLED else load_trained(model)
