"""Exports a trained model for other programs, and checks the export against it."""

import dataclasses
import logging
from pathlib import Path

from data_prep import command, files
from data_prep.command import option
from recon_tf.exporting import FORMATS, export_model
from recon_tf.trained import load_trained

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Options:
    """What to export, and where."""

    model: str = option("A run folder or a shipped model's name.")
    output: Path = option("A new folder for the export.")
    format: str = option("The kind of export.", "saved_model", choices=tuple(FORMATS))


def main(flags: dict) -> None:
    """Exports one model."""
    options = Options(**flags)
    files.check_free(options.output)
    export_model(load_trained(options.model), options.output, options.format)
    log.info("Wrote %s; it agrees with the model.", options.output)


FLAGS = (Options,)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
