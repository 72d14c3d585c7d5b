"""The training loop: steps, validation, saving and stopping."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import logging
import math
import signal
import time
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from data_prep.command import Progress
from data_prep.errors import InputError
from data_prep.slice_set import SliceSet
from recon_tf import checkpoint
from recon_tf.evaluation import cases, metrics
from recon_tf.trained import wrap
from recon_tf.training.history import History
from recon_tf.training.learner import Batch, Learner, Losses

log = logging.getLogger(__name__)
_SAVE_EVERY_SECONDS = 300
_WARM_UP_STEPS, _DECAY_SHARE = 30, 0.6


@dataclasses.dataclass
class Position:
    """How far a run has come. `history` has one row per validation."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)

    @property
    def best(self) -> dict[str, float]:
        """The row with the lowest validation NMSE."""
        return min(self.history, key=lambda row: row["val_nmse"])


def decay_rate(step: int, progress: float) -> float:
    """Warm-up, a plateau, then a straight line to zero over the last 60% of the schedule."""
    return max(0.0, min(1.0, (step + 1) / _WARM_UP_STEPS, (1 - progress) / _DECAY_SHARE))


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C, so that the loop can stop between two steps."""
    received: list[int] = []
    numbers = (signal.SIGTERM, signal.SIGINT)
    previous = [signal.signal(number, lambda number, _: received.append(number)) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)


class Trainer:
    """Runs a learner in a claimed run folder, from wherever that folder's last run stopped."""

    def __init__(self, learner: Learner, validation: SliceSet, folder: Path, record: dict[str, Any]) -> None:
        self.learner, self.settings, self.folder = learner, learner.settings, folder
        self._validation = validation.spread(self.settings.val_slices)
        self._model = wrap(learner.network, record, frozen=False)
        self._history = History(folder, self.settings.model)
        self._losses: dict[str, list[float]] = collections.defaultdict(list)
        self.position = Position()
        if (folder / checkpoint.STATE).exists():
            self.position = Position(**checkpoint.restore(learner.variables(), folder / checkpoint.STATE))
            log.info("Resuming %s at step %d.", folder, self.position.step)

    def _schedule_share(self) -> float:
        by_steps = self.position.step / (self.settings.epochs * self.learner.steps_per_epoch)
        return max(by_steps, self.position.seconds / 60 / (self.settings.max_minutes or math.inf))

    def _share_done(self) -> float:
        return max(self._schedule_share(), self.position.step / (self.settings.max_steps or math.inf))

    def _out_of_patience(self) -> bool:
        if self.settings.schedule != "paper" or not self.learner.patience or not self.position.history:
            return False
        return self.position.history[-1]["epoch"] - self.position.best["epoch"] >= self.learner.patience

    def _rate_factor(self) -> float:
        if self.settings.schedule == "paper":
            return self.learner.paper_rate(self.position.step)
        return decay_rate(self.position.step, self._schedule_share())

    def _feed(self) -> tf.data.Dataset:
        numbers, first = range(self.settings.batch_size), self.position.step
        spec = {
            name: tf.TensorSpec(array.shape if self.learner.fixed_shapes else (None,) * array.ndim)
            for name, array in self.learner.draw(first, numbers).items()
        }
        drawn = lambda: (self.learner.draw(step, numbers) for step in itertools.count(first))  # noqa: E731
        return tf.data.Dataset.from_generator(drawn, output_signature=spec).prefetch(2)

    def _traced_step(self, spec: Any, phase: Hashable) -> Callable[[Batch], Losses]:
        return tf.function(lambda batch: self.learner.step(batch, phase), [spec], autograph=False)

    def _stop_if_not_finite(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                kept = "the best weights so far are kept" if self.position.history else "no weights were saved"
                raise InputError(
                    f"{name} is {value} at step {self.position.step}; {kept}. "
                    "Train in a new --run_dir with a lower --learning_rate"
                )

    def _save(self) -> None:
        arrays = checkpoint.values(self.learner.variables())
        self._stop_if_not_finite({name: float(np.abs(array).max()) for name, array in arrays.items()})
        checkpoint.save_arrays(self.folder / checkpoint.STATE, arrays, dataclasses.asdict(self.position))

    def _validate(self, interrupted: list[int]) -> None:
        """Scores the validation slices, keeps the weights if they are the best so far, and extends the history."""
        scores = []
        count = len(self._validation)
        for batch in cases.batches(self.learner.validation_case(self._validation, n) for n in range(count)):
            if interrupted:
                return
            for case, image in zip(batch, cases.solve(self._model, batch), strict=True):
                scores.append((metrics.nmse(case.reference, image), metrics.psnr(case.reference, image)))
        nmse, psnr = np.mean(scores, axis=0).tolist()
        self._stop_if_not_finite({"the validation NMSE": nmse})
        step = self.position.step
        row = {"step": step, "epoch": step / self.learner.steps_per_epoch, "minutes": self.position.seconds / 60}
        row |= {"val_nmse": nmse, "val_psnr": psnr}
        row |= {name: float(np.mean(values)) for name, values in self._losses.items()}
        self._losses.clear()
        best = self.folder / checkpoint.BEST
        if not best.exists() or nmse < checkpoint.load_notes(best)["val_nmse"]:
            checkpoint.save_arrays(best, checkpoint.values(checkpoint.named_weights(self.learner.network)), row)
        self.position.history.append(row)
        self._history.add(self.position.history)
        log.info("Epoch %.3g, step %d: validation NMSE %.5f, PSNR %.2f dB", row["epoch"], step, nmse, psnr)

    def _validation_due(self) -> bool:
        step, history = self.position.step, self.position.history
        at_boundary = step % self.learner.steps_per_epoch == 0 or self._share_done() >= 1
        return at_boundary and step > (history[-1]["step"] if history else 0)

    def run(self) -> None:
        """Trains until a limit is reached. On SIGTERM or Ctrl-C, saves and exits."""
        feed = self._feed()
        traced = functools.cache(functools.partial(self._traced_step, feed.element_spec))
        batches, position = iter(feed), self.position
        with (
            _deferred_signals() as received,
            contextlib.closing(Progress("Training", 1, self._share_done())) as progress,
        ):
            saved = clock = time.monotonic()
            while True:
                due = self._validation_due()
                if due:
                    self._validate(received)
                stopping = bool(received)
                if due or stopping or time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                    self._save()
                    saved = time.monotonic()
                if stopping:
                    log.info("Stopped and saved at step %d. The same command resumes.", position.step)
                    raise SystemExit(128 + received[0])
                if self._share_done() >= 1 or self._out_of_patience():
                    return
                self.learner.scale_rates(self._rate_factor())
                losses = {
                    name: float(x) for name, x in traced(self.learner.phase(position.step))(next(batches)).items()
                }
                position.step += 1
                self._stop_if_not_finite({f"the {name} loss": value for name, value in losses.items()})
                for name, value in losses.items():
                    self._losses[name].append(value)
                now = time.monotonic()
                position.seconds, clock = position.seconds + now - clock, now
                progress.show(self._share_done(), f"step {position.step}")
