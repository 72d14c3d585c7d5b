"""Files to scans. Each format's library is imported when a file first needs it."""

import importlib
import os
import warnings
from pathlib import Path
from types import ModuleType

from data_prep.readers import checks, finding, foreign, suffixes
from data_prep.readers.checks import Refusal
from data_prep.readers.finding import find_scans
from data_prep.readers.options import ReadOptions
from data_prep.readers.suffixes import scan_stem
from data_prep.scans import ImageScan, KspaceScan

__all__ = ["ReadOptions", "find_scans", "read_scans", "scan_stem"]

_DEFAULTS = ReadOptions()
_PAIRS = "arrays.trajectory_files"
# Per format: its name in messages, and the module and function that read it.
_READERS = {
    "volume": ("an image volume", "images.volumes", "read"),
    "dicom": ("DICOM", "images.dicom", "read_file"),
    "picture": ("a picture", "images.pictures", "read_file"),
    "hdf5": ("HDF5", "arrays.hdf5", "read"),
    "matlab": ("a MATLAB file", "arrays.matlab", "read"),
    "npy": ("a NumPy array", "arrays.numpy_files", "read_npy"),
    "npz": ("a NumPy archive", "arrays.numpy_files", "read_npz"),
    "cfl": ("a BART array", "arrays.bart", "read"),
    "stream": ("an MRD stream", "raw.mrd", "read_stream"),
    "siemens": ("Siemens raw data", "raw.siemens", "read"),
}


def read_scans(
    path: Path, options: ReadOptions = _DEFAULTS, failures: list[str] | None = None
) -> list[ImageScan | KspaceScan]:
    """Reads a file, a folder of DICOM files or a folder of pictures, without changing it.

    There are several scans when a path holds several DICOM series or 3-D slabs; their labels tell them apart.
    K-space stays on disk until it is sliced, so damage to its samples is reported then.
    An unusable DICOM series among usable ones is an error too, unless there is a list of `failures` to add it to.

    Raises:
        InputError: One line that names the file, the cause and any flag that would settle it.
    """
    path = Path(path)
    with checks.reading(path, "a scan"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Libraries quote header values, which can be patient details.
        return _read_folder(path, failures) if os.path.isdir(path) else _read_file(path, options)


def _read_file(path: Path, options: ReadOptions) -> list[ImageScan | KspaceScan]:
    if not path.is_file():
        raise Refusal("is a link that leads nowhere, or in a loop" if path.is_symlink() else "no such file or folder")
    if not path.stat().st_size:
        raise Refusal("the file is empty")
    if suffixes.format_suffix(path) == ".hdr":
        path = suffixes.sibling(path, ".cfl") or path
    kind = finding.format_of(path)
    if kind == "foreign":
        raise Refusal(foreign.advice(path, foreign.head(path)))
    if kind is None:
        path.open("rb").close()
        raise Refusal(
            "is in no known format; use DICOM, NIfTI, MGH, MINC, PAR, PNG, TIFF, .h5, .cfl, .mat, .npy or .dat"
        )
    name, module, function = _READERS[kind]
    with checks.reading(path, name):
        if options.trajectory or (kind in ("matlab", "npz") and _module(_PAIRS).holds_pair(path, options)):
            return _module(_PAIRS).read(path, options)
        scans = getattr(_module(module), function)(path, options)
    if options.matrix and not any(isinstance(scan, KspaceScan) and scan.samples for scan in scans):
        raise Refusal("--matrix is for non-Cartesian scans; leave it out, or give --trajectory")
    return scans


def _read_folder(folder: Path, failures: list[str] | None) -> list[ImageScan | KspaceScan]:
    """Reads the DICOM series or pictures directly in `folder`, or else all the DICOM files below it."""
    levels = finding.walk(folder)
    here = next(levels)
    dicoms, pictures = ([file for file, kind in here.items() if kind == wanted] for wanted in ("dicom", "picture"))
    if not finding.share_a_series(dicoms):
        dicoms += [file for formats in levels for file, kind in formats.items() if kind == "dicom"]
    if not dicoms and pictures:
        return [_module("images.pictures").read([file for file in pictures if not finding.has_pages(file)] or pictures)]
    for file in (file for file, kind in here.items() if kind == "foreign" and not dicoms):
        raise Refusal(f"{file.name} {foreign.advice(file, foreign.head(file)) or 'cannot be read'}")
    if not dicoms:
        raise Refusal("is not a folder of DICOM files or a stack of PNG or TIFF pictures")
    with checks.reading(folder, "DICOM"):
        return _module("images.dicom").read(folder, dicoms, failures)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
