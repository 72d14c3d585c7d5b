"""A PNG to look at: evenly spread slices side by side."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from data_prep.scans import Scan

MAX_TILES = 16
MAX_STRETCH = 8  # Of a pixel, to undo unequal row and column spacing.
WHITE_PERCENTILE = 99.8


def display_range(images: np.ndarray, part: str) -> tuple[float, float]:
    """The values to show as black and as white. A few bright pixels do not darken the rest."""
    if part == "phase":
        return -math.pi, math.pi
    black = min(float(images.min()), 0.0)
    return black, float(np.percentile(images[images > black], WHITE_PERCENTILE)) if images.max() > black else black + 1


def write(path: Path, images: np.ndarray, scan: Scan, description: str, part: str) -> None:
    """Tiles the first frame's slices in their true proportions, on one 8-bit grey scale."""
    slices = len(images) // scan.frames
    count = min(slices, MAX_TILES)
    tiles = images[(2 * np.arange(count) + 1) * slices // (2 * count)]
    black, white = display_range(tiles, part)
    grey = np.rint(255 * np.clip((tiles - black) / (white - black), 0, 1)).astype(np.uint8)

    spacing = np.linalg.norm(scan.affine[:3, 1:3], axis=0)
    height, width = np.rint(images.shape[1:] * np.minimum(spacing / spacing.min(), MAX_STRETCH)).astype(int).tolist()
    across = math.ceil(math.sqrt(count))
    sheet = Image.new("L", (across * width, math.ceil(count / across) * height))
    for index, tile in enumerate(grey):
        sheet.paste(Image.fromarray(tile).resize((width, height)), (index % across * width, index // across * height))
    text = PngImagePlugin.PngInfo()
    text.add_itxt("Description", description)
    sheet.save(path, "PNG", pnginfo=text)
