"""What a network costs, counted from its graph."""

import functools
import math
from typing import Any

import keras
import tensorflow as tf


def _operation_macs(operation: Any) -> int:
    if operation.type == "Conv2D":
        return operation.outputs[0].shape.num_elements() * math.prod(operation.inputs[1].shape[:3])
    if operation.type == "Conv2DBackpropInput":  # a transposed convolution, charged per input pixel
        return operation.inputs[2].shape.num_elements() * math.prod(operation.inputs[1].shape[:3])
    if operation.type in ("MatMul", "BatchMatMulV2", "BatchMatMulV3"):
        return operation.outputs[0].shape.num_elements() * operation.inputs[0].shape[-1]
    return 0


def count_macs(network: keras.Model, takes_kspace: bool = False, size: int = 256) -> int:
    """Multiply-accumulates of the convolutions and matrix products for one slice; work on weights alone is left out."""
    shapes = [(1, 1, size, size, 2), (1, 1, size, size)] if takes_kspace else [(1, size, size, 1)]
    # A cascade in training mode has the same layers, without the branch that turns its input, which hides the sizes.
    forward = functools.partial(network, training=takes_kspace)
    graph = (
        tf.function(lambda *inputs: forward(*inputs), autograph=False)
        .get_concrete_function(*map(tf.TensorSpec, shapes))
        .graph
    )
    reached = {tensor.op for tensor in graph.inputs[: len(shapes)]}
    for operation in graph.get_operations():
        if any(tensor.op in reached for tensor in operation.inputs):
            reached.add(operation)
    return sum(_operation_macs(operation) for operation in reached)


def count_parameters(network: keras.Model) -> int:
    """The number of trainable values."""
    return sum(math.prod(variable.shape) for variable in network.trainable_variables)
