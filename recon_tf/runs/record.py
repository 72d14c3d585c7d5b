"""A run's `run.json`: the model, and how and on what it was trained."""

import dataclasses
import functools
import json
import logging
from pathlib import Path
from typing import Any

from data_prep import files
from data_prep.errors import InputError
from recon_tf.runs.checkpoint import RECORD

log = logging.getLogger(__name__)
FORMAT_VERSION = 2


@dataclasses.dataclass(frozen=True)
class MaskRecord:
    """The one mask that a run was trained for. `achieved_rate` is in percent, and `digest` identifies the pattern."""

    name: str
    shape: list[int]
    achieved_rate: float
    digest: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunRecord:
    """All that is needed to rebuild a run's network, and to resume or score it honestly.

    Attributes:
        model: A row of the registry.
        network: The network's arguments.
        input_peak: As in the model's `Recipe` when it was trained; a shipped model's is chosen on validation.
        real_images: Whether it learned only from the k-space of real-valued images.
        mask: None for a model that serves every mask.
        settings, slicing: The fields of `Settings` and `Slicing`.
        seen_scans: The digests of the scans that trained or validated these weights.
        seen_people: What their people are known by: BIDS labels, pseudonyms, other scans. Format 1 had none.
        versions: Of the libraries.
    """

    format_version: int = FORMAT_VERSION
    model: str
    network: dict[str, Any]
    input_peak: float | None
    real_images: bool
    mask: MaskRecord | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    slicing: dict[str, Any] = dataclasses.field(default_factory=dict)
    data_fingerprint: str = ""
    seen_scans: list[str] = dataclasses.field(default_factory=list)
    seen_people: list[str] = dataclasses.field(default_factory=list)
    versions: dict[str, str] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def seen(self) -> frozenset[str]:
        """The scans and the people on which these weights must not be scored."""
        if self.seen_scans and not self.seen_people:
            log.warning(
                "This %s run is of format 1, and knows its scans but not their people's other visits. "
                "Repeat its train command once to add them.",
                self.model,
            )
        return frozenset((*self.seen_scans, *self.seen_people))

    def after(self, earlier: RunRecord) -> RunRecord:
        """This record, for weights that also hold what `earlier`'s learned."""
        scans, people = {*self.seen_scans, *earlier.seen_scans}, {*self.seen_people, *earlier.seen_people}
        return dataclasses.replace(self, seen_scans=sorted(scans), seen_people=sorted(people))

    def write(self, folder: Path) -> None:
        """Stores the record in a run folder."""
        files.write_json(folder / RECORD, dataclasses.asdict(self))


def read_record(folder: Path) -> RunRecord:
    """The record of a run folder. Every record is read here; keys that a user has added are ignored."""
    try:
        stored = json.loads((folder / RECORD).read_text(encoding="utf-8-sig"))
        if (version := stored["format_version"]) == 1:
            stored |= {"format_version": FORMAT_VERSION, "seen_people": []}
        if version <= FORMAT_VERSION:
            known = {field.name: stored[field.name] for field in dataclasses.fields(RunRecord)}
            known["settings"] = {"discriminator_norm": True} | stored["settings"]  # as all runs without the flag had
            known["mask"] = stored["mask"] and MaskRecord(**stored["mask"])
            return RunRecord(**known)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / RECORD} is damaged ({error!r})") from error
    raise InputError(f"{folder} was written by a newer release (format {version}); upgrade sara-vigu")
