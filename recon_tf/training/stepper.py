"""A learner's train step as traced functions, fed by `tf.data` and spread over replicas and micro-batches."""

import functools
import itertools
from collections.abc import Callable, Generator, Hashable, Iterator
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


def _draws(learner: Learner, cluster: Cluster, first: int) -> Iterator[tuple[dict[str, np.ndarray], ...]]:
    """For each micro-batch of each step, the examples of this worker's replicas."""
    parts = learner.settings.micro_batches
    size = learner.settings.batch_size // parts // cluster.replicas
    for step in itertools.count(first):
        for part in range(parts):
            starts = ((part * cluster.replicas + replica) * size for replica in cluster.local)
            yield tuple(learner.draw(step, range(start, start + size)) for start in starts)


def _trace(learner: Learner, cluster: Cluster, spec: Any, phase: Hashable) -> tuple[Callable[..., Any], ...]:
    """What runs before a step's micro-batches, on each one, and after them."""
    strategy, xla = cluster.strategy, learner.settings.xla
    if xla is None:  # XLA slows convolutions on a CPU, compiles anew for each shape, and cannot span replicas
        xla = bool(tf.config.list_logical_devices("GPU")) and learner.fixed_shapes and cluster.replicas == 1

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
    draws = functools.partial(_draws, learner, cluster, first)
    spec = tf.nest.map_structure(
        lambda array: tf.TensorSpec(array.shape if learner.fixed_shapes else (None,) * array.ndim), next(draws())
    )
    feed = iter(tf.data.Dataset.from_generator(draws, output_signature=spec).prefetch(2))
    traced = functools.cache(functools.partial(_trace, learner, cluster, spec))
    for step in itertools.count(first):
        begin, middle, end = traced(learner.phase(step))
        begin()
        parts = [middle(next(feed)) for _ in range(learner.settings.micro_batches)]
        end()
        yield {name: float(np.mean([part[name] for part in parts])) for name in parts[0]}
