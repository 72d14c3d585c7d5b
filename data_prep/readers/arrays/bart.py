"""BART's `.cfl` samples and their `.hdr`."""

import itertools
import math
from pathlib import Path

import numpy as np

from data_prep.readers import checks, suffixes
from data_prep.readers.arrays import bare
from data_prep.readers.arrays.stored import StoredArray
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, KspaceScan

MAX_HEADER_BYTES = 2**20
MAX_AXES = 32
AXES = {3: "coil", 5: "frame", 10: "frame", 11: "frame", 13: "slice"}


def parse_header(text: str) -> tuple[int, ...]:
    """The sizes on the line after `# Dimensions`, without trailing ones."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    words = next((after for line, after in itertools.pairwise(lines) if line == "# Dimensions"), "").split()
    if not 0 < len(words) <= MAX_AXES or not all(word.isdecimal() and len(word) < 20 and int(word) for word in words):
        raise Refusal("its .hdr is not BART's, which has '# Dimensions' and then a line of positive sizes")
    sizes = [int(word) for word in words]
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    return tuple(sizes)


def stored(path: Path) -> StoredArray:
    """The samples of a `.cfl` file, in the shape that its `.hdr` gives."""
    header = suffixes.sibling(path, ".hdr")
    if header is None:
        raise Refusal("is half of a pair: the .hdr file of the same name must lie beside it")
    with header.open(encoding="utf-8-sig", errors="replace") as file:
        shape = parse_header(file.read(MAX_HEADER_BYTES))
    array = StoredArray.raw(path, shape, np.dtype("<c8"), 0, column_major=True)
    if 8 * math.prod(shape) != path.stat().st_size:
        raise Refusal(f"holds more than the {checks.shape_text(shape)} samples that its .hdr declares")
    return array


def read(path: Path, options: ReadOptions) -> list[ImageScan | KspaceScan]:
    """Reads an array by BART's axes. Whether axis 2 holds slices or partitions is told from the samples."""
    array = stored(path)
    return [bare.read(array, options, None if options.axes else _names(array.shape))]


def _names(shape: tuple[int, ...]) -> list[str]:
    names = [AXES.get(axis, "") for axis in range(len(shape))]
    for axis, size in enumerate(shape):
        if axis > 2 and size > 1 and axis not in AXES:
            raise Refusal(f"has length {size} along BART's axis {axis}, which is no coil, slice or time: give --axes")
    spatial = [axis for axis, size in enumerate(shape[:3]) if size > 1]
    if len(spatial) < 2 or (shape[0] == 3 and len(spatial) == 3):
        raise Refusal(
            f"holds {checks.shape_text(shape)} samples, as if non-Cartesian: give --trajectory, or else --axes"
        )
    names[spatial[0]], names[spatial[1]] = "row", "column"
    return [name if size > 1 or axis == 3 else "" for axis, (name, size) in enumerate(zip(names, shape, strict=True))]
