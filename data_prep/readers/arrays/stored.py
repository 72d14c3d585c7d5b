"""An array in a file, read in parts, and the meaning of its axes."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from data_prep.readers import checks
from data_prep.readers.checks import Refusal

Index = tuple[slice, ...]
BLOCK_SAMPLES = 2**22


@dataclasses.dataclass(frozen=True)
class StoredArray:
    """Samples that `read` fetches by one slice per axis; `column_major` when the first axis varies fastest."""

    path: Path
    shape: tuple[int, ...]
    is_complex: bool
    read: Callable[[Index], np.ndarray] = dataclasses.field(repr=False)
    column_major: bool = False

    @classmethod
    def in_memory(cls, path: Path, array: np.ndarray) -> StoredArray:
        """Wraps an array that its library has already loaded."""
        return cls(path, array.shape, array.dtype.kind == "c", array.__getitem__, array.flags.f_contiguous)

    @classmethod
    def raw(cls, path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int, column_major: bool) -> StoredArray:
        """Wraps uncompressed samples that begin `offset` bytes into a file."""
        checks.check_stored(offset + math.prod(shape) * dtype.itemsize, path.stat().st_size)

        def read(index: Index) -> np.ndarray:
            # A map that outlived the call would keep every page it had touched in this process's memory.
            return np.array(np.memmap(path, dtype, "r", offset, shape, "F" if column_major else "C")[index])

        return cls(path, shape, dtype.kind == "c", read, column_major)

    def paired(self, axis: int) -> StoredArray:
        """The complex array whose real and imaginary parts alternate along `axis`, which halves."""
        size = self.shape[axis] // 2

        def read(index: Index) -> np.ndarray:
            start, stop, _ = index[axis].indices(size)
            parts = checks.finite(self.read((*index[:axis], slice(2 * start, 2 * stop), *index[axis + 1 :])))
            before = (slice(None),) * axis
            return parts[(*before, slice(0, None, 2))] + 1j * parts[(*before, slice(1, None, 2))]

        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return dataclasses.replace(self, shape=shape, is_complex=True, read=read)

    def take(self, at: dict[int, int], order: list[int]) -> np.ndarray:
        """The finite samples at the positions `at` of some axes, with the axes of `order` first and in that order."""
        index = tuple(slice(at[axis], at[axis] + 1) if axis in at else slice(None) for axis in range(len(self.shape)))
        block = np.moveaxis(self.read(index), order, range(len(order)))
        return checks.finite(block.reshape(block.shape[: len(order)]))

    def blocks(self) -> Iterator[tuple[Index, np.ndarray]]:
        """Every sample once, in storage order and in blocks of bounded size."""
        sizes = self.shape[::-1] if self.column_major else self.shape
        split = next(axis for axis in range(len(sizes)) if math.prod(sizes[axis + 1 :]) <= BLOCK_SAMPLES)
        step = BLOCK_SAMPLES // math.prod(sizes[split + 1 :])
        for outer in np.ndindex(*sizes[:split]):
            for start in range(0, sizes[split], step):
                index = (*(slice(n, n + 1) for n in outer), slice(start, start + step))
                index += (slice(None),) * (len(sizes) - len(index))
                index = index[::-1] if self.column_major else index
                yield index, self.read(index)


def name_axes(shape: tuple[int, ...], names: tuple[str, ...]) -> list[str]:
    """Matches `--axes` to a shape. Axes of length 1 may go unnamed, and get an empty name."""
    if len(names) == len(shape):
        return list(names)
    if len(names) != sum(size > 1 for size in shape):
        raise Refusal(f"holds a {checks.shape_text(shape)} array, but --axes names {len(names)} axes")
    remaining = iter(names)
    return [next(remaining) if size > 1 else "" for size in shape]
