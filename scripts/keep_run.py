"""Copies a run's flags, history and scores into benchmarks/records, and on request ships its weights."""

import dataclasses
import functools
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import command, files, flagfiles
from data_prep.command import option
from data_prep.dataset import open_dataset
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf import registry
from recon_tf.evaluation import cases, metrics
from recon_tf.evaluation.report import SUMMARY
from recon_tf.runs import checkpoint
from recon_tf.runs.record import RunRecord, read_record
from recon_tf.training.run_folder import FLAGFILE

log = logging.getLogger(__name__)
Arrays = dict[str, np.ndarray]
_MOST_COST_DB = 0.05
RECORDS = Path(__file__).parents[1] / "benchmarks" / "records"


@dataclasses.dataclass(frozen=True)
class Options:
    """Which run, and under what names."""

    run_dir: Path = option("The run. Its folder's name becomes the record's.")
    ship_as: str | None = option("Also put the best weights, made smaller, in checkpoints/pretrained.", None)
    data_dir: Path | None = option("Whose val split decides if 8-bit kernels will do; by default the run's.", None)
    val_slices: int = option("How many of its slices are scored.", 48, least=1)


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


def _halved(arrays: Arrays) -> Arrays:
    return {name: array.astype(np.float16) if name.endswith("kernel") else array for name, array in arrays.items()}


def _eight_bit(arrays: Arrays, network: Any) -> Arrays:
    """Kernels as int8, each with a scale for every output channel."""
    from recon_tf.nn.layers import output_axis, sublayers

    axes = {layer.kernel.path: output_axis(layer) for layer in sublayers(network) if hasattr(layer, "kernel")}
    stored = dict(arrays)
    for name, variable in checkpoint.named_weights(network).items():
        if variable.path in axes:
            kernel = arrays[name]
            others = tuple(np.delete(np.arange(kernel.ndim), axes[variable.path]))
            scale = np.maximum(np.abs(kernel).max(others, keepdims=True), 1e-20) / 127
            stored |= {name: np.rint(kernel / scale).astype(np.int8), name + checkpoint.SCALE: scale}
    return stored


def _validation_psnr(folder: Path, slices: SliceSet, masks: MaskSource) -> float:
    model = registry.load_trained(folder)
    batches = cases.batches(cases.make_case(slices, index, masks) for index in range(len(slices)))
    pairs = (pair for batch in batches for pair in zip(batch, cases.solve(model, batch), strict=True))
    return float(np.mean([metrics.psnr(case.reference, image) for case, image in pairs]))


def _cost_db(options: Options, record: RunRecord, smaller: Path) -> float:
    """How far the validation PSNR of the model in `smaller` is below the run's."""
    dataset = open_dataset(options.data_dir or record.settings["data_dir"], ("val",), record.slicing)
    slices = registry.get_recipe(record.model).splits(dataset, record.real_images)["val"].spread(options.val_slices)
    masks = MaskSource(mask_file=options.run_dir / checkpoint.MASK)
    return _validation_psnr(options.run_dir, slices, masks) - _validation_psnr(smaller, slices, masks)


def _write_weights(options: Options, record: RunRecord, target: Path) -> None:
    """A paper's model has 8-bit kernels if that costs little. Others, and the small cascades, have half precision."""
    model = registry.load_trained(options.run_dir)
    arrays = checkpoint.values(checkpoint.named_weights(model.network))
    notes = checkpoint.load_notes(options.run_dir / checkpoint.BEST)
    if model.magnitude_only:
        checkpoint.save_arrays(target, _eight_bit(arrays, model.network), notes)
        cost = _cost_db(options, record, target.parent)
        log.info("8-bit kernels cost %.3f dB on validation, and are kept below %g.", cost, _MOST_COST_DB)
        if cost < _MOST_COST_DB:
            return
    checkpoint.save_arrays(target, _halved(arrays), notes)


def _ship(options: Options, folder: Path) -> None:
    run = options.run_dir
    record = _with_shipped_people(read_record(run))
    settings = {name: _portable(name, value) for name, value in record.settings.items()}
    with files.staged(folder / checkpoint.BEST) as weights:
        dataclasses.replace(record, settings=settings).write(weights.parent)
        if record.mask:
            shutil.copy(run / checkpoint.MASK, weights.parent)
        _write_weights(options, record, weights)
    log.info("Shipped %s, in %.1f MB.", folder, (folder / checkpoint.BEST).stat().st_size / 1e6)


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
        _ship(options, checkpoint.PRETRAINED / options.ship_as)


if __name__ == "__main__":
    command.run(__doc__, main, Options)
