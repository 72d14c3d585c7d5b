"""A run's folder: claiming it, and refusing to mix two configurations in it."""

import contextlib
import dataclasses
import importlib.metadata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from data_prep import command, files
from data_prep.dataset import Dataset
from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from recon_tf.registry import Recipe, new_record
from recon_tf.runs import checkpoint
from recon_tf.runs.record import MaskRecord, RunRecord, read_record
from recon_tf.training.settings import CHANGEABLE, Settings

FLAGFILE, _LOCK = "flags.txt", ".lock"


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
    shape = (dataset.slicing.size,) * 2 if recipe.method.magnitude_only else dataset.splits["train"][0].shape[-2:]
    return new_record(
        settings.model,
        settings.tiny,
        mask=MaskRecord(**masks.describe(shape)) if masks else None,
        settings=_plain(settings),
        slicing=_plain(dataset.slicing),
        data_fingerprint=dataset.fingerprint,
        seen_scans=sorted({entry.digest for name in ("train", "val") for entry in dataset.splits[name].entries}),
        versions={name: importlib.metadata.version(name) for name in ("keras", "numpy")}
        | {"tensorflow": importlib.import_module("tensorflow").__version__},
    )


def _identity(record: RunRecord) -> dict[str, Any]:
    """What must agree for a run to resume, by the name that a user knows it by."""
    flags = {**record.settings, **record.slicing}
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
    """Refuses a folder unless it is new, or holds the same run."""
    if (folder / checkpoint.RECORD).exists():
        _check_same(folder, record)
    elif folder.exists() and (folder.is_file() or any(not item.name.startswith(".") for item in folder.iterdir())):
        raise InputError(f"{folder} exists and is not a run folder; choose a new --run_dir")


@contextlib.contextmanager
def claimed(folder: Path, record: RunRecord, masks: MaskSource) -> Iterator[None]:
    """Holds `folder` for this process and writes the record."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"another process is training in {folder}; wait for it, or choose a new --run_dir") from error
    with lock:
        files.sweep(folder)
        record.write(folder)
        if record.mask:
            with files.staged(folder / checkpoint.MASK) as scratch:
                np.save(scratch, masks.for_shape((record.mask.shape[0], record.mask.shape[1])))
        files.write_text(folder / FLAGFILE, command.format_flags(record.settings | _plain(masks) | record.slicing))
        yield
