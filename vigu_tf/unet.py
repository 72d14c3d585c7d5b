"""ViGU. The paper gives depths, widths, skips and the residual output; the joining layers are fitted to its MACs."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from recon_tf.nn.layers import Composite, Network, Unit, conv, crop_like, gelu, pad_to_multiple
from recon_tf.physics.complex import Tensor
from vigu_tf.blocks import Stage, he_normal

_POOLS = (4, 2, 1, 1, 1, 2, 4)
_MOST_DILATION = 5


def _unit(name: str, filters: int, size: int, stride: int = 1, activation: Any = None, up: bool = False) -> Unit:
    return Unit(conv(filters, size, stride, up, kernel_initializer=he_normal()), name, True, activation=activation)


def _through(units: Sequence[Unit], x: Tensor, training: bool) -> Tensor:
    for unit in units:
        x = unit(x, training=training)
    return x


class Merge(Composite):
    """Doubles the grid, and joins the encoder's features of that size."""

    def __init__(self, width: int, name: str) -> None:
        super().__init__(name=name)
        self.up = _unit("up", width, 4, 2, up=True)
        self.mix = [_unit("first", width, 3, activation=gelu), _unit("second", width, 3)]

    def call(self, x: Tensor, skip: Tensor, training: bool = False) -> Tensor:
        """Has the skip's shape."""
        return _through(self.mix, ops.concatenate([self.up(x, training=training), skip], axis=-1), training)


class Vigu(Network):
    """A U-Net of ViG blocks on patches of `patch` x `patch` pixels. `pooling` is "max" (ViGU) or "average" (ViG)."""

    def __init__(
        self, patch: int = 4, width: int = 96, depths: Sequence[int] = (3, 3, 3, 1, 3, 3, 3), pooling: str = "max"
    ) -> None:
        super().__init__("generator")
        self.patch, half = patch, patch // 2
        self.stem = [
            _unit("stem1", width // 2, 3, half, gelu),
            _unit("stem2", width, 3, 2, gelu),
            _unit("stem3", width, 3),
        ]
        self.stages = []
        for n, (depth, pool) in enumerate(zip(depths, _POOLS, strict=True)):
            dilations = [min((sum(depths[:n]) + block) // 4 + 1, _MOST_DILATION) for block in range(depth)]
            self.stages.append(Stage(width * 2 ** min(n, 6 - n), pool, dilations, pooling, f"stage{n + 1}"))
        self.downs = [_unit(f"down{n}", width * 2**n, 3, 2) for n in (1, 2, 3)]
        self.merges = [Merge(width * 2 ** (3 - n), f"merge{n}") for n in (1, 2, 3)]
        self.head = [
            _unit("head1", width, 3, activation=gelu),
            _unit("head2", width // 2, 2, 2, gelu, up=True),
            Unit(conv(1, half, half, transposed=True, kernel_initializer="zeros"), "head3"),
        ]

    def _embed(self, images: Tensor, training: bool) -> Tensor:
        return _through(self.stem, pad_to_multiple(images, 8 * self.patch), training)

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Zero-filled `(slice, row, column, 1)` magnitudes in [0, 1] to reconstructions, at any size."""
        x, skips = self._embed(images, training), []
        for stage, down in zip(self.stages[:3], self.downs, strict=True):
            skips.append(stage(x, training=training))
            x = down(skips[-1], training=training)
        x = self.stages[3](x, training=training)
        for merge, stage in zip(self.merges, self.stages[4:], strict=True):
            x = stage(merge(x, skips.pop(), training=training), training=training)
        return images + ops.cast(crop_like(_through(self.head, x, training), images), "float32")

    def encoder_graphs(self, images: Tensor) -> list[tuple[int, int, Tensor]]:
        """For each encoder stage and the bottleneck: a node's side and a candidate's, in pixels, and the last graph.

        A graph is `(slice, row, column, 9)`; it numbers the candidates row by row.
        """
        x, found = self._embed(images, False), []
        for level, stage in enumerate(self.stages[:4]):
            side = self.patch * 2**level
            found.append((side, side * stage.pool, ops.reshape(stage.last_graph(x), (*x.shape[:3], -1))))
            x = self.downs[level](stage(x)) if level < len(self.downs) else x
        return found
