"""NumPy's `.npy` and `.npz`. Object arrays are refused, so nothing is unpickled."""

import functools
import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from data_prep.readers import checks
from data_prep.readers.arrays import bare
from data_prep.readers.arrays.stored import Index, StoredArray
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, KspaceScan

NUMERIC = "biufc"


def stored(path: Path) -> StoredArray:
    """The samples of a `.npy` file, left on disk."""
    with path.open("rb") as file:
        shape, column_major, dtype = _header(file)
        offset = file.tell()
    if dtype.kind not in NUMERIC:
        raise Refusal("holds objects, text or records; save a plain numeric array")
    return StoredArray.raw(path, shape, dtype, offset, column_major)


def read_npy(path: Path, options: ReadOptions) -> list[ImageScan | KspaceScan]:
    """Reads an array, leaving k-space on disk."""
    return [bare.read(stored(path), options)]


def read_npz(path: Path, options: ReadOptions) -> list[ImageScan | KspaceScan]:
    """Reads one array of an archive into memory."""
    arrays = variables(path)
    name = bare.choose_variable({name: array.shape for name, array in arrays.items()}, options)
    checks.check_loadable(arrays[name].shape)
    return [bare.read(arrays[name], options, variable=name)]


def variables(path: Path) -> dict[str, StoredArray]:
    """The numeric arrays of an archive. Each is loaded whole when it is first read."""

    @functools.cache
    def whole(member: str) -> np.ndarray:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def part(member: str, index: Index) -> np.ndarray:
        return whole(member)[index]

    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    shape, column_major, dtype = _header(file)
                if dtype.kind in NUMERIC:
                    checks.check_stored(math.prod(shape) * dtype.itemsize, member.file_size)
                    read = functools.partial(part, member.filename)
                    arrays[member.filename[:-4]] = StoredArray(path, shape, dtype.kind == "c", read, column_major)
    return arrays


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file) if major == 1 else np.lib.format.read_array_header_2_0(file)
