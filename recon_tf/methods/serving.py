"""Networks as TensorFlow functions of named arrays, for any batch and image size."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recon_tf.nn.layers import folded

_EAGER_PIXELS = 16 * 256 * 256
# Complex arrays end in an axis of (real, imaginary).
_SHAPES = {
    "image": (None, None, None, 1),
    "kspace": (None, None, None, None, 2),
    "mask": (None, None),
    "masks": (None, 1, None, None),
    "calibration": (None, None, None, None, 2),
    "maps": (None, None, None, None, None, 2),
}


def signature(function: Callable[..., Any], names: Iterable[str]) -> Any:
    """One `tf.function` for every size of the named inputs, which it takes in that order."""
    specs = [tf.TensorSpec(_SHAPES[name], name=name) for name in names]

    def by_name(*inputs: Any) -> Any:
        return function(**{spec.name: one for spec, one in zip(specs, inputs, strict=True)})

    return tf.function(by_name, specs, autograph=False)


class Server:
    """Runs a network's `function` on NumPy inputs. The first few slices run eagerly, since a graph takes seconds.

    With `fixed` weights a graph folds the norms once, and so the weights must not change afterwards.
    """

    def __init__(self, network: keras.Model, function: Callable[..., Any], fixed: bool) -> None:
        self._network, self.function, self._fixed = network, function, fixed
        self._graphs: dict[tuple, Any] = {}
        self._pixels: dict[tuple, int] = {}
        self._eager_pixels = _EAGER_PIXELS

    def compile(self) -> None:
        """Runs as a graph from now on."""
        self._eager_pixels = 0

    def __call__(self, inputs: Mapping[str, np.ndarray], **options: Any) -> np.ndarray:
        """The function's result. Each set of input names and `options` has its own graph."""
        key, function = (*inputs, *options.items()), functools.partial(self.function, **options)
        self._pixels[key] = self._pixels.get(key, 0) + next(iter(inputs.values())).size
        tensors = {name: tf.convert_to_tensor(array) for name, array in inputs.items()}
        if self._pixels[key] <= self._eager_pixels:
            return function(**tensors).numpy()
        if key not in self._graphs:
            with folded(self._network) if self._fixed else contextlib.nullcontext():
                self._graphs[key] = signature(function, inputs).get_concrete_function()
        return self._graphs[key](*tensors.values()).numpy()
