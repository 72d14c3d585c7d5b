"""Cuts a folder of scans into slices and splits them by person, once, for --data_dir to stream from."""

import dataclasses
import logging
from pathlib import Path

from data_prep import command, people
from data_prep.command import option
from data_prep.dataset import prepare_dataset
from data_prep.readers import ReadOptions
from data_prep.slicing import Slicing

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Paths:
    """What to read and where to write."""

    input: Path = option("A folder of scans, or one with train/, val/ and test/.")
    output: Path = option("The folder for the slices.")
    overwrite: bool = option("Replace slices that were prepared from other scans or flags.", False)


def main(paths: dict, slicing: dict, reading: dict) -> None:
    """Prepares the data and lists its splits."""
    where = Paths(**paths)
    dataset = prepare_dataset(where.input, where.output, Slicing(**slicing), ReadOptions(**reading), where.overwrite)
    for name, split in dataset.splits.items():
        log.info("%s: %s", name, split)
    log.info("Wrote %s", where.output)
    people.write_key(where.output, dataset.entries)


FLAGS = (Paths, Slicing, ReadOptions)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
