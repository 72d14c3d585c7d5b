"""Scans in formats that are not read here, each named with the way to convert it."""

import os
import re
from pathlib import Path

from data_prep.readers.suffixes import format_suffix

HEAD_BYTES = 256
MRD_2 = "is MRD version 2: convert it to version 1 (ISMRMRD) with mrd_to_ismrmrd"
SCAN_ARCHIVE = "is a GE ScanArchive: convert it to MRD with ge_to_ismrmrd"
_BRUKER = "is Bruker raw data: convert it to MRD with bruker_to_ismrmrd or MRIReco.jl"
_PHILIPS = "is Philips raw data: convert the scanner's .raw, .lab and .sin files to MRD with philips_to_ismrmrd"
# A pattern for the name; the name of a file beside it that confirms the format, if one must; the advice.
_BY_NAME = (
    (r"p\d{5}\.7(\.\w+)?|.*\.7", None, "is a GE P-file: convert it to MRD with ge_to_ismrmrd"),
    (r"(.*)\.data", r"\1.list", f"{_PHILIPS}, or save its k-space as .mat or .npy"),
    (r"(.*)\.raw", r"\1.lab", _PHILIPS),
    (r"fid", "procpar", "is Varian or Agilent raw data: save its k-space as .mat or .npy"),
    (r"fid|rawdata\.job0", None, _BRUKER),
    (r"ser", "acqp", _BRUKER),
    (r"2dseq", None, "is a Bruker image: convert it to NIfTI with brkraw"),
    (
        r".*\.(nrrd|nhdr|mha|mhd)",
        None,
        "is a NRRD or MetaImage volume: convert it to NIfTI with SimpleITK or 3D Slicer",
    ),
    (r".*\.mif(\.gz)?", None, "is an MRtrix image: convert it to NIfTI with mrconvert"),
)
_MRD_2_MARKS = (b"yardl", b'{"yardl"')
_PACKINGS = (".gz", ".bz2", ".xz", ".zst", ".zip")


def head(path: Path) -> bytes:
    """A file's first bytes; none if it cannot be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def advice(path: Path, head: bytes) -> str | None:
    """Why a scan cannot be read, from its name and first bytes; None for any other file."""
    if head.startswith(_MRD_2_MARKS):
        return MRD_2
    if format_suffix(path):
        return None
    if path.suffix.lower() in _PACKINGS and format_suffix(path.with_suffix("")):
        return "is a compressed scan: unpack it first"
    for pattern, witness, text in _BY_NAME:
        if match := re.fullmatch(pattern, path.name, re.IGNORECASE):
            names = [match.expand(one) for one in (witness, witness.upper())] if witness else [path.name]
            if any(os.path.lexists(path.with_name(name)) for name in names):
                return text
    return None
