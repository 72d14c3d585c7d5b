"""Readouts along a trajectory, from any format, to a scan."""

import functools
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from data_prep import fourier, spokes
from data_prep.masks import Shape
from data_prep.nufft import Samples, Trajectory
from data_prep.readers import checks, stacks
from data_prep.readers.checks import Refusal
from data_prep.scans import KspaceScan

logger = logging.getLogger(__name__)

MAX_MATRIX = 2048
MAX_ACCELERATION = 1000
EDGE = 0.5001  # cycles per pixel; samples beyond it are finer than the matrix
FLAT = 1e-3  # of the trajectory's reach: less is rounding
SNUG = 1.03  # an object that is this much larger than the image still fits
THREE_D = "only 2-D trajectories, and stacks of one, are supported"


class Readouts(NamedTuple):
    """A slice or a slab: `(partition, coil, readout, sample)` values at `(readout, sample, 2)` cycles per pixel."""

    values: np.ndarray
    points: np.ndarray


def reach(points: np.ndarray) -> float:
    """The largest coordinate."""
    if not np.isfinite(points).all() or not points.any():
        raise Refusal("its trajectory is all zero, or holds NaN or infinite values")
    return float(np.abs(points).max())


def even(size: float) -> int:
    """The even matrix that holds `size` cells."""
    return 2 * math.ceil(size / 2 - 0.05)


def partitions(depths: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each readout's partition, counted from the centre, given the `(readout, sample)` third coordinate of `points`."""
    tolerance = FLAT * max(reach(points), np.abs(depths).max())
    if np.ptp(depths, axis=1).max() > tolerance:
        raise Refusal(f"its trajectory is 3-D, such as a kooshball or cones; {THREE_D}")
    gaps = np.diff(np.sort(depths := depths[:, 0]))
    if not (gaps > tolerance).any():
        return np.zeros(len(depths), int)
    numbers = (depths - depths.min()) / (step := np.ptp(depths) / round(np.ptp(depths) / gaps[gaps > tolerance].min()))
    if np.abs(numbers - np.rint(numbers)).max() > 0.1:
        raise Refusal(f"its trajectory is 3-D, with partitions on no even grid; {THREE_D}")
    return np.rint(numbers).astype(int) + math.floor(depths.min() / step + 0.1)


def depth_of(numbers: np.ndarray) -> int:
    """How many partitions hold these, which count from the centre. Partial Fourier is padded."""
    low, high = int(numbers.min()), int(numbers.max())
    if len(np.unique(numbers)) <= high - low or not low <= 0 <= high:
        raise Refusal(f"its stack skips partitions, so it cannot be cut into slices; {THREE_D}")
    return high - low + 1 if low + high in (-1, 0) else 2 * max(-low, high + 1)


def stacked(values: np.ndarray, points: np.ndarray, numbers: np.ndarray, depth: int) -> Readouts:
    """Sorts `(coil, readout, sample)` values into `depth` partitions by their `numbers`. They share their points."""
    if depth == 1:
        return Readouts(values[None], points)
    members = {number: np.flatnonzero(numbers == number) for number in np.unique(numbers)}
    shared, tolerance = points[members[numbers[0]]], FLAT * reach(points)
    slab = np.zeros((depth, len(values), *shared.shape[:2]), np.complex64)
    for number, rows in members.items():
        if len(rows) != len(shared) or np.abs(points[rows] - shared).max() > tolerance:
            raise Refusal(f"its trajectory is 3-D, since it changes from partition to partition; {THREE_D}")
        slab[depth // 2 + number] = values[:, rows]
    return Readouts(slab, shared)


def check_size(coils: int, shape: Shape, samples: int) -> None:
    """Refuses a matrix that is beyond the limits, or that only wrong units can explain."""
    if max(shape) > MAX_MATRIX or min(shape) < 8 or math.prod(shape) > MAX_ACCELERATION * samples:
        raise Refusal(
            f"its trajectory gives a matrix of {checks.shape_text(shape)} for {samples:,} samples; the limits are 8 to"
            f" {MAX_MATRIX:,} a side and {MAX_ACCELERATION:,} pixels a sample: check its units, or give --matrix"
        )
    checks.check_stack(1, 4 * coils, *shape)


def to_scan(
    path: Path, count: int, depth: int, read: Callable[[int], Readouts], image_shape: Shape, **fields: Any
) -> KspaceScan:
    """The scan of `count` slices or slabs, of each of which the central `depth` partitions are kept."""

    @functools.lru_cache(maxsize=1)
    def hybrid(number: int) -> Readouts:
        values, points = read(number)
        values = checks.finite(values)
        if len(values) > 1:
            for coil in values.swapaxes(0, 1):
                coil[:] = fourier.ifftc(coil, axes=(0,))
        return Readouts(values[len(values) // 2 - depth // 2 :][:depth], points)

    def as_read(index: int) -> tuple[np.ndarray, np.ndarray]:
        values, points = hybrid(index // depth)
        return points, values[index % depth]

    probes = [as_read(index) for index in sorted({count * depth * share // 4 for share in (1, 2, 3)})]
    coils = len(probes[0][1])
    check_size(coils, image_shape, probes[0][1][0].size)
    delays, grid = _from_spokes(path, probes, image_shape)

    @functools.lru_cache(maxsize=2)
    def trajectory(points: bytes) -> Trajectory:
        return Trajectory(np.frombuffer(points).reshape(-1, 2), grid)

    def samples(index: int) -> Samples:
        with checks.reading(path, "k-space"):
            points, values = as_read(index)
            points = spokes.delayed(points.astype(float), delays)
            kept = (np.abs(points) <= EDGE).all(-1) & (values.any(0) | ~values.any())
            if not kept.any():
                raise Refusal("has a slice with no sample inside its matrix")
            return Samples(values[:, kept], trajectory(points[kept].tobytes()))

    shape = (count * depth, coils, *grid)
    return KspaceScan(
        kspace=stacks.LazyKspace(path, shape, lambda index: fourier.fftc(samples(index).gridded())),
        samples=samples,
        image_shape=image_shape,
        **fields,
    )


def _from_spokes(path: Path, probes: list[tuple[np.ndarray, np.ndarray]], shape: Shape) -> tuple[np.ndarray, Shape]:
    """The gradient delays of the brightest of some slices, and a grid that holds the object in all of them."""
    probes = sorted(probes, key=lambda probe: -np.abs(probe[1]).max())
    found = [one for probe in probes if (one := spokes.Spokes.of(*probe))]
    if not found:
        return np.zeros((2, 2)), shape
    if (delays := found[0].delays()).any():
        logger.info("%s: corrected gradient delays of %.2f and %.2f samples", path, *np.diag(delays))
    if (overhang := max(one.overhang(shape) for one in found)) <= SNUG:
        return delays, shape
    rows, columns = (2 * scipy.fft.next_fast_len(math.ceil(overhang * size / 2), real=True) for size in shape)
    return delays, (rows, columns)
