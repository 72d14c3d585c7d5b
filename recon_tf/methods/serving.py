"""Networks as TensorFlow functions of named arrays, for any batch and image size."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recon_tf.nn.layers import Folded
from recon_tf.nn.ranking import by_numpy

_EAGER_CALLS = 16  # a graph takes about as long to build as Python's share of this many eager calls
_PROCESSOR = Path("/proc/cpuinfo")
# Complex arrays end in an axis of (real, imaginary).
_SHAPES = {
    "image": (None, None, None, 1),
    "kspace": (None, None, None, None, 2),
    "mask": (None, None),
    "masks": (None, 1, None, None),
    "kernels": (None, 1, None, None),
    "calibration": (None, None, None, None, 2),
    "maps": (None, None, None, None, None, 2),
}


def signature(function: Callable[..., Any], names: Iterable[str]) -> Any:
    """One `tf.function` for every size of the named inputs, which it takes in that order."""
    specs = [tf.TensorSpec(_SHAPES[name], name=name) for name in names]

    def by_name(*inputs: Any) -> Any:
        return function(**{spec.name: one for spec, one in zip(specs, inputs, strict=True)})

    return tf.function(by_name, specs, autograph=False)


@functools.cache
def _has_bfloat16() -> bool:
    """Whether this is an x86 processor, under Linux, that multiplies bfloat16 natively."""
    return _PROCESSOR.exists() and "avx512_bf16" in _PROCESSOR.read_text()


class Server:
    """Runs a network's `function` on NumPy inputs: eagerly, unless there are enough calls to repay a graph.

    With `fixed` weights the norms are folded at the first call, and so the weights must not change afterwards.
    With `halved` too, a CPU that has bfloat16 uses it for the large kernels.
    """

    def __init__(self, network: keras.Model, function: Callable[..., Any], fixed: bool, halved: bool = False) -> None:
        self._network, self.function, self._fixed = network, function, fixed
        self._on_cpu = not tf.config.list_physical_devices("GPU")
        self._halved = halved and self._on_cpu and _has_bfloat16()
        self._graphs: dict[tuple, Any] = {}
        self._calls = collections.Counter[tuple]()
        #: How many slices are known to be coming. At infinity, every call runs as a graph.
        self.expected = 0.0

    @functools.cached_property
    def _weights(self) -> contextlib.AbstractContextManager:
        return Folded(self._network, self._halved) if self._fixed else contextlib.nullcontext()

    def __call__(self, inputs: Mapping[str, np.ndarray], **options: Any) -> np.ndarray:
        """The function's result. Each set of input names and `options` has its own graph."""
        key, function = (*inputs, *options.items()), functools.partial(self.function, **options)
        tensors = {name: tf.convert_to_tensor(array) for name, array in inputs.items()}
        count = len(next(iter(inputs.values())))
        self._calls[key] += 1
        self.expected = max(0, self.expected - count)
        if key not in self._graphs:
            with self._weights, by_numpy(self._on_cpu):
                if self._calls[key] + self.expected / count <= _EAGER_CALLS:
                    return function(**tensors).numpy()
                self._graphs[key] = signature(function, inputs).get_concrete_function()
        return self._graphs[key](*tensors.values()).numpy()
