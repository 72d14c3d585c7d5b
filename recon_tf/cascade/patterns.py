"""Random masks for training: the papers' kinds, and those that scanners use."""

import functools

import numpy as np
from numpy.random import Generator

from data_prep.fourier import center_fit
from data_prep.masks import Shape, make_mask
from recon_tf.cascade.fields import choose, grid, log_uniform

_SCANNER = "scanner"
_LINE_KINDS = {"gauss1d": 0.6, "random": 0.1, "equispaced": 0.08, _SCANNER: 0.22}
_POINT_KINDS = {"gauss2d": 0.33, "radial": 0.24, "poisson": 0.13, "spiral": 0.1, _SCANNER: 0.2}
_PARALLEL_SHARE = 0.55  # of the scans with several coils, these are sampled as a scanner would
_RATES = (9, 52)
_GAPS = {2: 0.22, 3: 0.29, 4: 0.34, 5: 0.06, 6: 0.05, 8: 0.04}
_POINT_PATTERNS = 2

_stored_mask = functools.lru_cache(2048)(make_mask)


def _regular_lines(shape: Shape, rng: Generator) -> np.ndarray:
    gap, acs = choose(_GAPS, rng), min(int(rng.integers(12, 33)), round(shape[1] * rng.uniform(0.12, 0.3)))
    return center_fit(np.ones((shape[0], max(acs, 1)), bool), shape) | (np.arange(shape[1]) % gap == rng.integers(gap))


def _even_points(shape: Shape, rng: Generator) -> np.ndarray:
    """A calibration box, and around it points that keep apart, as on Poisson discs."""
    radius, rate = np.hypot(*grid(shape)), log_uniform(rng, 0.08, 0.35)
    density = (radius < rng.choice((1.05, 2))) / (1 + rng.choice((0, rng.uniform(0, 4))) * radius) ** 2
    row, column = np.indices(shape, sparse=True)
    order = (0.7548777 * row + 0.5698403 * column + rng.random() + log_uniform(rng, 0.1, 1) * rng.random(shape)) % 1
    box = [max(1, min(int(rng.integers(10, 29)), round(size * rng.uniform(0.1, 0.25)))) for size in shape]
    return center_fit(np.ones(box, bool), shape) | (order < density * rate / density.mean())


def random_mask(shape: Shape, lines: bool, coils: int, rng: Generator) -> np.ndarray:
    """A mask of any kind, at a rate from about 10 to 60%."""
    kind, rate = choose(_LINE_KINDS if lines else _POINT_KINDS, rng), log_uniform(rng, *_RATES)
    if kind == _SCANNER or (coils > 1 and rng.random() < _PARALLEL_SHARE):
        return _regular_lines(shape, rng) if lines else _even_points(shape, rng)
    rate = max(rate, min(1500 / shape[1], 40))  # a small matrix is never cut to a handful of lines
    if lines:
        return make_mask(kind, rate, shape, int(rng.integers(2**31)))
    mask = _stored_mask(kind, 3 * round(rate / 3), shape, int(rng.integers(_POINT_PATTERNS)))
    return mask.T if shape[0] == shape[1] and rng.random() < 0.5 else mask


def cut_short(mask: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Sometimes partial Fourier, or zero padding. Returns the mask, and the region that the result should fill."""
    mask, region, kind = mask.copy(), np.ones(mask.shape, bool), rng.random()
    if kind < 0.05:
        mask[:] = True
    lines, region_lines = (mask, region) if kind > 0.05 and rng.random() < 0.3 else (mask.T, region.T)
    if kind < 0.12:
        lines[:: rng.choice((1, -1))][: int(len(lines) * rng.uniform(0.1, 0.38))] = False
    elif kind < 0.16:
        edge = max(1, int(len(lines) * rng.uniform(0.03, 0.15)))
        region_lines[:edge] = region_lines[-edge:] = False
    return mask & region, region
