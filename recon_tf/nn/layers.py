"""Layers that several models use. Images are `(slice, row, column, channel)`."""

import functools
import itertools
import math
import random
from collections.abc import Callable
from typing import Any

import keras
from keras import layers, ops

from recon_tf.nn.convolution import convolve, convolve_transposed
from recon_tf.physics.complex import Tensor

LEAKY_SLOPE = 0.2
_LARGE_KERNEL = 100_000
# Under mixed precision, these layers still see their variables in float32.
_UNCAST = {"dtype": "float32", "autocast": False}


def leaky_relu(x: Tensor) -> Tensor:
    """Leaky ReLU with both papers' slope."""
    return ops.leaky_relu(x, LEAKY_SLOPE)


def gelu(x: Tensor) -> Tensor:
    """The exact GELU. Keras's own uses erfc, which on a CPU takes several times as long as erf."""
    return x * 0.5 * (ops.erf(x * math.sqrt(0.5)) + 1.0)


def pad_to_multiple(images: Tensor, multiple: int, mode: str = "constant") -> Tensor:
    """Pads after the last row and column, up to a multiple of `multiple`."""
    _, rows, columns, _ = ops.shape(images)
    below, beside = ((multiple - size % multiple) % multiple for size in (rows, columns))  # ONNX's -x % n is negative
    return ops.pad(images, [[0, 0], [0, below], [0, beside], [0, 0]], mode)


def crop_like(images: Tensor, like: Tensor) -> Tensor:
    """Undoes `pad_to_multiple`."""
    _, rows, columns, _ = ops.shape(like)
    return images[:, :rows, :columns]


class Composite(layers.Layer):
    """A layer made of other layers, which the first call builds. Keras would trace each level of nesting to do so."""

    def build(self, shape: Any) -> None:
        """Makes nothing of its own."""


class Block(Composite):
    """A repeated part of a network. With `recompute`, only its positional inputs are kept for the backward pass."""

    recompute = False

    def __call__(self, *inputs: Tensor, **options: Any) -> Any:
        call = functools.partial(super().__call__, **options)
        return (keras.remat(call) if self.recompute else call)(*inputs)


class Network(keras.Model):
    """A model made of other layers. Its input stays float32 under mixed precision."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, autocast=False)

    def build(self, shape: Any) -> None:
        """Makes nothing of its own; see `Composite`."""


def output_axis(layer: layers.Layer) -> int:
    """The axis of a layer's kernel that runs over its output channels."""
    return -2 if isinstance(layer, layers.Conv2DTranspose) else -1


