"""Who is in which split. A person is never in two."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from data_prep.errors import InputError

SPLITS = ("train", "val", "test")
_FOLDER_NAMES = {
    "train": r"(.*[_-])?train(ing)?",
    "val": r"(.*[_-])?val(id|idation)?",
    "test": r"(.*[_-])?test(ing)?",
}


def split_folders(folder: Path) -> dict[str, Path]:
    """The sub-folders named for a split, such as `train`, `Validation` or `multicoil_test`."""
    found: dict[str, Path] = {}
    for child in sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith(".")):
        for split, pattern in _FOLDER_NAMES.items():
            if re.fullmatch(pattern, child.name, re.IGNORECASE) and found.setdefault(split, child) != child:
                raise InputError(
                    f"{folder}: both {found[split].name} and {child.name} name the {split} split; keep one"
                )
    return found


def _held_out(people: int, *percents: float) -> list[int]:
    return [max(1, round(percent / 100 * people)) for percent in percents]


def too_few(people: Iterable[str], val_percent: float, test_percent: float) -> bool:
    """Whether validation and testing would leave nobody to train on."""
    count = len(set(people))
    return sum(_held_out(count, val_percent, test_percent)) >= count


def assign_people(people: Iterable[str], val_percent: float, test_percent: float) -> dict[str, str]:
    """Each person's split, in an order fixed by their names alone. Every split gets someone."""
    order = sorted(set(people), key=lambda person: hashlib.sha256(os.fsencode(person)).digest())
    val, test = _held_out(len(order), val_percent, test_percent)
    if too_few(order, val_percent, test_percent):
        raise InputError(
            f"the data holds {len(order)} {'person' if len(order) == 1 else 'people'}, too few to keep {val} for "
            f"validation and {test} for testing apart from training; add scans of other people"
        )
    return dict(zip(order, ["val"] * val + ["test"] * test + ["train"] * (len(order) - val - test), strict=True))
