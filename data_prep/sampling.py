"""What k-space itself says about how it was sampled."""

import numpy as np

from data_prep import fourier
from data_prep.scans import KspaceScan

STRAY_ZEROS = 1e-3  # Up to this fraction of measured samples may be exactly zero by chance.
_PARTIAL_FOURIER = 0.04  # The least share of an axis that one side must lack.
_LEAST_FILLED = 0.35  # Zero padding leaves at least this share of an axis.
_SHUTTER_RADIUS = 1.08  # Of the inscribed ellipse; the corners are at 1.41.
_USUAL_ACS = 24  # Samples a side.
Window = tuple[slice, slice]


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


def is_gapless(mask: np.ndarray) -> bool:
    """Whether a `(row, column)` mask has no gap that would alias.

    That holds for one solid region round the centre, so zero padding, partial Fourier and an elliptical shutter
    all pass, and such a scan can serve as a reference. So does the empty mask of a blank slice.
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


def sampled_lines(mask: np.ndarray) -> list[np.ndarray]:
    """Which rows, and which columns, of a mask hold a sample."""
    return [np.asarray(mask.any(axis)) for axis in (1, 0)]


def largest_gap(lines: np.ndarray) -> int:
    """The most lines skipped between two measured ones, in a boolean row."""
    return int(np.diff(np.flatnonzero(lines)).max(initial=1)) - 1


def _extent(lines: np.ndarray) -> tuple[int, int]:
    """How far the measured lines reach before and after the centre."""
    first, last = np.flatnonzero(lines)[[0, -1]] - len(lines) // 2
    return -first, last


def is_fully_sampled(mask: np.ndarray) -> bool:
    """Whether a `(row, column)` mask leaves nothing to fill in: it has no gaps, and is not partial Fourier."""
    reaches = (_extent(lines) for lines in sampled_lines(mask))
    even = (abs(a - b) <= max(2, _PARTIAL_FOURIER * size) for (a, b), size in zip(reaches, mask.shape, strict=True))
    return not mask.any() or (all(even) and is_gapless(mask))


def _ends_abruptly(mask: np.ndarray, radius: np.ndarray) -> bool:
    """Whether sampling stays dense out to a `radius` of 1, unlike a variable density that fades away."""
    inner, outer = (mask[(low <= radius) & (radius < high)] for low, high in ((0.4, 0.7), (0.7, 1.0)))
    return bool(inner.size and outer.size and outer.mean() > 0.55 * inner.mean())


def target_region(mask: np.ndarray) -> np.ndarray:
    """The part of k-space that a reconstruction should fill, given a `(row, column)` mask.

    It takes in the gaps, and the side that partial Fourier leaves out. It leaves out symmetric zero padding and the
    corners beyond an elliptical shutter, which set the scan's resolution.
    """
    if is_fully_sampled(mask):
        return mask
    lines = sampled_lines(mask)
    extents = [_extent(axis) for axis in lines]
    region, radii = np.ones(mask.shape, bool), []
    for axis, (before, after) in enumerate(extents):
        size, reach = mask.shape[axis], max(before, after, 1)
        offsets = np.expand_dims(np.arange(size) - size // 2, 1 - axis)
        radii.append(np.broadcast_to(np.abs(offsets) / reach, mask.shape))
        longer_side = np.where((offsets < 0) == (before >= after), radii[axis], 0)
        padded = _LEAST_FILLED * size <= 2 * reach < size - 3 - 4 * largest_gap(lines[axis])
        if padded and _ends_abruptly(mask, longer_side):
            region &= (-reach <= offsets) & (offsets <= max(after, before - 1))
    radius, keeps_lines = np.hypot(*radii), (np.outer(*lines) == mask).all()
    if 0 < (edge := radius[mask].max()) < _SHUTTER_RADIUS and not keeps_lines and _ends_abruptly(mask, radius / edge):
        region &= radius <= edge
    return region


def _grown(mask: np.ndarray, seed: tuple[int, ...], limit: int) -> Window:
    """The fully sampled rectangle that grows from `seed`, each side in turn, to at most `limit` a side."""
    edges = [[at, at + int(mask[seed])] for at in seed]
    sides = [(0, 0), (1, 0), (0, 1), (1, 1)] if mask[seed] else []
    while sides:
        axis, end = sides.pop(0)
        line, across = edges[axis][end] - 1 + end, slice(*edges[1 - axis])
        room = 0 <= line < mask.shape[axis] and edges[axis][1] - edges[axis][0] < limit
        if room and (mask[across, line] if axis else mask[line, across]).all():
            edges[axis][end] += 2 * end - 1
            sides.append((axis, end))
    return slice(*edges[0]), slice(*edges[1])


def acs_window(kspace: np.ndarray, mask: np.ndarray, limit: int) -> Window:
    """The fully sampled block of `(coil, row, column)` k-space around the echo, at most `limit` a side; maybe empty.

    If the echo lies outside the densely sampled lines, it is the block around the centre of the grid.
    """
    echo = np.unravel_index(sum(np.abs(coil) for coil in kspace).argmax(), mask.shape)  # type: ignore[union-attr]
    windows = (_grown(mask, seed, limit) for seed in (tuple(map(int, echo)), tuple(n // 2 for n in mask.shape)))
    return max(windows, key=lambda window: min(mask[window].shape))


def acs_block(kspace: np.ndarray, mask: np.ndarray, limit: int) -> np.ndarray:
    """The samples in the `acs_window`."""
    rows, columns = acs_window(kspace, mask, limit)
    return kspace[:, rows, columns]


def readouts(mask: np.ndarray) -> np.ndarray:
    """Like `mask`: a number for each sample, which those of one line share if only whole lines are skipped."""
    numbers, lines = np.arange(mask.size).reshape(mask.shape), sampled_lines(mask)
    along = min((0, 1), key=lambda axis: (largest_gap(lines[axis]), not lines[axis].all()))
    if (np.outer(*lines) == mask).all() and not largest_gap(lines[along]):
        return np.broadcast_to(numbers.take([0], along), mask.shape)
    return numbers


def acs_readouts(kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The part of `mask` that calibrates: the `readouts` through an `acs_window` of the usual size."""
    numbers = readouts(mask)
    return mask & np.isin(numbers, numbers[acs_window(kspace, mask, _USUAL_ACS)])


def plain_reconstruction(scan: KspaceScan) -> np.ndarray:
    """Inverse FFT, root sum of squares and crop, one slice at a time: float32 `(slice, row, column)`."""
    images = np.empty((scan.kspace.shape[0], *scan.image_shape), np.float32)
    for index in range(len(images)):
        coil_images = fourier.ifftc(scan.kspace[index : index + 1][0])
        images[index] = fourier.rss(fourier.center_fit(coil_images, scan.image_shape))
    return images
