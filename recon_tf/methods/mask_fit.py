"""Whether a mask is of the kind and rate that a model was trained for. Under others it can do worse than nothing."""

import numpy as np

from data_prep.mask_source import MaskSource
from data_prep.masks import MASK_KINDS, make_mask, stretched
from recon_tf.runs.record import MaskRecord

_RATE_RATIO = 1.15  # the papers' mask files are up to 10% from their nominal rates, which are 25% or more apart
_ENOUGH_GAPS = 8


def _lines(mask: np.ndarray, region: np.ndarray) -> tuple[str, np.ndarray | None]:
    """What a mask keeps, and if it keeps whole lines, which."""
    for axis, name in enumerate(("whole columns", "whole rows")):
        if (mask == (mask.any(axis, keepdims=True) & region)).all():
            return name, np.asarray(mask.any(axis))
    return "single points", None


def _spacing(lines: np.ndarray | None) -> str | None:
    """How the lines around the full centre are spread, if there are enough to tell."""
    steps = np.diff(np.flatnonzero([] if lines is None else lines))
    gaps = np.sort(steps[steps > 1])[2:]  # the two beside the centre may be short
    if len(gaps) < _ENOUGH_GAPS:
        return None
    return "evenly spaced lines" if np.ptp(gaps) <= 1 else "lines at random"


def misfit(
    trained: MaskRecord, pattern: np.ndarray | None, mask: np.ndarray, region: np.ndarray, source: MaskSource | None
) -> str:
    """How a `(row, column)` mask differs in kind or rate from the `trained` one; empty if it does not.

    Args:
        trained, pattern: The model's mask, and the array if it is at hand.
        mask, region: As in a `Measurement`. Where partial Fourier leaves the rate in doubt, either reading will do.
        source: The flags that made the mask. A file's or a scan's own has no kind, so its layout has to tell.
    """
    kind, own_kind = source and source.mask, trained.name.partition(" ")[0]
    if mask[region].all() or (kind and str(source) == trained.name):
        return ""
    if own_kind in MASK_KINDS:
        if kind and kind != own_kind:
            return f"is {kind}"
        if pattern is None:
            pattern = make_mask(own_kind, trained.achieved_rate, (trained.shape[0], trained.shape[1]))
    if pattern is not None and (mask != stretched(pattern, (mask.shape[0], mask.shape[1])) & region).any():
        (layout, lines), (own_layout, own_lines) = _lines(mask, region), _lines(pattern, np.ones_like(pattern))
        spacing, own_spacing = _spacing(lines), _spacing(own_lines)
        if layout != own_layout:
            return f"keeps {layout}"
        if spacing and own_spacing and spacing != own_spacing:
            return f"keeps {spacing}"
    least, most = 100 * mask.mean(), 100 * mask[region].mean()
    return "" if least / _RATE_RATIO <= trained.achieved_rate <= most * _RATE_RATIO else f"samples {least:.0f}%"
