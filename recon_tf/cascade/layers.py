"""The cascade's learned parts. Those named `scan_...` serve scanner data, and start with no effect."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from recon_tf.nn.layers import Block, Composite
from recon_tf.physics.complex import PLANE, Tensor


class Conv(layers.Layer):
    """A convolution with no bias. Its kernel is stored as a matrix, which is the form that Muon updates."""

    def __init__(self, filters: int, size: int, name: str, stride: int = 1, gain: float = 1.0) -> None:
        super().__init__(name=name)
        self.filters, self.size, self.stride, self.gain = filters, size, stride, gain

    def build(self, shape: Any) -> None:
        """Makes the `(size * size * inputs, filters)` kernel."""
        fan_in = self.size**2 * shape[-1]
        start = keras.initializers.RandomNormal(stddev=self.gain / math.sqrt(fan_in))
        self.kernel = self.add_weight((fan_in, self.filters), start, name="kernel")

    def call(self, x: Tensor) -> Tensor:
        """Convolves with zero padding."""
        return ops.conv(x, ops.reshape(self.kernel, (self.size, self.size, -1, self.filters)), self.stride, "same")


class Residual(Composite):
    """A residual pair of 3x3 convolutions."""

    def __init__(self, width: int, name: str) -> None:
        super().__init__(name=name)
        self.first, self.second = Conv(width, 3, "first", gain=1.4), Conv(width, 3, "second", gain=0.2)

    def build(self, shape: Any) -> None:
        """Builds the pair."""
        self.first.build(shape)
        self.second.build(shape)

    def call(self, x: Tensor) -> Tensor:
        """Adds the pair's output to `x`."""
        return x + self.second(ops.relu(self.first(x)))


class Stage(Block):
    """A two-level U-Net at half resolution, which hands its features on to the next stage."""

    def __init__(self, width: int, blocks: Sequence[int], real: bool, name: str) -> None:
        super().__init__(name=name)
        self.embed = Conv(width, 2, "embed", stride=2)
        self.fine = [Residual(width, f"fine{n}") for n in range(blocks[0])]
        self.down = Conv(2 * width, 2, "down", stride=2)
        self.coarse = [Residual(2 * width, f"coarse{n}") for n in range(blocks[1])]
        self.up = Conv(4 * width, 1, "up", gain=0.3)
        self.out = Conv(2 * 4, 1, "out", gain=0.0)
        self.scan_embed = None if real else Conv(width, 2, "scan_embed", stride=2, gain=0.0)
        self.scan_out = None if real else Conv(4 * 4, 1, "scan_out", gain=0.0)

    def build(self, planes: int, further: int) -> None:  # type: ignore[override]
        """For so many `planes`, and a scan's `further` ones."""
        width = self.embed.filters
        inputs: dict[Any, int] = {self.embed: planes, self.scan_embed: further}
        inputs |= dict.fromkeys([*self.fine, self.down], width)
        inputs |= dict.fromkeys([*self.coarse, self.up], 2 * width) | dict.fromkeys([self.out, self.scan_out], width)
        for layer in filter(None, inputs):
            layer.build((inputs[layer],))

    def call(self, planes: Tensor, *others: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Updates at the size of `planes`, and the features of both levels.

        `others` are a scan's further planes and `(slice, 1, 1, width)` gains, if any; then the last stage's features.
        """
        fine, carried = self.embed(planes), others[2:] if self.scan_embed else others
        if self.scan_embed:
            fine = (fine + self.scan_embed(others[0])) * (1 + others[1])
        if carried:
            fine += 0.7 * carried[0]
        for block in self.fine:
            fine = block(fine)
        coarse = self.down(fine)
        if carried:
            coarse += 0.5 * carried[1]
        for block in self.coarse:
            coarse = block(coarse)
        fine += ops.depth_to_space(self.up(coarse), 2)
        return [ops.depth_to_space(out(fine), 2) for out in (self.out, self.scan_out) if out], [fine, coarse]


class Control(Composite):
    """From a few numbers about the whole scan, such as its noise, to `outputs` adjustments for each of the `stages`."""

    def __init__(self, stages: int, outputs: int) -> None:
        super().__init__(name="scan_control", dtype="float32")
        self.stages = stages
        self.hidden = layers.Dense(32, "tanh", name="hidden", dtype="float32")
        self.out = layers.Dense(stages * outputs, kernel_initializer="zeros", name="out", dtype="float32")

    def build(self, shape: Any) -> None:
        """Builds both layers."""
        self.hidden.build(shape)
        self.out.build((None, self.hidden.units))

    def call(self, facts: Tensor) -> list[Tensor]:
        """`(slice, 1, 1, fact)` to a `(slice, 1, 1, outputs)` for each stage."""
        return ops.split(0.25 * self.out(self.hidden(facts)), self.stages, axis=-1)


class Consistency(layers.Layer):
    """A step towards the measured samples: w (1 + b (1 - A* A)) A* (y - A x).

    The weight w falls from 1 as the noise rises. The term in b speeds up what several coils determine only weakly;
    with one coil it is zero, and a weight of 1 puts the measured samples back exactly.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype="float32")

    def build(self, shape: Any) -> None:
        """Makes the two learned numbers."""
        self.doubt = self.add_weight((), keras.initializers.Constant(-0.5), name="doubt")
        self.boost = self.add_weight((), keras.initializers.Constant(0.6), name="boost")

    def call(self, noise_share: Tensor, doubt: Tensor = 0.0, boost: Tensor = 0.0) -> tuple[Tensor, Tensor]:
        """w and b, given the noise's share of the signal's power, and this scan's adjustments."""
        return 1 / (1 + ops.exp(4 * (self.doubt + doubt)) * 100 * noise_share), 4 * (self.boost + boost)


class Combination(layers.Layer):
    """How much a denoised image keeps of the signal that lies outside the maps: what stands out from the noise."""

    def __init__(self) -> None:
        super().__init__(name="combination", dtype="float32")

    def build(self, shape: Any) -> None:
        """Makes the learned threshold."""
        self.gate = self.add_weight((), keras.initializers.Constant(0.75), name="gate")

    def call(self, power: Tensor) -> Tensor:
        """The power to keep, from that of the coil images outside the maps."""
        return ops.relu(power - 4 * ops.abs(self.gate) * ops.mean(power, axis=PLANE, keepdims=True))
