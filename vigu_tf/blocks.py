"""The ViG block (equations 1 to 3). Inside a stage, features are one `(slice * row * column, channel)` matrix."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from recon_tf.nn.layers import Block, Composite, Unit, gelu
from recon_tf.physics.complex import Tensor
from vigu_tf import graph

GROUPS = 4


def he_normal() -> keras.Initializer:
    """He's initialiser, untruncated as in ViG."""
    return keras.initializers.VarianceScaling(2.0, "fan_in", "untruncated_normal")


def _dense(name: str, width: int, activation: Any = None, gamma: Any = "ones") -> Unit:
    return Unit(layers.Dense(width, kernel_initializer=he_normal()), name, True, activation=activation, gamma=gamma)


@dataclasses.dataclass(frozen=True)
class Grid:
    """A stage's nodes: how many slices, rows and columns, and their position term."""

    slices: Tensor
    rows: Tensor
    columns: Tensor
    position: Tensor


class GraphConvolution(Composite):
    """Max-relative graph convolution: each of four channel groups maps (u, max_j (c_j - u)) to twice its width.

    ViG interleaves the two inputs before its grouped convolution, which only permutes each group's kernel rows.
    """

    def __init__(self, width: int, name: str = "convolution") -> None:
        super().__init__(name=name)
        self.groups = [_dense(f"group{n}", 2 * width // GROUPS, gelu) for n in range(GROUPS)]

    def call(self, nodes: Tensor, maximum: Tensor, training: bool = False) -> Tensor:
        """`maximum` is `graph.neighbour_maximum`."""
        parts = zip(self.groups, ops.split(nodes, GROUPS, 1), ops.split(maximum - nodes, GROUPS, 1), strict=True)
        return ops.concatenate([unit(ops.concatenate(pair, 1), training=training) for unit, *pair in parts], 1)


class VigBlock(Block):
    """A graph convolution between two dense layers, then an MLP; each is added to its input."""

    def __init__(self, width: int, pool: int, dilation: int, pooling: str, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.pool, self.dilation, self.pooling = pool, dilation, pooling
        small = keras.initializers.Constant(0.1)
        self.before, self.convolution = _dense("before", width), GraphConvolution(width)
        self.after = _dense("after", width, gamma=small)
        self.expand, self.contract = _dense("expand", 4 * width, gelu), _dense("contract", width, gamma=small)

    def connect(self, x: Tensor, grid: Grid, training: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """The block's nodes, its candidates, and each node's neighbours among them."""
        nodes, width = self.before(x, training=training), x.shape[-1]
        candidates = ops.reshape(nodes, (grid.slices, grid.rows, grid.columns, width))
        if self.pool > 1:
            candidates = (ops.max_pool if self.pooling == "max" else ops.average_pool)(candidates, self.pool)
        by_slice, candidates = (ops.reshape(part, (grid.slices, -1, width)) for part in (nodes, candidates))
        return nodes, candidates, graph.nearest(by_slice, candidates, grid.position, self.dilation)

    def call(self, x: Tensor, *, grid: Grid, training: bool = False) -> Tensor:
        """Keeps the shape."""
        nodes, candidates, neighbours = self.connect(x, grid, training)
        mixed = self.convolution(nodes, graph.neighbour_maximum(candidates, neighbours), training=training)
        x = x + self.after(mixed, training=training)
        return x + self.contract(self.expand(x, training=training), training=training)


class Stage(Composite):
    """ViG blocks on one grid."""

    def __init__(self, width: int, pool: int, dilations: Sequence[int], pooling: str, name: str) -> None:
        super().__init__(name=name)
        self.pool = pool
        self.blocks = [VigBlock(width, pool, d, pooling, f"block{n}") for n, d in enumerate(dilations, 1)]

    def _flatten(self, features: Tensor) -> tuple[Tensor, Grid]:
        slices, rows, columns, width = ops.shape(features)
        position = graph.position_term(rows, columns, width, self.pool)
        return ops.reshape(features, (-1, width)), Grid(slices, rows, columns, position)

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        """`(slice, row, column, channel)` in and out."""
        x, grid = self._flatten(features)
        for block in self.blocks:
            x = block(x, grid=grid, training=training)
        return ops.reshape(x, ops.shape(features))

    def last_graph(self, features: Tensor) -> Tensor:
        """The neighbours that the stage's last block chooses, `(slice, node, 9)`."""
        x, grid = self._flatten(features)
        for block in self.blocks[:-1]:
            x = block(x, grid=grid)
        return self.blocks[-1].connect(x, grid)[2]
