"""fastMRI's knee, brain and prostate files, and those that copy their layout, such as M4Raw's."""

import dataclasses
from typing import cast

import h5py
import numpy as np

from data_prep import fourier
from data_prep.readers import checks, stacks
from data_prep.readers.arrays import bare
from data_prep.readers.arrays.layouts import SPACE, Layout
from data_prep.readers.arrays.stored import StoredArray
from data_prep.readers.options import ReadOptions
from data_prep.readers.raw import mrd_header
from data_prep.readers.raw.encoding import LINE, Encoding, unsupported
from data_prep.scans import Frame, KspaceScan, placeholder_affine, stated

TARGETS = ("reconstruction_rss", "reconstruction_esc")
MARKS = ("ismrmrd_header", *TARGETS, "acquisition", "patient_id", "num_low_frequency")
AXES = {
    3: ("slice", "row", "column"),
    4: ("slice", "coil", "row", "column"),
    5: ("average", "slice", "coil", "row", "column"),  # Prostate.
}
SQUARE = 0.05  # The prostate data set pads to a square, which its headers come this near to.


def is_marked(file: h5py.File, array: StoredArray) -> bool:
    """Whether more than the name `kspace` says that a file is laid out like fastMRI's."""
    if len(array.shape) == 5:
        return "calibration_data" in file or ("ismrmrd_header" in file and any(name in file for name in TARGETS))
    return any(mark in file or mark in file.attrs for mark in MARKS)


def layout(array: StoredArray, options: ReadOptions) -> Layout:
    """fastMRI's axes, centred unless `--dc` says otherwise."""
    corner = options.dc == "corner"
    return Layout(AXES[len(array.shape)], dc_in_corner=corner, origin_in_corner=SPACE * corner)


def read(file: h5py.File, array: StoredArray, calibration: StoredArray | None, options: ReadOptions) -> KspaceScan:
    """The scan whose plain reconstruction is the file's own target."""
    if "phase_correction" in file:
        raise unsupported("is an EPI diffusion scan, which needs regridding and ghost correction")
    header = mrd_header.parse(np.ravel(file["ismrmrd_header"][()])[0]) if "ismrmrd_header" in file else None
    grid = header.encodings[0].checked() if header else None
    scan = cast(KspaceScan, bare.to_scan(array, layout(array, options), "kspace"))
    if len(array.shape) == 5:
        scan = _prostate(scan, calibration, grid)
    rows, columns = shape = scan.kspace.shape[-2:]
    if header and grid:
        shape = grid.recon_matrix[1:]
        scan = dataclasses.replace(
            scan,
            affine=placeholder_affine(grid.recon_voxel_mm),
            frame_labels=tuple(Frame(echo_ms=time) for time in header.echo_ms[:1]),
            details=header.details | stated(SliceThickness=grid.recon_fov_mm[0] / grid.recon_matrix[0]),
            person=header.person,
        )
    shape = next((file[name].shape[-2:] for name in TARGETS if name in file), shape)
    if shape[1] > columns:  # Some FLAIR scans are narrower than their header says; fastMRI crops those square.
        shape = (columns, columns)
    checks.check_stack(1, 1, *shape)
    return _cropped(scan, (min(shape[0], rows), shape[1]))


def _prostate(scan: KspaceScan, calibration: StoredArray | None, grid: Encoding | None) -> KspaceScan:
    """Pads the phase encoding to the readout's resolution, and adds the reference scan."""
    slices, coils, rows, columns = scan.kspace.shape
    lines = grid.grids()[0][LINE] if grid else rows
    size = (rows, max(columns, rows if abs(lines / rows - 1) <= SQUARE else lines))
    scan = dataclasses.replace(scan, kspace=stacks.mapped(scan.kspace, lambda one: fourier.center_fit(one, size), size))
    if calibration is None or calibration.shape[:-2] != (slices, coils):
        return scan
    reference = stacks.LazyKspace(
        calibration.path, scan.kspace.shape, lambda n: fourier.center_fit(calibration.take({0: n}, [1, 2, 3]), size)
    )
    return dataclasses.replace(scan, calibration=reference)


def crop_moves(grid: tuple[int, ...], shape: tuple[int, ...]) -> dict[int, int]:
    """fastMRI's crop starts at `(n - size) // 2`, a pixel before ours for an odd size of an even n: the image moves."""
    return {axis: 1 for axis, whole, kept in zip((-2, -1), grid, shape, strict=True) if kept % 2 > whole % 2}


def _cropped(scan: KspaceScan, shape: tuple[int, int]) -> KspaceScan:
    moves = crop_moves(scan.kspace.shape[2:], shape)
    if not moves:
        return dataclasses.replace(scan, image_shape=shape)
    kspace, calibration = (
        stack and stacks.mapped(stack, lambda one: fourier.move_image(one, moves))
        for stack in (scan.kspace, scan.calibration)
    )
    return dataclasses.replace(
        scan, kspace=kspace or scan.kspace, calibration=calibration, identity=scan.kspace, image_shape=shape
    )
