"""Images to files, in the format that the output's suffix names."""

import functools
import importlib
from pathlib import Path

import numpy as np

from data_prep import files
from data_prep.errors import InputError
from data_prep.readers.finding import format_of
from data_prep.scans import Scan
from data_prep.writers.naming import companion, suffix

__all__ = ["PARTS", "check_output", "is_series", "output_paths", "series_files", "write_images"]

PARTS = ("magnitude", "phase", "complex")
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
_HOLD_COMPLEX = (".nii", ".nii.gz", ".h5", ".cfl", ".npy")
_COMPANIONS = {".nii": ".json", ".nii.gz": ".json", ".cfl": ".hdr"}


def check_output(path: Path, part: str = "magnitude") -> None:
    """Raises `InputError` unless `path` names a format that can be written, and that can hold `part`."""
    if part not in PARTS:
        raise InputError(f"--part is {part!r}; choose from {', '.join(PARTS)}")
    if suffix(path) not in _WRITERS:
        raise InputError(
            f"{path}: cannot write {suffix(path)} files; use .nii.gz, .nii, .h5, .cfl, .npy, .png,"
            " or .dcm for a folder of DICOM files"
        )
    if part == "complex" and suffix(path) not in _HOLD_COMPLEX:
        raise InputError(
            f"{path}: {'PNG' if suffix(path) == '.png' else 'DICOM'} cannot hold complex values;"
            f" use {', '.join(_HOLD_COMPLEX)}, or write the magnitude and the phase apart"
        )
    if is_series(path) and path.is_dir() and "dicom" in map(format_of, set(path.iterdir()) - set(series_files(path))):
        raise InputError(f"{path}: holds other files in DICOM format, which a series must not join; name a new folder")


def is_series(path: Path) -> bool:
    """Whether `path` names a folder for a DICOM series."""
    return suffix(path) in (".dcm", "")


def series_files(path: Path) -> list[Path]:
    """The slices of an earlier series at `path`, if that names one."""
    return sorted(path.glob(f"slice{'[0-9]' * 6}.dcm")) if is_series(path) else []


def output_paths(path: Path) -> list[Path]:
    """Every path that `write_images` or `write_maps` would create or replace."""
    path = Path(path)
    second = [companion(path, _COMPANIONS[suffix(path)])] if suffix(path) in _COMPANIONS else []
    return [path, *second, *series_files(path)]


def write_images(
    path: Path,
    images: np.ndarray,
    scan: Scan,
    description: str,
    part: str = "magnitude",
    errors: np.ndarray | None = None,
) -> None:
    """Writes the whole result or nothing.

    Args:
        path: Its suffix picks the format; `.dcm` or none makes a folder that holds a DICOM series.
        images: `(slice, row, column)`, `scan.frames` volumes in turn.
        scan: The input, for its geometry and timing.
        description: How the images were made, for the formats that have room for it.
        part: What `images` hold: "magnitude" (float32), "phase" (float32 radians) or "complex" (complex64).
        errors: Each magnitude's estimated error, which a PNG shows beside it. Other formats leave it out.
    """
    path = Path(path)
    check_output(path, part)
    images = np.asarray(images, np.complex64 if part == "complex" else np.float32)
    if images.ndim != 3 or not images.size or len(images) % scan.frames:
        raise InputError(f"{path}: images of shape {images.shape} are not {scan.frames} whole volume(s)")
    if not np.isfinite(images).all():
        raise InputError(f"{path}: not written, because the images hold NaN or infinite values")
    description = description.encode(errors="replace").decode()  # It may quote a file name that is not UTF-8.
    module, function = _WRITERS[suffix(path)].split(".")
    write = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    if module == "preview":
        write = functools.partial(write, errors=errors)
    try:
        with files.staged(path, series_files(path)) as scratch:
            write(scratch, images, scan, description, part)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or type(error).__name__}") from error
