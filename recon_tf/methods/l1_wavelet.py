"""Classical compressed sensing, which needs no training."""

import numpy as np
import pywt

from recon_tf.methods.base import Reconstructor, is_real_image
from recon_tf.physics.coil_maps import coil_maps
from recon_tf.physics.complex import Complex
from recon_tf.physics.operators import Encoding

_WAVELET = {"wavelet": "db2", "mode": "periodization"}
_LEVELS = 4


def _shrink(image: np.ndarray, threshold: float, shift: np.ndarray) -> np.ndarray:
    """Soft-thresholds the wavelet details of a shifted copy; changing the shift hides the wavelets' grid."""
    levels = min(_LEVELS, pywt.dwt_max_level(min(image.shape[-2:]), _WAVELET["wavelet"]))
    coarse, *details = pywt.wavedec2(np.roll(image, shift, (-2, -1)), level=levels, **_WAVELET)
    kept = [tuple(band * (1 - threshold / np.maximum(np.abs(band), threshold)) for band in bands) for bands in details]
    restored = pywt.waverec2([coarse, *kept], **_WAVELET)[..., : image.shape[-2], : image.shape[-1]]
    return np.roll(restored, -shift, (-2, -1))


class L1Wavelet(Reconstructor):
    """Minimises ||A x - y||^2 / 2 + weight ||W x||_1 by FISTA, with the zero-filled image's bright level as the unit.

    Conjugate-symmetric k-space is given a real-valued image.
    """

    def __init__(self, weight: float = 0.003, iterations: int = 100) -> None:
        self.weight, self.iterations = weight, iterations

    def estimate(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The solution as coil images."""
        real, weights = is_real_image(kspace, mask), mask.astype(np.float32)
        scale = np.abs(kspace).max(axis=(1, 2, 3), keepdims=True) / np.float32(np.sqrt(mask.size))
        measured = Complex.from_array(kspace / np.where(scale > 0, scale, 1))
        encoding = Encoding(weights, coil_maps(measured, weights) if kspace.shape[1] > 1 else None)
        start = encoding.adjoint(measured).to_array()
        unit = np.maximum(np.percentile(np.abs(start), 99, axis=(1, 2, 3), keepdims=True), 1e-6).astype(np.float32)
        target, rng = Complex.from_array(start / unit), np.random.default_rng(0)
        image = ahead = np.zeros_like(start.real if real else start)
        for step in range(self.iterations):
            change = encoding.correction(Complex.from_array(ahead), target).to_array()
            shift = rng.integers(2**_LEVELS, size=2)
            image, last = _shrink(ahead + (change.real if real else change), self.weight, shift), image
            ahead = image + step / (step + 3) * (image - last)
        return encoding.expand(Complex.from_array(image)).to_array() * unit * scale

    def _reconstruct(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.estimate(kspace, mask), axis=1)
