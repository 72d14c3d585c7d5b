"""A network as one TensorFlow function from users' arrays to images, with its scaling inside."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from recon_tf import checkpoint
from recon_tf.physics import Tensor
from recon_tf.registry import get_recipe

_BUILD_SIZE = 64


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


def serving_function(network: keras.Model, input_peak: float | None) -> Callable[..., Tensor]:
    """From the inputs of `input_specs` to `(slice, row, column, 1)` magnitudes in the input's units."""

    def from_image(image: Tensor) -> Tensor:
        scale = ops.max(image, axis=(1, 2, 3), keepdims=True) / input_peak
        return ops.relu(network(ops.divide_no_nan(image, scale), training=False)) * scale

    def from_kspace(kspace: Tensor, mask: Tensor) -> Tensor:
        return network(kspace, mask[None, None], training=False)

    return from_kspace if input_peak is None else from_image


def trace(network: keras.Model, input_peak: float | None, frozen: bool) -> Callable[..., Tensor]:
    """One graph for every batch and image size. Freezing makes the weights constants, which folds the norms."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    function = tf.function(serving_function(network, input_peak), input_specs(input_peak), autograph=False)
    if not frozen:
        return function
    constant = convert_variables_to_constants_v2(function.get_concrete_function(), lower_control_flow=False)
    return lambda *inputs: tf.nest.flatten(constant(*map(tf.convert_to_tensor, inputs)))[0]
