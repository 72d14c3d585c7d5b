"""A learner's train step as traced functions, fed by `tf.data` and spread over replicas and micro-batches."""

import collections
import functools
import itertools
from collections.abc import Callable, Generator, Hashable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.registry import build_network, get_recipe
from recon_tf.runs.record import RunRecord
from recon_tf.training.cluster import Cluster, dtype_policy
from recon_tf.training.learner import Batch, Learner, Losses
from recon_tf.training.settings import Settings

_THREADS_PER_GPU = 4


def check_fit(settings: Settings, cluster: Cluster) -> None:
    """Refuses settings that cannot run on `cluster`."""
    if settings.batch_size % (parts := settings.micro_batches * cluster.replicas):
        raise InputError(
            f"--batch_size is {settings.batch_size}; it must be a multiple of {parts} "
            f"({cluster.replicas} replicas times {settings.micro_batches} micro-batches)"
        )
    if settings.xla and cluster.replicas > 1:
        raise InputError("--xla compiles a step for one device; leave it out when there are several replicas")


def make_learner(
    record: RunRecord, settings: Settings, slices: SliceSet, masks: MaskSource, cluster: Cluster
) -> Learner:
    """The seeded, untrained learner of a run record, with its variables on every replica."""
    keras.utils.set_random_seed(settings.seed)
    keras.config.set_dtype_policy(dtype_policy(settings.precision))
    try:
        with cluster.strategy.scope():
            return get_recipe(record.model).learner(build_network(record), settings, slices, masks)
    finally:
        keras.config.set_dtype_policy("float32")


def _draw(learner: Learner, cluster: Cluster, number: int) -> tuple[dict[str, np.ndarray], ...]:
    """The examples of this worker's replicas in one micro-batch, counted from the start of the run."""
    step, part = divmod(number, learner.settings.micro_batches)
    size = learner.settings.batch_size // learner.settings.micro_batches // cluster.replicas
    starts = ((part * cluster.replicas + replica) * size for replica in cluster.local)
    return tuple(learner.draw(step, range(start, start + size)) for start in starts)


def _feed(learner: Learner, cluster: Cluster, first: int) -> tf.data.Dataset:
    """The micro-batches in order from step `first` on. To keep up with GPUs, several threads draw them."""
    draw, start = functools.partial(_draw, learner, cluster), first * learner.settings.micro_batches
    layout = draw(start)
    shapes = [array.shape if learner.fixed_shapes else (None,) * array.ndim for array in tf.nest.flatten(layout)]

    @tf.autograph.experimental.do_not_convert
    def drawn(number: tf.Tensor) -> Any:
        arrays = tf.numpy_function(lambda n: tf.nest.flatten(draw(int(n))), [number], [tf.float32] * len(shapes))
        return tf.nest.pack_sequence_as(
            layout, list(map(tf.ensure_shape, tf.nest.flatten(arrays), shapes, strict=True))
        )

    threads = _THREADS_PER_GPU * len(cluster.gpus) or None
    return tf.data.Dataset.counter(start).map(drawn, threads).prefetch(2)


def uses_xla(learner: Learner, cluster: Cluster) -> bool:
    """As `--xla` says. XLA slows convolutions on a CPU, compiles anew for each shape, and cannot span replicas."""
    suits = bool(cluster.gpus) and learner.fixed_shapes and cluster.replicas == 1
    return suits if learner.settings.xla is None else learner.settings.xla


def describe(learner: Learner, cluster: Cluster) -> str:
    """The devices and the arithmetic, for the log."""
    names = collections.Counter(
        tf.config.experimental.get_device_details(gpu).get("device_name") for gpu in cluster.gpus
    )
    devices = ", ".join(f"{count} x {name or 'GPU'}" for name, count in names.items()) or "CPU"
    precision = dtype_policy(learner.settings.precision).removeprefix("mixed_")
    return f"Devices: {devices}. Precision: {precision}{', with XLA' * uses_xla(learner, cluster)}."


def _trace(learner: Learner, cluster: Cluster, spec: Any, phase: Hashable) -> tuple[Callable[..., Any], ...]:
    """What runs before a step's micro-batches, on each one, and after them."""
    strategy, xla = cluster.strategy, uses_xla(learner, cluster)

    def on_batches(batches: tuple[Batch, ...]) -> Losses:
        spread = strategy.experimental_distribute_values_from_function(
            lambda it: batches[it.replica_id_in_sync_group - cluster.local[0]]
        )
        losses = strategy.run(lambda batch: learner.step(batch, phase), (spread,))
        return {name: strategy.reduce("MEAN", loss, None) for name, loss in losses.items()}

    def everywhere(function: Callable[[Any], None]) -> Callable[[], None]:
        return tf.function(lambda: strategy.run(lambda: function(phase)), autograph=False)

    middle = tf.function(on_batches, None if xla else [spec], autograph=False, jit_compile=xla)
    return everywhere(learner.begin_step), middle, everywhere(learner.end_step)


def steps(learner: Learner, cluster: Cluster, first: int = 0) -> Generator[dict[str, float]]:
    """Takes the learner's steps from `first` on, and yields each one's losses averaged over the whole batch."""
    feed = iter(_feed(learner, cluster, first))
    traced = functools.cache(functools.partial(_trace, learner, cluster, feed.element_spec))
    for step in itertools.count(first):
        begin, middle, end = traced(learner.phase(step))
        begin()
        parts = [middle(next(feed)) for _ in range(learner.settings.micro_batches)]
        end()
        yield {name: float(np.mean([part[name] for part in parts])) for name in parts[0]}
