"""PNG and TIFF: one picture, a multi-page file or a folder of slices."""

import contextlib
import logging
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence, TiffImagePlugin

from data_prep.readers import checks
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, placeholder_affine

logger = logging.getLogger(__name__)

FORMATS = ("PNG", "TIFF")
IMAGEJ_COUNT = re.compile(r"ImageJ=.*\nimages=(\d+)")


def read_file(path: Path, options: ReadOptions) -> list[ImageScan]:
    """Reads one picture, or the pages of one file."""
    return [read([path])]


def read(files: list[Path]) -> ImageScan:
    """Stacks pictures in the order of the numbers in their names, so that 2 comes before 10."""
    slices: list[np.ndarray] = []
    _warn_of_gaps(files := sorted(files, key=_natural))
    for file in files:
        with checks.reading(file, "a PNG or TIFF picture"):
            for page in _pages(file):
                if slices and page.shape != slices[0].shape:
                    sizes = checks.shape_text(page.shape), checks.shape_text(slices[0].shape)
                    raise Refusal(f"is {sizes[0]}, but the slices before it are {sizes[1]}")
                slices.append(page)
                checks.check_loadable((len(slices), *page.shape))
    return ImageScan(images=np.stack(slices), affine=placeholder_affine(), placed=False)


def has_pages(path: Path) -> bool | None:
    """Whether a file is a stack by itself; None if it is damaged, which reading it will report."""
    try:
        with _opened(path) as picture:
            return getattr(picture, "is_animated", False) or _declared_pages(picture) > 1
    except Exception:
        return None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Pillow only warns of a TIFF directory that is cut short, and takes it for the last."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(Possibly )?corrupt EXIF|Truncated File Read")
        with Image.open(path, formats=FORMATS) as picture:
            yield picture


def _declared_pages(picture: Image.Image) -> int:
    """As many as ImageJ's description of a stack gives; otherwise 1."""
    match = IMAGEJ_COUNT.match(str(getattr(picture, "tag_v2", {}).get(TiffImagePlugin.IMAGEDESCRIPTION)))
    return int(match[1]) if match else 1


def _pages(path: Path) -> list[np.ndarray]:
    pages: list[np.ndarray] = []
    try:
        with _opened(path) as picture:
            declared = _declared_pages(picture)
            for page in ImageSequence.Iterator(picture):
                checks.check_stack(len(pages) + 1, 1, page.height, page.width)
                pages.append(checks.finite(_grey(path, page)))
    except Image.DecompressionBombError:
        raise Refusal(f"declares more pixels than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,}") from None
    if len(pages) < declared:
        raise Refusal(f"is truncated, or in ImageJ's own form: it declares {declared} pages and lists {len(pages)}")
    return pages


def _warn_of_gaps(files: list[Path]) -> None:
    """Pictures have no positions, so only their names can show that one is missing."""
    parts = [_natural(file) for file in files]
    numbers = [part[-2] for part in parts if len(part) > 1 and part[:-2] == parts[0][:-2]]
    steps = np.diff(np.array(numbers, float))
    if len(numbers) == len(files) > 2 and np.median(steps) < 2 <= steps.max():
        after = files[steps.argmax()]
        logger.warning("%s: the numbers skip after %s, so slices may be missing", after.parent, after.name)


def _grey(path: Path, page: Image.Image) -> np.ndarray:
    if len(page.getbands()) == 1 and page.mode != "P":
        return np.asarray(page)
    colours = page.convert("RGB")
    if np.ptp(np.asarray(colours), axis=-1).any():
        logger.info("%s: is in colour; reading its luminance", path)
    return np.asarray(colours.convert("L"))


def _natural(path: Path) -> list[int | str]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path.name.lower()))]
