"""A PNG to look at: evenly spread slices side by side."""

import functools
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps, PngImagePlugin

from data_prep.scans import Scan

MAX_TILES = 16
MAX_STRETCH = 8  # Of a pixel, to undo unequal row and column spacing.
WHITE_PERCENTILE = 99.8
ERROR_RANGE = 0.15  # Of white. It is fixed, so that previews can be compared.
_LEGEND = (180, 24)  # Width and height, in pixels.


def display_range(images: np.ndarray, part: str) -> tuple[float, float]:
    """The values to show as black and as white. A few bright pixels do not darken the rest."""
    if part == "phase":
        return -math.pi, math.pi
    black = min(float(images.min()), 0.0)
    return black, float(np.percentile(images[images > black], WHITE_PERCENTILE)) if images.max() > black else black + 1


def _sheet(tiles: np.ndarray, scan: Scan, black: float, white: float) -> Image.Image:
    grey = np.rint(255 * np.clip((tiles - black) / (white - black), 0, 1)).astype(np.uint8)

    spacing = np.linalg.norm(scan.affine[:3, 1:3], axis=0)
    height, width = np.rint(tiles.shape[1:] * np.minimum(spacing / spacing.min(), MAX_STRETCH)).astype(int).tolist()
    across = math.ceil(math.sqrt(len(tiles)))
    sheet = Image.new("L", (across * width, math.ceil(len(tiles) / across) * height))
    for index, tile in enumerate(grey):
        sheet.paste(Image.fromarray(tile).resize((width, height)), (index % across * width, index // across * height))
    return sheet


def _beside(left: Image.Image, errors: Image.Image) -> Image.Image:
    """`errors` in colour to the right, above their scale."""
    heat = functools.partial(ImageOps.colorize, black="black", mid="orangered", white="lightyellow")
    sheet = Image.new("RGB", (left.width + max(left.width, _LEGEND[0]), left.height + _LEGEND[1]))
    sheet.paste(left)
    sheet.paste(heat(errors), (left.width, 0))
    bar = Image.linear_gradient("L").rotate(90).resize((_LEGEND[0], 6))
    sheet.paste(heat(bar), (left.width, left.height + 2))
    label = f"Estimated error: 0 to {ERROR_RANGE:.0%} of white"
    ImageDraw.Draw(sheet).text((left.width, left.height + 9), label, "white")
    return sheet


def write(
    path: Path, images: np.ndarray, scan: Scan, description: str, part: str, errors: np.ndarray | None = None
) -> None:
    """Tiles the first frame's slices in their true proportions, on one 8-bit grey scale; then any `errors` of them."""
    slices = len(images) // scan.frames
    count = min(slices, MAX_TILES)
    shown = (2 * np.arange(count) + 1) * slices // (2 * count)
    black, white = display_range(images[shown], part)
    sheet = _sheet(images[shown], scan, black, white)
    if errors is not None:
        sheet = _beside(sheet, _sheet(errors[shown], scan, 0, ERROR_RANGE * white))
    text = PngImagePlugin.PngInfo()
    text.add_itxt("Description", description)
    sheet.save(path, "PNG", pnginfo=text)
