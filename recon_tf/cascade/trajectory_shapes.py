"""Trajectories for simulations, as `(readout, sample, 2)` cycles per pixel, with samples half a cell apart."""

import functools

import numpy as np

from data_prep.nufft import Trajectory
from recon_tf.cascade.fields import log_uniform

_GOLDEN_ANGLE = np.pi * (np.sqrt(5) - 1) / 2
_VARIANTS = 48  # of each size; their weights and kernels cost more than a scan


def _points(turned: np.ndarray) -> np.ndarray:
    return np.stack([turned.real, turned.imag], axis=-1)


def golden_radial(matrix: int, acceleration: float) -> np.ndarray:
    """Spokes at the golden angle. Full sampling takes pi / 2 times `matrix` of them."""
    angles = _GOLDEN_ANGLE * np.arange(round(np.pi / 2 * matrix / acceleration))
    return _points(np.outer(np.exp(1j * angles), np.arange(-matrix, matrix) / (2 * matrix)))


def spiral(matrix: int, centre_gap: float = 0.8, edge_gap: float = 6.0) -> np.ndarray:
    """One arm for every 16 pixels. The gap between turns, in cells of the grid, grows evenly from centre to edge."""
    arms, radius = max(matrix // 16, 1), np.linspace(0, matrix / 2, 64 * matrix)
    angle = np.cumsum(2 * np.pi * radius[1] / (arms * np.linspace(centre_gap, edge_gap, len(radius))))
    curve = radius * np.exp(1j * angle)
    length = np.cumsum(np.abs(np.diff(curve, prepend=0)))
    arm = np.interp(np.arange(0, length[-1], 0.5), length, curve) / matrix
    return _points(np.outer(np.exp(2j * np.pi * np.arange(arms) / arms), arm))


@functools.cache
def _variant(matrix: int, number: int) -> Trajectory:
    rng = np.random.default_rng([matrix, number])
    if number % 3:
        points = golden_radial(matrix, log_uniform(rng, 1.5, 16)) @ [1, 1j]
        if number % 2:
            points = np.outer(np.exp(1j * np.linspace(0, np.pi, len(points), endpoint=False)), points[0])
    else:
        points = spiral(matrix, rng.uniform(0.5, 1), log_uniform(rng, 1.5, 9)) @ [1, 1j]
    return Trajectory(_points(points.ravel() * np.exp(2j * np.pi * rng.random())), (matrix, matrix))


def random_trajectory(matrix: int, rng: np.random.Generator) -> Trajectory:
    """Spokes at the golden or at even angles, or a spiral; turned at random."""
    return _variant(matrix, int(rng.integers(_VARIANTS)))
