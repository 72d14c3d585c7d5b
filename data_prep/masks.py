"""Sampling masks: boolean `(row, column)`, centred; 1-D kinds keep whole columns.

The first five kinds are fits to the papers' 256x256 mask files, stretched to other shapes. Each kind ranks the
samples and the best are kept, so the rate is met to one sample, or to one line.
"""

import math
from collections.abc import Callable

import numpy as np

from data_prep.errors import InputError
from data_prep.fourier import center_fit

Shape = tuple[int, int]
MAX_SIDE = 4096
_FIT_SIZE = 256
_CENTER_SHARE = 0.32  # of the sampled lines, as in fastMRI: 8% of the width at 4x, 4% at 8x


def _offsets(size: int) -> np.ndarray:
    return np.arange(size) - size // 2


def _fit_radius(*shape: int) -> np.ndarray:
    """Distance from the centre, in samples of the grid that the fits were made on."""
    axes = np.meshgrid(*(_offsets(size) * _FIT_SIZE / size for size in shape), indexing="ij", sparse=True)
    return np.sqrt(sum(axis**2 for axis in axes))


def _keep_lowest(rank: np.ndarray, count: int) -> np.ndarray:
    """The `count` lowest ranks; the centre comes first, and ties go to the sample nearer to it."""
    radius = _fit_radius(*rank.shape).ravel()
    kept = np.zeros(rank.size, bool)
    kept[np.lexsort((radius, np.where(radius == 0, -np.inf, rank.ravel())))[:count]] = True
    return kept.reshape(rank.shape)


def _solve(rising: Callable[[float], float], target: float, low: float, high: float, steps: int = 24) -> float:
    """Bisects for a value at which `rising` has just reached `target`."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (low, middle) if rising(middle) >= target else (middle, high)
    return high


def _draw(density: np.ndarray, uniform: np.ndarray, count: int) -> np.ndarray:
    """Exactly `count` samples, each kept with about its `density` (Pareto sampling)."""
    density = np.clip(density, 1e-9, 1)
    return _keep_lowest(uniform / (1 - uniform) * (1 - density) / density, count)


def _polynomial(radius: np.ndarray, core: float, power: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """The papers' "Gaussian" density: 1 within `core`, else (1 - r / r_max) ** power plus a floor."""
    profile = np.where(radius <= core, 2, (1 - radius / max(radius.max(), 1)) ** power)
    floor = _solve(lambda floor: np.clip(profile + floor, 0, 1).sum(), count, -1, 1)
    return _draw(profile + floor, rng.random(radius.shape), count)


