"""Convolutions as matrix products, against TensorFlow's own."""

import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from recon_tf.nn import convolution

PLANES = [(1, 1), (2, 1), (5, 6), (8, 3)]


def normal(*shape):
    return tf.constant(np.random.default_rng(len(shape) + shape[-1]).standard_normal(shape, np.float32))


def at_any_size(function, kernel):
    traced = tf.function(lambda x: function(x, kernel, 2), [tf.TensorSpec((None, None, None, 3))], autograph=False)
    assert not any("Conv" in operation.type for operation in traced.get_concrete_function().graph.get_operations())
    return traced


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_strided_convolution(size, monkeypatch):
    monkeypatch.setattr(convolution, "_LARGE_KERNEL", 0)
    ours = at_any_size(convolution.convolve, kernel := normal(size, size, 3, 5))
    for x in (normal(2, *plane, 3) for plane in PLANES):
        np.testing.assert_allclose(ours(x), ops.conv(x, kernel, 2, "same"), atol=1e-5)


def test_a_transposed_convolution(monkeypatch):
    monkeypatch.setattr(convolution, "_LARGE_KERNEL", 0)
    ours = at_any_size(convolution.convolve_transposed, kernel := normal(4, 4, 5, 3))
    for x in (normal(2, *plane, 3) for plane in PLANES):
        np.testing.assert_allclose(ours(x), ops.conv_transpose(x, kernel, 2, "same"), atol=1e-5)


@pytest.mark.parametrize("plane", [(1, 1), (4, 1), (1, 2), (2, 2)])
@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 1), (3, 2), (4, 2)])
@pytest.mark.parametrize("function", [convolution.convolve, convolution.convolve_transposed])
def test_bfloat16_gradients_on_the_smallest_maps(function, size, stride, plane):
    def gradient(dtype):
        x, kernel = (tf.cast(part, dtype) for part in (normal(4, *plane, 16), normal(size, size, 16, 16)))
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            result = function(x, kernel, stride)
        [tf.fill((count,), np.nan) for count in (256, 1024, 4096) * 6]  # spoils any memory that is left unwritten
        return tf.cast(tape.gradient(result, kernel, result), "float32").numpy()

    expected = gradient("float32")
    np.testing.assert_allclose(gradient("bfloat16"), expected, atol=0.03 * np.abs(expected).max())
