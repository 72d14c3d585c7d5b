"""Figures, sized for a page. No panel lies on top of another."""

import functools
import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from PIL import Image
from scipy import ndimage

from recon_tf.evaluation import metrics

_PAGE, _PANELS, _GAP = 7.0, (0.85, 2.3), 0.03  # inches: a page's text width, the least and most for a panel, between
_FONT, _LINE, _LETTER = 7, 0.12, 0.045  # points; inches for a line of text, and for a narrow letter
_LEAST_PIXELS, _TITLE_LINES = 256, 4
Window = tuple[slice, slice]


@functools.cache
def _glyphs() -> Mapping[int, int]:
    return font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).get_charmap()


def _literal(text: str, letters: int = 40) -> str:
    """A name in a few lines, with the code point of any character that the font lacks, and not as mathematics."""
    drawable = "".join(one if ord(one) in _glyphs() else f"[U+{ord(one):04X}]" for one in " ".join(text.split()))
    return textwrap.fill(drawable, letters, max_lines=_TITLE_LINES, placeholder="…").replace("$", r"\$")


def _fitted(text: str, inches: float) -> str:
    """As `_literal`, in the longest lines that fit."""
    font = font_manager.FontProperties(size=_FONT)

    def fits(line: str) -> bool:
        return text_to_path.get_text_width_height_descent(line, font, False)[0] <= 0.95 * 72 * inches

    tries = (_literal(text, letters) for letters in range(int(inches / _LETTER), 0, -1))
    return next(lines for lines in tries if all(map(fits, lines.splitlines())))


def png(figure: Figure) -> bytes:
    """At the figure's own resolution."""
    content = io.BytesIO()
    figure.savefig(content, format="png", pil_kwargs={"compress_level": 3})
    return content.getvalue()


def stacked(pngs: Sequence[bytes]) -> bytes:
    """One PNG of several, one below another."""
    parts, content, top = [Image.open(io.BytesIO(one)) for one in pngs], io.BytesIO(), 0
    whole = Image.new("RGB", (max(part.width for part in parts), sum(part.height for part in parts)), "white")
    for part in parts:
        whole.paste(part, (0, top))
        top += part.height
    whole.save(content, "png", dpi=parts[0].info["dpi"], compress_level=3)
    return content.getvalue()


def pdf(figures: Sequence[Figure]) -> bytes:
    """A page for each figure, with its images' own pixels and with TrueType fonts, since journals refuse Type 3."""
    content = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(content, metadata={"CreationDate": None}) as pages:
        for figure in figures:
            pages.savefig(figure)
    return content.getvalue()


