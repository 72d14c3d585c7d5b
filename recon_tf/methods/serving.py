"""A network as one TensorFlow function from users' arrays to images, with its scaling inside."""

import contextlib
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from recon_tf.nn.layers import folded
from recon_tf.physics.complex import Tensor
from recon_tf.registry import get_recipe
from recon_tf.runs import checkpoint

_BUILD_SIZE = 64
_EAGER_PIXELS = 16 * 256 * 256


def input_specs(input_peak: float | None) -> list[tf.TensorSpec]:
    """The served inputs: a zero-filled magnitude image, or k-space and its mask."""
    if input_peak is not None:
        return [tf.TensorSpec((None, None, None, 1), name="image")]
    return [tf.TensorSpec((None, None, None, None, 2), name="kspace"), tf.TensorSpec((None, None), name="mask")]


def build_network(record: dict[str, Any]) -> keras.Model:
    """The untrained network that a run record describes, with its variables made."""
    network = get_recipe(record["model"]).network(**record["network"])
    plane = (_BUILD_SIZE, _BUILD_SIZE)
    if record["input_peak"] is None:
        network(np.zeros((1, 1, *plane, 2), "float32"), np.ones((1, 1, *plane), "float32"))
    else:
        network(np.zeros((1, *plane, 1), "float32"))
    return network


def load_network(folder: Path) -> keras.Model:
    """The network of a run folder, with its best weights."""
    network = build_network(checkpoint.read_record(folder))
    checkpoint.restore(checkpoint.named_weights(network), folder / checkpoint.BEST)
    return network


def serve(network: keras.Model, input_peak: float | None, *inputs: Tensor) -> Tensor:
    """From the inputs of `input_specs` to `(slice, row, column, 1)` magnitudes in the input's units."""
    if input_peak is None:
        kspace, mask = inputs
        return network(kspace, mask[None, None], training=False)
    scale = ops.max(inputs[0], axis=(1, 2, 3), keepdims=True) / input_peak
    return ops.relu(network(ops.divide_no_nan(inputs[0], scale), training=False)) * scale


def signature(network: keras.Model, input_peak: float | None, output: str = "image") -> Any:
    """One `tf.function` for every batch and image size, which returns `{output: images}`."""
    specs = input_specs(input_peak)
    return tf.function(lambda *inputs: {output: serve(network, input_peak, *inputs)}, specs, autograph=False)


class Server:
    """Runs a network on NumPy inputs. The first few slices run eagerly, since making a graph takes seconds.

    With `fixed` weights the graph folds the norms once, and so the weights must not change afterwards.
    """

    def __init__(self, network: keras.Model, input_peak: float | None, fixed: bool) -> None:
        self._run: Callable[..., Any] = functools.partial(serve, network, input_peak)
        self._network, self._function = network, signature(network, input_peak)
        self._fixed, self._eager_pixels = fixed, float(_EAGER_PIXELS)

    def compile(self) -> None:
        """Runs as a graph from now on."""
        with folded(self._network) if self._fixed else contextlib.nullcontext():
            self._run = self._function.get_concrete_function()
        self._eager_pixels = math.inf

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        """`(slice, row, column)` magnitudes."""
        self._eager_pixels -= inputs[0].size
        if self._eager_pixels < 0:
            self.compile()
        return tf.nest.flatten(self._run(*map(tf.convert_to_tensor, inputs)))[0].numpy()[..., 0]
