"""Images to files, in the format that the output's suffix names."""

import importlib
from pathlib import Path

import numpy as np

from data_prep import files
from data_prep.errors import InputError
from data_prep.scans import Scan

__all__ = ["check_output", "output_paths", "write_images"]

_WRITERS = {
    ".nii": "nifti.write",
    ".nii.gz": "nifti.write",
    ".dcm": "dicom.write",
    "": "dicom.write",
    ".h5": "arrays.write_fastmri",
    ".cfl": "arrays.write_cfl",
    ".npy": "arrays.write_npy",
    ".png": "preview.write",
}


def check_output(path: Path) -> None:
    """Raises `InputError` unless `path` names a format that can be written."""
    if _suffix(path) not in _WRITERS:
        raise InputError(
            f"{path}: cannot write {_suffix(path)} files; use .nii.gz, .nii, .h5, .cfl, .npy, .png,"
            " or .dcm for a folder of DICOM files"
        )


def output_paths(path: Path) -> list[Path]:
    """Every path that `write_images` would create or replace."""
    path = Path(path)
    return [path, path.with_suffix(".hdr")] if _suffix(path) == ".cfl" else [path]


def write_images(path: Path, images: np.ndarray, scan: Scan, description: str) -> None:
    """Writes the whole result or nothing.

    Args:
        path: Its suffix picks the format; `.dcm` or none makes a folder that holds a DICOM series.
        images: float32 `(slice, row, column)`, `scan.frames` volumes in turn.
        scan: The input, for its geometry.
        description: How the images were made, for the formats that have room for it.
    """
    path = Path(path)
    check_output(path)
    images = np.asarray(images, np.float32)
    if images.ndim != 3 or not images.size or len(images) % scan.frames:
        raise InputError(f"{path}: images of shape {images.shape} are not {scan.frames} whole volume(s)")
    if not np.isfinite(images).all():
        raise InputError(f"{path}: not written, because the images hold NaN or infinite values")
    if path.is_dir() and not all(item.match("slice*.dcm") or item.match(".DS_Store") for item in path.iterdir()):
        raise InputError(f"{path}: is a folder with other files in it, which writing would delete; name a new one")
    module, function = _WRITERS[_suffix(path)].split(".")
    write = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    try:
        with files.staged(path) as scratch:
            write(scratch, images, scan, description)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or type(error).__name__}") from error


def _suffix(path: Path) -> str:
    name = Path(path).name.lower()
    return ".nii.gz" if name.endswith(".nii.gz") else Path(name).suffix
