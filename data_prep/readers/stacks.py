"""K-space that stays on disk until its slices are asked for."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import fourier
from data_prep.readers import checks

# Orders in which the `(partition, row, column)` of 3-D k-space become `(slice, row, column)`.
ORDERS = (0, 1, 2), (1, 0, 2), (1, 2, 0), (2, 1, 0)
ACROSS_PARTITIONS, ACROSS_ROWS, ACROSS_ROWS_TURNED, ACROSS_COLUMNS = ORDERS


@dataclasses.dataclass(frozen=True)
class LazyKspace:
    """A `SliceStack` of `shape` whose slice `n` is `read_slice(n)`, `(coil, row, column)`."""

    path: Path
    shape: tuple[int, ...]
    read_slice: Callable[[int], np.ndarray] = dataclasses.field(repr=False)

    def __post_init__(self) -> None:
        checks.check_stack(*self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, slices: slice, /) -> np.ndarray:
        indices = range(len(self))[slices]
        with checks.reading(self.path, "k-space"), np.errstate(all="ignore"):
            block = np.empty((len(indices), *self.shape[1:]), np.complex64)
            for row, index in enumerate(indices):
                block[row] = checks.finite(self.read_slice(index))
        return block


def mapped(stack: Any, change: Callable[[np.ndarray], np.ndarray], size: tuple[int, ...] = ()) -> LazyKspace:
    """A `LazyKspace` with `change` applied to each slice, which gives it the `(row, column)` of `size` if any."""
    shape = (*stack.shape[:2], *(size or stack.shape[2:]))
    return LazyKspace(stack.path, shape, lambda index: change(stack.read_slice(index)))


def is_solid(measured: np.ndarray, axis: int) -> bool:
    """Whether every line along `axis` that has samples has them in one unbroken run through the centre.

    The runs may shorten outwards, as under an elliptical shutter. A short one among long ones is a calibration box.
    """
    lengths = outline = measured.sum(axis)
    for across in range(lengths.ndim):
        rising, falling = (np.maximum.accumulate(one, across) for one in (lengths, np.flip(lengths, across)))
        outline = np.maximum(outline, np.minimum(rising, np.flip(falling, across)))
    if not lengths.any() or np.mean((lengths < 0.8 * outline)[lengths > 0]) > 0.005:
        return False
    lines = np.moveaxis(measured, axis, -1)[lengths > 0]
    runs = np.count_nonzero(np.diff(lines.astype(np.int8), prepend=0) == 1, axis=1)
    return bool(np.mean((runs == 1) & lines[:, lines.shape[1] // 2]) >= 0.9)


def from_volumes(
    path: Path, shape: tuple[int, ...], read_volume: Callable[[int], np.ndarray], order: tuple[int, ...], keep: int = 0
) -> LazyKspace:
    """Turns 3-D k-space into slices with an inverse FFT along one fully sampled axis.

    Args:
        path: The file, for messages.
        shape: `(frame, coil, partition, row, column)`.
        read_volume: Returns one frame as a new array. The latest is kept in memory.
        order: One of the `ACROSS` constants.
        keep: How many central slices to keep, to remove oversampling; 0 keeps all.
    """
    frames, coils, *grid = shape
    depth, rows, columns = (grid[axis] for axis in order)
    slices = keep or depth
    first = depth // 2 - slices // 2

    @functools.lru_cache(maxsize=1)
    def hybrid(frame: int) -> np.ndarray:
        volume = read_volume(frame).transpose(0, *(axis + 1 for axis in order))
        for coil in volume:
            coil[:] = fourier.ifftc(coil, axes=(0,))
        return volume[:, first : first + slices]

    return LazyKspace(path, (frames * slices, coils, rows, columns), lambda n: hybrid(n // slices)[:, n % slices])
