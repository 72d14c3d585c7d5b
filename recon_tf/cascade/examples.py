"""Training examples for the cascades: a patch of a slice, a random mask, and the k-space that they give."""

import dataclasses
import functools

import numpy as np
from numpy.random import Generator

from data_prep.fourier import fftc, ifftc
from data_prep.mask_source import MaskSource
from data_prep.masks import Shape, keeps_columns, make_mask
from recon_tf.cascade import simulator
from recon_tf.reconstructor import as_pairs
from recon_tf.training.learner import pick_window

_LINE_KINDS = {"gauss1d": 0.66, "random": 0.12, "equispaced": 0.22}
_POINT_KINDS = {"gauss2d": 0.4, "radial": 0.27, "poisson": 0.2, "spiral": 0.13}
_LINE_SHARE = 0.65
_RATES = (9, 52)
_POINT_PATTERNS = 8
_COILS = {1: 0.55, 4: 0.2, 8: 0.25}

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
    """With whole columns sampled, a strip of rows is a problem of its own. Other masks get a square of its area."""
    lines = keeps_columns(masks.for_shape((size, size))) if masks else rng.random() < _LINE_SHARE
    side = min(size, 8 * round(np.sqrt(rows * size) / 8 * 1.15))
    patch = (rows, size) if lines else None if masks else (side, side)
    return Layout(lines, patch, 1 if real else int(_choose(_COILS, rng)))


def random_mask(shape: Shape, lines: bool, rng: Generator) -> np.ndarray:
    """A mask of any kind, at a rate from about 10 to 50%."""
    kind, rate = str(_choose(_LINE_KINDS if lines else _POINT_KINDS, rng)), simulator.log_uniform(rng, *_RATES)
    if lines:
        return make_mask(kind, rate, shape, int(rng.integers(2**31)))
    mask = _stored_mask(kind, round(rate), shape, int(rng.integers(_POINT_PATTERNS)))
    return mask.T if shape[0] == shape[1] and rng.random() < 0.5 else mask


def _window(image: np.ndarray, patch: Shape, rng: Generator) -> simulator.Window:
    signal = image > 0.1 * image.max()
    row = pick_window(signal.sum(1), patch[0], rng)
    column = pick_window(signal[row : row + patch[0]].sum(0), patch[1], rng)
    return slice(row, row + patch[0]), slice(column, column + patch[1])


def _mask(shape: Shape, full_shape: Shape, layout: Layout, masks: MaskSource, rng: Generator) -> np.ndarray:
    return masks.for_shape(full_shape)[: shape[0]] if masks else random_mask(shape, layout.lines, rng)


def _example(target: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
    """The network's inputs, and the full k-space that it should produce."""
    return {"kspace": as_pairs(target), "mask": mask[None]}


def from_image(
    image: np.ndarray, layout: Layout, masks: MaskSource, rng: Generator, real: bool, augment: bool
) -> dict[str, np.ndarray]:
    """Simulates k-space, with a peak of about 1 in the image: real-valued as in the papers, or as a scanner's."""
    image = simulator.vary_image(image, rng, 0.4 if real else 0.8) if augment else image / max(image.max(), 1e-12)
    window = _window(image, layout.patch or image.shape, rng)
    mask = _mask(image[window].shape, image.shape, layout, masks, rng)
    if real:
        return _example(fftc(image[window])[None], mask)
    kspace = fftc(simulator.coil_images(image, window, layout.coils, rng))
    region = simulator.acquired_region(mask.shape, rng)
    # Noise that was never measured cannot be predicted, so the target holds only the measured part of it.
    return _example(kspace + mask * region * simulator.receiver_noise(kspace.shape, rng), mask & region)


def from_kspace(kspace: np.ndarray, layout: Layout, masks: MaskSource, rng: Generator) -> dict[str, np.ndarray]:
    """Undersamples measured `(coil, row, column)` k-space, whose padding stays unsampled."""
    images, full_shape = ifftc(kspace), kspace.shape[1:]
    combined = np.linalg.norm(images, axis=0)
    acquired = (kspace != 0).any(axis=(0, 1))
    if layout.lines and layout.patch:
        kspace = fftc(images[:, _window(combined, (layout.patch[0], full_shape[1]), rng)[0]])
    mask = _mask(kspace.shape[1:], full_shape, layout, masks, rng)
    return _example(kspace / max(combined.max(), 1e-12), mask & acquired)
