"""The cascade: small U-Nets that alternate with data consistency."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import layers, ops

from recon_tf.nn.layers import Block, Composite, Network, crop_like, pad_to_multiple
from recon_tf.physics.coil_maps import coil_maps, outer_level, refitted_maps
from recon_tf.physics.complex import PLANE, Complex, Tensor, coil_sum, root, rss
from recon_tf.physics.fft import filtered, ifft2c, mirrored, pixel_count, rolled
from recon_tf.physics.operators import Encoding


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

    def call(self, x: Tensor) -> Tensor:
        """Adds the pair's output to `x`."""
        return x + self.second(ops.relu(self.first(x)))


class Stage(Block):
    """A two-level U-Net at half resolution, which hands its features on to the next stage."""

    def __init__(self, width: int, blocks: Sequence[int], name: str) -> None:
        super().__init__(name=name)
        self.embed = Conv(width, 2, "embed", stride=2)
        self.fine = [Residual(width, f"fine{n}") for n in range(blocks[0])]
        self.down = Conv(2 * width, 2, "down", stride=2)
        self.coarse = [Residual(2 * width, f"coarse{n}") for n in range(blocks[1])]
        self.up = Conv(4 * width, 1, "up", gain=0.3)
        self.out = Conv(2 * 4, 1, "out", gain=0.0)

    def call(self, inputs: Tensor, *carried: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A two-channel update at the inputs' size, and the features of both levels."""
        fine = self.embed(inputs)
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
        return ops.depth_to_space(self.out(fine), 2), [fine, coarse]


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

    def call(self, noise_share: Tensor) -> tuple[Tensor, Tensor]:
        """w and b, given the noise's share of the signal's power."""
        return 1 / (1 + ops.exp(4 * self.doubt) * 100 * noise_share), 4 * self.boost


class Combination(layers.Layer):
    """Several coils to a magnitude: the network's image, plus what stands out from the noise outside the maps.

    A root sum of squares would add every coil's noise floor, and the image alone would lose what the maps do not
    model, such as tissue folded in from outside the field of view.
    """

    def __init__(self) -> None:
        super().__init__(name="combination", dtype="float32")

    def build(self, shape: Any) -> None:
        """Makes the learned threshold."""
        self.gate = self.add_weight((), keras.initializers.Constant(0.75), name="gate")

    def call(self, own: Tensor, rest: Tensor) -> Tensor:
        """The power of the result, from that of the network's image and that of the coil images outside the maps."""
        return own + ops.relu(rest - 4 * ops.abs(self.gate) * ops.mean(rest, axis=PLANE, keepdims=True))


def _several(coils: Complex) -> Tensor:
    return ops.shape(coils.real)[1] > 1


def _if_several(coils: Complex, changed: Callable[[], Complex], otherwise: Complex) -> Complex:
    return Complex(*ops.cond(_several(coils), lambda: tuple(changed()), lambda: tuple(otherwise)))


def _encoding(mask: Tensor, maps: Complex) -> Encoding:
    return Encoding(mask, maps.apply(lambda part: ops.expand_dims(part, 1)))


def _first_set(maps: Complex) -> Complex:
    return maps.apply(lambda part: part[:, 0])


def _accelerated(change: Complex, encoding: Encoding, boost: Tensor) -> Complex:
    if encoding.maps is None:
        return change
    return _if_several(
        _first_set(encoding.maps), lambda: change.plus(encoding.correction(change, change).scaled(boost)), change
    )


def _refitted(encoding: Encoding, image: Complex, zero_filled_coils: Complex) -> Encoding:
    """The centre of k-space gives blurred maps, which a sharp image can correct."""
    if encoding.maps is None:
        return encoding
    maps = _first_set(encoding.maps)

    def refit() -> Complex:
        residual = zero_filled_coils.minus(filtered(encoding.expand(image), encoding.mask))
        return refitted_maps(maps, image, residual)

    image = image.apply(ops.stop_gradient)
    return _encoding(encoding.mask, _if_several(maps, refit, maps).apply(ops.stop_gradient))


class Cascade(Network):
    """From undersampled k-space to a magnitude image. With one coil, it keeps every measured sample.

    With no biases and only ReLUs, scaling the input scales the output. If `real`, the image is taken to be
    real-valued, as in the papers' protocol: each sample then also gives its mirror image.
    """

    def __init__(self, stages: int, width: int, blocks: Sequence[int], real: bool) -> None:
        super().__init__("cascade")
        self.real = real
        self.stages = [Stage(width, blocks, f"stage{n}") for n in range(stages)]
        self.steps = [Consistency(f"consistency{n}") for n in range(stages - 1)]
        self.combination = Combination()
        self.combination.build(None)  # also if `real`, so that either cascade can start from the other's weights

    def _encode(self, measured: Complex, mask: Tensor, maps: Complex | None) -> tuple[Encoding, Complex]:
        """The operator, and the zero-filled coil images."""
        if self.real:
            twins = mirrored(mask)
            image = ifft2c(measured.scaled(2 / (1 + twins))).real
            return Encoding(ops.maximum(mask, twins)), Complex.from_real(image)
        return _encoding(mask, coil_maps(measured, mask) if maps is None else maps), ifft2c(measured)

    def _unroll(
        self, kspace: Tensor, mask: Tensor, maps: Complex | None = None
    ) -> tuple[Encoding, Complex, Complex, Tensor]:
        """The operator, the last stage's image, the zero-filled coil images, and their scale."""
        kspace = kspace * mask[..., None]
        scale = 4 * ops.max(ops.abs(kspace), axis=(1, 2, 3, 4))[:, None, None, None] * ops.rsqrt(pixel_count(mask))
        measured = Complex.from_pairs(ops.divide_no_nan(kspace, scale[..., None]))
        encoding, zero_filled_coils = self._encode(measured, mask, maps)
        start = encoding.combine(zero_filled_coils)
        level = outer_level(measured, mask)
        noise_share = ops.divide_no_nan(level**2, ops.mean(start.power(), PLANE, keepdims=True))
        noise = 4 * level + ops.zeros_like(start.real)
        image, change = start, start.apply(ops.zeros_like)
        if maps is not None:  # the centre may be skipped, so unfold first
            for _ in range(20):
                image = image.plus(encoding.correction(image, start))
        carried: list[Tensor] = []
        for stage, step in zip(self.stages, (*self.steps, None), strict=True):
            if stage is self.stages[len(self.stages) // 2]:
                encoding = _refitted(encoding, image, zero_filled_coils)
                start = encoding.combine(zero_filled_coils)
            planes = [*image, *change.scaled(8.0), *image.minus(start).scaled(4.0), noise]
            inputs = ops.transpose(ops.stack([ops.squeeze(plane, 1) for plane in planes], 1), (0, 2, 3, 1))
            update, carried = stage(pad_to_multiple(inputs, 4), *carried)
            update = ops.transpose(ops.cast(crop_like(update, inputs), "float32"), (0, 3, 1, 2))
            update = Complex(*ops.split(0.1 * update, 2, axis=1))
            image = Complex(image.real + update.real, image.imag) if self.real else image.plus(update)
            if step:
                weight, boost = step(noise_share)
                change = encoding.correction(image, start)
                change = Complex(change.real, image.imag) if self.real else _accelerated(change, encoding, boost)
                image = image.plus(change.scaled(weight))
        return encoding, image, zero_filled_coils, scale

    def _upright(self, kspace: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]:
        """The inputs with any skipped lines along columns, as in training, and the function that turns a plane back."""
        down, across = (ops.sum(ops.abs(mask - rolled(mask, [1], [axis]))) for axis in (2, 3))

        def turn(x: Tensor) -> Tensor:
            return ops.cond(down > 4 * across, lambda: ops.swapaxes(x, 2, 3), lambda: x)

        return turn(kspace), turn(mask), turn

    def _magnitude(self, encoding: Encoding, image: Complex, coils: Complex) -> Tensor:
        """With one coil or a full mask, the root sum of squares of the completed coil images."""
        total = coil_sum(coils.power())
        combined = self.combination(image.power(), total - encoding.combine(coils).power())
        undersampled = ops.min(encoding.mask, axis=PLANE, keepdims=True) < 1
        return root(ops.where(ops.logical_and(_several(coils), undersampled), combined, total))

    def coil_images(
        self, kspace: Tensor, masks: Tensor, calibration: Tensor = None, maps: Tensor = None, denoise: bool = False
    ) -> Complex:
        """Coil images that keep every measured sample, or with `denoise` the network's own."""
        kspace, masks, turn = self._upright(kspace, masks)
        if maps is not None:
            maps = Complex.from_pairs(turn(maps[:, 0]) / ops.max(ops.abs(maps)))
            maps = maps.scaled(1 / rss(maps))
        elif calibration is not None:
            known = ops.cast(ops.any(turn(calibration) != 0, axis=(1, 4)), "float32")[:, None]
            peak = ops.max(ops.abs(calibration), axis=(1, 2, 3, 4), keepdims=True) * ops.rsqrt(pixel_count(known))
            maps = coil_maps(Complex.from_pairs(turn(calibration / peak)), known)
        encoding, image, zero_filled_coils, scale = self._unroll(kspace, masks, maps)
        coils = encoding.expand(image) if denoise else encoding.complete(image, zero_filled_coils)
        return coils.scaled(scale).apply(turn)

    def call(self, kspace: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        """`(slice, coil, row, column, 2)` k-space and a `(slice, 1, row, column)` mask to one-channel images."""
        kspace, mask, turn = (kspace, mask, ops.copy) if training else self._upright(kspace, mask)
        encoding, image, zero_filled_coils, scale = self._unroll(kspace, mask)
        coils = encoding.complete(image, zero_filled_coils)
        result = coils.real if self.real else self._magnitude(encoding, image, coils) if training else rss(coils)
        return turn((result if training else ops.relu(result)) * scale)[:, 0, :, :, None]
