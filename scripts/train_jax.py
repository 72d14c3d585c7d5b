"""Trains a cascade further with JAX, for a machine that has a GPU but no TensorFlow. Set KERAS_BACKEND=jax.

The network, batches, loss, optimiser and schedule are those of recon_tf.train. The result is a run folder that
every command loads, but that cannot be resumed.
"""

import collections
import dataclasses
import itertools
import logging
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path
from typing import Any

import jax
import keras
import numpy as np
import safetensors.numpy

from data_prep import command, files
from data_prep.command import option
from data_prep.dataset import Dataset, open_dataset
from data_prep.mask_source import MaskSource
from recon_tf import checkpoint
from recon_tf.cascade import task
from recon_tf.cascade.network import Cascade
from recon_tf.evaluation import cases, metrics, tables
from recon_tf.reconstructor import as_pairs
from recon_tf.training.settings import Settings, decay_rate

log = logging.getLogger(__name__)
Batch = dict[str, Any]
_VALIDATIONS, _STEPS_WITH_EVERY_SHAPE = 12, 400


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of recon_tf.train that apply here."""

    data_dir: Path = option("The output of prepare, from magnitude images.")
    run_dir: Path = option("A new folder for the run.")
    init_from: str = option("The run or shipped cascade to start from.", "cascade")
    max_minutes: float = option("Length of the schedule, without compiling.", 20, least=0.01)
    batch_size: int = option("Strips per step.", 32, least=1)
    strip_rows: int = option("Rows of a strip.", 64, least=1)
    learning_rate: float = option("Peak learning rate.", 1.5e-3, least=0)
    val_slices: int = option("Validate on this many slices.", 48, least=1)
    precision: str = option("Of the network's arithmetic.", "bfloat16", choices=("float32", "bfloat16"))
    seed: int = option("Seed of the batches.", 0, least=0)


def _simulate(source: task.Task, steps: Any, ready: Any, folder: str) -> None:
    """One process that draws batches. They travel as files, since a pipe is slower than the GPU."""
    for step in iter(steps.get, None):
        path = os.path.join(folder, str(step))
        safetensors.numpy.save_file(source.draw(step, range(source.settings.batch_size)), path)
        ready.put(path)


def _batches(source: task.Task, folder: str) -> Iterator[Batch]:
    """Starts a process on each spare core. Call it before JAX computes anything, since it forks."""
    context, count = multiprocessing.get_context("fork"), max(1, len(os.sched_getaffinity(0)) - 2)
    steps, ready, threads = context.Queue(), context.Queue(), futures.ThreadPoolExecutor(3)
    for _ in range(count):
        context.Process(target=_simulate, args=(source, steps, ready, folder), daemon=True).start()

    def fetch() -> Batch:
        batch = jax.device_put(safetensors.numpy.load_file(path := ready.get()))
        os.remove(path)
        return batch

    def in_turn() -> Iterator[Batch]:
        coming: collections.deque[futures.Future] = collections.deque()
        for step in itertools.count():
            steps.put(step)
            coming.append(threads.submit(fetch))
            if len(coming) > 4 * count:
                yield coming.popleft().result()

    return in_turn()


class _Stepper:
    """A network's weights and optimiser as JAX arrays, with one compiled gradient for each shape of batch."""

    def __init__(self, network: Cascade, learning_rate: float) -> None:
        self.network, self._optimizer = network, task.make_optimizer(learning_rate)
        self._optimizer.build(network.trainable_variables)
        self.weights = jax.device_put([variable.numpy() for variable in network.trainable_variables])
        self._state = [variable.value for variable in self._optimizer.variables]
        self._rate_place = [variable.name for variable in self._optimizer.variables].index("learning_rate")
        self._gradient = jax.jit(jax.value_and_grad(lambda w, batch: task.log_error(self._call(w, batch), batch)))
        self._apply, self._infer = jax.jit(self._optimizer.stateless_apply), jax.jit(self._call)

    def _call(self, weights: list[Any], batch: Batch) -> Any:
        return self.network.stateless_call(weights, [], batch["kspace"], batch["mask"], training=True)[0]

    def compile(self, batches: Iterator[Batch], validation: list[cases.Case]) -> None:
        """Compiles for every shape side by side. Tracing stays in this thread, as Keras needs."""
        drawn = {batch["kspace"].shape: batch for batch in itertools.islice(batches, _STEPS_WITH_EVERY_SHAPE)}
        tests = {case.kspace.shape: _inputs(case) for case in validation}
        with futures.ThreadPoolExecutor() as threads:
            jobs = [threads.submit(self._apply.lower(self._state, self.weights, self.weights).compile)]
            for function, inputs in ((self._gradient, drawn), (self._infer, tests)):
                jobs += [threads.submit(function.lower(self.weights, one).compile) for one in inputs.values()]
        for job in jobs:
            job.result()

    def step(self, batch: Batch, rate: float) -> Any:
        """One update. Returns the loss without waiting for it."""
        loss, gradients = self._gradient(self.weights, batch)
        self._state[self._rate_place] = jax.device_put(np.float32(rate))
        self.weights, self._state = self._apply(self._state, gradients, self.weights)
        return loss

    def score(self, validation: list[cases.Case]) -> dict[str, float]:
        """The mean NMSE and PSNR."""
        images = (np.maximum(self._infer(self.weights, _inputs(case)), 0)[0, ..., 0] for case in validation)
        pairs = [(case.reference, image) for case, image in zip(validation, images, strict=True)]
        return {f"val_{f.__name__}": float(np.mean([f(*pair) for pair in pairs])) for f in (metrics.nmse, metrics.psnr)}

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights by name."""
        return dict(zip(checkpoint.named_weights(self.network), map(np.asarray, self.weights), strict=True))


def _inputs(case: cases.Case) -> Batch:
    return {"kspace": as_pairs(case.kspace[None]), "mask": case.mask[None, None].astype(np.float32)}


def _write_record(start: dict[str, Any], options: Options, dataset: Dataset) -> None:
    flags = {name: str(value) if isinstance(value, Path) else value for name, value in vars(options).items()}
    record = start | {"settings": flags, "mask": None, "slicing": dataclasses.asdict(dataset.slicing)}
    record |= {"data_fingerprint": dataset.fingerprint, "seen_scans": sorted({*start["seen_scans"], *dataset.seen})}
    record["versions"] = {library.__name__: library.__version__ for library in (jax, keras, np)}
    files.write_json(options.run_dir / checkpoint.RECORD, record)
    files.write_text(options.run_dir / checkpoint.FLAGFILE, command.format_flags(flags))


def _train(stepper: _Stepper, batches: Iterator[Batch], validation: list[cases.Case], options: Options) -> None:
    history: list[dict[str, float]] = []
    step, began = 0, time.monotonic()
    for turn in range(1, _VALIDATIONS + 1):
        losses = []
        while (share := (time.monotonic() - began) / 60 / options.max_minutes) < turn / _VALIDATIONS or not losses:
            losses.append(stepper.step(next(batches), options.learning_rate * decay_rate(step, share)))
            step += 1
        row = {"step": step, "minutes": share * options.max_minutes, **stepper.score(validation)}
        history.append(row | {"log_error": float(np.mean(jax.device_get(losses)))})
        if row["val_nmse"] <= min(earlier["val_nmse"] for earlier in history):
            checkpoint.save_arrays(options.run_dir / checkpoint.BEST, stepper.arrays(), history[-1])
        files.write_text(options.run_dir / checkpoint.HISTORY, tables.as_csv(history))
        log.info("%s", history[-1])


def main(flags: dict) -> None:
    """Trains for --max_minutes, and keeps the weights with the best validation NMSE."""
    options = Options(**flags)
    files.check_free(options.run_dir)
    first, dataset = checkpoint.find_model(options.init_from), open_dataset(options.data_dir, ("train", "val"))
    start = checkpoint.read_record(first)
    settings = Settings(**vars(options), model=start["model"], epochs=1, schedule="decay")
    source = task.Task(settings, dataset.splits["train"], MaskSource(), start["real_images"])
    held = dataset.splits["val"].spread(options.val_slices)
    validation = [source.validation_case(held, index) for index in range(len(held))]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        batches = _batches(source, folder)
        keras.config.set_dtype_policy("mixed_bfloat16" if options.precision == "bfloat16" else "float32")
        network = Cascade(**start["network"])
        with jax.default_device(jax.devices("cpu")[0]):  # an eager call makes the weights, and is quicker there
            network(*_inputs(validation[0]).values())
        checkpoint.restore(checkpoint.named_weights(network), first / checkpoint.BEST)
        stepper = _Stepper(network, options.learning_rate)
        stepper.compile(batches, validation)
        log.info("At the start: %s", stepper.score(validation))
        _write_record(start, options, dataset)
        _train(stepper, batches, validation, options)


if __name__ == "__main__":
    command.run(__doc__, main, Options)
