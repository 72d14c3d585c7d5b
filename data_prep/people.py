"""Whose a scan is, said without a name: a BIDS label or a pseudonym. One key file maps pseudonyms back."""

import collections
import csv
import dataclasses
import functools
import hashlib
import io
import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from data_prep import files
from data_prep.errors import InputError
from data_prep.readers.suffixes import scan_stem
from data_prep.slice_set import Entry

log = logging.getLogger(__name__)
KEY_ENDING, _KEY_HEADER = "_pseudonym_key.csv", b"person,scan,file\n"
_ROUNDS = 5000  # slows the trying of names against a pseudonym


def _label(path: Path, entity: str = "sub") -> str | None:
    """A BIDS label in a path, the file's own name first."""
    labels = re.findall(rf"(?<![a-z0-9]){entity}-[a-z0-9]+", path.as_posix().lower())
    return labels[-1] if labels else None


@functools.lru_cache(1024)
def pseudonym(name: str) -> str:
    """The same for one name on every machine, so that a model knows its people anywhere. A BIDS label is its own."""
    if name == _label(Path(name)):
        return name
    spelling = unicodedata.normalize("NFC", name).encode(errors="surrogateescape")
    return "person-" + hashlib.pbkdf2_hmac("sha256", spelling, b"sara-vigu", _ROUNDS).hex()[:12]


@dataclasses.dataclass(frozen=True)
class Owner:
    """What tells whose a scan is.

    Attributes:
        root, relative: The folder that was searched, and the scan's path below it.
        patient: The digest of the patient ID in its header.
        cohort: If given, the owner is taken for someone whom a model has seen only in a cohort of this name.
    """

    root: Path
    relative: Path
    patient: str | None = None
    cohort: str | None = None

    @classmethod
    def of(cls, path: Path, root: Path, patient: str | None, cohort: str | None = None) -> Owner:
        """For a scan at or below `root`."""
        root, path = Path(os.path.abspath(root)), Path(os.path.abspath(path))
        root = root.parent if path == root else root
        return cls(root, path.relative_to(root), patient, cohort)

    @property
    def _top(self) -> str:
        return self.relative.with_name(scan_stem(self.relative)).parts[0].lower()

    @property
    def name(self) -> str:
        """The BIDS label, else the patient ID, else the top folder, else the file's name. Never to be stored."""
        return _label(self.relative) or self.patient or self._top

    def scan_name(self, digest: str) -> str:
        """What reports call a scan of this person."""
        session = _label(self.relative, "ses") if _label(self.relative) else None
        return f"{pseudonym(self.name)}/{session + '_' if session else ''}{digest[:6]}"

    def _in_cohort(self, pseudonyms: list[str]) -> list[str]:
        return [f"{self.cohort.lower()}/{one}" for one in pseudonyms] if self.cohort else pseudonyms

    def marks(self) -> list[str]:
        """What a model that learns from the scan remembers. A folder's name counts for less beside a label or an ID."""
        names = {self.name, self.patient, self.name != self._top and f"in {self._top}"}
        plain = [pseudonym(name) for name in names if name]
        return sorted({*plain, *self._in_cohort(plain)})

    def clues(self) -> list[str]:
        """The marks of which any one shows that a model knows this person."""
        folders = {self._top, self.root.name.lower()}
        names = {self.name, self.patient, _label(self.relative) or _label(self.root), *folders}
        if self.name == self._top:
            names |= {f"in {folder}" for folder in folders}
        return sorted(self._in_cohort([pseudonym(name) for name in names if name]))


def remembered(learned: Iterable[Entry], everyone: Iterable[Entry]) -> list[str]:
    """The marks of the people in `learned`, less any that several share, as they do an ID such as "anonymous"."""
    bearers = collections.defaultdict(set)
    for entry in everyone:
        for mark in (mark for mark in entry.marks if not mark.endswith(entry.person)):
            bearers[mark].add(entry.person)
    return sorted({m for entry in learned for m in entry.marks if m.endswith(entry.person) or len(bearers[m]) == 1})


def write_key(output: Path, entries: Sequence[Entry]) -> None:
    """Adds each scan's file to the key beside the folder `output`, which can thus be shared without it."""
    output, text = Path(os.path.abspath(output)), io.StringIO()
    rows = sorted({(entry.person, entry.name, entry.origin) for entry in entries if entry.origin})
    if not rows:
        return
    csv.writer(text, lineterminator="\n").writerows(rows)
    key, lines = output.parent / (output.name + KEY_ENDING), text.getvalue().encode(errors="surrogateescape")
    try:
        with files.staged(key) as scratch:
            old = key.read_bytes() if os.path.lexists(key) else _KEY_HEADER
            if not old.startswith(_KEY_HEADER) or not old.endswith(b"\n"):
                raise InputError(f"{key} has been changed; move it away, and repeat the command")
            known = set(old.splitlines(True))
            scratch.touch(0o600)
            scratch.write_bytes(old + b"".join(line for line in lines.splitlines(True) if line not in known))
    except (InputError, OSError) as error:
        log.warning("No key to the pseudonyms was written: %s", error)
    else:
        log.info("%s maps the pseudonyms to your files. Keep it private.", key)
