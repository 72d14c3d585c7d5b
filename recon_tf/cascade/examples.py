"""Training examples for the cascades: a patch of a slice, a random mask, and the k-space that they give."""

import dataclasses
import functools

import numpy as np
from numpy.random import Generator

from data_prep.fourier import center_fit, fftc, ifftc, rss
from data_prep.mask_source import MaskSource
from data_prep.masks import Shape, keeps_columns, make_mask
from recon_tf.cascade import simulator
from recon_tf.methods.base import as_pairs, zero_filled
from recon_tf.training.learner import pick_window

_SCANNER = "scanner"
_LINE_KINDS = {"gauss1d": 0.6, "random": 0.1, "equispaced": 0.08, _SCANNER: 0.22}
_POINT_KINDS = {"gauss2d": 0.33, "radial": 0.24, "poisson": 0.13, "spiral": 0.1, _SCANNER: 0.2}
_LINE_SHARE = 0.65
_RATES = (9, 52)
_POINT_PATTERNS = 4
_COILS = {1: 0.4, 2: 0.04, 4: 0.11, 8: 0.45}

_stored_mask = functools.lru_cache(2048)(make_mask)


def _choose(chances: dict, rng: Generator) -> str | int:
    return list(chances)[rng.choice(len(chances), p=list(chances.values()))]


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the examples of one batch share. A `patch` of None is the whole slice."""

    lines: bool
    patch: Shape | None
    coils: int


def draw_layout(rng: Generator, size: int, rows: int, masks: MaskSource, real: bool) -> Layout:
    """With whole columns sampled, a strip of rows is a problem of its own.

    Other random masks get a square of about the strip's area, or the whole slice: always if coils need the whole
    field of view, and otherwise half of the time, since a square seldom shows how much an empty background tells.
    """
    lines = keeps_columns(masks.for_shape((size, size))) if masks else rng.random() < _LINE_SHARE
    coils = 1 if real else int(_choose(_COILS, rng))
    side = min(size, 8 * round(np.sqrt(rows * size) / 8 * 1.15))
    whole = masks or coils > 1 or rng.random() < 0.5
    return Layout(lines, (rows, size) if lines else None if whole else (side, side), coils)


def _scanner_mask(shape: Shape, lines: bool, rate: float, rng: Generator) -> np.ndarray:
    """As scanners sample: a calibration region, and around it regular lines or nearly uniform points."""
    center = [max(1, round(size * share)) for size, share in zip(shape, rng.uniform(0.06, 0.14, 2), strict=True)]
    if lines:
        gap = rng.choice((2, 3, 4, 5, 6, 8), p=(0.1, 0.2, 0.4, 0.1, 0.1, 0.1))
        return center_fit(np.ones((shape[0], center[1]), bool), shape) | (
            np.arange(shape[1]) % gap == rng.integers(gap)
        )
    radius = np.hypot(np.linspace(-1, 1, shape[0])[:, None], np.linspace(-1, 1, shape[1]))
    density = (radius < rng.choice((1.05, 2))) / (1 + rng.uniform(0, 3) * radius) ** 2
    return center_fit(np.ones(center, bool), shape) | (rng.random(shape) < density * rate / 100 / density.mean())


def random_mask(shape: Shape, lines: bool, rng: Generator) -> np.ndarray:
    """A mask of any kind, at a rate from about 10 to 50%."""
    kind, rate = str(_choose(_LINE_KINDS if lines else _POINT_KINDS, rng)), simulator.log_uniform(rng, *_RATES)
    if kind == _SCANNER:
        return _scanner_mask(shape, lines, rate, rng)
    if lines:
        return make_mask(kind, rate, shape, int(rng.integers(2**31)))
    mask = _stored_mask(kind, 2 * round(rate / 2), shape, int(rng.integers(_POINT_PATTERNS)))
    return mask.T if shape[0] == shape[1] and rng.random() < 0.5 else mask


def _window(image: np.ndarray, patch: Shape, rng: Generator) -> simulator.Window:
    signal = image > 0.1 * image.max()
    row = pick_window(signal.sum(1), patch[0], rng)
    column = pick_window(signal[row : row + patch[0]].sum(0), patch[1], rng)
    return slice(row, row + patch[0]), slice(column, column + patch[1])


def _mask(shape: Shape, full_shape: Shape, layout: Layout, masks: MaskSource, rng: Generator) -> np.ndarray:
    return masks.for_shape(full_shape)[: shape[0]] if masks else random_mask(shape, layout.lines, rng)


def _example(kspace: np.ndarray, mask: np.ndarray, reference: np.ndarray) -> dict[str, np.ndarray]:
    """The network's inputs, and the magnitude that it should produce."""
    return {"kspace": as_pairs(kspace), "mask": mask[None], "reference": reference[..., None]}


def from_image(
    image: np.ndarray, layout: Layout, masks: MaskSource, rng: Generator, real: bool, augment: bool
) -> dict[str, np.ndarray]:
    """Simulates k-space, with a peak of about 1 in the image: real-valued as in the papers, or as a scanner's."""
    image = simulator.vary_image(image, rng, 0.4 if real else 0.8) if augment else image / max(image.max(), 1e-12)
    window = _window(image, layout.patch or image.shape, rng)
    mask = _mask(image[window].shape, image.shape, layout, masks, rng)
    if real:
        return _example(fftc(image[window])[None], mask, image[window])
    kspace = fftc(simulator.coil_images(image, window, layout.coils, rng))
    region = simulator.acquired_region(mask.shape, rng)
    kspace += mask * region * simulator.receiver_noise(kspace.shape, rng)
    # One coil's result keeps the noise of its measured samples, so its reference does too.
    return _example(kspace, mask & region, zero_filled(kspace) if layout.coils == 1 else image[window])


def from_kspace(kspace: np.ndarray, layout: Layout, masks: MaskSource, rng: Generator) -> dict[str, np.ndarray]:
    """Undersamples measured `(coil, row, column)` k-space, whose padding stays unsampled."""
    images, full_shape = ifftc(kspace), kspace.shape[1:]
    strip = combined = rss(images)
    acquired = (kspace != 0).any(axis=(0, 1))
    if layout.lines and layout.patch:
        rows, _ = _window(combined, (layout.patch[0], full_shape[1]), rng)
        kspace, strip = fftc(images[:, rows]), combined[rows]
    mask, peak = _mask(kspace.shape[1:], full_shape, layout, masks, rng), max(combined.max(), 1e-12)
    return _example(kspace / peak, mask & acquired, strip / peak)
