"""Files to scans. Each format's library is imported when a file first needs it."""

from pathlib import Path

from data_prep.readers import checks
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, KspaceScan

__all__ = ["ReadOptions", "find_scans", "read_scans", "scan_stem"]

_SUFFIXES = (".nii.gz", ".nii", ".mgz", ".mgh", ".mnc", ".hdr", ".par")


def read_scans(path: Path, options: ReadOptions = ReadOptions()) -> list[ImageScan | KspaceScan]:  # noqa: B008
    """Reads one file."""
    from data_prep.readers import volumes

    with checks.reading(path, "an image volume"):
        return [volumes.read(Path(path))]


def find_scans(folder: Path) -> list[Path]:
    """Every scan below `folder`, sorted."""
    return sorted(path for path in Path(folder).rglob("[!.]*") if path.name.lower().endswith(_SUFFIXES))


def scan_stem(path: Path) -> str:
    """The name of `path` with no format suffixes."""
    return next((path.name[: -len(end)] for end in _SUFFIXES if path.name.lower().endswith(end)), path.name)
