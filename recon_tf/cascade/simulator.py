"""From a magnitude slice to the k-space that a scanner might have measured. NumPy.

The object is drawn on a finer grid than the scan's, so that edges ring and a steep phase cancels within a pixel.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.random import Generator
from scipy import ndimage

from data_prep.fourier import center_fit, fftc, ifftc, rss
from data_prep.masks import Shape
from recon_tf.cascade.fields import complex_normal, grid, log_uniform, real_frequencies, smooth_field, texture
from recon_tf.cascade.receivers import receiver_noise, sensitivities
from recon_tf.training.drawing import pick_window

_FINER = 1.5
_MOST_ZOOM = 1.4


class Scan(NamedTuple):
    """Complex64 `(coil, row, column)` k-space of an image with a peak of about 1, and what disturbs its samples."""

    signal: np.ndarray
    noise: np.ndarray


def _extent(profile: np.ndarray) -> tuple[float, float]:
    """The middle and the length of the stretch with signal."""
    first, last = np.flatnonzero(profile >= 0.1 * profile.max())[[0, -1]]
    return (first + last) / 2, last - first + 1


def _framed(image: np.ndarray, shape: Shape, whole: bool, rng: Generator) -> tuple[np.ndarray, tuple[complex, complex]]:
    """The object on the fine grid, and its `position` in a coil array. What folds over makes it wider than the scan.

    Unless the object's `whole` width must be shown, the scan may be a part of it at about its own resolution.
    """
    fill = rng.uniform(0.5, 0.98) if rng.random() < 0.72 else rng.uniform(1.0, 1.45)
    zoom = min(fill * shape[1] / _extent(image.max(0))[1], _MOST_ZOOM)
    zoom = zoom if whole or rng.random() < 0.5 else max(zoom, log_uniform(rng, 0.7, 1.2))
    sides = tuple(scipy.fft.next_fast_len(round(_FINER * zoom * side)) for side in image.shape)
    image = np.abs(ifftc(center_fit(fftc(image), sides)))
    (middle, height), (centre, width) = _extent(image.max(1)), _extent(image.max(0))
    rows, columns = (round(_FINER * side) for side in shape)
    if columns < width < 1.5 * columns and rng.random() < 0.6:
        columns += 2 * int((width - columns) / 2 + 4)
    top = middle - rows / 2 if rows > 0.8 * height else pick_window((image > 0.1 * image.max()).sum(1), rows, rng)
    left = centre - columns / 2 + rng.uniform(-0.5, 0.5) * max(width - columns, 0)
    top, left = (round(at + rng.uniform(-0.03, 0.03) * side) for at, side in ((top, rows), (left, columns)))
    margin = max(rows, columns)
    image = np.pad(image, margin)[margin + top : margin + top + rows, margin + left : margin + left + columns]
    if rows < height and rng.random() < 0.6:  # a strip stands for a longer image, whose ends seldom hold tissue
        image = image * np.clip((1 - np.abs(grid(image.shape)[0])) * rows / 10 - 0.3, 0, 1)
    middle_offset = complex(left + columns / 2 - centre, top + rows / 2 - middle)
    radius = max(width, 0.8 * height, 0.5 * columns) / 2
    return image / max(image.max(), 1e-12), (middle_offset / radius, complex(columns, rows) / 2 / radius)


def _dipole_field(tissue: np.ndarray, rng: Generator) -> np.ndarray:
    """The field that the tissue's outline makes in the magnet, from -1 to 1 at its edge."""
    row, column = real_frequencies(tissue.shape)
    turn = float(rng.uniform(0, np.pi))
    kernel = 1 - 2 * (row * np.cos(turn) + column * np.sin(turn)) ** 2 / (row**2 + column**2 + 1e-9)
    kernel = kernel * np.exp(-20 * (row**2 + column**2))
    return 2 * scipy.fft.irfft2(scipy.fft.rfft2(tissue) * kernel.astype(np.float32), tissue.shape)


