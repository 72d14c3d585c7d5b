"""ESPIRiT sensitivity maps in NumPy (Uecker et al., 2014).

The patches of the ACS span a subspace. Projecting onto it is a convolution, and so one coil-by-coil matrix at each
pixel, whose eigenvectors of eigenvalue 1 are the maps. There are two where the object folds over.
"""

import numpy as np
from scipy import ndimage

from data_prep.measurement import Measurement
from recon_tf.physics.coils import noise_power, patches

_ACS, _KERNEL = 24, 6
_SUBSPACE = 1e-3  # of the largest squared singular value
_CROP = 0.8  # a set is zero where its eigenvalue is lower
_RELIABLE_LINES = 10  # with fewer, eigenvalues say too little to crop by
_COARSE, _COARSE_STEPS, _FINE_STEPS = 48, 30, 2
_CHUNK = 2**21  # matrix elements held at once


def _convolution(acs: np.ndarray, noise: float) -> np.ndarray:
    """The projection's `(row lag, column lag, coil, coil)` kernel, with zero lag in the middle."""
    height, width = (min(_KERNEL, (side + 1) // 2) for side in acs.shape[1:])
    matrix = patches(acs, (height, width)).transpose(1, 2, 3, 4, 0).reshape(-1, height * width * len(acs))
    _, values, vectors = np.linalg.svd(matrix, full_matrices=False)
    floor = min(noise * np.sqrt(matrix.shape).sum() ** 2, 0.05 * values[0] ** 2)  # the most that noise alone gives
    kept = vectors[values**2 >= max(_SUBSPACE * values[0] ** 2, floor)]
    projection = (kept.T @ kept.conj()).reshape(height, width, len(acs), height, width, len(acs))
    kernel = np.zeros((2 * height - 1, 2 * width - 1, len(acs), len(acs)), np.complex64)
    for row, column in np.ndindex(height, width):
        kernel[row : row + height, column : column + width] += projection[row, column, :, ::-1, ::-1].transpose(
            1, 2, 0, 3
        )
    return kernel / (height * width)


def _eigenvectors(
    kernel: np.ndarray, places: list[np.ndarray], vectors: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Improves `(row, column, set, coil)` vectors by orthogonal iteration, and gives their eigenvalues too.

    `places` are the rows' and columns' positions, as shares of the field of view from its centre.
    """
    down, across = (
        np.exp(2j * np.pi * np.outer(place, np.arange(lags) - lags // 2)).astype(np.complex64)
        for place, lags in zip(places, kernel.shape, strict=False)
    )
    values, coils = np.zeros(vectors.shape[:3], np.float32), kernel.shape[-1]
    step = max(1, _CHUNK // (len(across) * coils**2))
    for rows in (slice(start, start + step) for start in range(0, len(down), step)):
        by_row = np.tensordot(down[rows], kernel.swapaxes(2, 3), 1).reshape(-1, kernel.shape[1], coils**2)
        matrices = (across @ by_row).reshape(-1, len(across), coils, coils)
        for _ in range(steps):
            moved = vectors[rows] @ matrices
            for number in range(moved.shape[2]):
                one, earlier = moved[:, :, number : number + 1], moved[:, :, :number]
                one -= ((one * earlier.conj()).sum(-1, keepdims=True) * earlier).sum(2, keepdims=True)
                values[rows, :, number] = np.linalg.norm(one[:, :, 0], axis=-1)
                one /= values[rows, :, number, None, None] + 1e-12
            vectors[rows] = moved
    return vectors, values


def espirit_maps(measurement: Measurement, sets: int = 2) -> np.ndarray:
    """One or two sets of orthonormal `(set, coil, row, column)` maps, zero where there is no signal to explain.

    The second set is left out if it is zero everywhere.
    """
    shape, acs = measurement.mask.shape, measurement.acs(_ACS)
    peak, reliable = np.abs(acs).max(), min(acs.shape[1:]) >= _RELIABLE_LINES
    source = measurement.kspace if measurement.calibration is None else measurement.calibration
    acs, sets = acs / peak, min(sets if reliable else 1, len(acs))
    kernel = _convolution(acs, noise_power(source, np.asarray(source.any(0))) / float(peak) ** 2)
    # Starting from the array's principal components gives the maps a smooth phase, which is not the object's.
    start = np.linalg.svd(acs.reshape(len(acs), -1), full_matrices=False)[0].T[:sets]
    start = start * np.exp(-1j * np.angle(start[:, :1]))
    places = [(np.arange(size) - size // 2) / size for size in shape]
    coarse = [np.linspace(place[0], place[-1], min(_COARSE, len(place))) for place in places]
    vectors, _ = _eigenvectors(kernel, coarse, np.tile(start, (*map(len, coarse), 1, 1)), _COARSE_STEPS)
    down, across = (
        ndimage.zoom(np.eye(len(few), dtype=np.float32), (size / len(few), 1), order=1, mode="nearest")
        for few, size in zip(coarse, shape, strict=True)
    )
    vectors = (across @ np.tensordot(down, vectors, 1).reshape(shape[0], len(coarse[1]), -1)).reshape(*shape, sets, -1)
    vectors, values = _eigenvectors(kernel, places, vectors, _FINE_STEPS)
    if reliable:
        vectors *= (values > _CROP)[..., None]
    return np.ascontiguousarray(vectors.transpose(2, 3, 0, 1)[: sets if vectors[:, :, -1].any() else 1])


def sensitivity_maps(measurement: Measurement) -> np.ndarray:
    """The user's maps, or else ESPIRiT's. One coil's map is uniform."""
    if measurement.maps is not None:
        return measurement.maps
    return espirit_maps(measurement) if len(measurement.kspace) > 1 else np.ones_like(measurement.kspace[None])
