"""How wrong an image may be, without a reference: the method's errors in trials whose answer is known."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from data_prep.fourier import center_fit, rss
from recon_tf.methods.base import Reconstructor, Solution
from recon_tf.methods.resampling import sample_again, understatement

TRIALS = 3
#: What trials read too low on simulated validation cases; `benchmarks.uncertainty_calibration` measures it.
GAIN_DB = 1.4
_FINE, _COARSE = 1.0, 5.0  # pixels
_CLEAR, _PHASE_WEIGHT = 3.0, 0.5  # the signal over the error where phase counts; its weight there
_OBJECT_LEVEL = 0.1  # of the 99th percentile


def smoothed(planes: np.ndarray, pixels: float) -> np.ndarray:
    """Non-negative `(..., row, column)` planes under a periodic Gaussian whose s.d. is `pixels`."""
    rows, columns = planes.shape[-2:]
    window = np.exp(-2 * (np.pi * pixels) ** 2 * (np.fft.fftfreq(rows)[:, None] ** 2 + np.fft.rfftfreq(columns) ** 2))
    return np.maximum(np.fft.irfft2(np.fft.rfft2(planes) * window, (rows, columns)), 0)


def _squared_error(truth: Solution, result: Solution) -> np.ndarray:
    """That of the magnitude. Where signal stands out, the error in phase is a second draw of it, which steadies it."""
    level = rss(truth.coil_images).astype(np.float64)
    along = np.square(rss(result.coil_images) - level)
    clear = level > _CLEAR * np.sqrt(smoothed(along, _COARSE))
    weight = _PHASE_WEIGHT * clear * (not truth.measurement.real)
    turn = np.einsum("cij,cij->ij", result.coil_images, truth.coil_images.conj(), dtype=complex).imag
    return (along + weight * np.square(turn / np.where(clear, level, np.inf))) / (1 + weight)


def _trial_errors(method: Reconstructor, solutions: Sequence[Solution], denoise: bool, number: int) -> list[np.ndarray]:
    """Each solution's squared errors in one trial."""
    truths, errors = [sample_again(solution, number) for solution in solutions], []
    results = method.solve([truth.measurement for truth in truths], denoise)
    for solution, truth, result in zip(solutions, truths, results, strict=True):
        factor = understatement(solution.measurement, truth.measurement, result.coil_images - truth.coil_images)
        errors.append(factor * _squared_error(truth, result))
    return errors


def error_maps(
    method: Reconstructor, solutions: Sequence[Solution], denoise: bool = False, trials: int = TRIALS
) -> list[np.ndarray]:
    """Each pixel's estimated r.m.s. error against a fully sampled scan: float32, like each solution's magnitude.

    Each of the `trials` costs one reconstruction. One gives the size of the error, and more a steadier map.
    """
    maps = {one: np.zeros(one.measurement.image_shape, np.float32) for one in solutions}
    exact = not denoise and not method.magnitude_only
    tried = [one for one in solutions if one.measurement.kspace.any() and not (exact and one.measurement.complete)]
    for one, *errors in zip(tried, *(_trial_errors(method, tried, denoise, n) for n in range(trials)), strict=True):
        power = np.mean(errors, 0)
        power = np.sqrt(smoothed(power, _FINE) * smoothed(power, _COARSE))
        maps[one][:] = center_fit(10 ** (GAIN_DB / 20) * np.sqrt(power), maps[one].shape)
    return [maps[one] for one in solutions]


@dataclasses.dataclass(frozen=True, order=True)
class ErrorLevel:
    """An r.m.s. error inside the object: as a `share` of the image's r.m.s. there, and as a `psnr` in dB."""

    share: float
    psnr: float

    @classmethod
    def of(cls, errors: np.ndarray, magnitudes: np.ndarray) -> ErrorLevel:
        """From each pixel's error in `(..., row, column)` magnitudes that are not all zero."""
        smooth = smoothed(magnitudes, 2)
        inside = smooth > _OBJECT_LEVEL * np.percentile(smooth, 99)
        error, signal = (np.mean(np.square(part[inside], dtype=np.float64)) ** 0.5 for part in (errors, magnitudes))
        return cls(float(error / signal), 20 * math.log10(magnitudes.max() / error) if error else math.inf)

    def __str__(self) -> str:
        return f"{self.share:.1%} of the signal (PSNR {self.psnr:.1f} dB)"
