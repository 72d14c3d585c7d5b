"""Which entries of each row hold given ranks."""

import contextlib
import contextvars
from collections.abc import Iterator

import numpy as np
from keras import ops

from recon_tf.physics.complex import Tensor

_BY_NUMPY = contextvars.ContextVar("by_numpy", default=False)
_CHUNK = 2**16  # scores that stay in the cache between passes


@contextlib.contextmanager
def by_numpy(wanted: bool = True) -> Iterator[None]:
    """Within this, NumPy ranks: on a CPU its sort beats TensorFlow's heap, but neither exports nor compiles."""
    token = _BY_NUMPY.set(wanted)
    try:
        yield
    finally:
        _BY_NUMPY.reset(token)


def _sorted_out(scores: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Sorts fixed-point scores whose lowest bits hold their index, which is several times as fast as `argsort`."""
    count = scores.shape[-1]
    rows, low, step = scores.reshape(-1, count), 2 ** (count - 1).bit_length() - 1, max(1, _CHUNK // count)
    found, index = np.empty((len(rows), len(ranks)), np.int32), np.arange(count, dtype=np.int32)
    for first in range(0, len(rows), step):
        with np.errstate(invalid="ignore"):  # a diverged network's NaNs are reported by its loss
            keys = (rows[first : first + step] * np.float32(-(2**29))).astype(np.int32)
        keys &= ~low
        keys |= index
        if count > 8 * ranks[-1]:
            keys.partition(ranks[-1])
            keys = keys[:, : ranks[-1] + 1]
        keys.sort()
        found[first : first + step] = keys[:, ranks] & low
    return found.reshape(*scores.shape[:-1], len(ranks))


def ranked(scores: Tensor, ranks: Tensor) -> Tensor:
    """Indices along the last axis of float32 `scores` within (-4, 4), for ascending `ranks`; rank 0 is the highest."""
    if not _BY_NUMPY.get():
        return ops.take(ops.top_k(scores, ranks[-1] + 1)[1], ranks, axis=-1)
    import tensorflow as tf

    return tf.numpy_function(_sorted_out, [scores, ranks], tf.int32, stateful=False)
