"""Magnitude images to simulate scans of: varied slices, and made-up bodies and phantoms. NumPy, `(row, column)`."""

import functools

import numpy as np
import scipy.fft
import skimage.data
from numpy.random import Generator
from scipy import ndimage

from data_prep.fourier import center_fit, fftc, ifftc
from data_prep.masks import Shape
from recon_tf.cascade.fields import complex_normal, grid, log_uniform, smooth_field, texture

_PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "coins", "gravel", "immunohistochemistry", "rocket")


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
        image = image ** np.float32(log_uniform(rng, 0.7, 1.4)) * np.exp(0.15 * smooth_field(rng, shape, 0.5))
    if rng.random() < 0.3 * strength:
        image = np.abs(image + log_uniform(rng, 0.002, 0.015) * complex_normal(rng, shape))
    if rng.random() < 0.15:  # a small field of view, padded with zeros
        image = center_fit(center_fit(image, tuple(round(size * rng.uniform(0.15, 0.7)) for size in shape)), shape)
    return (image / max(image.max(), 1e-12)).astype(np.float32)


def _unit_peak(image: np.ndarray) -> np.ndarray:
    return (image / max(image.max(), 1e-12)).astype(np.float32)


def _step(depth: np.ndarray) -> np.ndarray:
    """From 0 to 1 across the one pixel where a smooth `depth` changes sign."""
    return np.clip(0.5 + depth / (np.hypot(*np.gradient(depth)) + 1e-6), 0, 1)


def _blob(rng: Generator, shape: Shape, size: float, offset: float = 0.0, roughness: float = 0.0) -> np.ndarray:
    """A depth that is 1 at the centre of an ellipse or rounded box and 0 at its edge."""
    row, column = (axis - offset * float(rng.uniform(-1, 1)) for axis in grid(shape))
    turned = (row + 1j * column) * complex(np.exp(1j * rng.choice((0, rng.uniform(0, np.pi)))))
    power, flat = int(rng.choice((2, 2, 2, 3, 8))), float(rng.choice((1, rng.uniform(0.45, 1), rng.uniform(0.6, 1))))
    depth = 1 - (np.abs(turned.real / flat) ** power + np.abs(turned.imag) ** power) ** (1 / power) / size
    return depth + roughness * smooth_field(rng, shape, 1.2) if roughness else depth


def phantom(rng: Generator, shape: Shape) -> np.ndarray:
    """A uniform bottle, often with inserts, and sometimes with a bright shell."""
    image = bottle = _step(depth := _blob(rng, shape, 0.8))
    if rng.random() < 0.25:
        image = bottle - rng.uniform(0.4, 0.9) * _step(depth - log_uniform(rng, 0.02, 0.15))
    for _ in range(rng.choice((0, 0, 1, 4, 10))):
        image = image + _step(_blob(rng, shape, log_uniform(rng, 0.02, 0.3), 0.65)) * (
            rng.choice((0, rng.random())) - image
        )
    return _unit_peak(image * bottle if rng.random() < 0.7 else image)


def body(rng: Generator, slice_: np.ndarray) -> np.ndarray:
    """A trunk or limb: fat around muscle, with organs, bones, thin sheets and some of the slice's texture."""
    shape = slice_.shape
    depth = _blob(rng, shape, 0.85, roughness=0.05)
    image = rng.uniform(0.15, 0.6) * (1 + 0.1 * texture(rng, shape, 1.0))
    for _ in range(rng.integers(3, 9)):
        organ = _blob(rng, shape, log_uniform(rng, 0.06, 0.45), 0.55, 0.15)
        grain = log_uniform(rng, 0.02, 0.25) * texture(rng, shape, rng.uniform(0.3, 1.3))
        inside = rng.random() * (1 + grain) if rng.random() < 0.7 else np.roll(slice_, rng.integers(-40, 40, 2), (0, 1))
        image += _step(organ + log_uniform(rng, 0.03, 0.2)) * (rng.choice((0.03, rng.random())) - image)
        image += _step(organ) * (inside - image)
    for _ in range(rng.integers(1, 4)):
        field = smooth_field(rng, shape, log_uniform(rng, 1, 4)) + 0.1 * texture(rng, shape, 1.5)
        sheet = _step(field) * (1 - _step(field - 0.08 * np.exp(smooth_field(rng, shape, 2))))
        image += sheet * (rng.choice((0.05, rng.uniform(0.5, 1))) - image)
    fat = 1 - _step(depth - log_uniform(rng, 0.02, 0.2) * np.exp(0.4 * smooth_field(rng, shape, 1.5)))
    image += fat * (rng.uniform(0.2, 1) * (1 + 0.12 * texture(rng, shape, 0.6)) - image)
    return _unit_peak(np.abs(image) * _step(depth))


@functools.cache
def _photograph(name: str) -> np.ndarray:
    return np.atleast_3d(getattr(skimage.data, name)()).astype(np.float32) / 255


def photographed(rng: Generator, shape: Shape) -> np.ndarray:
    """A part of one of scikit-image's photographs within an outline: edges and textures that no head has."""
    picture = _photograph(str(rng.choice(_PHOTOGRAPHS)))
    side = scipy.fft.prev_fast_len(int(min(picture.shape[:2]) * rng.uniform(0.6, 1)))
    top, left = (rng.integers(size - side + 1) for size in picture.shape[:2])
    part = np.rot90(picture[top : top + side, left : left + side, rng.integers(picture.shape[2])], rng.integers(4))
    part = np.abs(ifftc(center_fit(fftc(part if rng.random() < 0.6 else 1.02 - part), shape)))
    return _unit_peak(part ** np.float32(log_uniform(rng, 0.8, 2)) * _step(_blob(rng, shape, 0.85, roughness=0.05)))


def _other_contrast(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Tissues take new levels, as under another sequence; air stays dark."""
    knots = np.quantile(image[image >= 0.1 * image.max()][::7], [0.08, 0.3, 0.6, 0.9, 1.0])
    levels = rng.uniform(0.15, 1, 5) if rng.random() < 0.5 else rng.uniform(0.65, 1, 5)
    return np.interp(image, [0, *knots], [0, *levels])


def varied_anatomy(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Usually the slice, turned, in another contrast and with no noise in the air; sometimes a body or a picture."""
    image, kind = _unit_peak(image)[:: rng.choice((1, -1)), :: rng.choice((1, -1))], rng.random()
    if kind < 0.15:
        return body(rng, image)
    if kind < 0.25:
        return photographed(rng, image.shape)
    if rng.random() < 0.85:
        image = image * np.clip(ndimage.uniform_filter(image, 5) / np.float32(rng.uniform(0.025, 0.05)) - 1, 0, 1)
    image = _other_contrast(image, rng) if rng.random() < 0.25 else image ** np.float32(log_uniform(rng, 0.6, 1.3))
    return _unit_peak(image.T if rng.random() < 0.5 else image)