def _detail(reference: np.ndarray) -> Window:
    """The window, a fifth of the image wide, with the most edges near the centre."""
    side = max(2, min(reference.shape) // 5)
    edges = ndimage.uniform_filter(np.hypot(*np.gradient(reference)), side)
    edges *= np.outer(*(np.hanning(size) ** 4 for size in reference.shape))
    center = np.unravel_index(edges.argmax(), edges.shape)
    top, left = (int(np.clip(c - side // 2, 0, size - side)) for c, size in zip(center, edges.shape, strict=True))
    return slice(top, top + side), slice(left, left + side)


class _Panels:
    """A titled column for each image of one slice: the image, its enlarged detail below, and perhaps a third row."""

    def __init__(self, titles: Sequence[str], first: np.ndarray, third_row: bool, captions: Sequence[str] = ()) -> None:
        self.side = side = float(np.clip(_PAGE / len(titles) - _GAP, *_PANELS))
        self._detail, self._white = _detail(first), float(np.percentile(first, 99.7) or first.max())
        tall = side * min(2, first.shape[0] / first.shape[1])
        wrapped = [_fitted(title, side) for title in titles]
        wrapped = (
            [f"{title}\n{caption}" for title, caption in zip(wrapped, captions, strict=True)] if captions else wrapped
        )
        self._heights = [tall, side, *[tall] * third_row]
        self._top = sum(self._heights) + _GAP * len(self._heights) + 0.42 * third_row
        lines = max(title.count("\n") + 1 for title in wrapped)
        self._size = len(titles) * (side + _GAP) + _GAP, self._top + _LINE * lines + 3 * _GAP
        dpi = np.ceil(max(_LEAST_PIXELS, first.shape[1]) / side)
        self.figure = Figure(self._size, dpi)
        for column, title in enumerate(wrapped):
            self.text(column, self._top + _GAP, title, "bottom")

    def text(self, column: int, y: float, text: str, align: str) -> None:
        """Centred on a column, `y` inches up."""
        x = _GAP + column * (self.side + _GAP) + self.side / 2
        self.figure.text(x / self._size[0], y / self._size[1], text, fontsize=_FONT, ha="center", va=align)

    def axes(self, column: int, bottom: float, width: float, height: float) -> Any:
        """From a column's left edge, in inches."""
        box = np.divide([_GAP + column * (self.side + _GAP), bottom, width, height], self._size * 2)
        return self.figure.add_axes(tuple(box))

    def show(self, row: int, column: int, image: np.ndarray, **style: Any) -> Any:
        """Draws one panel."""
        axes = self.axes(column, self._top - sum(self._heights[: row + 1]) - row * _GAP, self.side, self._heights[row])
        axes.set_axis_off()
        return axes.imshow(image, interpolation="none", vmin=0, **style)

    def show_with_detail(self, column: int, image: np.ndarray) -> None:
        """Draws a column's first two panels. The first image has the detail's outline."""
        whole = self.show(0, column, image, cmap="gray", vmax=self._white)
        self.show(1, column, image[self._detail], cmap="gray", vmax=self._white)
        if not column:
            rows, columns = self._detail
            corner, side = (columns.start - 0.5, rows.start - 0.5), rows.stop - rows.start
            whole.axes.add_patch(Rectangle(corner, side, side, fill=False, edgecolor="gold", linewidth=0.5))


def comparison(
    reference: np.ndarray, mask: np.ndarray, results: Mapping[str, np.ndarray], mask_name: str = "mask", note: str = ""
) -> Figure:
    """The reference and each result; below each its enlarged detail; then the mask, and errors on one colour scale."""
    peak = float(reference.max())
    scores = [f"{metrics.psnr(reference, x):.2f} / {metrics.ssim(reference, x, peak):.3f}" for x in results.values()]
    panels = _Panels(["Reference", *results], reference, True, ["PSNR / SSIM", *scores])
    errors = [100 * np.abs(image - reference) / peak for image in results.values()]
    limit = max(np.percentile(error, 99.5) for error in errors) or 1
    panels.show_with_detail(0, reference)
    panels.show(2, 0, mask, cmap="gray", vmax=1)
    panels.text(0, 0.41, f"{_fitted(mask_name, panels.side)}\n{mask.mean():.1%} sampled", "top")
    for column, (image, error) in enumerate(zip(results.values(), errors, strict=True), 1):
        panels.show_with_detail(column, image)
        shown = panels.show(2, column, error, cmap="inferno", vmax=limit)
    bar = panels.axes(1, 0.34, len(results) * (panels.side + _GAP) - 4 * _GAP, 0.06)
    panels.figure.colorbar(shown, bar, orientation="horizontal")
    bar.set_xlabel("Error, % of the peak" + (note and f".   {note}"), fontsize=_FONT, labelpad=2)
    bar.tick_params(labelsize=_FONT, length=2, pad=1)
    return panels.figure


def side_by_side(results: Mapping[str, np.ndarray]) -> bytes:
    """Images of one slice that has no reference, on one grey scale, as PNG."""
    panels = _Panels(list(results), next(iter(results.values())), False)
    for column, image in enumerate(results.values()):
        panels.show_with_detail(column, image)
    return png(panels.figure)


def convergence(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> bytes:
    """Validation NMSE against epochs (SARA-GAN's figure 8), as PNG."""
    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "epoch", "ylabel": "validation NMSE", "yscale": "log"})
    lines = [
        axes.plot(*zip(*((r["epoch"], r["val_nmse"]) for r in rows), strict=True), "o-")[0]
        for rows in histories.values()
    ]
    axes.legend(lines, [_literal(name) for name in histories], fontsize=8)
    axes.grid(alpha=0.3, which="both")
    return png(figure)


def distributions(scores: Mapping[str, Mapping[str, Sequence[float]]], title: str) -> Figure:
    """Box plots over slices: `scores[heading][model]`."""
    names = [_literal(name) for name in next(iter(scores.values()))]
    lines = max(name.count("\n") + 1 for name in names)
    figure = Figure((_PAGE, 0.8 + (0.1 + _LINE * lines) * len(names)), 200, layout="constrained")
    figure.suptitle(_literal(title, 90), fontsize=_FONT + 1)
    for axes, (heading, values) in zip(figure.subplots(1, len(scores), sharey=True), scores.items(), strict=True):
        style = {"widths": 0.6, "manage_ticks": False, "flierprops": {"markersize": 3}}
        axes.boxplot(list(values.values()), orientation="horizontal", **style)
        axes.set_xlabel(heading, fontsize=_FONT)
        axes.set_ylim(len(names) + 0.5, 0.5)
        axes.set_yticks(range(1, len(names) + 1), names)
        axes.tick_params(labelsize=_FONT)
    return figure
