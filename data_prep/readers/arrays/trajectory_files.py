"""Finds the two arrays of a non-Cartesian scan: in two files, or as two variables of one."""

import os
from pathlib import Path

import h5py
import numpy as np

from data_prep.readers import checks, suffixes
from data_prep.readers.arrays import bare, bart, hdf5, matlab, numpy_files, trajectory_arrays
from data_prep.readers.arrays.stored import StoredArray
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import KspaceScan

NAMES = ("trajectory", "traj", "ktraj", "k_traj", "k", "kloc", "coord", "coords")
Arrays = dict[str, StoredArray]


def _is_named(name: str) -> bool:
    return name.replace(".", "/").split("/")[-1].lower() in NAMES


def _arrays(path: Path) -> Arrays:
    """A file's numeric arrays by name."""
    suffix = suffixes.format_suffix(path)
    if not suffix and (pair := suffixes.sibling(path, ".cfl")):  # as BART's own commands name it
        return _arrays(pair)
    if not path.is_file():
        raise Refusal("no such file")
    if suffix in (".cfl", ".hdr"):
        return {"": bart.stored(suffixes.sibling(path, ".cfl") or path)}
    if suffix == ".npy":
        return {"": numpy_files.stored(path)}
    if suffix in (".mat", ".npz"):
        return matlab.variables(path) if suffix == ".mat" else numpy_files.variables(path)
    if suffixes.FORMATS.get(suffix) != "hdf5":
        raise Refusal("--trajectory is for arrays in .cfl, .mat, .npy, .npz or .h5 files")
    with h5py.File(path, "r") as file:
        if any(isinstance(item, h5py.Group) and "xml" in item for item in file.values()):
            raise Refusal("is MRD, whose readouts hold their own trajectory: leave out --trajectory")
        return {name: hdf5.stored(path, dataset) for name, dataset in hdf5.numeric_datasets(file).items()}


def _trajectory(arrays: Arrays) -> tuple[str, np.ndarray]:
    """The name and the coordinates of the only array, or of the one with a trajectory's name."""
    names = [name for name in arrays if _is_named(name) or len(arrays) == 1]
    if len(names) != 1:
        raise Refusal(f"a trajectory must be its only array, or the one called {', '.join(NAMES)}")
    if (points := trajectory_arrays.coordinates(arrays[names[0]])) is None:
        shape = checks.shape_text(arrays[names[0]].shape)
        raise Refusal(
            f"holds {shape} real numbers; a trajectory is complex, or has its 2 or 3 coordinates first or last"
        )
    return names[0], points


def _fitting(arrays: Arrays, points: np.ndarray) -> Arrays:
    """The complex arrays that may be samples at these points."""
    shape = points.shape[:-1]
    return {name: one for name, one in arrays.items() if one.is_complex and trajectory_arrays.matches(one.shape, shape)}


def _is_path(points: np.ndarray) -> bool:
    """Whether points move in small, like steps along some axis, which k-space that is called `k` does not."""
    steps = (np.linalg.norm(np.diff(points, axis=n), axis=-1) for n in range(points.ndim - 1) if points.shape[n] > 8)
    radius = np.median(np.linalg.norm(points, axis=-1))
    return bool(radius > 0.05 * np.abs(points).max() and any(np.median(step) < radius / 4 for step in steps))


def holds_pair(path: Path, options: ReadOptions) -> bool:
    """Whether a .mat or .npz file holds a trajectory by its usual name, and samples that fit it."""
    listed = matlab.names(path) if suffixes.format_suffix(path) == ".mat" else list(numpy_files.variables(path))
    named = [name for name in listed if _is_named(name) and name != options.variable]
    if len(named) != 1 or len(listed) == 1 or options.domain or options.dc:
        return False
    arrays = _arrays(path)
    points = trajectory_arrays.coordinates(arrays.pop(named[0])) if named[0] in arrays else None
    if points is None or not _is_path(points):
        return False
    return options.variable in (fitting := _fitting(arrays, points)) or bool(fitting and not options.variable)


def read(path: Path, options: ReadOptions) -> list[KspaceScan]:
    """`--trajectory` names another file, the input itself, or one of the input's variables."""
    arrays, source = _arrays(path), Path(options.trajectory or path)
    if str(source) in arrays:
        holder = {str(source): arrays.pop(str(source))}
    elif source.exists() and os.path.samefile(source, path) and len(arrays) > 1:
        holder = {name: arrays.pop(name) for name in list(arrays) if _is_named(name) and name != options.variable}
    else:
        with checks.reading(source, "a trajectory"):
            holder = _arrays(source)
    with checks.reading(next((one.path for one in holder.values()), source), "a trajectory"):
        name, points = _trajectory(holder)
    if len(arrays) > 1:
        choices = arrays if options.variable else _fitting(arrays, points) or arrays
        arrays = {"": arrays[bare.choose_variable({key: one.shape for key, one in choices.items()}, options)]}
    if not arrays:
        raise Refusal("holds no samples")
    is_bart = suffixes.format_suffix(holder[name].path) == ".cfl"
    return [trajectory_arrays.read(next(iter(arrays.values())), points, options, is_bart)]
