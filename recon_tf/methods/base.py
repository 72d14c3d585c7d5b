"""One interface for zero-filling, compressed sensing and every network."""

import abc
from pathlib import Path

import numpy as np

from data_prep.errors import InputError
from data_prep.fourier import ifftc, rss
from recon_tf.startup import import_tensorflow

ZERO_FILLED, L1_WAVELET = "zero_filled", "l1_wavelet"
_ASYMMETRY = 0.01


def zero_filled(kspace: np.ndarray) -> np.ndarray:
    """The root-sum-of-squares image of `(slice, coil, row, column)` k-space."""
    return rss(ifftc(kspace))


def as_pairs(kspace: np.ndarray) -> np.ndarray:
    """Complex values as float32 with a last axis of (real, imaginary)."""
    return np.ascontiguousarray(kspace, np.complex64)[..., None].view(np.float32)


def is_real_image(kspace: np.ndarray, mask: np.ndarray) -> bool:
    """Whether masked k-space is one coil's and conjugate-symmetric, as when simulated from magnitude images."""
    if kspace.shape[1] > 1:
        return False
    rows, columns = ((2 * (size // 2) - np.arange(size)) % size for size in mask.shape)
    paired = mask & mask[rows][:, columns]
    samples, twins = kspace[..., paired], kspace[..., rows[:, None], columns][..., paired].conj()
    return bool(np.abs(samples - twins).sum() <= _ASYMMETRY * np.abs(samples).sum())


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
    #: How many k-space samples one call of the model takes, unless a single slice has more.
    batch_samples = 4 * 256 * 256

    def caveats(self, mask: np.ndarray, measured: bool) -> list[str]:
        """How this mask and kind of k-space differ from what the model was trained for."""
        return []

    def cost(self) -> dict[str, float]:
        """A network's `parameters`, and its `gmacs` for one 256x256 slice."""
        return {}

    def reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Magnitudes in the input's units, float32 `(slice, row, column)`.

        Args:
            kspace: Complex `(slice, coil, row, column)`, centred and orthonormal. Samples outside the mask are ignored.
            mask: Boolean `(row, column)`, true where sampled.
        """
        kspace, mask = _checked(kspace, mask)
        images = np.empty((len(kspace), *mask.shape), np.float32)
        step = max(1, self.batch_samples // kspace[0].size)
        for start in range(0, len(kspace), step):
            batch = np.where(mask, kspace[start : start + step], 0).astype(np.complex64)
            if not np.isfinite(batch).all():
                raise InputError("k-space holds NaN or infinite samples")
            images[start : start + step] = zero_filled(batch) if mask.all() else self._reconstruct(batch, mask)
        return images

    def estimate(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The model's own complex coil images, from masked k-space: what it predicts that the scanner saw.

        A model that gives only magnitudes borrows the phase and coil weights of the zero-filled images.
        """
        images = self.reconstruct(kspace, mask)[:, None]
        if is_real_image(kspace, mask):
            return images.astype(np.complex64)
        coils = ifftc(kspace)
        return images * coils / np.maximum(rss(coils), np.finfo(np.float32).tiny)[:, None]

    @abc.abstractmethod
    def _reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """As `reconstruct`, for one small, checked and masked batch."""


class ZeroFilled(Reconstructor):
    """The inverse transform, with missing samples left at zero."""

    def _reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return zero_filled(kspace)

    def estimate(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The zero-filled coil images."""
        return ifftc(kspace)


def load(model: str | Path = "cascade") -> Reconstructor:
    """Loads a run folder, a shipped model by name, `l1_wavelet` or `zero_filled`."""
    if model == ZERO_FILLED:
        return ZeroFilled()
    if model == L1_WAVELET:
        import_tensorflow()
        from recon_tf.methods.l1_wavelet import L1Wavelet

        return L1Wavelet()
    from recon_tf.methods.trained import load_trained

    return load_trained(model)
