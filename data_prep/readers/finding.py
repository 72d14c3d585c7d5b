"""Which paths hold scans, judged by their names and, for DICOM, their first bytes."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from data_prep.errors import InputError
from data_prep.ledger import Ledger
from data_prep.readers import foreign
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
NO_PREAMBLE = (b"\x08\x00\x00\x00", b"\x08\x00\x05\x00", b"\x08\x00\x08\x00")  # How old DICOM files begin.
# The first message: the name of a configuration, padded with zeros; or a length and then XML or JSON.
MRD_STREAM = re.compile(rb"\x01\x00[!-~][ -~]*\x00{32}|[\x02\x03\x05]\x00...\x00\s*[<{]", re.DOTALL)


def format_of(path: Path) -> str | None:
    """A file's entry in `FORMATS`, "stream" for MRD messages, or "foreign" for a scan that cannot be read here."""
    suffix, head = format_suffix(path), foreign.head(path)
    kind = FORMATS.get(suffix)
    if kind in (None, "hdf5", "siemens") and MRD_STREAM.match(head):
        return "stream"
    if not kind and path.name.upper() != "DICOMDIR" and (head[128:132] == b"DICM" or head[:4] in NO_PREAMBLE):
        return "dicom"
    return "foreign" if foreign.advice(path, head) else kind


def walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[dict[Path, str]]:
    """Yields the format of each known file in `folder`, then does so for each folder below.

    Skips what is hidden, our own reports, and results that were made from a scan within the search.
    """
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed: {error.strerror}") from None
    results = Ledger(folder).results(Path(above[0] if above else real))
    entries = [entry for entry in entries if entry.name not in results]
    folders = {entry: None for entry in entries if os.path.isdir(entry)}
    yield _formats([entry for entry in entries if entry not in folders])
    for entry in folders:
        yield from walk(entry, (*above, real))


def _formats(files: list[Path]) -> dict[Path, str]:
    """A file that is named like the DICOM files beside it is one of them, however damaged.

    A link that leads nowhere, with no suffix, may stand for a whole folder of scans.
    """
    formats = {file: format_of(file) for file in files}
    series = {_name_pattern(file) for file, kind in formats.items() if kind == "dicom"}
    for file in (file for file, kind in formats.items() if not kind):
        if _name_pattern(file) in series:
            formats[file] = "dicom"
        elif not file.suffix and not os.path.exists(file):
            formats[file] = "foreign"
    return {file: kind for file, kind in formats.items() if kind}


def _name_pattern(file: Path) -> str:
    """A name with its numbers, decimal or hexadecimal, left out."""
    return re.sub(r"[0-9A-F]*[0-9][0-9A-F]*", "#", file.name.upper())


def find_scans(folder: Path) -> list[Path]:
    """Every path in and below `folder` to pass to `read_scans`, sorted, with each scan once.

    A folder stands for the DICOM series or the stack of pictures directly in it. Single pictures in or above
    a folder of other scans are taken for previews and left out. Damaged scans, and those in formats that need a
    converter, are listed too, so that reading them names them.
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
            scans += (damaged := [file for file in pictures if has_pages(file) is None])
            if count := len(pictures) - len(damaged):
                logger.info("%s: left out %d picture(s) that lie beside other scans", pictures[0].parent, count)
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


def has_pages(file: Path) -> bool | None:
    """Whether a picture is a stack by itself; None for a damaged TIFF file, which may have been one."""
    if format_suffix(file) == ".png":
        return False
    from data_prep.readers.images import pictures

    return pictures.has_pages(file)
