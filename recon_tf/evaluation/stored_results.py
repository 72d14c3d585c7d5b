"""Another program's results for the saved inputs: found by stem, checked, and scored as they are."""

import collections
import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import nibabel
import numpy as np

from data_prep import readers
from data_prep.command import track
from data_prep.errors import InputError
from data_prep.readers import ReadOptions, checks, suffixes
from data_prep.readers.arrays import bare
from data_prep.scans import ImageScan
from recon_tf.evaluation import plausibility
from recon_tf.evaluation.saved_inputs import ScanCases

log = logging.getLogger(__name__)
_LISTED = 3
_SLICES_FIRST, _SLICES_LAST = "slice,row,column", "row,column,slice"
# The inputs have no geometry, so a NIfTI result's affine says nothing, and programs differ in its order of axes.
_NIFTI_ORDERS = {"column,row,slice": (2, 1, 0), _SLICES_LAST: (2, 0, 1), _SLICES_FIRST: (0, 1, 2)}


def _is_input(path: Path) -> bool:
    if path.suffix != ".h5" or not h5py.is_hdf5(path):
        return False
    with checks.reading(path, "HDF5"), h5py.File(path, "r") as file:
        return set(file) == {"kspace", "mask", "ismrmrd_header"}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Without a line for each array on how it was read, which is no guess here."""
    disabled, bare.logger.disabled = bare.logger.disabled, True
    try:
        yield
    finally:
        bare.logger.disabled = disabled


def _read(path: Path, axes: str, count: int) -> np.ndarray:
    variable = None
    if path.is_file() and h5py.is_hdf5(path):
        with checks.reading(path, "HDF5"), h5py.File(path, "r") as file:
            variable = "reconstruction" if "reconstruction" in file else None
    options = ReadOptions(axes=axes if count > 1 else "row,column", variable=variable, domain="image")
    with _quietly():
        scan, *others = readers.read_scans(path, options)
    if others or not isinstance(scan, ImageScan) or scan.component:
        raise InputError(f"{path} does not hold one series of magnitude or complex images")
    return scan.images


def _readings(path: Path, count: int) -> dict[str, np.ndarray]:
    """The `(slice, row, column)` images, for each order of axes that is usual in the file's format."""
    suffix = suffixes.format_suffix(path)
    orders = {".cfl": [_SLICES_LAST], ".mat": [_SLICES_LAST, _SLICES_FIRST]}.get(suffix, [_SLICES_FIRST])
    found = {axes: _read(path, axes, count) for axes in orders}
    if suffix.startswith(".nii"):
        stored = np.squeeze(nibabel.load(path).dataobj)  # type: ignore[attr-defined]
        if stored.ndim == 2:
            return {"column,row": stored.T[None], "row,column": stored[None]}
        if stored.ndim == 3:
            return {axes: stored.transpose(order) for axes, order in _NIFTI_ORDERS.items()}
    return found


def _cropped(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """As fastMRI crops."""
    top, left = ((whole - kept) // 2 for whole, kept in zip(images.shape[1:], shape, strict=True))
    return images[:, top : top + shape[0], left : left + shape[1]]


class StoredResults:
    """One method's results for some scans. Making it checks them all, so that a fault is found before any scoring."""

    def __init__(self, name: str, folders: Sequence[Path], scans: list[ScanCases]) -> None:
        by_stem = collections.defaultdict(list)
        for path in (path for folder in folders for path in readers.find_scans(folder) if not _is_input(path)):
            by_stem[readers.scan_stem(path)].append(path)
        self._places: dict[int, tuple[Path, str, ScanCases]] = {}
        self._held: tuple[Path | None, np.ndarray] = None, np.empty(0)
        #: What the report should say of these results.
        self.notes: list[str] = []
        faults, orders, gains = [], set(), []
        for scan in track(scans, f"Checking {name}"):
            try:
                path = self._find(scan.stem, by_stem, folders)
                axes, gain = self._check(path, scan)
            except InputError as error:
                faults.append(str(error))
                continue
            self._places |= dict.fromkeys(scan.indices, (path, axes, scan))
            orders |= {axes} if suffixes.format_suffix(path).startswith((".nii", ".mat")) else set()
            gains.append(gain)
        if faults:
            more = f"; and {len(faults) - _LISTED} more" * (len(faults) > _LISTED)
            listed = "; ".join(faults[:_LISTED])
            raise InputError(f"{len(faults)} of {name}'s {len(scans)} results cannot be scored: {listed}{more}")
        if orders:
            log.info("%s: read as (%s).", name, ") and (".join(sorted(orders)))
        self.notes += plausibility.scale_notes(gains)

    @staticmethod
    def _find(stem: str, by_stem: dict[str, list[Path]], folders: Sequence[Path]) -> Path:
        if len(paths := by_stem.get(stem, [])) > 1:
            raise InputError(f"both {paths[0]} and {paths[1]} are results for {stem}: keep one")
        if not paths:
            near = next((other for other in by_stem if other.rpartition("_")[0] == stem.rpartition("_")[0]), None)
            cause = f" ({near} is for other slices, noise or mask flags: repeat --save_inputs with today's)"
            raise InputError(f"{stem} is missing from {' and '.join(map(os.fspath, folders))}{cause if near else ''}")
        return paths[0]

    @staticmethod
    def _check(path: Path, scan: ScanCases) -> tuple[str, float]:
        """The file's order of axes, and its gain."""
        references, baselines = plausibility.known_images(map(scan.case, scan.indices))
        wanted = dict.fromkeys((references.shape, (len(references), *scan.case(scan.indices[0]).mask.shape)))
        expected = f"(slice, row, column) must be {' or '.join(map(checks.shape_text, wanted))}"
        try:
            readings = _readings(path, len(references))
        except InputError as error:
            if "--axes" not in str(error):
                raise
            raise InputError(f"{str(error).partition(', but')[0]}, and {expected}") from error
        fitting = {
            axes: np.abs(_cropped(images, references.shape[1:])).astype(np.float32)
            for axes, images in readings.items()
            if images.shape in wanted
        }
        if not fitting:
            raise InputError(f"{path} is {checks.shape_text(next(iter(readings.values())).shape)}, and {expected}")
        axes = max(fitting, key=lambda axes: plausibility.likeness(baselines, fitting[axes]))
        if fault := plausibility.fault(fitting[axes], references, baselines):
            raise InputError(f"{path} {fault}")
        return axes, plausibility.gain(fitting[axes], references, baselines)

    def image(self, index: int, shape: tuple[int, ...]) -> np.ndarray:
        """The magnitude for the slice at `index` of the set, cropped to `shape`. One scan is held at a time."""
        path, axes, scan = self._places[index]
        if self._held[0] != path:
            self._held = path, np.abs(_cropped(_readings(path, len(scan.indices))[axes], shape)).astype(np.float32)
        return self._held[1][index - scan.indices[0]]
