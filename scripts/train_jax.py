"""Trains a cascade further with JAX, for a machine that has a GPU but no TensorFlow. Set KERAS_BACKEND=jax.

The network, simulator, loss, optimiser and schedule are those of recon_tf.train.
"""

import dataclasses
import functools
import logging
import multiprocessing
import os
import tempfile
import time
from concurrent import futures
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np
from jax import numpy as jnp

from data_prep import command, files, flagfiles, people
from data_prep.command import option
from data_prep.dataset import Dataset, open_dataset
from recon_tf.cascade import objective
from recon_tf.cascade.fields import choose
from recon_tf.cascade.network import Cascade
from recon_tf.methods.base import zero_filled
from recon_tf.runs import checkpoint
from recon_tf.runs.record import RunRecord, read_record
from recon_tf.training.run_folder import FLAGFILE
from recon_tf.training.settings import decay_rate
from scripts import jax_batches, jax_runs
from scripts.jax_batches import Batch, Kind

log = logging.getLogger(__name__)
_VALIDATIONS, _MOST_GROWTH = 8, 2.0


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of recon_tf.train that apply here."""

    data_dir: Path = option("The output of prepare, from magnitude images.")
    run_dir: Path = option("A new folder for the run.")
    init_from: str = option("The run or shipped cascade to start from.", "cascade")
    max_minutes: float = option("Training time, from the first step.", 20, least=0.01)
    batch_size: int = option("One-coil slices per step; other shapes get about as much work.", 16, least=1)
    learning_rate: float = option("Peak learning rate.", 2e-3, least=0)
    precision: str = option("Of the convolutions.", "bfloat16", choices=("float32", "bfloat16"))
    workers: int = option("Processes that simulate scans.", 14, least=1)
    seed: int = option("Seed of the batches.", 0, least=0)


@dataclasses.dataclass(frozen=True)
class Job:
    """What the main process and the workers, which are forked from it, share."""

    options: Options
    start: RunRecord
    dataset: Dataset
    scratch: str

    @functools.cached_property
    def network(self) -> Cascade:
        """With the starting weights."""
        network = Cascade(**self.start.network)
        weights = checkpoint.find_model(self.options.init_from) / checkpoint.BEST
        checkpoint.restore(checkpoint.named_weights(network), weights)
        return network

    def draw(self, split: str, kind: Kind, *seed: int) -> Batch:
        """A batch from one split."""
        return jax_batches.draw(self.dataset.splits[split], kind, self.start.real_images, self.options.batch_size, seed)


_job: Job


def _start_worker(job: Job) -> None:
    global _job
    _job = job
    os.nice(5)
    jax.config.update("jax_platforms", "cpu")


def _simulate(kind: Kind, number: int) -> str:
    return jax_batches.to_file(_job.draw("train", kind, _job.options.seed, number), _job.scratch)


def _trace(kind: Kind, platform: str) -> tuple[bytes, Batch]:
    """The loss, images and gradient as a serialised function, and a validation batch of its shape."""
    variables, batch = _job.network.trainable_variables, _job.draw("val", kind, *kind)

    def loss(weights: list[Any], batch: Batch) -> tuple[Any, Any]:
        with keras.StatelessScope(list(zip(variables, weights, strict=True))):
            losses, images = objective.losses(_job.network, batch, kind.trajectory)
        return jnp.mean(sum(losses.values())), images

    function = jax.export.export(jax.jit(jax.value_and_grad(loss, has_aux=True)), platforms=[platform])
    return function([variable.value for variable in variables], batch).serialize(), batch


class _Stepper:
    """A network's weights and optimiser as JAX arrays, with a gradient for each kind of batch once it is compiled."""

    def __init__(self, job: Job) -> None:
        with jax.default_device(jax.devices("cpu")[0]):  # making the variables is quicker there
            network, self._optimizer = job.network, objective.make_optimizer(0.0)
            self._optimizer.build(network.trainable_variables)
        self._names = list(checkpoint.named_weights(network))
        self._weights = [variable.numpy() for variable in network.trainable_variables]
        self._state: Any = [variable.numpy() for variable in self._optimizer.variables], np.float32(np.inf)
        self._apply = jax.jit(self._update).lower(self._weights, self._state, self._weights, np.float32(0)).compile()

    def _update(self, weights: Any, state: Any, gradients: Any, rate: Any) -> Any:
        """A gradient is held to twice the usual norm, and one that is not finite counts as zero."""
        slots, usual = state
        norm = jnp.sqrt(sum(jnp.sum(jnp.square(one)) for one in gradients))
        held = jnp.fmin(norm, _MOST_GROWTH * usual)
        gradients = [jnp.where(jnp.isfinite(norm), one * held / norm, 0) for one in gradients]
        named = zip(self._optimizer.variables, slots, strict=True)
        slots = [rate if variable.name == "learning_rate" else slot for variable, slot in named]
        weights, slots = self._optimizer.stateless_apply(slots, gradients, weights)
        return weights, (slots, jnp.where(jnp.isinf(usual), held, 0.98 * usual + 0.02 * held))

    def step(self, gradient: Any, batch: Batch, rate: float) -> Any:
        """One update. Returns the loss without waiting for it."""
        (loss, _), gradients = gradient(self._weights, batch)
        self._weights, self._state = self._apply(self._weights, self._state, gradients, np.float32(rate))
        return loss

    def score(self, compiled: list[tuple[Any, Batch]]) -> dict[str, float]:
        """The mean NMSE and PSNR of the validation batches."""
        pairs = []
        for gradient, batch in compiled:
            (_, images), _ = gradient(self._weights, batch)
            references = zero_filled(batch["kspace"].view(np.complex64)[..., 0])
            pairs += zip(references, np.asarray(images)[:, 0], strict=True)
        return jax_runs.scores(pairs)

    def weights(self) -> dict[str, Any]:
        """The weights by name."""
        return dict(zip(self._names, self._weights, strict=True))


