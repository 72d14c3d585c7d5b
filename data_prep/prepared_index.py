"""A prepared folder's `prepared.json`: where each scan's slices are in `slices.bin`."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

from data_prep import files, people
from data_prep.errors import InputError
from data_prep.slice_set import Entry
from data_prep.slicing import Slicing

FORMAT_VERSION = 2
INDEX_NAME, SLICES_NAME = "prepared.json", "slices.bin"


def write(folder: Path, by_split: dict[str, list[Entry]], slicing: Slicing) -> None:
    """Stores the entries, without their files' names."""
    index = {
        split: [{name: value for name, value in vars(entry).items() if name != "origin"} for entry in entries]
        for split, entries in by_split.items()
    }
    content = {"format_version": FORMAT_VERSION, "slicing": dataclasses.asdict(slicing), "splits": index}
    files.write_json(folder / INDEX_NAME, content)


def _from_format_1(stored: dict[str, Any], folder: Path, cohort: str | None) -> Entry:
    """Format 1 named scans and people after their files."""
    entry = Entry(**stored)
    patient = entry.person if re.fullmatch("[0-9a-f]{16}", entry.person) else None
    relative = Path(entry.name) if entry.person in entry.name.lower() or patient else Path(entry.person, entry.name)
    owner = people.Owner(folder.absolute(), relative.with_name(relative.name + ".nii"), patient, cohort)
    return dataclasses.replace(
        entry,
        name=owner.scan_name(entry.digest),
        person=people.pseudonym(owner.name),
        marks=owner.marks(),
        clues=owner.clues(),
        origin=f"{folder.absolute()}: {entry.name}",
    )


def read(folder: Path, wanted: tuple[str, ...], asked: dict[str, Any]) -> tuple[dict[str, list[Entry]], Slicing]:
    """The entries of the `wanted` splits, if the folder was cut as `asked` (fields of `Slicing`)."""
    try:
        index = json.loads((folder / INDEX_NAME).read_text(encoding="utf-8-sig"))
        if (version := index["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{folder} was prepared by a newer release; upgrade sara-vigu")
        slicing = Slicing(**index["slicing"] | ({"cohort": asked.get("cohort")} if version == 1 else {}))
        by_split = {
            split: [
                _from_format_1(stored, folder, slicing.cohort) if version == 1 else Entry(**stored)
                for stored in index["splits"][split]
            ]
            for split in wanted
        }
        ends = [e.offset + len(e.positions) * e.slice_bytes for entries in by_split.values() for e in entries]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / INDEX_NAME} is damaged ({error!r}); run prepare again") from error
    for name, value in asked.items():
        if getattr(slicing, name) != value:
            raise InputError(
                f"{folder} was prepared with --{name}={getattr(slicing, name)}; prepare again to change it"
            )
    if (folder / SLICES_NAME).stat().st_size < max(ends, default=0):
        raise InputError(f"{folder / SLICES_NAME} is truncated; run prepare again")
    return by_split, slicing
