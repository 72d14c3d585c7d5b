"""Run folders and shipped models: one JSON record beside arrays in safetensors files."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import checkpoints
from data_prep import files
from data_prep.errors import InputError

RECORD, BEST, STATE, HISTORY = "run.json", "best.safetensors", "state.safetensors", "history.csv"
MASK = "mask.npy"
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
        raise InputError(f"{name} has no weights yet; let it train until its first validation")
    return folder


def model_files(*models: str | Path | None) -> list[Path]:
    """The files that commands read of these runs or shipped models. Any other name gives none that exist."""
    folders = (PRETRAINED / one if one in shipped_models() else Path(one).expanduser() for one in models if one)
    return [folder / name for folder in folders for name in (RECORD, BEST, STATE, HISTORY, MASK)]


def trained_mask(folder: Path) -> np.ndarray:
    """The boolean mask that a run was trained with, if it had one."""
    return np.load(folder / MASK)


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], notes: Mapping[str, Any]) -> None:
    """Writes arrays and JSON notes as one file, atomically."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with files.staged(path) as scratch:
        safetensors.numpy.save_file(contiguous, scratch, {"notes": json.dumps(notes)})
        scratch.chmod(scratch.parent.stat().st_mode & 0o666)


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[Any]:
    """Opens a safetensors file; arrays are read on request."""
    try:
        with safetensors.safe_open(path, "np") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or not a safetensors file ({error})") from error


def load_notes(path: Path) -> dict[str, Any]:
    """The notes that `save_arrays` stored."""
    with open_arrays(path) as file:
        return json.loads((file.metadata() or {}).get("notes", "{}"))


def named_weights(network: Any) -> dict[str, Any]:
    """A Keras model's variables, by their path below the model."""
    return {variable.path.partition("/")[2]: variable for variable in network.weights}


def values(variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The current value of each variable."""
    return {name: variable.numpy() for name, variable in variables.items()}


def restore(variables: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Gives every variable its value from `path`, and returns the file's notes. All weights and states load here."""
    with open_arrays(path) as file:
        stored = {(name, tuple(file.get_slice(name).get_shape())) for name in file.keys()}  # noqa: SIM118
        if odd := stored ^ {(name, tuple(variable.shape)) for name, variable in variables.items()}:
            raise InputError(f"{path} holds the weights of a different network (they disagree at {min(odd)[0]})")
        for name, variable in variables.items():
            variable.assign(file.get_tensor(name).astype(variable.dtype))
    return load_notes(path)
