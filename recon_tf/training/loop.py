"""The training loop: steps, validation, saving and stopping."""

import collections
import contextlib
import dataclasses
import logging
import math
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from data_prep.command import Progress
from data_prep.errors import InputError
from data_prep.slice_set import SliceSet
from recon_tf.evaluation import cases, metrics, withheld
from recon_tf.registry import wrap
from recon_tf.runs import checkpoint
from recon_tf.runs.record import RunRecord
from recon_tf.training.cluster import Cluster
from recon_tf.training.history import History
from recon_tf.training.learner import Learner
from recon_tf.training.settings import decay_rate
from recon_tf.training.stepper import steps

log = logging.getLogger(__name__)
_SAVE_EVERY_SECONDS = 300
_CLEAR_GAIN_DB = 0.1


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
    """Runs a learner in a claimed run folder, from wherever that folder's last run stopped.

    Every worker takes the same decisions, from shared scores, signals and time. Only the chief writes.
    """

    def __init__(
        self, learner: Learner, validation: SliceSet, folder: Path, record: RunRecord, cluster: Cluster
    ) -> None:
        self.learner, self.settings, self.folder, self._cluster = learner, learner.settings, folder, cluster
        self._validation = validation.spread(self.settings.val_slices)
        self._model = wrap(learner.network, record, training=True)
        self._history = History(folder, self.settings.model) if cluster.chief else None
        self._losses: dict[str, list[float]] = collections.defaultdict(list)
        self.position = Position()
        if (folder / checkpoint.STATE).exists():
            self.position = Position(**checkpoint.restore(learner.variables(), folder / checkpoint.STATE))
            log.info("Resuming %s at step %d.", folder, self.position.step)
        if self.position.history and not (folder / checkpoint.BEST).exists():
            lost = self.position.best["step"]
            log.warning("%s (step %d) is missing; the latest weights take its place.", folder / checkpoint.BEST, lost)
        step, squares = cluster.total(self.position.step, self.position.step**2)
        if step**2 != squares * cluster.workers:
            raise InputError(f"the workers see different states in {folder}; it must be on a shared file system")

    def _schedule_share(self) -> float:
        by_steps = self.position.step / ((self.settings.epochs or math.inf) * self.learner.steps_per_epoch)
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
        if self._cluster.chief:
            checkpoint.save_arrays(self.folder / checkpoint.STATE, arrays, dataclasses.asdict(self.position))

    def _score(self, interrupted: list[int]) -> tuple[float, float] | None:
        """The validation NMSE and PSNR, to which each worker adds its share of the slices. None if interrupted."""
        sums, count = np.zeros(3), len(self._validation)
        share = range(self._cluster.worker, count, self._cluster.workers)
        references = [n for n in share if not self._validation.undersampled(n)]
        for n in share:
            if self._validation.undersampled(n) and not interrupted:
                sums += (1, *withheld.scores(self._model, self._validation, n))
        for batch in cases.batches(self.learner.validation_case(self._validation, n) for n in references):
            if interrupted:
                break
            for case, image in zip(batch, cases.solve(self._model, batch), strict=True):
                sums += (1, metrics.nmse(case.reference, image), metrics.psnr(case.reference, image))
        scored, nmse, psnr = self._cluster.total(*sums.tolist())
        return (nmse / count, psnr / count) if scored == count else None

    def _score_format_1(self, interrupted: list[int]) -> None:
        """Best weights of format 1 were validated on other cases, so later ones need a new score to beat."""
        best, weights = self.folder / checkpoint.BEST, checkpoint.named_weights(self.learner.network)
        if not best.exists() or checkpoint.has_checksum(best):
            return
        latest, notes = checkpoint.values(weights), checkpoint.restore(weights, best)
        if (scores := self._score(interrupted)) and self._cluster.chief:
            notes["val_nmse"], notes["val_psnr"] = scores
            checkpoint.save_arrays(best, checkpoint.values(weights), notes)
        for name, variable in weights.items():
            variable.assign(latest[name])

    def _record(self, nmse: float, psnr: float) -> None:
        """Extends the history."""
        self._stop_if_not_finite({"the validation NMSE": nmse})
        step = self.position.step
        row = {"step": step, "epoch": step / self.learner.steps_per_epoch, "minutes": self.position.seconds / 60}
        row |= {"val_nmse": nmse, "val_psnr": psnr}
        row |= {name: float(np.mean(values)) for name, values in self._losses.items()}
        self._losses.clear()
        self.position.history.append(row)
        if self._history:
            self._history.add(row)
            log.info("Epoch %.3g, step %d: validation NMSE %.5f, PSNR %.2f dB", row["epoch"], step, nmse, psnr)

    def _to_beat(self, best: dict[str, float]) -> float:
        """Withheld samples only stand in for the missing ones, so a narrow win does not replace starting weights."""
        narrow = not best["step"] and any(entry.sampling for entry in self._validation.entries)
        return best["val_nmse"] * 10 ** (-_CLEAR_GAIN_DB / 10 * narrow)

    def _publish(self) -> None:
        """Keeps weights that have just scored best, and writes the history. Neither is ever ahead of the state."""
        rows, best = self.position.history, self.folder / checkpoint.BEST
        if not self._history or not rows or rows[-1]["step"] != self.position.step:
            return
        if not best.exists() or rows[-1]["val_nmse"] < self._to_beat(checkpoint.load_notes(best)):
            checkpoint.save_arrays(best, checkpoint.values(checkpoint.named_weights(self.learner.network)), rows[-1])
        self._history.write(rows)

    def _validation_due(self) -> bool:
        step, history = self.position.step, self.position.history
        at_boundary = step % self.learner.steps_per_epoch == 0 or self._share_done() >= 1
        return at_boundary and (step > history[-1]["step"] if history else step > 0 or bool(self.settings.init_from))

    def _step(self, upcoming: Iterator[dict[str, float]]) -> None:
        self.learner.scale_rates(self._rate_factor())
        losses = next(upcoming)
        self.position.step += 1
        self._stop_if_not_finite({f"the {name} loss": value for name, value in losses.items()})
        for name, value in losses.items():
            self._losses[name].append(value)

    def run(self) -> None:
        """Trains until a limit is reached. On SIGTERM or Ctrl-C, saves and exits."""
        position, cluster = self.position, self._cluster
        with (
            _deferred_signals() as received,
            contextlib.closing(steps(self.learner, cluster, position.step)) as upcoming,
            contextlib.closing(Progress("Training", 1, self._share_done())) as progress,
        ):
            self._publish()
            if self._share_done() < 1:
                self._score_format_1(received)
            saved, clock = position.seconds, time.monotonic()
            while True:
                now = time.monotonic()
                seconds, signals = cluster.total(now - clock, len(received))
                position.seconds, clock = position.seconds + seconds / cluster.workers, now
                progress.show(self._share_done(), f"step {position.step}")
                if due := self._validation_due():
                    if position.step:
                        self.learner.settle()
                    if scores := self._score(received):
                        self._record(*scores)
                    else:
                        signals = 1
                if due or signals or position.seconds - saved > _SAVE_EVERY_SECONDS:
                    self._save()
                    self._publish()
                    saved = position.seconds
                if not position.step:
                    clock = time.monotonic()  # scoring the starting weights is no part of the training time
                    progress.restart()
                if signals:
                    log.info("Stopped and saved at step %d. The same command resumes.", position.step)
                    raise SystemExit(128 + (received[0] if received else signal.SIGTERM))
                if position.step and (self._share_done() >= 1 or self._out_of_patience()):
                    return
                self._step(upcoming)
