"""The devices and processes that train one run together."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from data_prep.errors import InputError

_LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


class Cluster:
    """A `tf.distribute` strategy, and this process's place among its workers."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy, self.replicas = strategy, strategy.num_replicas_in_sync
        numbered = strategy.experimental_distribute_values_from_function(lambda it: it.replica_id_in_sync_group)
        #: The numbers of this worker's replicas.
        self.local = [int(number) for number in strategy.experimental_local_results(numbered)]
        self.workers, self.worker = self.replicas // len(self.local), self.local[0] // len(self.local)
        self.chief = self.worker == 0
        #: This worker's GPUs.
        self.gpus = tf.config.get_visible_devices("GPU")
        self._summed = tf.function(
            lambda values: strategy.reduce("SUM", strategy.run(tf.identity, (values,)), None), autograph=False
        )

    def total(self, *values: float) -> list[float]:
        """The sum of each value over the workers, which must all call this at the same point."""
        if self.workers == 1:
            return list(values)
        return (self._summed(np.array(values, np.float64)).numpy() / len(self.local)).tolist()

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Reports a lost worker, or a device that is out of memory, as one line."""
        try:
            yield
        except tf.errors.ResourceExhaustedError as error:
            raise InputError("out of memory; add --recompute, or split the batch with --micro_batches") from error
        except _LOST as error:
            if self.workers == 1:
                raise
            raise InputError("lost contact with another worker; the same command resumes the run") from error


def _configured_workers() -> int:
    """How many processes TF_CONFIG, or else Slurm's job step, lists."""
    if "TF_CONFIG" not in os.environ:
        return int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        if config.get("cluster"):
            _ = config["cluster"][config["task"]["type"]][config["task"]["index"]]
        return sum(len(hosts) for hosts in config.get("cluster", {}).values())
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"TF_CONFIG must be JSON with a cluster and this process's task in it ({error!r})") from error


def _own_gpus(tasks: int) -> list[tf.config.PhysicalDevice]:
    """This task's share of the GPUs of a node that runs `tasks`, unless Slurm has already shared them out."""
    gpus = tf.config.list_physical_devices("GPU")
    if "SLURM_GPUS_PER_TASK" in os.environ or len(gpus) < max(tasks, int(os.environ.get("SLURM_GPUS_ON_NODE", "0"))):
        return gpus
    return gpus[int(os.environ["SLURM_LOCALID"]) :: tasks][: len(gpus) // tasks]


def _slurm_cluster() -> tf.distribute.cluster_resolver.ClusterResolver:
    """The tasks of this job step. TensorFlow's own resolver needs GPUs, and sorts node10 before node9."""
    # Not public, so it is imported only where Slurm needs it.
    from tensorflow.python.distribute.cluster_resolver import slurm_cluster_resolver as slurm

    hosts = slurm.expand_hostlist(os.environ["SLURM_STEP_NODELIST"])
    counts = slurm.expand_tasks_per_node(os.environ["SLURM_STEP_TASKS_PER_NODE"])
    first_port = 20_000 + int(os.environ["SLURM_JOB_ID"]) % 700 * 16  # so that two jobs can share a node
    workers = [f"{host}:{first_port + n}" for host, count in zip(hosts, counts, strict=True) for n in range(count)]
    tasks_beside = [count for count in counts for _ in range(count)]
    gpus = _own_gpus(tasks_beside[int(os.environ["SLURM_PROCID"])])
    tf.config.set_visible_devices(gpus, "GPU")
    return tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": workers}),
        task_type="worker",
        task_id=int(os.environ["SLURM_PROCID"]),
        num_accelerators={"GPU": len(gpus)},
    )


def _multi_worker() -> tf.distribute.Strategy:
    if _configured_workers() < 2:
        raise InputError("--strategy multi_worker needs two or more workers: set TF_CONFIG, or start them with srun")
    return tf.distribute.MultiWorkerMirroredStrategy(None if "TF_CONFIG" in os.environ else _slurm_cluster())


@functools.cache
def join(kind: str) -> Cluster:
    """The cluster for `--strategy`. A process with other workers must call this before TensorFlow computes anything."""
    if kind == "multi_worker" or (kind == "auto" and _configured_workers() > 1):
        return Cluster(_multi_worker())
    gpus = tf.config.list_logical_devices("GPU")
    if kind == "mirrored" or len(gpus) > 1:
        return Cluster(tf.distribute.MirroredStrategy(gpus or tf.config.list_logical_devices("CPU")))
    return Cluster(tf.distribute.get_strategy())


def dtype_policy(precision: str) -> str:
    """The Keras policy for `--precision`. "auto" is bfloat16 on GPUs that have it, and otherwise float32."""
    if precision == "auto":
        details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        oldest = min((one.get("compute_capability", (0, 0)) for one in details), default=(0, 0))
        precision = "bfloat16" if oldest >= (8, 0) else "float32"
    return precision if precision == "float32" else f"mixed_{precision}"