def _gauss1d(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    rate = count / size
    return _polynomial(_fit_radius(size), 48 * rate + 0.6, float(np.interp(rate, (0.1, 0.2), (18, 6))), count, rng)


def _random(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    center = _keep_lowest(np.zeros(size), round(_CENTER_SHARE * count))
    return _keep_lowest(np.where(center, 0, rng.random(size)), count)


def _equispaced(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """One gap size throughout; the centre widens to meet the rate."""
    center = _CENTER_SHARE * count
    gap = math.ceil((size - center) / (count - center) - 1e-9)
    return _keep_lowest(np.arange(size) % gap != rng.integers(gap), count)


def _gauss2d(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    return _polynomial(_fit_radius(*shape), 60 * count / math.prod(shape), 5, count, rng)


def _poisson(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """A Gaussian density with a full square centre, sampled so that the points keep apart."""
    from scipy import ndimage

    half = min(15, 0.25 * _FIT_SIZE * math.sqrt(count / math.prod(shape)))
    center = np.maximum.outer(_fit_radius(shape[0]), _fit_radius(shape[1])) <= half
    squared = np.where(center, 0, _fit_radius(*shape) ** 2 / 2)
    sigma = _solve(lambda sigma: np.exp(-squared / sigma**2).sum(), count, 0, 2000)
    density, mask = np.exp(-squared / sigma**2), center
    noise = 0.05 * rng.random(shape)
    while (missing := count - mask.sum()) > 0:  # fill the deepest gaps, never two neighbours at once
        surplus = ndimage.gaussian_filter(mask - density, 1.5)
        crowding = surplus / (density + 1e-3) + noise
        crowding[mask] = np.inf
        gaps = np.flatnonzero(~mask & (crowding == ndimage.minimum_filter(crowding, 5)))
        order = np.argsort(surplus.flat[gaps])
        mask.flat[gaps[order[: min(missing, max(1, len(gaps) // 2), count // 40 + 1)]]] = True
    return _keep_lowest(~mask, count)


def _radial(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """Evenly spread lines through the centre, about 1.06 samples wide; one is the central column."""
    row, column = _offsets(shape[0])[:, None], _offsets(shape[1])[None, :]
    radius, angle = np.hypot(row, column), np.arctan2(column, row)

    def distance(lines: float) -> np.ndarray:
        step = np.pi / math.ceil(lines)
        return np.round(radius * np.abs(np.sin((angle + step / 2) % step - step / 2)), 6)

    def covered(lines: float) -> float:
        return float(np.sum(distance(lines) <= 0.53))

    enough = math.ceil(_solve(covered, count, 0, 3 * max(shape), steps=14))
    return _keep_lowest(distance(min(enough, max(1, enough - 1), key=lambda lines: abs(covered(lines) - count))), count)


def _spiral(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """One arm whose radius grows as the fourth power of its angle, continued to the corners."""

    def missed(turns: float) -> np.ndarray:
        turns = math.ceil(turns)
        along = np.linspace(0, 2 ** (1 / 8), 8 * turns * max(shape))
        row = np.rint(along**4 * np.cos(2 * np.pi * turns * along) * shape[0] / 2).astype(int) + shape[0] // 2
        column = np.rint(along**4 * np.sin(2 * np.pi * turns * along) * shape[1] / 2).astype(int) + shape[1] // 2
        inside = (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
        grid = np.ones(shape, bool)
        grid[row[inside], column[inside]] = False
        return grid

    most = 4 * max(shape) * count / math.prod(shape)
    return _keep_lowest(missed(_solve(lambda turns: np.sum(~missed(turns)), count, 0, most, steps=10)), count)


_LINE_KINDS = {"gauss1d": _gauss1d, "random": _random, "equispaced": _equispaced}
_POINT_KINDS = {"gauss2d": _gauss2d, "radial": _radial, "spiral": _spiral, "poisson": _poisson}
MASK_KINDS = (*_LINE_KINDS, *_POINT_KINDS)


def check_rate(rate: float) -> None:
    """Refuses a rate that is not a percentage; a fraction such as 0.3 is the usual slip."""
    if not 1 <= rate <= 100:
        raise InputError(f"--rate is the percentage sampled, from 1 to 100 (30 keeps 30%); got {rate:g}")


def make_mask(kind: str, rate: float, shape: Shape = (256, 256), seed: int = 0) -> np.ndarray:
    """A centred boolean mask that samples `rate` percent of `shape`. Radial and spiral masks ignore the seed."""
    if kind not in MASK_KINDS:
        raise InputError(f"unknown mask {kind!r}; choose from {', '.join(MASK_KINDS)}")
    check_rate(rate)
    if len(shape) != 2 or not 1 <= min(shape) <= max(shape) <= MAX_SIDE:
        raise InputError(f"a mask's shape is (rows, columns), each from 1 to {MAX_SIDE}; got {shape}")
    rng = np.random.default_rng(seed)
    if kind in _LINE_KINDS:
        columns = _LINE_KINDS[kind](shape[1], max(1, round(shape[1] * rate / 100)), rng)
        return np.tile(columns, (shape[0], 1))
    return _POINT_KINDS[kind](shape, max(1, round(math.prod(shape) * rate / 100)), rng)


def accelerated_mask(kind: str, acceleration: int, acs: int, shape: Shape, seed: int = 0) -> np.ndarray:
    """`acs` central columns, and around them every `acceleration`-th one from `seed` on, or as many at random."""
    if acs > shape[1]:
        raise InputError(f"--acs is {acs}, but the slices have only {shape[1]} columns")
    center = center_fit(np.ones(acs, bool), shape[1:])
    columns = center | (_offsets(shape[1]) % acceleration == (0 if kind == "random" else seed % acceleration))
    if kind == "random":
        columns[~center] = np.random.default_rng(seed).permutation(columns[~center])
    return np.tile(columns, (shape[0], 1))


def keeps_columns(mask: np.ndarray) -> bool:
    """Whether every row is sampled alike, so that a strip of rows is a problem of its own."""
    return bool((mask == mask[..., :1, :]).all())


def _stretched_rows(mask: np.ndarray, size: int) -> np.ndarray:
    """Each row at `size` columns. The running count of samples is interpolated, so their density is kept."""
    width = mask.shape[1]
    counts = np.cumsum(np.tile(mask, 3), axis=1)  # k-space is periodic
    edges = (np.arange(size + 1) - size // 2 - 0.5) * width / size + width // 2 + width - 0.5
    reached = np.array([np.interp(edges, np.arange(3 * width), row) for row in counts]) * size / width
    return np.diff(np.floor(reached + 0.5 + 1e-6)) > 0


def stretched(mask: np.ndarray, shape: Shape) -> np.ndarray:
    """A centred mask at another shape, with its rate, its full centre and its fall in density. Lines stay lines."""
    return _stretched_rows(_stretched_rows(mask, shape[1]).T, shape[0]).T.copy()
