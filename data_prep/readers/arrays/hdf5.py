"""HDF5 files, told apart by content: MRD, fastMRI, Calgary-Campinas or a bare array."""

import contextlib
import dataclasses
import math
from pathlib import Path
from typing import cast

import h5py
import numpy as np

from data_prep.readers import checks
from data_prep.readers.arrays import bare
from data_prep.readers.arrays.layouts import Inspection, Layout
from data_prep.readers.arrays.stored import Index, StoredArray
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.readers.raw import mrd, mrd_files, mrd_header
from data_prep.scans import ImageScan, KspaceScan, person_digest, placeholder_affine

COMPLEX_FIELDS = (("real", "imag"), ("re", "im"), ("r", "i"))
FASTMRI_TARGETS = ("reconstruction_rss", "reconstruction_esc")
FASTMRI_MARKS = ("ismrmrd_header", *FASTMRI_TARGETS, "acquisition", "patient_id", "num_low_frequency")
FASTMRI_AXES = {3: ("slice", "row", "column"), 4: ("slice", "coil", "row", "column")}


def read(path: Path, options: ReadOptions) -> list[ImageScan | KspaceScan]:
    """Reads whichever kind `path` is. `--variable` picks an MRD group or any dataset."""
    with h5py.File(path, "r") as file:
        groups = [name for name, item in file.items() if isinstance(item, h5py.Group) and "xml" in item]
        if options.variable in groups or (len(groups) == 1 and not options.variable):
            return [*mrd.read(path, mrd_files.from_hdf5(path, file[options.variable or groups[0]]), options)]
        if groups and not options.variable:
            raise Refusal(f"holds several MRD datasets, {', '.join(map(repr, groups))}: choose one with --variable")
        datasets = numeric_datasets(file)
        name = bare.choose_variable({name: dataset.shape for name, dataset in datasets.items()}, options)
        array = stored(path, datasets[name])
        rank = len(array.shape)
        flagged = options.axes or options.domain == "image"
        if name == "kspace" and array.is_complex and rank in FASTMRI_AXES and not flagged:
            scan = _fastmri(file, array, options)
        elif name == "kspace" and not array.is_complex and rank == 4 and array.shape[3] % 2 == 0 and not flagged:
            scan = _calgary(array.paired(3), options)
        elif name in ("reconstruction", *FASTMRI_TARGETS) and rank == 3 and not options.axes:
            scan = bare.to_scan(array, Layout(FASTMRI_AXES[3], is_kspace=False), name)
        else:
            scan = bare.read(array, options, variable=name)
        return [dataclasses.replace(scan, person=person_digest(file.attrs.get("patient_id")) or scan.person)]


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
    layout = Inspection(
        array, ["slice", "row", "column", "coil"], dataclasses.replace(options, domain="kspace")
    ).layout(origin_in_corner=True)
    return bare.to_scan(array, bare.with_numpy_scale(array, layout), "kspace")


def _fastmri(file: h5py.File, array: StoredArray, options: ReadOptions) -> ImageScan | KspaceScan:
    corner = options.dc == "corner"
    layout = Layout(FASTMRI_AXES[len(array.shape)], dc_in_corner=corner, origin_in_corner=corner)
    if not any(mark in file or mark in file.attrs for mark in FASTMRI_MARKS):
        # Only the name says fastMRI, so samples that clearly say otherwise win.
        with contextlib.suppress(Refusal):
            layout = Inspection(array, [""] * len(array.shape), dataclasses.replace(options, domain="kspace")).layout()
        return bare.to_scan(array, layout, "kspace")

    scan = cast(KspaceScan, bare.to_scan(array, layout, "kspace"))
    rows, columns = shape = array.shape[-2:]
    affine, person = placeholder_affine(), None
    if "ismrmrd_header" in file:
        header = mrd_header.parse(np.ravel(file["ismrmrd_header"][()])[0])
        grid = header.encodings[0].checked()
        shape, person = grid.recon_matrix[1:], header.person
        affine = placeholder_affine(grid.recon_voxel_mm)
    shape = next((file[name].shape[-2:] for name in FASTMRI_TARGETS if name in file), shape)
    if shape[1] > columns:  # Some FLAIR scans are narrower than their header says; fastMRI crops those square.
        shape = (columns, columns)
    checks.check_stack(1, 1, *shape)
    return dataclasses.replace(scan, image_shape=(min(shape[0], rows), shape[1]), affine=affine, person=person)
