"""File names: the suffix that names a format, the stem, and the files that share it."""

import os
from pathlib import Path

_VOLUMES = (".nii", ".mnc", ".mgh", ".hdr", ".img", ".brik")
FORMATS = {
    **{suffix + packing: "volume" for suffix in _VOLUMES for packing in (".gz", ".bz2", "")},
    **dict.fromkeys((".mgz", ".par", ".rec", ".head"), "volume"),
    **dict.fromkeys((".h5", ".hdf5", ".mrd", ".ismrmrd"), "hdf5"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "dicom"),
    **dict.fromkeys((".png", ".tif", ".tiff"), "picture"),
    **{".cfl": "cfl", ".mat": "matlab", ".npy": "npy", ".npz": "npz", ".dat": "siemens"},
}


def format_suffix(path: Path) -> str:
    """The suffix that names `path`'s format, in lower case; empty if it has none."""
    name = path.name.lower()
    return next((suffix for suffix in FORMATS if name.endswith(suffix)), "")


def scan_stem(path: Path) -> str:
    """The name of a file or folder without its format's suffixes."""
    path = Path(os.path.abspath(path))
    return path.name[: len(path.name) - len(format_suffix(path))] or path.name


def sibling(path: Path, suffix: str) -> Path | None:
    """The file beside `path` with its stem and `suffix`, in any letter case."""
    spellings = (path.with_name(scan_stem(path) + end) for end in (suffix, suffix.upper(), suffix.title()))
    return next((other for other in spellings if other.is_file()), None)
