"""Trajectories for simulations, as `(readout, sample, 2)` cycles per pixel, with samples half a cell apart."""

import numpy as np

_GOLDEN_ANGLE = np.pi * (np.sqrt(5) - 1) / 2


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
