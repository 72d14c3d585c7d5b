"""PNG and TIFF: one picture, a multi-page file or a folder of slices."""

import logging
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from data_prep.readers import checks
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, placeholder_affine

logger = logging.getLogger(__name__)

FORMATS = ("PNG", "TIFF")


def read_file(path: Path, options: ReadOptions) -> list[ImageScan]:
    """Reads one picture, or the pages of one file."""
    return [read([path])]


def read(files: list[Path]) -> ImageScan:
    """Stacks pictures in the order of the numbers in their names, so that 2 comes before 10."""
    slices: list[np.ndarray] = []
    for file in sorted(files, key=_natural):
        with checks.reading(file, "a PNG or TIFF picture"):
            for page in _pages(file):
                if slices and page.shape != slices[0].shape:
                    sizes = checks.shape_text(page.shape), checks.shape_text(slices[0].shape)
                    raise Refusal(f"is {sizes[0]}, but the slices before it are {sizes[1]}")
                slices.append(page)
                checks.check_loadable((len(slices), *page.shape))
    return ImageScan(images=np.stack(slices), affine=placeholder_affine(), placed=False)


def has_pages(path: Path) -> bool:
    """Whether a file is a stack by itself. A damaged one is not; reading it will report the damage."""
    try:
        with Image.open(path, formats=FORMATS) as picture:
            return getattr(picture, "is_animated", False)
    except Exception:
        return False


def _pages(path: Path) -> list[np.ndarray]:
    pages: list[np.ndarray] = []
    try:
        with Image.open(path, formats=FORMATS) as picture:
            for page in ImageSequence.Iterator(picture):
                checks.check_stack(len(pages) + 1, 1, page.height, page.width)
                pages.append(checks.finite(_grey(path, page)))
    except Image.DecompressionBombError:
        raise Refusal(f"declares more pixels than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,}") from None
    return pages


def _grey(path: Path, page: Image.Image) -> np.ndarray:
    if len(page.getbands()) == 1 and page.mode != "P":
        return np.asarray(page)
    colours = page.convert("RGB")
    if np.ptp(np.asarray(colours), axis=-1).any():
        logger.info("%s: is in colour; reading its luminance", path)
    return np.asarray(colours.convert("L"))


def _natural(path: Path) -> list[int | str]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path.name.lower()))]
