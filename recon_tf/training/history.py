"""A run's history, one row per validation, as CSV, TensorBoard events and a convergence plot."""

import logging
from pathlib import Path

import tensorflow as tf

from data_prep import files
from recon_tf.evaluation import figures, tables
from recon_tf.runs.checkpoint import HISTORY
from recon_tf.training.run_folder import EVENTS, PLOT

log = logging.getLogger(__name__)


class History:
    """Writes the three views of a run's rows."""

    def __init__(self, folder: Path, model: str) -> None:
        self._folder, self._model = folder, model
        self._events = tf.summary.create_file_writer(str(folder / EVENTS))

    def add(self, row: dict[str, float]) -> None:
        """Records a new row as events."""
        with self._events.as_default(step=int(row["step"])):
            for name, value in row.items():
                tf.summary.scalar(name, value)
        self._events.flush()

    def write(self, rows: list[dict[str, float]]) -> None:
        """Writes the table and the plot. Windows cannot replace a file that is open; the state has every row."""
        views = {HISTORY: tables.as_csv(rows).encode(), PLOT: figures.convergence({self._model: rows})}
        for name, content in views.items():
            try:
                files.write_bytes(self._folder / name, content)
            except PermissionError:
                log.warning("%s cannot be replaced. If it is open, close it, and it catches up.", self._folder / name)
