"""Which paths hold scans, judged by their names and, for DICOM, their first bytes."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from data_prep.errors import InputError
from data_prep.readers.suffixes import FORMATS, format_suffix, sibling

logger = logging.getLogger(__name__)

# A file with the first suffix is part of another scan when a file with one of the others lies beside it.
COMPANIONS = {
    ".hdr": (".cfl",),
    ".img": (".hdr",),
    ".img.gz": (".hdr", ".hdr.gz"),
    ".rec": (".par",),
    ".brik": (".head",),
    ".brik.gz": (".head",),
    ".mat": (".img", ".nii"),  # SPM keeps an affine there.
}


def format_of(path: Path) -> str | None:
    """A file's entry in `FORMATS`. DICOM files need no suffix."""
    if suffix := format_suffix(path):
        return FORMATS[suffix]
    if path.name.upper() == "DICOMDIR" or not path.is_file() or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        head = file.read(132)
    no_preamble = head[:4] in (b"\x08\x00\x00\x00", b"\x08\x00\x05\x00", b"\x08\x00\x08\x00")
    return "dicom" if head[128:] == b"DICM" or no_preamble else None


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[dict[Path, str]]:
    """Yields the format of each known file in `folder`, then does so for each folder below. Skips what is hidden."""
    real = folder.resolve()
    if real in above:
        return
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed: {error.strerror}") from None
    folders = {entry: None for entry in entries if entry.is_dir()}
    yield {entry: kind for entry in entries if entry not in folders and (kind := format_of(entry))}
    for entry in folders:
        yield from walk(entry, (*above, real))


def find_scans(folder: Path) -> list[Path]:
    """Every path in and below `folder` to pass to `read_scans`, sorted, with each scan once.

    A folder stands for the DICOM series or the stack of pictures directly in it. Single pictures in or above
    a folder of other scans are taken for previews and left out.
    """
    scans: list[Path] = []
    stacks = []
    for formats in walk(Path(folder)):
        dicoms = [file for file, kind in formats.items() if kind == "dicom"]
        scans += [dicoms[0].parent] if share_a_series(dicoms) else dicoms
        pictures = []
        for file, kind in formats.items():
            if kind == "picture" and not has_pages(file):
                pictures.append(file)
            elif kind != "dicom" and not any(sibling(file, end) for end in COMPANIONS.get(format_suffix(file), ())):
                scans.append(file)
        if pictures:
            stacks.append(pictures)
    occupied = {place for scan in scans for place in (scan, *scan.parents)}
    for pictures in stacks:
        if pictures[0].parent in occupied:
            logger.info("%s: left out %d picture(s) that lie beside other scans", pictures[0].parent, len(pictures))
        else:
            scans.append(pictures[0].parent if len(pictures) > 1 else pictures[0])
    return sorted(scans)


def share_a_series(files: list[Path]) -> bool:
    """Whether two of these DICOM files are different images of one series."""
    if len(files) < 2:
        return False
    from data_prep.readers.images import dicom_slices

    instances: dict[str, str] = {}
    identities = filter(None, map(dicom_slices.identity, files))
    return any(instances.setdefault(series, instance) != instance for series, instance in identities)


def has_pages(file: Path) -> bool:
    """Whether a picture is a stack by itself."""
    if format_suffix(file) == ".png":
        return False
    from data_prep.readers.images import pictures

    return pictures.has_pages(file)
