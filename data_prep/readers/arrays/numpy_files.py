"""NumPy's `.npy` and `.npz`. Object arrays are refused, so nothing is unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from data_prep.readers import checks
from data_prep.readers.arrays import bare
from data_prep.readers.arrays.stored import StoredArray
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
    with zipfile.ZipFile(path) as archive:
        shapes = {}
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    shape, _, dtype = _header(file)
                if dtype.kind in NUMERIC:
                    checks.check_stored(math.prod(shape) * dtype.itemsize, member.file_size)
                    shapes[member.filename.removesuffix(".npy")] = shape
        name = bare.choose_variable(shapes, options)
        checks.check_loadable(shapes[name])
        with archive.open(f"{name}.npy") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    return [bare.read(StoredArray.in_memory(path, array), options, variable=name)]


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file) if major == 1 else np.lib.format.read_array_header_2_0(file)
