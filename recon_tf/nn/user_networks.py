"""What a user's Keras model needs around it to take any slice, and to find its weights again."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from data_prep.errors import InputError
from recon_tf.nn.layers import Network, crop_like, pad_to_multiple
from recon_tf.physics.complex import Complex, Tensor
from recon_tf.physics.fft import ifft2c

_MULTIPLE = 32  # a U-Net can halve such a side five times


class UserNetwork(Network):
    """Holds the model that `build` returns."""

    def __init__(self, label: str, build: Callable[[], Any]) -> None:
        super().__init__("user")
        self.label, self.model = label, build()
        if not isinstance(self.model, keras.Layer):
            raise InputError(f"the function registered as {label} returned {type(self.model).__name__}, not a model")

    def named_weights(self) -> dict[str, Any]:
        """By position, since Keras numbers unnamed layers anew each time that a model is built."""
        return {f"{number}/{variable.name}": variable for number, variable in enumerate(self.weights)}

    def _run(self, inputs: Any, shape: tuple[int | None, ...], training: bool) -> Tensor:
        """The model's float32 result, which must have `shape`; None is a size that is not yet known."""
        result = self.model(inputs, training=training)
        found = tuple(getattr(result, "shape", ()))
        if len(found) != 4 or any(a != b and None not in (a, b) for a, b in zip(found, shape, strict=True)):
            raise InputError(f"{self.label} must give one {shape} tensor here, and gives {found or type(result)}")
        return ops.cast(result, "float32")


class OfImages(UserNetwork):
    """Pads images to a multiple of 32. A model of one fixed size gets them padded to it, or tile by tile."""

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """`(slice, row, column, 1)` to the same."""
        shape = getattr(self.model, "input_shape", (None,) * 4)
        if len(shape) != 4 or shape[-1] not in (1, None):
            raise InputError(f"{self.label} must take (slice, row, column, 1) images, and takes {shape}")
        height, width = shape[1:3]
        if not (height and width):
            padded = pad_to_multiple(images, _MULTIPLE)
            return crop_like(self._run(padded, tuple(padded.shape), training), images)
        _, rows, columns, _ = ops.shape(images)
        down, across = (rows + height - 1) // height, (columns + width - 1) // width
        padded = ops.pad(images, [[0, 0], [0, down * height - rows], [0, across * width - columns], [0, 0]])
        tiles = ops.swapaxes(ops.reshape(padded, (-1, down, height, across, width)), 2, 3)
        tiles = self._run(ops.reshape(tiles, (-1, height, width, 1)), (None, height, width, 1), training)
        joined = ops.swapaxes(ops.reshape(tiles, (-1, down, across, height, width)), 2, 3)
        return crop_like(ops.reshape(joined, (-1, down * height, across * width, 1)), images)


class OfKspace(UserNetwork):
    """Scales each slice so that its zero-filled image peaks at 1, and scales the result back."""

    def call(self, kspace: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        """`(slice, coil, row, column, 2)` k-space and a `(slice or 1, 1, row, column)` mask to one-channel images."""
        mask = mask * ops.ones_like(kspace[:, :1, :, :, 0])
        kspace = kspace * mask[..., None]
        largest = ops.max(ops.abs(kspace), axis=(1, 2, 3, 4), keepdims=True)  # squares of raw samples can underflow
        kspace = ops.divide_no_nan(kspace, largest)
        power = ops.sum(ifft2c(Complex.from_pairs(kspace)).power(), axis=1)
        peak = ops.sqrt(ops.max(power, axis=(1, 2)))[:, None, None, None]
        shape = (kspace.shape[0], *kspace.shape[2:4], 1)
        result = self._run([ops.divide_no_nan(kspace, peak[..., None]), mask], shape, training)
        return (result if training else ops.relu(result)) * peak * largest[..., 0]
