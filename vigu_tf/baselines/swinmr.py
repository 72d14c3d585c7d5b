"""SwinMR (Huang et al., 2022), with the layers and settings of its published code."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from recon_tf.nn.layers import Block, Composite, Network, conv, crop_like, gelu, pad_to_multiple
from recon_tf.physics.complex import Tensor
from recon_tf.physics.fft import rolled
from vigu_tf.learner import ViguLearner

WINDOW = 8
_MOST_DROP, _CROP = 0.1, 96
_HALVINGS = (50_000, 70_000, 90_000, 100_000, 110_000)


def _dense(width: int, name: str) -> layers.Layer:
    return layers.Dense(width, kernel_initializer=keras.initializers.RandomNormal(0, 0.02), name=name)


def _conv(width: int, name: str) -> layers.Layer:
    return conv(width, 3, kernel_initializer=keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform"), name=name)


def _norm(name: str) -> layers.Layer:
    return layers.LayerNormalization(epsilon=1e-5, name=name)


def _to_windows(x: Tensor) -> Tensor:
    """`(slice, row, column, channel)` to `(slice, window, 64, channel)`."""
    slices, rows, columns, channels = ops.shape(x)
    x = ops.reshape(x, (-1, WINDOW, columns // WINDOW, WINDOW * channels))
    return ops.reshape(ops.swapaxes(x, 1, 2), (slices, rows * columns // WINDOW**2, WINDOW**2, channels))


def _from_windows(windows: Tensor, shape: Any) -> Tensor:
    _, _, columns, channels = shape
    return ops.reshape(
        ops.swapaxes(ops.reshape(windows, (-1, columns // WINDOW, WINDOW, WINDOW * channels)), 1, 2), shape
    )


def _seam_penalty(rows: Tensor, columns: Tensor, shift: int) -> Tensor:
    """`(1, window, 1, 64, 64)`: -100 between pixels that share a window only because the roll wrapped."""
    row, column = (ops.cast(ops.arange(size) >= size - shift, "float32") for size in (rows, columns))
    sides = _to_windows((2 * row[:, None] + column[None, :])[None, :, :, None])
    return -100.0 * ops.cast(sides != ops.swapaxes(sides, -1, -2), "float32")[:, :, None]


class WindowAttention(Block):
    """Multi-head attention within 8x8 windows, moved by `shift`, with a learned bias for each relative position."""

    def __init__(self, width: int, heads: int, shift: int, name: str = "attention") -> None:
        super().__init__(name=name)
        self.heads, self.shift = heads, shift
        self.qkv, self.project = _dense(3 * width, "qkv"), _dense(width, "project")

    def build(self, shape: Any) -> None:
        """Makes the `(head, 15 * 15)` bias table."""
        self.table = self.add_weight(
            (self.heads, (2 * WINDOW - 1) ** 2), keras.initializers.RandomNormal(0, 0.02), name="table"
        )

    def call(self, x: Tensor) -> Tensor:
        """`(slice, row, column, channel)`, with sides that are multiples of 8."""
        shape, depth = ops.shape(x), x.shape[-1] // self.heads
        windows = _to_windows(rolled(x, (-self.shift,) * 2, (1, 2)) if self.shift else x)
        packed = ops.reshape(
            self.qkv(ops.reshape(windows, (-1, shape[-1]))), (shape[0], -1, WINDOW**2, 3 * self.heads, depth)
        )
        query, key, value = ops.split(ops.swapaxes(packed, 2, 3), 3, axis=2)
        row, column = np.divmod(np.arange(WINDOW**2), WINDOW)
        offsets = (row[:, None] - row + WINDOW - 1) * (2 * WINDOW - 1) + column[:, None] - column + WINDOW - 1
        bias = ops.take(self.table, offsets, axis=1)
        if self.shift:
            bias += ops.cast(_seam_penalty(shape[1], shape[2], self.shift), bias.dtype)
        weights = ops.softmax(ops.matmul(query / math.sqrt(depth), ops.swapaxes(key, -1, -2)) + bias)
        mixed = ops.reshape(ops.swapaxes(ops.matmul(weights, value), 2, 3), (-1, shape[-1]))
        x = _from_windows(self.project(mixed), shape)
        return rolled(x, (self.shift,) * 2, (1, 2)) if self.shift else x


class SwinLayer(Composite):
    """Window attention and an MLP, each added to its input and dropped for a whole slice with chance `drop`."""

    def __init__(self, width: int, heads: int, shift: int, drop: float, name: str) -> None:
        super().__init__(name=name)
        self.norm1, self.attention = _norm("norm1"), WindowAttention(width, heads, shift)
        self.norm2, self.expand, self.contract = _norm("norm2"), _dense(2 * width, "expand"), _dense(width, "contract")
        self.drop = layers.Dropout(drop, noise_shape=(None, 1, 1, 1), name="drop")

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        """Keeps the shape."""
        x = x + self.drop(self.attention(self.norm1(x)), training=training)
        change = self.contract(gelu(self.expand(ops.reshape(self.norm2(x), (-1, x.shape[-1])))))
        return x + self.drop(ops.reshape(change, ops.shape(x)), training=training)


class SwinMr(Network):
    """Groups of Swin layers at full resolution, whose output is added to the input."""

    def __init__(self, width: int = 180, groups: int = 6, depth: int = 6, heads: int = 6) -> None:
        super().__init__("generator")
        drops = np.linspace(0, _MOST_DROP, groups * depth).tolist()
        self.first, self.first_norm, self.depth = _conv(width, "first"), _norm("first_norm"), depth
        self.swin = [SwinLayer(width, heads, n % 2 * WINDOW // 2, drop, f"swin{n}") for n, drop in enumerate(drops)]
        self.joins = [_conv(width, f"join{n}") for n in range(groups)]
        self.last_norm, self.body, self.last = _norm("last_norm"), _conv(width, "body"), _conv(1, "last")

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Zero-filled `(slice, row, column, 1)` magnitudes in [0, 1] to reconstructions, at any size from 8x8."""
        shallow = self.first(pad_to_multiple(images, WINDOW, "reflect"))
        x = self.first_norm(shallow)
        for group, join in enumerate(self.joins):
            deep = x
            for layer in self.swin[group * self.depth : (group + 1) * self.depth]:
                deep = layer(deep, training=training)
            x = x + join(deep)
        return images + ops.cast(crop_like(self.last(shallow + self.body(self.last_norm(x))), images), "float32")


class SwinMrLearner(ViguLearner):
    """ViGU's losses on 96x96 crops."""

    def patch_shape(self) -> tuple[int, int]:
        """96x96, or fewer rows with --strip_rows."""
        return min(_CROP, self.rows), min(_CROP, self.shape[1])

    def paper_rate(self, step: int) -> float:
        """Halved five times."""
        return 0.5 ** sum(step >= halving for halving in _HALVINGS)
