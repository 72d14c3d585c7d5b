"""MATLAB files: v4 to v7 through SciPy, and v7.3, which is HDF5 with reversed axes."""

import re
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from data_prep.readers import checks
from data_prep.readers.arrays import bare, hdf5
from data_prep.readers.arrays.layouts import Inspection
from data_prep.readers.arrays.stored import StoredArray
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, KspaceScan

CMRXRECON = re.compile(r"kus|kspace_(?P<single>single_)?(full|sub\d+)")
CMRXRECON_COILS = 10


def read(path: Path, options: ReadOptions) -> list[ImageScan | KspaceScan]:
    """Reads one variable."""
    arrays = variables(path)
    name = bare.choose_variable({key: array.shape for key, array in arrays.items()}, options)
    return [bare.read(arrays[name], options, _cmrxrecon_axes(arrays[name], name, options), name)]


def names(path: Path) -> list[str]:
    """Those of the variables, without reading them."""
    if not h5py.is_hdf5(path):
        return [name for name, _, _ in scipy.io.whosmat(path, appendmat=False)]
    with h5py.File(path, "r") as file:
        return list(file)


def variables(path: Path) -> dict[str, StoredArray]:
    """The numeric arrays, in MATLAB's own shape. A struct's fields go by `struct.field`."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            found = {name.replace("/", "."): dataset for name, dataset in hdf5.numeric_datasets(file).items()}
            return {name: hdf5.stored(path, one, reverse=True) for name, one in found.items() if name[0] != "#"}
    for _, shape, kind in scipy.io.whosmat(path, appendmat=False):
        if 0 not in shape and kind != "sparse":
            checks.check_loadable(shape)
            checks.check_stored(int(np.prod(shape)), path.stat().st_size * checks.MAX_DEFLATE_RATIO)
    content = scipy.io.loadmat(path, appendmat=False)
    arrays = (item for key, value in content.items() for item in _numeric(key, value))
    return {name: StoredArray.in_memory(path, array) for name, array in arrays}


def _cmrxrecon_axes(array: StoredArray, name: str, options: ReadOptions) -> list[str] | None:
    """The axes of CMRxRecon's variables, unless the samples say that this is someone else's of the same name."""
    rank, match = len(array.shape), CMRXRECON.fullmatch(name)
    if options.axes or not array.is_complex or rank < 3:
        return None
    if match and match["single"]:
        return ["row", "column", "slice", "frame"][:rank] if rank <= 4 else None
    if rank > 5 or not (match or (name == "kspace" and rank == 5)):
        return None
    inspection = Inspection(array, ["row", "column", *[""] * (rank - 2)], options)
    is_theirs = array.shape[2] == CMRXRECON_COILS or (match and rank == 5)
    return ["row", "column", "coil", "slice", "frame"][:rank] if is_theirs and inspection.holds_coils(2) else None


def _numeric(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(value, np.ndarray) or name.startswith("__"):
        return
    if value.dtype.kind in "biufc":
        yield name, value
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _numeric(f"{name}.{field}", value[field].item())
