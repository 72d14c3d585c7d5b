"""The paper's augmentation. Flip, elastic warp, rotation, shift and zoom compose into one resampling.

Bilinear interpolation alone would remove half the power of the outer k-space, which is what the network must restore.
So the slice is first sinc-interpolated to a finer grid.
"""

import numpy as np
from keras import ops

from recon_tf.physics.complex import Tensor

_ELASTIC_ALPHA, _ELASTIC_SIGMA = 255 * 3, 255 * 0.1  # pixels, on 256x256 slices
_ELASTIC_GRID = 32
_FINER = 3
_SHIFT, _ZOOM, _GAMMA = 0.1, 0.1, 0.05


def draw_parameters(rng: np.random.Generator, size: int, degrees: float) -> dict[str, np.ndarray]:
    """One slice's random choices.

    `affine` is (2, 3), from an output pixel's offset from the centre to the input's. `elastic` is the paper's
    uniform noise averaged over the cells of a coarse grid, which its wide blur cannot tell from the full one.
    """
    angle = np.radians(rng.uniform(-degrees, degrees))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    zoom_and_shift = np.c_[np.diag(1 + rng.uniform(-_ZOOM, _ZOOM, 2)), size * rng.uniform(-_SHIFT, _SHIFT, 2)]
    return {
        "affine": np.diag([1, rng.choice((1, -1))]) @ turn @ zoom_and_shift,
        "elastic": rng.normal(0, np.sqrt(1 / 3) * _ELASTIC_GRID / 256, (2, _ELASTIC_GRID, _ELASTIC_GRID)),
        "gamma": 1 + rng.uniform(-_GAMMA, _GAMMA, (1, 1, 1)),
    }


def _blur_matrix(size: int) -> np.ndarray:
    """`(size, grid)`: a Gaussian blur, with zeros beyond the border, from coarse cells to pixels."""
    offsets = 256 * ((np.arange(size)[:, None] + 0.5) / size - (np.arange(_ELASTIC_GRID) + 0.5) / _ELASTIC_GRID)
    density = np.exp(-0.5 * (offsets / _ELASTIC_SIGMA) ** 2) / (_ELASTIC_SIGMA * np.sqrt(2 * np.pi))
    return (density * 256 / _ELASTIC_GRID).astype(np.float32)


def elastic_field(noise: Tensor, size: int) -> Tensor:
    """Displacements in pixels, `(slice, 2, size, size)`."""
    blur = _blur_matrix(size)
    return ops.matmul(ops.matmul(blur * np.float32(_ELASTIC_ALPHA * size / 256), noise), blur.T)


def resample(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Bilinear samples of `(slice, row, column, 1)` images at `(slice, row, column)` positions; zero outside."""
    count, height, width, _ = images.shape
    flat, pitch = ops.reshape(ops.pad(images, [[0, 0], [1, 2], [1, 2], [0, 0]]), (-1,)), width + 3
    rows, columns = ops.clip(rows + 1, 0.0, height + 1.0), ops.clip(columns + 1, 0.0, width + 1.0)
    top, left = ops.floor(rows), ops.floor(columns)
    first = ops.cast(top * pitch + left, "int32") + ops.arange(count)[:, None, None] * ((height + 3) * pitch)
    a, b, c, d = (ops.take(flat[offset:], first, axis=0) for offset in (0, 1, pitch, pitch + 1))
    upper, lower = a + (b - a) * (columns - left), c + (d - c) * (columns - left)
    return (upper + (lower - upper) * (rows - top))[..., None]


def _finer(images: Tensor) -> Tensor:
    """Square `(slice, row, column, 1)` images, sinc-interpolated to `_FINER` samples a pixel."""
    size = images.shape[1]
    sinc = np.sinc(np.arange(_FINER * size)[:, None] / _FINER - np.arange(size)).astype(np.float32)
    return ops.matmul(ops.matmul(sinc, images[..., 0]), sinc.T)[..., None]


def augment(images: Tensor, affine: Tensor, elastic: Tensor, gamma: Tensor) -> Tensor:
    """Applies a batch of `draw_parameters` to square `(slice, row, column, 1)` images in [0, 1]."""
    size = images.shape[1]
    center = (size - 1) / 2
    offsets = np.arange(size, dtype=np.float32) - center
    by_row, by_column, shift = (affine[:, :, n, None, None] for n in range(3))
    source = (by_row * offsets[:, None] + shift + center) + by_column * offsets + elastic_field(elastic, size)
    warped = resample(_finer(images), _FINER * source[:, 0], _FINER * source[:, 1])
    return ops.exp(gamma * ops.log(ops.clip(warped, 1e-12, 1.0)))
