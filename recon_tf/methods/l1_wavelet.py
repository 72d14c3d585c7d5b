"""Classical compressed sensing, which needs no training."""

import numpy as np
import pywt

from data_prep.measurement import Measurement
from recon_tf.methods.sense import MapMethod
from recon_tf.physics.coils import noise_power
from recon_tf.physics.solvers import Operator, fista

_WAVELET = {"wavelet": "db2", "mode": "periodization"}
_LEVELS = 4
_NOISE_SHARE = 0.25  # of the noise's s.d.: the least threshold with several coils


def _shrink(image: np.ndarray, threshold: float, shift: np.ndarray) -> np.ndarray:
    """Soft-thresholds the wavelet details of a shifted copy; changing the shift hides the wavelets' grid."""
    levels = min(_LEVELS, pywt.dwt_max_level(min(image.shape[-2:]), _WAVELET["wavelet"]))
    coarse, *details = pywt.wavedec2(np.roll(image, shift, (-2, -1)), level=levels, **_WAVELET)
    kept = [tuple(band * (1 - threshold / np.maximum(np.abs(band), threshold)) for band in bands) for bands in details]
    restored = pywt.waverec2([coarse, *kept], **_WAVELET)[..., : image.shape[-2], : image.shape[-1]]
    return np.roll(restored, -shift, (-2, -1))


class L1Wavelet(MapMethod):
    """Minimises ||A x - y||^2 / 2 + weight ||W x||_1 by FISTA, with the zero-filled image's bright level as the unit.

    Conjugate-symmetric k-space is given a real-valued image.
    """

    def __init__(self, weight: float = 0.003, iterations: int = 100) -> None:
        self.weight, self.iterations = weight, iterations

    def _images(self, measurement: Measurement, normal: Operator, adjoint: np.ndarray) -> np.ndarray:
        threshold = self.weight * max(float(np.percentile(np.abs(adjoint[:, 0]), 99)), 1e-6)
        if len(measurement.kspace) > 1:  # unfolding amplifies noise
            threshold = max(threshold, _NOISE_SHARE * noise_power(measurement.kspace, measurement.mask) ** 0.5)
        rng = np.random.default_rng(0)

        def proximal(image: np.ndarray) -> np.ndarray:
            return _shrink(image.real if measurement.real else image, threshold, rng.integers(2**_LEVELS, size=2))

        return fista(normal, adjoint, proximal, self.iterations)
