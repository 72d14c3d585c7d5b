"""The dilated nearest-neighbour graph of a feature map, and its max-relative aggregation.

Nodes are `(slice, row * column, channel)`. A node's neighbours are chosen among candidates: the nodes, pooled.
"""

import functools

import numpy as np
from keras import ops

from recon_tf.nn.ranking import ranked
from recon_tf.physics.complex import Tensor

NEIGHBOURS = 9


def position_term(rows: Tensor, columns: Tensor, channels: int, pool: int) -> Tensor:
    """ViG's fixed relative position term, `(node, candidate)`: 1 at no offset, and falling with distance.

    Offsets run to the centre of each pooled cell. The term is a sum of one part per axis, so no large table is stored.
    """
    frequencies = (10000.0 ** (-4 * np.arange(channels // 4) / channels)).astype(np.float32)

    def along(size: Tensor) -> Tensor:
        nodes = ops.cast(ops.arange(size), "float32")
        offsets = nodes[:, None] - (nodes[None, ::pool] + (pool - 1) / 2)
        return ops.sum(ops.cos(offsets[..., None] * frequencies), axis=-1) * (2 / channels)

    term = along(rows)[:, None, :, None] + along(columns)[None, :, None, :]
    return ops.reshape(term, (rows * columns, -1))


def _directions(nodes: Tensor, length: float) -> Tensor:
    nodes = ops.cast(ops.stop_gradient(nodes), "float32")
    return nodes * (length * ops.rsqrt(ops.sum(ops.square(nodes), axis=-1, keepdims=True) + 1e-24))


def nearest(nodes: Tensor, candidates: Tensor, position: Tensor, dilation: int) -> Tensor:
    """Each node's neighbours, `(slice, node, 9)`: every `dilation`-th candidate in order of distance.

    Between unit vectors, the squared distance is 2 - 2 u.c, so one product ranks them. With too few candidates the
    dilation shrinks, and then the last neighbour repeats.
    """
    closeness = ops.matmul(_directions(nodes, 1.0), ops.swapaxes(_directions(candidates, 2.0), 1, 2)) + position
    available = ops.convert_to_tensor(ops.shape(candidates)[1], "int32")
    ranks = ops.minimum(ops.arange(NEIGHBOURS) * ops.clip(available // NEIGHBOURS, 1, dilation), available - 1)
    return ops.reshape(ranked(closeness, ranks), (*ops.shape(nodes)[:2], NEIGHBOURS))


def neighbour_maximum(candidates: Tensor, neighbours: Tensor) -> Tensor:
    """The per-channel maximum over each node's neighbours, `(slice * node, channel)`, one neighbour at a time."""
    count, available, channels = ops.shape(candidates)
    table = ops.reshape(candidates, (-1, channels))
    rows = ops.reshape(neighbours + ops.arange(count)[:, None, None] * available, (-1, NEIGHBOURS))
    return functools.reduce(
        ops.maximum, (ops.take(table, column, axis=0) for column in ops.unstack(rows, NEIGHBOURS, 1))
    )