def _compile(traced: Any) -> tuple[Any, Batch]:
    serialised, batch = traced.get()
    function = jax.export.deserialize(serialised)
    inputs, _ = jax.tree.unflatten(function.in_tree, function.in_avals)
    compiled = jax.jit(function.call).lower(*inputs).compile()
    log.info("Compiled %s.", batch["kspace"].shape)
    return compiled, batch


def _write_record(job: Job) -> None:
    flags = {name: str(value) if isinstance(value, Path) else value for name, value in vars(job.options).items()}
    dataclasses.replace(
        job.start,
        settings=flags,
        mask=None,
        slicing=dataclasses.asdict(job.dataset.slicing),
        data_fingerprint=job.dataset.fingerprint,
        seen_scans=[entry.digest for entry in job.dataset.entries],
        seen_people=people.remembered(job.dataset.entries, job.dataset.entries),
        versions={library.__name__: library.__version__ for library in (jax, keras, np)},
    ).after(job.start).write(job.options.run_dir)
    files.write_text(job.options.run_dir / FLAGFILE, flagfiles.format_flags(flags))


def _train(job: Job, shelf: jax_batches.Shelf, compiling: dict[Kind, futures.Future]) -> None:
    """Starts with the first kind of batch that is ready. Validation waits for all of them."""
    stepper, chances, options = _Stepper(job), jax_batches.kinds(job.start.real_images), job.options
    rng, history, step = np.random.default_rng(options.seed), list[dict[str, float]](), 0
    while not any(compiling[kind].done() and shelf.batches[kind] for kind in chances):
        time.sleep(0.1)
    began = time.monotonic()
    for turn in range(1, _VALIDATIONS + 1):
        losses = []
        while (share := (time.monotonic() - began) / 60 / options.max_minutes) < turn / _VALIDATIONS:
            kind = choose(chances, rng)
            if compiling[kind].done() and (batches := shelf.batches[kind]):
                rate = options.learning_rate * decay_rate(step, share)
                losses.append(stepper.step(compiling[kind].result()[0], batches[rng.integers(len(batches))], rate))
                step += 1
        if turn == _VALIDATIONS or all(one.done() for one in compiling.values()):
            row = {"step": step, "minutes": (time.monotonic() - began) / 60, "batches_simulated": shelf.drawn}
            row |= {"loss": float(np.mean(jax.device_get(losses)))}
            history.append(row | stepper.score([one.result() for one in compiling.values()]))
            jax_runs.keep(options.run_dir, history, stepper.weights())


def main(flags: dict) -> None:
    """Trains for --max_minutes, and keeps the weights with the best validation PSNR."""
    options = Options(**flags)
    start = read_record(checkpoint.find_model(options.init_from))
    jax_runs.start(options.run_dir, options.precision)
    with tempfile.TemporaryDirectory() as scratch:
        job, chances = (
            Job(options, start, open_dataset(options.data_dir, ("train", "val")), scratch),
            jax_batches.kinds(start.real_images),
        )
        _write_record(job)
        with (
            multiprocessing.get_context("fork").Pool(options.workers, _start_worker, (job,)) as workers,
            futures.ThreadPoolExecutor(len(chances) + options.workers) as threads,
        ):
            platform, shelf = jax.export.default_export_platform(), jax_batches.Shelf(workers, _simulate, chances)
            traced = {kind: workers.apply_async(_trace, (kind, platform)) for kind in chances}
            compiling = {kind: threads.submit(_compile, traced[kind]) for kind in chances}
            filling = [threads.submit(shelf.fill, jax.device_put) for _ in range(options.workers)]
            try:
                _train(job, shelf, compiling)
            finally:
                shelf.closed.set()
            for one in filling:
                one.result()


if __name__ == "__main__":
    command.run(__doc__, main, Options)
