"""Figures, as PNG bytes."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from recon_tf.evaluation import metrics


def _literal(text: str) -> str:
    """Keeps Matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()


def _detail(reference: np.ndarray) -> tuple[slice, slice]:
    """The window, a fifth of the image wide, with the most edges near the centre."""
    side = max(2, min(reference.shape) // 5)
    edges = ndimage.uniform_filter(np.hypot(*np.gradient(reference)), side)
    edges *= np.outer(*(np.hanning(size) ** 4 for size in reference.shape))
    center = np.unravel_index(edges.argmax(), edges.shape)
    top, left = (int(np.clip(c - side // 2, 0, size - side)) for c, size in zip(center, edges.shape, strict=True))
    return slice(top, top + side), slice(left, left + side)


def _show(axes: Any, image: np.ndarray, peak: float, detail: tuple[slice, slice], title: str) -> None:
    style = {"cmap": "gray", "vmin": 0, "vmax": peak}
    axes.imshow(image, **style)
    axes.set_title(_literal(title), fontsize=9)
    rows, columns = detail
    limits = {"xlim": (columns.start, columns.stop), "ylim": (rows.stop, rows.start), "xticks": [], "yticks": []}
    inset = axes.inset_axes((0.6, 0, 0.4, 0.4), **limits)
    inset.imshow(image, interpolation="nearest", **style)
    inset.spines[:].set_color("gold")
    axes.indicate_inset(
        (columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start), edgecolor="gold"
    )


def comparison(reference: np.ndarray, mask: np.ndarray, results: Mapping[str, np.ndarray]) -> bytes:
    """The reference and each result with a zoomed inset; below them the mask, and errors on one colour scale."""
    figure = Figure((2.8 * (len(results) + 1) + 0.8, 6), layout="constrained")
    grid = figure.subplots(2, len(results) + 1, subplot_kw={"xticks": [], "yticks": []})
    peak, detail = float(reference.max()), _detail(reference)
    white = float(np.percentile(reference, 99.7)) or peak
    _show(grid[0, 0], reference, white, detail, "reference")
    grid[1, 0].imshow(mask, cmap="gray", vmin=0, vmax=1)
    grid[1, 0].set_title(f"mask, {100 * mask.mean():.1f}% sampled", fontsize=9)
    errors = {name: 100 * np.abs(image - reference) / peak for name, image in results.items()}
    limit = max(np.percentile(error, 99.5) for error in errors.values()) or 1
    for column, (name, image) in enumerate(results.items(), 1):
        scores = f"{metrics.psnr(reference, image):.2f} dB, SSIM {metrics.ssim(reference, image, peak):.3f}"
        _show(grid[0, column], image, white, detail, f"{name[-36:]}\n{scores}")
        shown = grid[1, column].imshow(errors[name], cmap="inferno", vmin=0, vmax=limit)
    figure.colorbar(shown, ax=grid[1, -1], label="error, % of the peak", shrink=0.8)
    return _png(figure)


def side_by_side(results: Mapping[str, np.ndarray]) -> bytes:
    """Images of one slice that has no reference, on one grey scale."""
    figure, first = Figure((4.5 * len(results), 5.5), layout="constrained"), next(iter(results.values()))
    row = figure.subplots(1, len(results), squeeze=False, subplot_kw={"xticks": [], "yticks": []})[0]
    for axes, (name, image) in zip(row, results.items(), strict=True):
        _show(axes, image, float(np.percentile(first, 99.7)), _detail(first), name)
    return _png(figure)


def convergence(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> bytes:
    """Validation NMSE against epochs (SARA-GAN's figure 8)."""
    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "epoch", "ylabel": "validation NMSE", "yscale": "log"})
    lines = [
        axes.plot(*zip(*((r["epoch"], r["val_nmse"]) for r in rows), strict=True), "o-")[0]
        for rows in histories.values()
    ]
    axes.legend(lines, [_literal(name) for name in histories], fontsize=8)
    axes.grid(alpha=0.3, which="both")
    return _png(figure)


def distributions(scores: Mapping[str, Mapping[str, Sequence[float]]]) -> bytes:
    """Box plots over slices: `scores[metric][model]`."""
    names = list(next(iter(scores.values())))
    figure = Figure((10, 1.2 + 0.4 * len(names)), layout="constrained")
    for axes, (metric, values) in zip(figure.subplots(1, len(scores), sharey=True), scores.items(), strict=True):
        axes.boxplot(list(values.values()), orientation="horizontal", widths=0.6, manage_ticks=False)
        axes.set(xlabel=metric, ylim=(len(names) + 0.5, 0.5))
        axes.set_yticks(range(1, len(names) + 1), [_literal(name) for name in names])
    return _png(figure)
