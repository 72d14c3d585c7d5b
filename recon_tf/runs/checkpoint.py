"""Run folders and shipped models: one JSON record beside arrays in safetensors files."""

import contextlib
import csv
import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import checkpoints
from data_prep import files
from data_prep.errors import InputError
from data_prep.mask_source import read_mask
from recon_tf.runs import migrations

log = logging.getLogger(__name__)
RECORD, BEST, STATE, HISTORY = "run.json", "best.safetensors", "state.safetensors", "history.csv"
MASK, START = "mask.npy", "start.safetensors"
FILES = (RECORD, BEST, STATE, START, HISTORY, MASK)
#: Follows the name of an 8-bit array, for the factors that bring it back to its own units.
SCALE = ":scale"
PRETRAINED = Path(checkpoints.__file__).parent / "pretrained"


def shipped_models() -> list[str]:
    """The names of the models inside the package."""
    return sorted(path.parent.name for path in PRETRAINED.glob(f"*/{RECORD}"))


def find_model(name: str | Path, others: tuple[str, ...] = ()) -> Path:
    """The folder of a shipped model or a run. A shipped name wins; `./name` means the local folder.

    A refusal also offers the names in `others`.
    """
    if isinstance(name, str) and name in shipped_models():
        return PRETRAINED / name
    folder = Path(name).expanduser()
    if not (folder / RECORD).is_file():
        raise InputError(
            f"{name} is neither a run folder nor a shipped model ({', '.join([*shipped_models(), *others])})"
        )
    if not (folder / BEST).is_file():
        raise InputError(f"{name} has no {BEST}; its train command writes one, by the next validation")
    return folder


def model_files(*models: str | Path | None) -> list[Path]:
    """The files that commands read of these runs or shipped models. Any other name gives none that exist."""
    folders = (PRETRAINED / one if one in shipped_models() else Path(one).expanduser() for one in models if one)
    return [folder / name for folder in folders for name in FILES]


def trained_mask(folder: Path) -> np.ndarray | None:
    """The boolean mask that a run was trained with, if its folder holds one."""
    return read_mask(folder / MASK) if (folder / MASK).exists() else None


def read_history(folder: Path) -> list[dict[str, float]]:
    """A run's `epoch` and `val_nmse` at each validation; nothing if its history is absent or unreadable."""
    if not (folder / HISTORY).exists():
        return []
    try:
        rows = csv.DictReader((folder / HISTORY).read_text(encoding="utf-8-sig").splitlines())
        return [{key: float(row[key]) for key in ("epoch", "val_nmse")} for row in rows if any(row.values())]
    except ValueError, KeyError, TypeError, csv.Error:
        log.warning("%s has been changed, so it is not plotted; its train command writes it again.", folder / HISTORY)
        return []


def _checksum(names: Iterable[str], array_of: Callable[[str], np.ndarray], notes: str) -> str:
    digest = hashlib.sha256(notes.encode())
    for name in sorted(names):
        array = array_of(name)
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], notes: Mapping[str, Any]) -> None:
    """Writes arrays, JSON notes and a checksum of both as one file, atomically."""
    contiguous, text = {name: np.asarray(array, order="C") for name, array in arrays.items()}, json.dumps(notes)
    with files.staged(path) as scratch:
        checksum = _checksum(contiguous, contiguous.__getitem__, text)
        safetensors.numpy.save_file(contiguous, scratch, {"notes": text, "sha256": checksum})
        scratch.chmod(scratch.parent.stat().st_mode & 0o666)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "np") as file:
            yield file
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged or not a safetensors file ({error})") from error


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[Any]:
    """Opens a safetensors file once its checksum holds; those of format 1 have none. Arrays are read on request."""
    with _opened(path) as file:
        stored = file.metadata() or {}
        if "sha256" in stored and stored["sha256"] != _checksum(file.keys(), file.get_tensor, stored.get("notes", "")):
            raise InputError(f"{path} is damaged: its checksum does not match; restore it from a copy")
        yield file


def has_checksum(path: Path) -> bool:
    """Whether a file is of format 2 or later."""
    with _opened(path) as file:
        return "sha256" in (file.metadata() or {})


def load_notes(path: Path) -> dict[str, Any]:
    """The notes that `save_arrays` stored."""
    with _opened(path) as file:
        return json.loads((file.metadata() or {}).get("notes", "{}"))


def named_weights(network: Any) -> dict[str, Any]:
    """A Keras model's variables, by their path below the model, unless it names them itself."""
    if hasattr(network, "named_weights"):
        return network.named_weights()
    return {variable.path.partition("/")[2]: variable for variable in network.weights}


def values(variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The current value of each variable."""
    return {name: variable.numpy() for name, variable in variables.items()}


def restore(variables: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Gives every variable its value from `path`, and returns the file's notes. All weights and states load here."""
    with open_arrays(path) as file:
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
        scaled = {name for name in list(shapes) if shapes.pop(name + SCALE, None)}
        variables, shapes = migrations.matched(variables, shapes)
        if odd := shapes.items() ^ {(name, tuple(variable.shape)) for name, variable in variables.items()}:
            raise InputError(f"{path} holds the weights of a different network (they disagree at {min(odd)[0]})")
        for name, variable in variables.items():
            array = file.get_tensor(name).astype(variable.dtype)
            variable.assign(array * file.get_tensor(name + SCALE) if name in scaled else array)
    return load_notes(path)
