"""Everything that nibabel reads: NIfTI, Analyze, MGH, MINC, PAR/REC and AFNI."""

import dataclasses
import gzip
import math
import os
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel import orientations

from data_prep.readers import checks, suffixes
from data_prep.readers.checks import Refusal
from data_prep.readers.images import components, sidecar
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, placeholder_affine

PAIRS = {".hdr": ".img", ".img": ".hdr", ".par": ".rec", ".rec": ".par"}
THICK = 1.25  # An axis is thick when its spacing is this many times the next largest.
MILLIMETRES = {1: 1000.0, 3: 0.001}  # Per NIfTI unit code: metre and micron.
# The RAS directions of (down the rows, along the columns) in upright sagittal, coronal and axial slices.
UPRIGHT = np.array([[[0, 0, -1], [0, -1, 0]], [[0, 0, -1], [-1, 0, 0]], [[0, -1, 0], [-1, 0, 0]]])


@dataclasses.dataclass(frozen=True)
class VolumeSource:
    """How to put images back on the input's grid.

    Attributes:
        shape: The file's array shape.
        layout: The nibabel orientation that takes the file's first three axes to `(slice, row, column)`.
        affine: The file's own affine.
        header: The file's header, if it is NIfTI.
    """

    shape: tuple[int, ...]
    layout: np.ndarray
    affine: np.ndarray
    header: Any


def read(path: Path, options: ReadOptions) -> list[ImageScan]:
    """Reads a volume as upright slices across its thick axis, or else its last. Each component is a scan."""
    image = _load(path)
    if not isinstance(image, nibabel.spatialimages.SpatialImage) or len(image.shape) < 2:
        raise Refusal("holds a surface or a table, not an image volume")
    shape = tuple(int(size) for size in image.shape)
    _check_size(image, shape)
    grid = (*shape, 1)[:3]
    header = image.header if isinstance(image.header, nibabel.Nifti1Header) else None

    affine = np.array(image.affine, float)
    if header is not None:
        affine[:3] *= MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise Refusal("its header gives a voxel size or orientation that is zero or not a number")
    placed = _is_placed(image)
    layout = _layout(affine, grid, placed)
    affine = affine @ orientations.inv_ornt_aff(layout, grid)
    if not placed:
        affine = placeholder_affine(tuple(nibabel.affines.voxel_sizes(affine)))

    volumes = np.asarray(image.dataobj).reshape((*grid, -1), order="F")
    if path.name.lower().endswith((".gz", ".mgz")):
        with gzip.open(path) as stream:  # nibabel stops before the checksum, so it would miss damaged voxels
            stream.seek(0, os.SEEK_END)
    volumes = np.moveaxis(orientations.apply_orientation(volumes, layout), -1, 0)
    frames, slices, rows, columns = volumes.shape
    checks.check_stack(frames * slices, 1, rows, columns)
    parts, scans = np.array(components.of_frames(path, image, frames)), []
    fields = sidecar.read(path)
    for part in np.unique(parts).tolist():
        whole = bool((parts == part).all())
        kept = volumes if whole else volumes[parts == part]
        scan = ImageScan(
            images=checks.finite(kept).reshape(-1, rows, columns),
            affine=affine,
            placed=placed,
            frames=len(kept),
            frame_labels=sidecar.frame_labels(fields, len(kept)),
            details=sidecar.details(fields),
            label="" if whole else part or "magnitude",
            component=part,
            source=VolumeSource(shape if whole else (*grid, len(kept)), layout, image.affine, header),
        )
        scans.append(scan)
    return scans


def _load(path: Path) -> Any:
    suffix = suffixes.format_suffix(path)
    if suffix in PAIRS and not any(suffixes.sibling(path, PAIRS[suffix] + packing) for packing in ("", ".gz")):
        raise Refusal(f"is half of a pair: the {PAIRS[suffix]} file of the same name must lie beside it")
    if suffix in (".par", ".rec"):
        files = {"header": str(suffixes.sibling(path, ".par")), "image": str(suffixes.sibling(path, ".rec"))}
        philips = nibabel.parrec.PARRECImage
        return philips.from_file_map(philips.make_file_map(files), mmap=False, strict_sort=True)
    # nibabel prints each header fault that it repairs or refuses.
    logger = nibabel.imageglobals.logger
    disabled, logger.disabled = logger.disabled, True
    try:
        return nibabel.load(path, mmap=False)
    finally:
        logger.disabled = disabled


def _check_size(image: Any, shape: tuple[int, ...]) -> None:
    checks.check_loadable(shape)
    data_file = Path(image.file_map["image"].filename)
    if not data_file.exists():
        raise Refusal(f"its samples are missing: {data_file.name} must lie beside it")
    if data_file.suffix.lower() not in (".bz2", ".zst", ".mnc"):
        ratio = checks.MAX_DEFLATE_RATIO if data_file.suffix.lower() in (".gz", ".mgz") else 1
        checks.check_stored(math.prod(shape) * image.get_data_dtype().itemsize, data_file.stat().st_size * ratio)


def _is_placed(image: Any) -> bool:
    if isinstance(image.header, nibabel.Nifti1Header):
        return bool(image.header["sform_code"] or image.header["qform_code"])
    return not isinstance(image, nibabel.AnalyzeImage)


def _layout(affine: np.ndarray, grid: tuple[int, ...], placed: bool) -> np.ndarray:
    """For each of the file's axes, its place in `(slice, row, column)` and whether it is reversed (-1)."""
    spacing = nibabel.affines.voxel_sizes(affine)
    across = int(spacing.argmax()) if spacing.max() >= THICK * np.median(spacing) else 2
    if 1 in grid:
        across = 2 - grid[::-1].index(1)
    column, row = (axis for axis in range(3) if axis != across)
    layout = np.ones((3, 2), int)
    layout[[across, row, column], 0] = 0, 1, 2
    if placed:
        world = orientations.io_orientation(affine).astype(int)
        upright = UPRIGHT[world[across, 0]]
        for axis in (row, column):
            direction = upright[:, world[axis, 0]]
            layout[axis] = 1 + np.abs(direction).argmax(), direction.sum() * world[axis, 1]
    return layout
