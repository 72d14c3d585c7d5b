"""From a magnitude slice to the coil images that a scanner might have measured. NumPy, on `(row, column)` arrays."""

import numpy as np
from numpy.random import Generator

from data_prep.fourier import center_fit, fftc, ifftc
from data_prep.masks import Shape

Window = tuple[slice, slice]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _complex_normal(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Complex Gaussian noise of unit power."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * np.float32(np.sqrt(0.5))


def _smooth_field(rng: Generator, row: np.ndarray, column: np.ndarray, cycles: float) -> np.ndarray:
    """A random field of unit variance that varies about `cycles` times across the field of view."""
    waves = 6
    down, across = (np.pi * cycles * rng.standard_normal(waves) for _ in range(2))
    left = np.exp(1j * row * down) * _complex_normal(rng, (waves,))
    return (np.sqrt(2 / waves) * (left @ np.exp(1j * across[:, None] * column)).real).astype(np.float32)


def _positions(size: int, part: slice) -> np.ndarray:
    """From -1 to 1 across the field of view. In a crop they swing to and fro, so that fields have no seam."""
    positions = np.linspace(-1, 1, size, dtype=np.float32)[part]
    if len(positions) == size:
        return positions
    turn = np.linspace(0, 2 * np.pi, len(positions), endpoint=False, dtype=np.float32)
    return positions.mean() + np.float32(len(positions) / size / np.pi) * np.sin(turn)


def _grid(shape: Shape, window: Window = (slice(None), slice(None))) -> tuple[np.ndarray, np.ndarray]:
    return _positions(shape[0], window[0])[:, None], _positions(shape[1], window[1])[None, :]


def vary_image(image: np.ndarray, rng: Generator, strength: float) -> np.ndarray:
    """Another plausible magnitude image, with a peak of 1: orientation, resolution, position, contrast and shading.

    Nothing is interpolated in the image domain, which would blur the detail that the network must learn to restore.
    `strength`, from 0 to 1, is how often the field of view and the contrast change.
    """
    shape = image.shape
    image = image[:: rng.choice((1, -1)), :: rng.choice((1, -1))]
    if rng.random() < 0.35 and shape[0] == shape[1]:
        image = image.T
    if rng.random() < 0.6 * strength:
        zoom = log_uniform(rng, 0.75, 1.45)
        resized = center_fit(fftc(image), tuple(8 * round(zoom * size / 8) for size in shape))
        image = center_fit(np.abs(ifftc(resized)), shape)
    image = np.roll(image, rng.integers(-8, 9, 2), (0, 1)) / max(image.max(), 1e-12)
    if rng.random() < strength:
        image = image ** np.float32(log_uniform(rng, 0.7, 1.4)) * np.exp(0.15 * _smooth_field(rng, *_grid(shape), 0.5))
    if rng.random() < 0.3 * strength:
        image = np.abs(image + log_uniform(rng, 0.002, 0.015) * _complex_normal(rng, shape))
    if rng.random() < 0.15:  # a small field of view, padded with zeros
        image = center_fit(center_fit(image, tuple(round(size * rng.uniform(0.15, 0.7)) for size in shape)), shape)
    return (image / max(image.max(), 1e-12)).astype(np.float32)


def _phase(image: np.ndarray, row: np.ndarray, column: np.ndarray, rng: Generator) -> np.ndarray:
    """Radians: a smooth field, a ramp (which moves the peak of k-space), local swirls and jumps between tissues."""
    shift = rng.standard_normal(2) * rng.choice((0.3, 1.0, 2.5), p=(0.45, 0.45, 0.1))
    phase = rng.uniform(0, 2 * np.pi) + np.pi * (shift[0] * row + shift[1] * column)
    phase = phase + log_uniform(rng, 0.1, 1.5) * _smooth_field(rng, row, column, 0.6)
    if rng.random() < 0.4:
        phase += log_uniform(rng, 0.03, 0.5) * _smooth_field(rng, row, column, log_uniform(rng, 2, 8))
    if rng.random() < 0.4:  # fat is the brightest tissue, and precesses at its own rate
        fat = np.clip((image - rng.uniform(0.4, 0.8)) / 0.15, 0, 1)
        phase += fat * rng.choice((-1, 1)) * log_uniform(rng, 0.15, 2)
    return phase


def _coil_maps(coils: int, row: np.ndarray, column: np.ndarray, rng: Generator) -> np.ndarray:
    """Loops round the object, `(coil, row, column)`, whose squares sum to 1."""
    angle = 2 * np.pi * (rng.random() + (np.arange(coils) + 0.25 * rng.standard_normal(coils)) / coils)
    centers = (rng.uniform(0.9, 1.5) * np.exp(1j * angle))[:, None, None].astype(np.complex64)
    offset = column + 1j * row - centers
    depth = rng.uniform(0.25, 0.8, (coils, 1, 1)).astype(np.float32)
    distance = offset.real**2 + offset.imag**2 + depth**2
    ramps = (rng.uniform(0, 1.5) * rng.standard_normal((2, coils, 1, 1))).astype(np.float32)
    maps = (offset + depth * _complex_normal(rng, (coils, 1, 1)) / 4) * distance ** np.float32(-rng.uniform(1, 2))
    maps = maps * np.exp(1j * ramps[0] * row) * np.exp(1j * ramps[1] * column)
    return maps / np.linalg.norm(maps, axis=0)


def coil_images(image: np.ndarray, window: Window, coils: int, rng: Generator) -> np.ndarray:
    """Noise-free complex64 `(coil, row, column)` images of a `window` of a magnitude slice."""
    row, column = _grid(image.shape, window)
    patch = image[window] * np.exp(1j * _phase(image[window], row, column, rng).astype(np.float32))
    return (patch[None] if coils == 1 else patch * _coil_maps(coils, row, column, rng)).astype(np.complex64)


def receiver_noise(shape: tuple[int, ...], rng: Generator) -> np.ndarray:
    """White complex noise for `(coil, row, column)`: in all, from 0.2% to 6% of the image's peak."""
    return np.float32(log_uniform(rng, 0.002, 0.06) / np.sqrt(shape[0])) * _complex_normal(rng, shape)


def acquired_region(shape: Shape, rng: Generator) -> np.ndarray:
    """The part of k-space that a full scan would cover: usually all; sometimes partial Fourier or zero padding."""
    region = np.ones(shape, bool)
    along = region if rng.random() < 0.25 else region.T
    size, kind = len(along), rng.random()
    if kind < 0.08:
        along[:: rng.choice((1, -1))][: int(size * rng.uniform(0.1, 0.35))] = False
    elif kind < 0.14:
        edge = max(1, int(size * rng.uniform(0.03, 0.15)))
        along[:edge] = along[-edge:] = False
    return region
