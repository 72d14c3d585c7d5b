"""Which part of a complex image a file says it holds: "phase", "real", "imaginary", or "" for the magnitude."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nibabel

from data_prep.readers import suffixes
from data_prep.readers.images import sidecar

_WORDS = {"P": "phase", "R": "real", "I": "imaginary", "IMAG": "imaginary", "PHASE MAP": "phase"}
_WORDS |= {name.upper(): name for name in _WORDS.values()}
_PHILIPS = {1: "real", 2: "imaginary", 3: "phase"}  # A PAR file's image_type_mr.
_BIDS = re.compile(r"_part-(phase|real|imag)(?:_|$)|^sub-.*_(phase)(?:diff|1|2)?$", re.IGNORECASE)


def of_words(words: Iterable[Any]) -> str:
    """From the values of DICOM's ImageType or ComplexImageComponent."""
    return next((_WORDS[word] for word in words if word in _WORDS), "")


def of_frames(path: Path, image: Any, frames: int) -> list[str]:
    """For each frame of a nibabel image: from a PAR header, a BIDS name, or the sidecar that dcm2niix writes."""
    if isinstance(header := image.header, nibabel.parrec.PARRECHeader):
        kinds = header.image_defs["image_type_mr"][header.get_sorted_slice_indices()]
        return [_PHILIPS.get(kind, "") for kind in kinds[:: image.shape[2]]]
    stem = suffixes.scan_stem(path)
    words = [match[match.lastindex or 0].upper() for match in _BIDS.finditer(stem)]
    if isinstance(kinds := sidecar.read(path).get("ImageType"), list):
        words += map(str, kinds[2:])
    return [of_words(words)] * frames
