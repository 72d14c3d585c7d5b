"""Exports a trained model for other programs, and checks the export against it."""

import dataclasses
import logging
from pathlib import Path

from data_prep import command, outputs
from data_prep.command import option
from data_prep.errors import InputError
from recon_tf.deployment.formats import FILES, FORMATS, export_model
from recon_tf.plugins import import_plugins
from recon_tf.registry import load_trained
from recon_tf.runs import checkpoint

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Options:
    """What to export, and where."""

    model: str = option("A run folder or a shipped model's name.")
    output: Path = option("The folder for the export.")
    format: str = option("The kind of export.", "saved_model", choices=tuple(FORMATS))
    int8: bool = option("For openvino: 8-bit convolutions, if they cost under 0.1 dB.", False)
    data_dir: Path | None = option("Scans on which to calibrate --int8. Without it, the embedded sample.", None)
    plugin: str | None = option("The Python file or module that registers your own network.", None)
    overwrite: bool = option("Replace files in --output that this command did not write.", False)


def _export(options: Options, folder: Path) -> None:
    import_plugins(options.plugin)
    model = load_trained(options.model)
    log.info("Exporting and checking; ONNX and OpenVINO can take a minute or two.")
    if options.int8:
        from data_prep.dataset import open_dataset
        from recon_tf.deployment.int8 import export_int8

        slicing = {name: model.record.slicing[name] for name in ("plane", "size")}
        export_int8(model, open_dataset(options.data_dir, ("train", "val"), slicing), folder)
    else:
        export_model(model, folder, options.format)


def main(flags: dict) -> None:
    """Exports one model."""
    options = Options(**flags)
    if (options.int8 and options.format != "openvino") or (options.data_dir and not options.int8):
        raise InputError("--int8 goes with --format openvino, and --data_dir with --int8")
    with outputs.claim(
        options.output, FILES[options.format], flags, reads=checkpoint.model_files(options.model)
    ) as scratch:
        _export(options, scratch)
    log.info("Wrote %s; it agrees with the model.", options.output)


FLAGS = (Options,)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
