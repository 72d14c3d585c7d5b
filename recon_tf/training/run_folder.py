"""A run's folder: claiming it, and refusing to mix two configurations in it."""

import contextlib
import dataclasses
import importlib.metadata
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import files, flagfiles, people
from data_prep.dataset import Dataset
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from data_prep.outputs import Output, inputs_of
from recon_tf.registry import Recipe, new_record
from recon_tf.runs import checkpoint
from recon_tf.runs.record import MaskRecord, RunRecord, read_record
from recon_tf.training.settings import CHANGEABLE, Settings

FLAGFILE, SAVED_MODEL, _JOB = "flags.txt", "saved_model", "train"
PLOT, EVENTS = "convergence.png", "tensorboard"
_WORKING = (*checkpoint.FILES, FLAGFILE, PLOT, f"{EVENTS}/")


def _plain(options: Any) -> dict[str, Any]:
    return {
        name: str(value) if isinstance(value, Path) else value for name, value in dataclasses.asdict(options).items()
    }


def default_folder(settings: Settings, masks: MaskSource) -> Path:
    """`checkpoints/<model>_<mask>_<rate>`, ending in `_sample` for a run on the embedded sample."""
    parts = [settings.model, masks.label, settings.data_dir is None and "sample"]
    return Path("checkpoints", "_".join(str(part) for part in parts if part))


def make_record(settings: Settings, masks: MaskSource, dataset: Dataset, recipe: Recipe) -> RunRecord:
    """The content of `run.json`."""
    slices = recipe.splits(dataset, settings.magnitudes)["train"]
    learned = [entry for name in ("train", "val") for entry in dataset.splits[name].entries]
    return new_record(
        settings.model,
        settings.tiny,
        mask=MaskRecord(**masks.describe(slices[0].shape[-2:])) if masks else None,
        real_images=recipe.real_images and not slices.any_measured,
        settings=_plain(settings),
        slicing=_plain(dataset.slicing),
        data_fingerprint=dataset.fingerprint,
        seen_scans=sorted({entry.digest for entry in learned}),
        seen_people=people.remembered(learned, dataset.entries),
        versions={name: importlib.metadata.version(name) for name in ("keras", "numpy")}
        | {"tensorflow": importlib.import_module("tensorflow").__version__},
    )


def _identity(record: RunRecord) -> dict[str, Any]:
    """What must agree for a run to resume, by the name that a user knows it by."""
    flags = {"random_masks": False, **record.settings, **record.slicing}
    flags["magnitudes"] = record.real_images or flags.get("magnitudes", False)  # its effect, which every record has
    return {f"--{name}": value for name, value in flags.items() if name not in CHANGEABLE} | {
        "the mask": record.mask and f"{record.mask.achieved_rate}% with pattern {record.mask.digest}",
        "the data's fingerprint": record.data_fingerprint,
    }


def _check_same(folder: Path, record: RunRecord) -> None:
    stored, wanted = _identity(read_record(folder)), _identity(record)
    for name, value in stored.items():
        if wanted.get(name, value) != value:
            raise InputError(
                f"{folder} holds another run: {name} was {value}, now {wanted[name]}; choose a new --run_dir"
            )


def check_usable(folder: Path, record: RunRecord) -> None:
    """Refuses a folder that holds another run, or the remains of one that cannot go on."""
    if re.search("[\udc80-\udcff]", str(files.real(folder))):
        raise InputError(f"{folder}: TensorFlow cannot write under a name that is not UTF-8; choose another --run_dir")
    there = {name for name in _WORKING if os.path.exists(folder / name)}
    if checkpoint.RECORD in there:
        _check_same(folder, record)
        lost = checkpoint.STATE if there & {checkpoint.BEST, checkpoint.HISTORY} else None
    else:
        lost = checkpoint.RECORD if there & {checkpoint.BEST, checkpoint.STATE} else None
    if lost and not (folder / lost).exists():
        raise InputError(
            f"{folder / lost} is missing, so the run cannot go on; restore it, or choose a new --run_dir "
            "(--init_from starts from a run's best weights)"
        )


def _output(folder: Path, settings: Settings, masks: MaskSource) -> Output:
    return Output(folder, inputs_of(vars(settings), vars(masks)), settings.overwrite)


def _results() -> list[str]:
    from recon_tf.deployment import formats
    from recon_tf.evaluation import report

    return [*report.FILES, f"{SAVED_MODEL}/", *(f"{SAVED_MODEL}/{name}" for name in formats.FILES[SAVED_MODEL])]


@contextlib.contextmanager
def claimed(folder: Path, record: RunRecord, settings: Settings, masks: MaskSource, dataset: Dataset) -> Iterator[None]:
    """Holds `folder` for this process and writes the record. The working files are the run's, whatever they hold."""
    output = _output(folder, settings, masks)
    with files.scratch(folder):
        check_usable(folder, record)
        if resumed := (folder / checkpoint.RECORD).exists():
            output.adopt(_JOB, _results())
        else:
            output.check("a new run", _WORKING)
        output.check(_JOB, _results())
        output.reserve(_JOB, _WORKING)
        record.write(folder)
        if record.mask and not (resumed and (folder / checkpoint.MASK).exists()):
            with files.staged(folder / checkpoint.MASK) as scratch:
                np.save(scratch, masks.for_shape((record.mask.shape[0], record.mask.shape[1])))
        flags = record.settings | {"overwrite": None} | _plain(masks) | record.slicing | _plain(dataset.reading)
        files.write_bytes(folder / FLAGFILE, flagfiles.format_flags(flags).encode(errors="surrogateescape"))
        yield


def results(folder: Path, settings: Settings, masks: MaskSource) -> contextlib.AbstractContextManager[Path]:
    """Holds `folder`, and yields where to write the run's report and export."""
    return _output(folder, settings, masks).staged(_JOB, _results())