def _phase(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Radians. A spin echo's is smooth; a gradient echo's wraps near air, and jumps between water and fat."""
    shape, (row, column) = image.shape, grid(image.shape)
    shift = np.clip(rng.standard_normal(2) * rng.choice((0.3, 1.0, 4.0), p=(0.5, 0.42, 0.08)), -8, 8).tolist()
    phase = np.pi * (shift[0] * row + shift[1] * column) + log_uniform(rng, 0.1, 2.5) * smooth_field(rng, shape, 0.6)
    if rng.random() < 0.4:
        phase += log_uniform(rng, 0.02, 0.4) * smooth_field(rng, shape, log_uniform(rng, 2, 8))
    if rng.random() < 0.5:
        phase += log_uniform(rng, 0.01, 0.15) * texture(rng, shape, rng.uniform(0.7, 1.6))
    if rng.random() < 0.4:  # fat is often the brightest tissue, and precesses at its own rate
        phase += (
            np.clip((image - rng.uniform(0.3, 0.8)) / 0.15, 0, 1)
            * float(rng.choice((-1, 1)))
            * log_uniform(rng, 0.1, 3)
        )
    if rng.random() < 0.45:
        return phase
    aspect = shape[0] / shape[1]
    for _ in range(rng.integers(1, 5)):
        down, across = rng.uniform(-0.9, 0.9, 2).tolist()
        distance = (((row - down) * aspect) ** 2 + (column - across) ** 2) / log_uniform(rng, 0.06, 0.4) ** 2
        phase += float(rng.choice((-1, 1))) * log_uniform(rng, 0.5, 14) / (1 + distance) ** 1.5
    if rng.random() < 0.5:
        phase += log_uniform(rng, 0.1, 2.5) * _dipole_field(np.clip(image / rng.uniform(0.1, 0.25), 0, 1), rng)
    if rng.random() < 0.25:
        phase += np.clip(8 * (smooth_field(rng, shape, 2) + 3 * image - 2.2), 0, 1) * rng.uniform(-np.pi, np.pi)
    return phase


def _detailed(image: np.ndarray, rng: Generator) -> np.ndarray:
    """With more detail at the scale of a pixel than the training volumes have: sharper edges, and a grain."""
    image = np.abs(image + rng.uniform(0, 1.5) * (image - ndimage.gaussian_filter(image, rng.uniform(1, 2.5))))
    grain = log_uniform(rng, 0.01, 0.1) * texture(rng, image.shape, rng.uniform(0.4, 1.2))
    return image * (1 + grain * np.exp(0.6 * smooth_field(rng, image.shape, 2)))


def _spins(image: np.ndarray, rng: Generator) -> np.ndarray:
    """The complex64 object, with the transmitter's shading. Fat is displaced along the readout."""
    phase = (_phase(image, rng) + rng.uniform(0, 2 * np.pi)).astype(np.float32)
    spins = image * np.exp(rng.uniform(0, 0.35) * smooth_field(rng, image.shape, 0.5))
    spins = spins * (np.cos(phase) + 1j * np.sin(phase))
    if rng.random() < 0.25:
        fat = spins * np.clip((image - rng.uniform(0.4, 0.7)) / 0.2, 0, 1)
        spins += np.roll(fat, rng.integers(-3, 4), 0) * complex(np.exp(1j * rng.standard_normal())) - fat
    return spins.astype(np.complex64)


def _folded(images: np.ndarray, columns: int) -> np.ndarray:
    """What lies beyond the central `columns` comes in from the other side."""
    spare = (images.shape[-1] - columns) // 2
    folded = images[..., spare : spare + columns].copy()
    if spare:
        folded[..., :spare] += images[..., -spare:]
        folded[..., -spare:] += images[..., :spare]
    return folded


def _combined(signal: np.ndarray, rng: Generator) -> np.ndarray:
    """One coil's k-space that was made from a combined image, whose phase is unreliable in places."""
    shape = signal.shape[1:]
    chance = np.clip(smooth_field(rng, shape, 1.5) - rng.uniform(0.5, 1.5), 0, 1) * log_uniform(rng, 0.1, 1)
    scatter = rng.uniform(-np.pi, np.pi, shape) * (rng.random(shape) < chance)
    return fftc(ifftc(signal) * np.exp(1j * scatter).astype(np.complex64))


def _filter(shape: Shape, rng: Generator) -> np.ndarray:
    """The scanner's own filter on k-space, which colours the noise."""
    row, column = grid(shape)
    kind, edge, softness = rng.random(), rng.uniform(0.7, 1.05), log_uniform(rng, 0.03, 0.25)
    distance = np.hypot(row, column) if kind < 0.1 else np.abs(row) if kind < 0.18 else np.zeros_like(row)
    return 0.05 + 0.95 / (1 + np.exp((distance - edge) / softness))


def simulate(
    image: np.ndarray, shape: Shape, coils: int, rng: Generator, whole: bool = True, tissue: bool = True
) -> Scan:
    """A scan of `shape` of a magnitude slice, whose phase encoding runs across the columns.

    Only `tissue` is given further detail.
    """
    image, position = _framed(image, shape, whole, rng)
    image = _detailed(image, rng) if tissue and rng.random() < 0.65 else image
    maps, slopes = sensitivities(coils, image.shape, position, rng)
    if coils == 1:
        maps = np.abs(maps)
    elif rng.random() < 0.5:  # a thick slice is not uniform across its depth, and the coils see that differently
        uneven = texture(rng, image.shape, 1.2) + 1j * smooth_field(rng, image.shape, 1.5)
        maps = maps + slopes * (log_uniform(rng, 0.02, 0.5) * uneven)
    signal = center_fit(fftc(_folded(maps * _spins(image, rng), round(_FINER * shape[1]))), shape)
    if rng.random() < 0.25:  # the signal decays along an echo train
        signal = signal * np.exp(-rng.uniform(0, 1.2) * np.abs(grid(shape)[1]))
    if coils == 1 and rng.random() < 0.2:
        signal = _combined(signal, rng)
    signal = signal / max(rss(ifftc(signal)).max(), 1e-12)
    noise = receiver_noise(signal.shape, rng)
    if rng.random() < 0.25:  # motion and drift change each line a little, which makes ghosts
        noise += signal * log_uniform(rng, 0.003, 0.03) * complex_normal(rng, (shape[1],))
    window = _filter(shape, rng)
    return Scan((signal * window).astype(np.complex64), (noise * window).astype(np.complex64))
