"""Simulated receive arrays: their sensitivities and their noise. NumPy, `(coil, row, column)`."""

import functools

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline

from data_prep.masks import Shape
from recon_tf.cascade.fields import complex_normal, grid, log_uniform

_NODES = 24  # sensitivities are smooth, so they are found on this many points a side


@functools.lru_cache(256)
def _interpolation(size: int) -> np.ndarray:
    return CubicSpline(np.linspace(-1, 1, _NODES), np.eye(_NODES))(np.linspace(-1, 1, size)).astype(np.complex64)


def _loops(count: int, position: np.ndarray, rng: Generator) -> np.ndarray:
    """Loops round an object of unit radius, at complex `position`s: the field in the slice, and just beside it."""
    arc = 1 if rng.random() < 0.8 else rng.uniform(0.3, 0.8)
    rings = 2 if count >= 4 and rng.random() < 0.3 else 1  # rings above each other see nearly the same slice
    turn = (np.arange(count) // rings * rings + 0.25 * rng.standard_normal(count)) / count
    centers = rng.uniform(1.05, 1.9) * np.exp(2j * np.pi * (rng.random() + arc * turn))[:, None, None]
    offset, depth = position - centers, rng.uniform(0.3, 0.9, (count, 1, 1))
    tilt, fall = complex_normal(rng, (count, 1, 1)) / 3, rng.uniform(0.8, 2)
    ramps = rng.uniform(0, 1.3) * complex_normal(rng, (count, 1, 1))
    waves = np.exp(1j * ((ramps * position).real + rng.uniform(0, 7, (count, 1, 1))))
    depths = np.stack([depth, depth + 0.15 * rng.choice((-1, 1), depth.shape)])
    return (offset + depths * tilt) * (np.abs(offset) ** 2 + depths**2) ** -fall * waves


def sensitivities(coils: int, shape: Shape, position: tuple[complex, complex], rng: Generator) -> np.ndarray:
    """Maps with their shading, and their change across the slice: `(2, coil, row, column)`.

    `position` gives the centre and the half-sides of the image, as column + i row, around an object of unit radius.
    Some arrays are the principal components of up to 32 loops.
    """
    (row, column), (center, half) = grid((_NODES, _NODES)), position
    count = int(rng.integers(coils, min(32, 3 * coils) + 1)) if 4 <= coils <= 32 and rng.random() < 0.3 else coils
    maps = _loops(count, center + half.real * column + 1j * half.imag * row, rng)
    level = np.linalg.norm(maps[0], axis=0)
    shading = (level / np.median(level)) ** (rng.random() * (0.8 if coils > 1 else 0.3))
    maps = maps / level * shading / (1 + 0.15 * shading)
    if count > coils:
        strongest = np.linalg.svd(maps[0].reshape(count, -1), full_matrices=False)[0][:, :coils]
        maps = np.einsum("ck,scxy->skxy", strongest.conj(), maps)
    maps[1] -= maps[0]
    return _interpolation(shape[0]) @ maps.astype(np.complex64) @ _interpolation(shape[1]).T


def receiver_noise(shape: tuple[int, ...], rng: Generator) -> np.ndarray:
    """Noise that is from 0.1% to 12% of a unit peak in all, often unequal and correlated between the coils."""
    level = log_uniform(rng, 0.008, 0.12) if rng.random() < 0.7 else log_uniform(rng, 0.001, 0.01)
    coils, unevenness = shape[0], rng.choice((0, rng.uniform(0, 0.6)), p=(0.3, 0.7))
    mixing = np.diag(np.exp(0.5 * unevenness * rng.standard_normal(coils)))
    mixing = mixing + unevenness * complex_normal(rng, (coils, coils)) / np.sqrt(coils)
    mixing = (level * mixing / np.linalg.norm(mixing)).astype(np.complex64)
    return (mixing @ complex_normal(rng, shape).reshape(coils, -1)).reshape(shape)
