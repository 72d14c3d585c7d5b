"""What a network costs, counted from its graph."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


def _operation_macs(operation: Any) -> int:
    inputs, size = operation.inputs, lambda tensor: tensor.shape.num_elements()
    if operation.type == "Conv2D":
        return size(operation.outputs[0]) * math.prod(inputs[1].shape[:3])
    if operation.type == "Conv2DBackpropInput":  # also a transposed convolution, which is charged per input pixel
        return size(inputs[2]) * math.prod(inputs[1].shape[:3])
    if operation.type == "Conv2DBackpropFilter":
        return size(inputs[2]) * math.prod(operation.outputs[0].shape[:3])
    if operation.type in ("MatMul", "BatchMatMulV2", "BatchMatMulV3"):
        transposed = operation.get_attr("transpose_a" if operation.type == "MatMul" else "adj_x")
        return size(operation.outputs[0]) * inputs[0].shape[-2 if transposed else -1]
    return 0


def graph_macs(function: Any) -> int:
    """Multiply-accumulates of a concrete function's convolutions and products, less unused or weight-only ones."""
    reached = {tensor.op for tensor in function.inputs[: len(function.inputs) - len(function.captured_inputs)]}
    for operation in function.graph.get_operations():
        if any(tensor.op in reached for tensor in operation.inputs):
            reached.add(operation)
    needed = {*(tensor.op for tensor in function.outputs), *function.graph.control_outputs}
    for operation in reversed(function.graph.get_operations()):
        if operation in needed:
            needed.update((tensor.op for tensor in operation.inputs), operation.control_inputs)
    return sum(_operation_macs(operation) for operation in reached & needed)


def count_macs(
    network: keras.Model, shapes: Sequence[tuple[int, ...]] = ((1, 256, 256, 1),), training: bool = False
) -> int:
    """Multiply-accumulates for inputs of these shapes; by default for one image."""
    forward = tf.function(lambda *inputs: network(*inputs, training=training), autograph=False)
    return graph_macs(forward.get_concrete_function(*map(tf.TensorSpec, shapes)))


def count_parameters(network: keras.Model) -> int:
    """The number of trainable values."""
    return sum(math.prod(variable.shape) for variable in network.trainable_variables)
