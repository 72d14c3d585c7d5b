"""HDF5 files, told apart by content: MRD, fastMRI, Calgary-Campinas, SKM-TEA or a bare array."""

import contextlib
import dataclasses
import math
from pathlib import Path

import h5py
import numpy as np

from data_prep.readers import checks, foreign
from data_prep.readers.arrays import bare, fastmri
from data_prep.readers.arrays.layouts import Inspection, Layout
from data_prep.readers.arrays.stored import Index, StoredArray
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import Frame, ImageScan, KspaceScan, person_digest

COMPLEX_FIELDS = (("real", "imag"), ("re", "im"), ("r", "i"))
SKM_TEA_AXES = ("slice", "row", "column", "frame", "coil")  # The readout is in image space; frames are echoes.


def read(path: Path, options: ReadOptions) -> list[ImageScan | KspaceScan]:
    """Reads whichever kind `path` is. `--variable` picks an MRD group or any dataset."""
    with h5py.File(path, "r") as file:
        groups = [name for name, item in file.items() if isinstance(item, h5py.Group) and "xml" in item]
        if options.variable in groups or (len(groups) == 1 and not options.variable):
            from data_prep.readers.raw import mrd, mrd_files

            return [*mrd.read(path, mrd_files.from_hdf5(path, file[options.variable or groups[0]]), options)]
        if groups and not options.variable:
            raise Refusal(f"holds several MRD datasets, {', '.join(map(repr, groups))}: choose one with --variable")
        if isinstance(file.get("Mrd"), h5py.Group):
            raise Refusal(foreign.MRD_2)
        is_archive = path.name.startswith("ScanArchive") or {"Header", "Data"} <= file.keys()
        if is_archive and "kspace" not in file and not options.variable:
            raise Refusal(foreign.SCAN_ARCHIVE)
        datasets = numeric_datasets(file)
        name = bare.choose_variable({name: dataset.shape for name, dataset in datasets.items()}, options)
        array = stored(path, datasets[name])
        scan: ImageScan | KspaceScan | None = None
        if name == "kspace" and not options.axes and options.domain != "image":
            scan = _by_convention(file, array, options)
        elif name in ("reconstruction", *fastmri.TARGETS) and len(array.shape) == 3 and not options.axes:
            scan = bare.to_scan(array, Layout(fastmri.AXES[3], is_kspace=False), name)
        scan = scan or bare.read(array, options, variable=name)
        return [dataclasses.replace(scan, person=person_digest(file.attrs.get("patient_id")) or scan.person)]


def _by_convention(file: h5py.File, array: StoredArray, options: ReadOptions) -> ImageScan | KspaceScan | None:
    """A dataset called `kspace` as the public data set with its shape and neighbours defines it, if there is one."""
    rank, options = len(array.shape), dataclasses.replace(options, domain="kspace")
    if not array.is_complex:
        is_calgary = rank == 4 and array.shape[3] % 2 == 0 and not (array.shape[1] == 2 < array.shape[3])
        return _calgary(array.paired(3), options) if is_calgary else None
    if rank in fastmri.AXES and fastmri.is_marked(file, array):
        calibration = stored(array.path, file["calibration_data"]) if "calibration_data" in file else None
        return fastmri.read(file, array, calibration, options)
    if rank == 5 and {"maps", "target"} & file.keys() and array.shape[3] == 2 < array.shape[2]:
        scan = bare.to_scan(array, Layout(SKM_TEA_AXES), "kspace")
        return dataclasses.replace(scan, frame_labels=(Frame({"echo": 0}), Frame({"echo": 1})))
    if rank not in (3, 4):
        return None
    layout = fastmri.layout(array, options)
    with contextlib.suppress(Refusal):  # Only the name says fastMRI, so samples that clearly say otherwise win.
        layout = Inspection(array, [""] * rank, options).layout()
    return bare.to_scan(array, layout, "kspace")


def numeric_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Every dataset of real or complex numbers, by its path."""
    found = {}

    def visit(name: str, item: object) -> None:
        is_array = isinstance(item, h5py.Dataset) and item.shape is not None
        if is_array and (file[name].dtype.kind in "biufc" or file[name].dtype.names in COMPLEX_FIELDS):
            found[name] = file[name]

    file.visititems(visit)
    return found


def stored(path: Path, dataset: h5py.Dataset, reverse: bool = False) -> StoredArray:
    """A dataset that opens its file anew for each read; `reverse` gives MATLAB's order of axes."""
    declared = math.prod(dataset.shape) * dataset.dtype.itemsize
    checks.check_stored(declared, path.stat().st_size * checks.MAX_DEFLATE_RATIO)
    name, fields = dataset.name, dataset.dtype.names

    def read_part(index: Index) -> np.ndarray:
        with h5py.File(path, "r") as file:
            part = file[name][index[::-1] if reverse else index]
        part = part[fields[0]] + 1j * part[fields[1]] if fields else part
        return part.T if reverse else part

    shape = dataset.shape[::-1] if reverse else dataset.shape
    return StoredArray(path, shape, bool(fields) or dataset.dtype.kind == "c", read_part, column_major=reverse)


def _calgary(array: StoredArray, options: ReadOptions) -> ImageScan | KspaceScan:
    """Multi-channel Calgary-Campinas: slices in image space, interleaved coils, a plain `ifft2` to the image."""
    layout = Inspection(array, ["slice", "row", "column", "coil"], options).layout(origin_in_corner=True)
    return bare.to_scan(array, bare.with_numpy_scale(array, layout), "kspace")