def _linear(layer: layers.Layer, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """What a dense or convolution `layer` computes, with another kernel and bias. A bfloat16 kernel stays so."""
    dtype = "bfloat16" if keras.backend.standardize_dtype(kernel.dtype) == "bfloat16" else layer.compute_dtype
    x, kernel = ops.cast(x, dtype), ops.cast(kernel, dtype)
    if isinstance(layer, layers.Dense):
        x = ops.matmul(x, kernel)
    elif isinstance(layer, layers.Conv2DTranspose):
        x = convolve_transposed(x, kernel, layer.strides[0])
    else:
        x = convolve(x, kernel, layer.strides[0])
    x = ops.cast(x, layer.compute_dtype)
    return x if bias is None else ops.add(x, ops.cast(bias, x.dtype))


def _unit(vector: Tensor) -> Tensor:
    return vector * ops.rsqrt(ops.sum(ops.square(vector)) + 1e-24)


class SpectralNormalization(layers.Wrapper):
    """Applies a dense or convolution layer with kernel W / sigma(W) (Miyato et al., 2018).

    Calls change nothing and the gradient flows through sigma. A train step calls `iterate` once.
    """

    def __init__(self, layer: layers.Layer, **kwargs: Any) -> None:
        super().__init__(layer, **(kwargs | _UNCAST))

    def build(self, input_shape: Any = None) -> None:
        """Builds the wrapped layer and a unit vector, which will approach the kernel's first singular vector."""
        super().build(input_shape)
        kernel = self.layer.kernel.shape
        self.v = self.add_weight(
            (1, math.prod(kernel) // kernel[output_axis(self.layer)]),
            lambda shape, dtype: _unit(keras.random.normal(shape, seed=random.randrange(2**31))),
            trainable=False,
            autocast=False,
            aggregation="only_first_replica",
            name="v",
        )

    def _matrix(self) -> Tensor:
        kernel = self.layer.kernel
        if output_axis(self.layer) != -1:
            kernel = ops.swapaxes(kernel, -1, -2)
        return ops.reshape(kernel, (-1, kernel.shape[-1]))

    def iterate(self) -> None:
        """One power iteration."""
        matrix = self._matrix()
        self.v.assign(_unit(ops.matmul(_unit(ops.matmul(self.v, matrix)), ops.transpose(matrix))))

    def sigma(self) -> Tensor:
        """The estimate of the kernel's largest singular value."""
        return ops.sqrt(ops.sum(ops.square(ops.matmul(self.v, self._matrix()))))

    def call(self, x: Tensor) -> Tensor:
        """The wrapped layer's output, without its activation."""
        x = _linear(self.layer, x, self.layer.kernel, None)
        x = x * ops.cast(1 / self.sigma(), x.dtype)
        return x if self.layer.bias is None else x + ops.cast(self.layer.bias, x.dtype)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """As the wrapped layer's."""
        return self.layer.compute_output_shape(input_shape)


def sublayers(network: layers.Layer) -> list[layers.Layer]:
    """A layer and every layer inside it."""
    return network._flatten_layers()


def iterate_spectral_norms(network: layers.Layer) -> None:
    """One power iteration for every spectrally normalised layer of `network`."""
    for layer in sublayers(network):
        if isinstance(layer, SpectralNormalization):
            layer.iterate()


def prelu() -> layers.Layer:
    """PReLU with one slope per channel, starting at 0.25."""
    return layers.PReLU(keras.initializers.Constant(0.25), shared_axes=[1, 2], name="prelu")


class Unit(layers.Layer):
    """A dense or convolution layer, then optional batch norm and activation.

    Outside training, the norm and the spectral normalisation are folded into the kernel.
    """

    def __init__(
        self,
        linear: layers.Layer,
        name: str,
        norm: bool = False,
        spectral: bool = False,
        activation: Callable[[Tensor], Tensor] | None = None,
        gamma: Any = "ones",
    ) -> None:
        super().__init__(name=name, **_UNCAST)
        linear.name = "linear"
        self.linear = linear
        self.spectral = SpectralNormalization(linear, name="spectral") if spectral else None
        self.norm = None
        if norm:
            self.norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, gamma_initializer=gamma, name="norm")
        self.activation = activation
        #: What gives the folded kernel and bias; see `Folded`.
        self.folded: Callable[[], tuple[Tensor, Tensor | None]] = self.fold
        #: How training applies the norm. The trainer puts a faster equivalent here when it has one.
        self.train_norm: Callable[[layers.Layer, Tensor], Tensor] = lambda norm, x: norm(x, training=True)

    def build(self, shape: Any) -> None:
        """Builds the parts, which a folded call would not."""
        first = self.spectral or self.linear
        first.build(shape)
        for part in (self.norm, self.activation):
            if isinstance(part, layers.Layer):
                part.build(first.compute_output_shape(shape))

    def call(self, x: Tensor, training: bool = False, parts: int = 1) -> Tensor:
        """`parts` equal runs of the batch (real and generated images) are normalised separately."""
        if training:
            x = self.spectral(x) if self.spectral else _linear(self.linear, x, self.linear.kernel, self.linear.bias)
            if self.norm:
                normed = [self.train_norm(self.norm, part) for part in (ops.split(x, parts) if parts > 1 else [x])]
                x = ops.concatenate(normed) if parts > 1 else normed[0]
        else:
            x = _linear(self.linear, x, *self.folded())
        return self.activation(x) if self.activation else x

    def fold(self) -> tuple[Tensor, Tensor | None]:
        """The kernel and bias that do the work of the layer and its norms."""
        kernel, bias = self.linear.kernel, self.linear.bias
        if self.spectral:
            kernel = kernel / self.spectral.sigma()
        if self.norm:
            scale = self.norm.gamma * ops.rsqrt(self.norm.moving_variance + self.norm.epsilon)
            kernel = kernel * (scale if output_axis(self.linear) == -1 else scale[:, None])
            offset = 0.0 if bias is None else bias
            bias = self.norm.beta + (offset - self.norm.moving_mean) * scale
        return kernel, bias


class Folded:
    """A network's kernels with their norms folded in, as they are now. Within `with`, its units use these.

    With `halved`, the large kernels are bfloat16, and so is their arithmetic.
    """

    def __init__(self, network: layers.Layer, halved: bool = False) -> None:
        self._weights = []
        for unit in (layer for layer in sublayers(network) if isinstance(layer, Unit)):
            kernel, bias = unit.fold()
            large = halved and math.prod(kernel.shape) >= _LARGE_KERNEL
            self._weights.append((unit, (ops.cast(kernel, "bfloat16") if large else kernel, bias)))

    def __enter__(self) -> None:
        for unit, weights in self._weights:
            unit.folded = itertools.repeat(weights).__next__

    def __exit__(self, *_: object) -> None:
        for unit, _weights in self._weights:
            unit.folded = unit.fold


def conv(filters: int, size: int, stride: int = 1, transposed: bool = False, **kwargs: Any) -> layers.Layer:
    """A zero-padded convolution that keeps the size, apart from its stride."""
    kind = layers.Conv2DTranspose if transposed else layers.Conv2D
    return kind(filters, size, stride, padding="same", **kwargs)
