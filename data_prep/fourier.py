"""The centred, orthonormal Fourier transform and coil combination, on NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def fftc(image: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    """Image to k-space, with the origin of both at index `n // 2`."""
    shifted = np.fft.ifftshift(image, axes)
    return np.fft.fftshift(np.fft.fftn(shifted, axes=axes, norm="ortho"), axes)


def ifftc(kspace: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    """The inverse of `fftc`."""
    shifted = np.fft.ifftshift(kspace, axes)
    return np.fft.fftshift(np.fft.ifftn(shifted, axes=axes, norm="ortho"), axes)


def move_image(kspace: np.ndarray, pixels: Mapping[int, int]) -> np.ndarray:
    """The complex64 k-space whose image is rolled by some `pixels` along each of their axes."""
    moved = kspace.astype(np.complex64)
    for axis, count in pixels.items():
        size = moved.shape[axis]
        ramp = np.exp(-2j * np.pi * (np.arange(size) - size // 2) * count / size).astype(np.complex64)
        np.moveaxis(moved, axis, -1)[...] *= ramp
    return moved


def mirror(array: np.ndarray) -> np.ndarray:
    """Centred `(..., row, column)` k-space with each sample at the opposite frequency."""
    return np.roll(array[..., ::-1, ::-1], [1 - size % 2 for size in array.shape[-2:]], (-2, -1))


def rss(coil_images: np.ndarray) -> np.ndarray:
    """Root sum of squares: `(..., coil, row, column)` to float32 `(..., row, column)`."""
    return np.sqrt(np.square(np.abs(coil_images), dtype=np.float64).sum(-3)).astype(np.float32)


def center_fit(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Crops or zero-pads the last axes to `shape`, keeping index `n // 2` at the centre."""
    fitted = np.zeros(array.shape[: -len(shape)] + tuple(shape), array.dtype)
    source: list[Any] = [...]
    target: list[Any] = [...]
    for old, new in zip(array.shape[-len(shape) :], shape, strict=True):
        size = min(old, new)
        source.append(slice(old // 2 - size // 2, old // 2 - size // 2 + size))
        target.append(slice(new // 2 - size // 2, new // 2 - size // 2 + size))
    fitted[tuple(target)] = array[tuple(source)]
    return fitted
