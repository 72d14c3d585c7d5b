"""The graph block against plain loops."""

import keras
import numpy as np
import pytest
import scipy.special
import tensorflow as tf

from recon_tf.nn import ranking
from vigu_tf import graph
from vigu_tf.blocks import Stage

WIDTH = 8


def numpy_graph(nodes, pool, dilation, pooling=np.max):
    """Candidates and neighbours of `(row, column, channel)` nodes, as ViG defines them."""
    rows, columns, _ = nodes.shape
    cells = [(row, column) for row in range(0, rows, pool) for column in range(0, columns, pool)]
    candidates = np.array([pooling(nodes[r : r + pool, c : c + pool], axis=(0, 1)) for r, c in cells])
    omega, neighbours = 10000.0 ** (-4 * np.arange(WIDTH // 4) / WIDTH), []
    for place in np.ndindex(rows, columns):
        offsets = np.subtract(place, cells) - (pool - 1) / 2
        position = 2 / WIDTH * np.cos(offsets[..., None] * omega).sum((1, 2))
        apart = nodes[place] / np.linalg.norm(nodes[place]) - candidates / np.linalg.norm(candidates, axis=1)[:, None]
        step = max(1, min(dilation, len(cells) // 9))
        chosen = np.argsort((apart**2).sum(1) - position)[: 9 * step : step]
        neighbours.append(np.pad(chosen, (0, 9 - len(chosen)), "edge"))
    return candidates, np.array(neighbours)


def numpy_block(x, block, pool, dilation, pooling):
    def dense(unit, values, kernel=None):
        gamma, beta, mean, variance = unit.norm.get_weights()
        values = values @ (unit.linear.kernel.numpy() if kernel is None else kernel) + unit.linear.bias.numpy()
        return (values - mean) / np.sqrt(variance + 1e-5) * gamma + beta

    def gelu(values):
        return values * (1 + scipy.special.erf(values / np.sqrt(2))) / 2

    nodes = dense(block.before, x)
    candidates, neighbours = numpy_graph(nodes, pool, dilation, pooling)
    relative = (candidates[neighbours].reshape(*x.shape[:2], 9, WIDTH) - nodes[:, :, None]).max(2)
    interleaved = np.stack([nodes, relative], axis=-1).reshape(*x.shape[:2], 2 * WIDTH)
    mixed = [
        gelu(dense(unit, part, unit.linear.kernel.numpy()[[0, 2, 1, 3]]))  # our rows are (u0, u1, m0, m1)
        for unit, part in zip(block.convolution.groups, np.split(interleaved, 4, axis=-1), strict=True)
    ]
    x = x + dense(block.after, np.concatenate(mixed, axis=-1))
    return x + dense(block.contract, gelu(dense(block.expand, x))), neighbours


@pytest.mark.parametrize(
    ("grid", "pool", "dilation", "pooling"),
    [
        ((5, 7), 1, 1, "max"),
        ((6, 9), 1, 3, "max"),
        ((8, 12), 2, 2, "max"),
        ((8, 12), 2, 5, "average"),
        ((8, 12), 4, 2, "max"),
    ],
)
def test_neighbours_block_and_gradient(grid, pool, dilation, pooling):
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    stage, x = Stage(WIDTH, pool, [dilation], pooling, "stage"), np.float32(rng.standard_normal((2, *grid, WIDTH)))
    stage(x)
    for variable in stage.weights:
        if variable.name != "kernel":
            variable.assign(rng.uniform(0.3, 1, variable.shape))

    def reference(images):
        pairs = [
            numpy_block(one, stage.blocks[0], pool, dilation, np.max if pooling == "max" else np.mean) for one in images
        ]
        return map(np.array, zip(*pairs, strict=True))

    expected, neighbours = reference(np.float64(x))
    np.testing.assert_array_equal(stage.last_graph(x), neighbours)
    inputs, weights = tf.constant(x), np.float32(rng.standard_normal(x.shape))
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = stage(inputs)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
    gradient = tape.gradient(result, inputs, tf.constant(weights)).numpy()
    for direction in rng.standard_normal((2, *x.shape)):
        moved, _ = reference(x + 1e-8 * direction)
        assert np.sum(gradient * direction) == pytest.approx(np.sum((moved - expected) * weights) / 1e-8, rel=2e-3)


def test_the_position_term_favours_a_nodes_own_cell():
    assert np.diag(graph.position_term(3, 5, 96, 1)) == pytest.approx(1)
    row, column = np.indices((8, 12)).reshape(2, -1)
    np.testing.assert_array_equal(np.argmax(graph.position_term(8, 12, 96, 4), axis=1), row // 4 * 3 + column // 4)


@pytest.mark.parametrize(("count", "dilation"), [(9, 1), (64, 5), (257, 1), (1024, 3)])
def test_both_rankings_match_a_stable_argsort(count, dilation):
    scores = np.float32(np.random.default_rng(count).integers(-3000, 3000, (2, 150, count)) / 1000)  # with ties
    ranks = np.arange(9, dtype=np.int32) * dilation
    for wanted in (False, True):
        with ranking.by_numpy(wanted):
            found = ranking.ranked(scores, ranks)
        np.testing.assert_array_equal(found, np.argsort(-scores, kind="stable")[..., ranks])
