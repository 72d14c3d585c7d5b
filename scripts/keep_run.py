"""Copies a run's flags, history and scores into benchmarks/records, and on request ships its weights."""

import dataclasses
import functools
import shutil
from pathlib import Path

import numpy as np

from data_prep import command, files, flagfiles
from data_prep.command import option
from data_prep.errors import InputError
from recon_tf.evaluation.report import SUMMARY
from recon_tf.runs import checkpoint
from recon_tf.runs.record import RunRecord, read_record
from recon_tf.training.run_folder import FLAGFILE

RECORDS = Path(__file__).parents[1] / "benchmarks" / "records"


@dataclasses.dataclass(frozen=True)
class Options:
    """Which run, and under what names."""

    run_dir: Path = option("The run. Its folder's name becomes the record's.")
    ship_as: str | None = option(
        "Also put the best weights, with half-precision kernels, in checkpoints/pretrained.", None
    )


def _portable(name: str, value: object) -> object:
    """Folders by their last name only: prepared data under `prepared/`, runs under `checkpoints/`."""
    parents = {"data_dir": "prepared", "run_dir": "checkpoints", "init_from": "checkpoints"}
    return f"{parents[name]}/{Path(str(value)).name}" if name in parents and value and "/" in str(value) else value


def read_flags(folder: Path) -> dict[str, str]:
    """The flags of a run or of its record."""
    return dict(line.removeprefix("--").split("=", 1) for line in (folder / FLAGFILE).read_text().splitlines())


def _with_shipped_people(record: RunRecord) -> RunRecord:
    """The shipped models learn from the same people, whose other scans and labels their records already list."""
    shipped = [read_record(checkpoint.PRETRAINED / name) for name in checkpoint.shipped_models()]
    if not record.seen_people and set(record.seen_scans).difference(*(one.seen_scans for one in shipped)):
        raise InputError("the run does not list its people; repeat its train command once, which adds them")
    return functools.reduce(RunRecord.after, shipped, record)


def _ship(run: Path, folder: Path) -> None:
    record = _with_shipped_people(read_record(run))
    settings = {name: _portable(name, value) for name, value in record.settings.items()}
    with checkpoint.open_arrays(run / checkpoint.BEST) as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    halved = {name: array.astype(np.float16) if name.endswith("kernel") else array for name, array in arrays.items()}
    checkpoint.save_arrays(folder / checkpoint.BEST, halved, checkpoint.load_notes(run / checkpoint.BEST))
    dataclasses.replace(record, settings=settings).write(folder)
    if record.mask:
        shutil.copy(run / checkpoint.MASK, folder)


def main(flags: dict) -> None:
    """Keeps one run."""
    options = Options(**flags)
    run, record = options.run_dir, RECORDS / options.run_dir.name
    portable = {name: _portable(name, value) for name, value in read_flags(run).items()}
    files.write_text(record / FLAGFILE, flagfiles.format_flags(portable))
    for name in (checkpoint.HISTORY, SUMMARY):
        if (run / name).exists():
            shutil.copy(run / name, record)
    if options.ship_as:
        _ship(run, checkpoint.PRETRAINED / options.ship_as)


if __name__ == "__main__":
    command.run(__doc__, main, Options)
