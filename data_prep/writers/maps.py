"""Sensitivity maps to a file."""

from pathlib import Path

import h5py
import numpy as np

from data_prep import files
from data_prep.errors import InputError
from data_prep.writers.arrays import save_cfl
from data_prep.writers.naming import suffix


def check_maps_output(path: Path) -> None:
    """Raises `InputError` unless `path` names a format that holds maps."""
    if suffix(path) not in (".npy", ".h5", ".cfl"):
        raise InputError(f"{path}: coil maps are written to .npy, .h5 or .cfl files")


def write_maps(path: Path, maps: np.ndarray) -> None:
    """Writes complex64 `(slice, set, coil, row, column)` maps, whole or not at all.

    `.npy` and `.h5` (dataset `maps`) keep those axes. `.cfl` has BART's: row 0, column 1, coil 3, set 4 and slice 13.
    """
    path, maps = Path(path), np.asarray(maps, np.complex64)
    check_maps_output(path)
    slices, sets, coils, rows, columns = maps.shape
    with files.staged(path) as scratch:
        if suffix(path) == ".cfl":
            save_cfl(scratch, maps.reshape(-1, rows, columns), [rows, columns, 1, coils, sets, *[1] * 8, slices])
        elif suffix(path) == ".h5":
            with h5py.File(scratch, "w") as file:
                file["maps"] = maps
        else:
            with scratch.open("wb") as stream:
                np.save(stream, maps, allow_pickle=False)
