"""Sensitivity maps from a file, checked against the k-space that they are for."""

import math
from pathlib import Path

import h5py
import numpy as np

from data_prep.readers import checks, stacks, suffixes
from data_prep.readers.arrays import bart, hdf5, numpy_files
from data_prep.readers.arrays.stored import StoredArray
from data_prep.readers.checks import Refusal

NAMES = ("maps", "sens", "sens_maps", "sensitivity_maps", "smaps", "csm")
MAX_SETS = 4
BART_COIL, BART_SET, BART_SLICE = 3, 4, 13


def read_maps(path: Path, shape: tuple[int, ...], frames: int = 1) -> np.ndarray:
    """Complex64 `(slice, set, coil, row, column)` maps from a `.npy`, `.h5` or `.cfl` file.

    Args:
        path: The file. An axis of slices or sets may be left out if its length is 1.
        shape: K-space's `(slice, coil, row, column)`.
        frames: How many volumes k-space holds in turn. The maps of one volume serve them all.
    """
    path = Path(path)
    with checks.reading(path, "coil maps"):
        array = _stored(path)
        checks.check_loadable(array.shape)
        samples = array.take({}, list(range(len(array.shape)))).astype(np.complex64, copy=False)
        readings = _bart_readings(samples) if array.path.suffix.lower() == ".cfl" else _plain_readings(samples)
        counts, size = (shape[0], shape[0] // frames), tuple(shape[1:])
        fitting = [m for m in readings if len(m) in counts and m.shape[1] <= MAX_SETS and m.shape[2:] == size]
        held = f"holds {checks.shape_text(array.shape)} samples"
        if not fitting:
            wanted = f"{counts[1]} slice(s) of {checks.shape_text(shape[2:])} from {shape[1]} coil(s)"
            raise Refusal(f"{held}, but k-space has {wanted}; maps are (slice, set, coil, row, column), or BART's")
        if any(not np.array_equal(other, fitting[0]) for other in fitting[1:]):
            raise Refusal(f"{held}, which fit k-space in several ways; save them as (slice, set, coil, row, column)")
        if not samples.any():
            raise Refusal("every sample is zero")
        return np.tile(fitting[0], (shape[0] // len(fitting[0]), 1, 1, 1, 1))


def _stored(path: Path) -> StoredArray:
    suffix = suffixes.format_suffix(path)
    if not path.is_file():
        raise Refusal("no such file")
    if suffix == ".npy":
        return numpy_files.stored(path)
    if suffix in (".cfl", ".hdr"):
        return bart.stored(suffixes.sibling(path, ".cfl") or path)
    if suffixes.FORMATS.get(suffix) != "hdf5":
        raise Refusal("coil maps are read from .npy, .h5 or .cfl files")
    with h5py.File(path, "r") as file:
        datasets = hdf5.numeric_datasets(file)
        names = [name for name in datasets if name.lower() in NAMES or len(datasets) == 1]
        if len(names) != 1:
            raise Refusal("coil maps must be its only dataset, or the one called 'maps'")
        return hdf5.stored(path, datasets[names[0]])


def _plain_readings(samples: np.ndarray) -> list[np.ndarray]:
    """Each way to give an array the five axes."""
    return {3: [samples[None, None]], 4: [samples[:, None], samples[None]], 5: [samples]}.get(samples.ndim, [])


def _bart_readings(samples: np.ndarray) -> list[np.ndarray]:
    """Rows and columns are the first two long axes of space, as for k-space; a volume may be cut as k-space can be."""
    sizes = samples.shape + (1,) * (BART_SLICE + 1 - samples.ndim)
    kept = (*sizes[:3], sizes[BART_COIL], sizes[BART_SET], sizes[BART_SLICE])
    space = [size for size in sizes[:3] if size > 1]
    if math.prod(kept) != samples.size or len(space) < 2:
        return []
    volumes = samples.reshape(*[*space, 1][:3], *kept[3:]).transpose(5, 2, 0, 1, 4, 3)  # (n, z, x, y, set, coil)
    orders = stacks.ORDERS if len(space) == 3 else [stacks.ACROSS_PARTITIONS]
    cuts = [volumes.transpose(0, 1 + across, 4, 5, 1 + row, 1 + column) for across, row, column in orders]
    return [cut.reshape(-1, *cut.shape[2:]) for cut in cuts]
