"""Writing that leaves either the whole result or nothing."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import InputError

STAGING_PREFIX = ".partial-"


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a scratch path with `path`'s name; what is written there moves into place on success.

    The result may be a file or a folder, and siblings written beside it (a `.cfl`'s `.hdr`) move too.
    """
    path = Path(os.path.abspath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=path.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        yield new / path.name
        for item in sorted(new.iterdir()):
            target = path.parent / item.name
            if item.is_dir() and target.exists():
                target.rename(Path(scratch, "old"))
            item.replace(target)


def check_free(folder: Path) -> None:
    """Refuses an output folder that already holds something."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; remove it or choose another output")


def write_bytes(path: Path, content: bytes) -> None:
    """Writes a file atomically."""
    with staged(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text atomically."""
    write_bytes(path, text.encode(errors="backslashreplace"))  # File names need not be UTF-8.


def write_json(path: Path, content: Any) -> None:
    """Writes indented JSON atomically."""
    write_text(path, json.dumps(content, indent=1) + "\n")
