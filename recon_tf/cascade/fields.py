"""Random numbers and random `(row, column)` fields for the simulator, in single precision."""

import numpy as np
import scipy.fft
from numpy.random import Generator

from data_prep.masks import Shape


def choose[Option](chances: dict[Option, float], rng: Generator) -> Option:
    """One key, with its value as its chance."""
    return list(chances)[rng.choice(len(chances), p=list(chances.values()))]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def complex_normal(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Complex Gaussian noise of unit power."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * np.float32(np.sqrt(0.5))


def grid(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Positions from -1 to 1: `(row, 1)` and `(1, column)`."""
    row, column = (np.linspace(-1, 1, size, dtype=np.float32) for size in shape)
    return row[:, None], column[None, :]


def smooth_field(rng: Generator, shape: Shape, cycles: float) -> np.ndarray:
    """A field of unit variance that varies about `cycles` times across its longer side."""
    waves, (row, column) = 6, (axis * size / max(shape) for axis, size in zip(grid(shape), shape, strict=True))
    down, across = (np.pi * cycles * rng.standard_normal(waves, np.float32) for _ in range(2))
    left = np.exp(1j * row * down) * complex_normal(rng, (waves,))
    return (np.sqrt(2 / waves) * (left @ np.exp(1j * across[:, None] * column)).real).astype(np.float32)


def real_frequencies(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Those of `rfft2`, in cycles per pixel."""
    return scipy.fft.fftfreq(shape[0]).astype(np.float32)[:, None], scipy.fft.rfftfreq(shape[1]).astype(np.float32)


def texture(rng: Generator, shape: Shape, slope: float) -> np.ndarray:
    """A field of unit variance whose spectrum falls as the frequency to the power of -`slope`."""
    row, column = real_frequencies(shape)
    amplitude = (row**2 + column**2 + np.float32(4e-4)) ** np.float32(-slope / 2)
    field = scipy.fft.irfft2(complex_normal(rng, amplitude.shape) * amplitude, shape)
    return field / field.std()
