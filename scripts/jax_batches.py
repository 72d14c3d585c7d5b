"""Simulated batches for `train_jax`. XLA compiles for each shape, so there are only a few, and all are whole scans."""

import collections
import itertools
import multiprocessing.pool
import os
import tempfile
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.cascade import examples
from recon_tf.cascade.fields import choose
from recon_tf.training.drawing import stack

Batch = dict[str, Any]
_KEPT_BATCHES = 1000


class Kind(NamedTuple):
    """A shape of batch. The sides are in sixteenths of the prepared slices'."""

    coils: int
    rows: int
    columns: int
    trajectory: bool = False


_SCANS = {
    Kind(1, 16, 16): 0.12,
    Kind(1, 10, 12): 0.09,
    Kind(1, 7, 7): 0.05,
    Kind(2, 9, 10): 0.05,
    Kind(4, 16, 16): 0.09,
    Kind(4, 9, 8): 0.08,
    Kind(6, 12, 20): 0.04,
    Kind(8, 14, 16): 0.08,
    Kind(8, 6, 7): 0.06,
    Kind(12, 10, 12): 0.04,
    Kind(16, 8, 9): 0.06,
    Kind(16, 5, 4): 0.04,
    Kind(1, 12, 12, trajectory=True): 0.07,
    Kind(4, 12, 12, trajectory=True): 0.07,
    Kind(10, 6, 6, trajectory=True): 0.06,
}


def kinds(real: bool) -> dict[Kind, float]:
    """Each with its share of the steps."""
    return {Kind(1, 16, 16): 1.0} if real else _SCANS


def draw(slices: SliceSet, kind: Kind, real: bool, batch_size: int, seed: tuple[int, ...]) -> Batch:
    """About the work of `batch_size` whole one-coil slices."""
    rng, shape = np.random.default_rng(seed), (kind.rows * slices.size // 16, kind.columns * slices.size // 16)
    work = kind.rows * kind.columns / 256 * (0.9 + (0.4 if kind.trajectory else 0.1) * kind.coils)
    count = max(1, round(batch_size * min(3, 1 / work)))
    make, drawn = examples.from_real_image if real else examples.from_image, []
    for index in rng.choice(len(slices), count, p=examples.slice_chances(slices)):
        layout = examples.Layout(rng.random() < examples.LINE_SHARE, shape, kind.coils, kind.trajectory)
        drawn.append(make(slices[index], layout, MaskSource(), rng, True))
    return stack(drawn)


def to_file(batch: Batch, folder: str) -> str:
    """Batches leave their process as files, since a pipe is slower than the GPU."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        safetensors.numpy.save_file(batch, file.name)
    return file.name


class Shelf:
    """The latest batches, on the device. A GPU outruns the simulator, so it may see a batch more than once.

    `simulate(kind, number)` runs in the `workers`, and returns the batch's file.
    """

    def __init__(self, workers: multiprocessing.pool.Pool, simulate: Any, chances: dict[Kind, float]) -> None:
        self._workers, self._simulate, self._chances, self._numbers = workers, simulate, chances, itertools.count()
        self.batches = {kind: collections.deque[Batch](maxlen=int(_KEPT_BATCHES * chances[kind])) for kind in chances}
        self.drawn, self.closed = 0, threading.Event()

    def fill(self, to_device: Callable[[Batch], Batch]) -> None:
        """Keeps one worker busy until the shelf is `closed`."""
        while not self.closed.is_set():
            number = next(self._numbers)
            kind = choose(self._chances, np.random.default_rng(number))
            path = self._workers.apply(self._simulate, (kind, number))
            self.batches[kind].append(to_device(safetensors.numpy.load_file(path)))
            os.remove(path)
            self.drawn += 1
