"""What is compared: each row's name, and the method or the stored results behind it."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.mask_source import MaskSource
from recon_tf import registry
from recon_tf.methods.base import Reconstructor
from recon_tf.methods.outside import Function, is_saved_model
from recon_tf.methods.trained import Trained
from recon_tf.runs.checkpoint import model_files
from recon_tf.runs.record import RunRecord


@dataclasses.dataclass(frozen=True, eq=False)
class Entrant:
    """One `--model` or `--reconstructions`.

    Attributes:
        name: The label, or without one the source as it was given. Entrants that share it share a row.
        source: What `registry.load` takes, a loaded method or a function; or if `stored`, a folder of results.
    """

    name: str
    source: Any
    stored: bool = False
    record: RunRecord | None = None

    @property
    def folder(self) -> Path | None:
        """The folder that is read, if there is one."""
        path = Path(self.source).expanduser() if isinstance(self.source, str | Path) else None
        return path if path and path.is_dir() else None

    @property
    def files(self) -> list[Path]:
        """What is read, and so must not be replaced."""
        if self.folder and (self.stored or is_saved_model(self.folder)):
            return [self.folder]
        return model_files(self.source) if isinstance(self.source, str | Path) else []

    def load(self) -> Reconstructor:
        """The method."""
        if isinstance(self.source, Reconstructor):
            return self.source
        return Function(self.source, self.name) if callable(self.source) else registry.load(self.source)


def _split(text: str, exists: Callable[[str], bool]) -> tuple[str, str]:
    """`LABEL=SOURCE`, or a source alone. Either part may hold "=", so the longest source that exists is taken."""
    cuts = [(text[:at].strip(), text[at + 1 :]) for at, character in enumerate(text) if character == "="]
    label, source = next((cut for cut in [(text, text), *cuts] if exists(cut[1])), cuts[-1] if cuts else (text, text))
    if not label or not source:
        raise InputError(f"{text!r} lacks a label or what it stands for; write LABEL=NAME, or the name alone")
    return label, source


def from_source(name: str, source: Any) -> Entrant:
    """A method's entrant. Loads no network."""
    if isinstance(source, str | Path):
        return Entrant(name, source, record=registry.find_record(source))
    if not callable(source) and not isinstance(source, Reconstructor):
        raise InputError(f"{name} is a {type(source).__name__}; give a model's name, a folder or a function")
    return Entrant(name, source, record=source.record if isinstance(source, Trained) else None)


def from_model_flag(text: str) -> Entrant:
    """`[LABEL=]M`."""
    return from_source(*_split(text, registry.exists))


def from_results_flag(text: str) -> Entrant:
    """`[LABEL=]DIR`."""
    entrant = Entrant(*_split(text, lambda folder: os.path.isdir(os.path.expanduser(folder))), stored=True)
    if not entrant.folder:
        raise InputError(f"--reconstructions takes LABEL=DIR, and {entrant.source} is not a folder")
    return entrant


def as_rows(entrants: Sequence[Entrant]) -> dict[str, list[Entrant]]:
    """The entrants by name, with zero-filling first."""
    plain = [one for one in entrants if one.source == registry.ZERO_FILLED and not one.stored]
    rows: dict[str, list[Entrant]] = {}
    for one in (*(plain or [Entrant(registry.ZERO_FILLED, registry.ZERO_FILLED)]), *entrants):
        row = rows.setdefault(one.name, [])
        row += [] if any(one.source == other.source for other in row) else [one]
        if len(row) > 1 and not (all(other.stored for other in row) or all(other.record for other in row)):
            raise InputError(f"two methods are labelled {one.name}; only runs for different masks can share a label")
    return rows


def for_mask(row: Sequence[Entrant], masks: MaskSource) -> Entrant:
    """Of the runs that share a label, the one that was trained for this mask."""
    trained = {one: one.record.mask.name if one.record and one.record.mask else None for one in row}
    fitting = [one for one in row if trained[one] == str(masks)] or [one for one in row if not trained[one]]
    if len(row) > 1 and len(fitting) != 1:
        raise InputError(
            f"{len(fitting) or 'none'} of the runs labelled {row[0].name} were trained for {masks}; "
            "give one run for each mask, or different labels"
        )
    return (fitting or row)[0]


def short_names(rows: dict[str, list[Entrant]]) -> dict[str, str]:
    """What tables and figures call each row: its label, or as few of its folder's last parts as tell it apart."""
    parts = {
        name: Path(os.path.abspath(one.folder)).parts if one.folder and name == one.source else (name,)
        for name, (one, *_) in rows.items()
    }

    def endings(name: str) -> Iterable[str]:
        least = 2 if parts[name][-1] == "saved_model" else 1
        for count in range(least, len(parts[name]) + 1):
            if all(other == name or parts[other][-count:] != parts[name][-count:] for other in parts):
                yield "/".join(parts[name][-count:])

    return {name: next(iter(endings(name)), name) for name in rows}
