"""What k-space itself says about how it was sampled."""

import numpy as np

from data_prep import fourier
from data_prep.scans import KspaceScan

STRAY_ZEROS = 1e-3  # Up to this fraction of measured samples may be exactly zero by chance.


def measured_mask(kspace: np.ndarray) -> np.ndarray:
    """Where `(slice, coil, row, column)` k-space was measured: bool `(slice, row, column)`.

    A sample counts when any coil is not zero there. Integer-valued data has chance zeros too,
    which count as measured when the rest of their row and column is. A blank slice gives an empty mask.
    """
    masks = np.empty((len(kspace), *kspace.shape[-2:]), bool)
    for mask, coils in zip(masks, kspace, strict=True):
        mask[:] = (coils != 0).any(0)
        lines = np.outer(mask.any(1), mask.any(0))
        holes = np.count_nonzero(lines & ~mask)
        if holes and holes <= _chance_zeros(np.abs(coils[:, mask]).max(0)):
            mask[:] = lines
    return masks


def _chance_zeros(magnitudes: np.ndarray) -> float:
    """How many zeros rounding could explain: about a quarter as many as samples one step from zero, doubled."""
    smallest = np.count_nonzero(magnitudes <= 1.001 * magnitudes.min())
    return max(STRAY_ZEROS * magnitudes.size, smallest / 2 if smallest < magnitudes.size / 2 else 0)


def is_fully_sampled(mask: np.ndarray) -> bool:
    """Whether a `(row, column)` mask has no gap that would alias.

    That holds for one solid region round the centre, so zero padding, partial Fourier and an elliptical shutter
    all pass. So does the empty mask of a blank slice.
    """
    if not mask.any():
        return True
    solid = _span(mask, 0) | _span(mask, 1)
    rows, columns = mask.shape
    holes = np.count_nonzero(solid & ~mask)
    return bool(solid[rows // 2, columns // 2] and holes <= STRAY_ZEROS * np.count_nonzero(solid))


def _span(mask: np.ndarray, axis: int) -> np.ndarray:
    """Everything from the first to the last measured sample along `axis`."""
    after_first = np.logical_or.accumulate(mask, axis)
    return after_first & np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)


def plain_reconstruction(scan: KspaceScan) -> np.ndarray:
    """Inverse FFT, root sum of squares and crop, one slice at a time: float32 `(slice, row, column)`."""
    images = np.empty((scan.kspace.shape[0], *scan.image_shape), np.float32)
    for index in range(len(images)):
        coil_images = fourier.ifftc(scan.kspace[index : index + 1][0])
        images[index] = fourier.rss(fourier.center_fit(coil_images, scan.image_shape))
    return images
