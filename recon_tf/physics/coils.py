"""Arrays of coils in NumPy: compression, the noise level, and combination with phase."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_LIVE_COIL = 0.05  # of the median coil's level
_SMOOTHING = 0.03  # of the field of view


def _unit(array: np.ndarray) -> np.ndarray:
    """Scaled to a peak of 1, so that its squares neither overflow nor vanish."""
    return array / max(np.abs(array).max(), np.finfo(np.float32).tiny)


def principal_coils(kspace: np.ndarray, count: int) -> np.ndarray:
    """The `(count, coil)` matrix that gives the strongest principal components of `(coil, row, column)` k-space."""
    samples = _unit(kspace[:, kspace.any(0)])
    return np.linalg.eigh(samples @ samples.conj().T)[1][:, -count:].conj().T


def mix_coils(matrix: np.ndarray | None, array: np.ndarray) -> np.ndarray:
    """Applies a matrix, if there is one, to the coils of `(..., coil, row, column)`."""
    if matrix is None:
        return array
    return (matrix @ array.reshape(*array.shape[:-2], -1)).reshape(*array.shape[:-3], -1, *array.shape[-2:])


def noise_power(kspace: np.ndarray, mask: np.ndarray) -> float:
    """The noise's variance in one sample: the median eigenvalue of the coils' covariance in the weakest k-space."""
    rows, columns = np.nonzero(mask)
    distance = np.abs(rows / mask.shape[0] - 0.5) + np.abs(columns / mask.shape[1] - 0.5)
    outer = np.argsort(distance)[-max(len(rows) // 8, min(len(rows), 4 * len(kspace))) :]
    samples = kspace[:, rows[outer], columns[outer]].astype(np.complex128)
    powers = np.linalg.eigvalsh(samples @ samples.conj().T / len(outer))
    live = powers[powers > 1e-6 * powers[-1]]
    return float(live[(len(live) - 1) // 2]) if live.size else 0.0


def patches(block: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Every window of `shape` in a `(coil, row, column)` block, as `(coil, row, column, *shape)`."""
    return sliding_window_view(block, shape, axis=(1, 2))  # type: ignore[call-overload]


def phase_weights(coil_images: np.ndarray) -> np.ndarray:
    """Smooth `(coil, row, column)` weights for `combined_phase`: each coil's sensitivity against the first live one.

    The object's own phase cancels in them, so all of it stays in the combined image.
    """
    if len(coil_images) == 1:
        return np.ones_like(coil_images)
    images = _unit(coil_images)
    levels = np.linalg.norm(images, axis=(1, 2))
    reference = images[np.argmax(levels >= _LIVE_COIL * np.median(levels[levels > 0] if levels.any() else 0))].conj()
    rows, columns = (np.exp(-2 * (np.pi * _SMOOTHING * np.fft.fftfreq(n, 1 / n)) ** 2) for n in reference.shape)
    window = np.outer(rows, columns).astype(np.float32)
    for image in images:
        image[:] = np.fft.ifft2(np.fft.fft2(image * reference) * window)
    return images


def combined_phase(coil_images: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The `(row, column)` phase of the coils' weighted sum, in radians."""
    return np.angle(np.einsum("cij,cij->ij", coil_images, weights.conj()))
