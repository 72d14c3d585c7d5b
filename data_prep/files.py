"""Writing that leaves either the whole result or nothing. `outputs` decides what may be written."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import InputError

_STAGING_PREFIX, _NEW, _LOCK = ".partial-", "new", "lock"
_FULL_BYTES, _PATIENCE_SECONDS = 2**16, 0.2


def real(path: Path) -> Path:
    """The absolute path without links. Unlike `Path.resolve`, it does not fail on a loop."""
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def writing(folder: Path, remedy: str = "write elsewhere") -> Iterator[None]:
    """Names a full disk under `folder`, which every library reports in its own way."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if "No space left" in str(error) or (folder.is_dir() and shutil.disk_usage(folder).free < _FULL_BYTES):
            raise InputError(f"{folder}: No space left on its disk; free some, or {remedy}") from error
        raise


@contextlib.contextmanager
def _held(place: Path, seconds: float) -> Iterator[None]:
    """Locks a hidden folder, and removes it afterwards. Raises `TimeoutError` while another job has it."""
    import filelock

    with filelock.FileLock(place / _LOCK, timeout=seconds):
        try:
            yield
        finally:
            shutil.rmtree(place, ignore_errors=True)
    with contextlib.suppress(OSError):
        place.rmdir()  # Windows keeps the lock's file until now


def sweep(folder: Path) -> None:
    """Removes what killed jobs left half written in `folder`."""
    for new in folder.glob(f"{_STAGING_PREFIX}*/{_NEW}"):
        with contextlib.suppress(OSError), _held(new.parent, 0):
            pass


@contextlib.contextmanager
def scratch(folder: Path, name: str = "", wait: bool = False) -> Iterator[Path]:
    """Yields an empty hidden folder in `folder`. Meanwhile no other job can have one under that `name`."""
    place = folder / (_STAGING_PREFIX + hashlib.sha256(os.fsencode(name)).hexdigest()[:12])
    missing = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    with contextlib.ExitStack() as stack:
        for path in reversed(missing):
            stack.callback(_remove_if_empty, path)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_held(place, -1 if wait else _PATIENCE_SECONDS))
            shutil.rmtree(place / _NEW, ignore_errors=True)
            (place / _NEW).mkdir(parents=True)
        except TimeoutError as error:
            raise InputError(f"another process is writing {folder / name}; wait for it, or write elsewhere") from error
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"cannot write in {folder}: {cause}") from error
        try:
            with writing(folder):
                yield place / _NEW
        except InputError as error:
            raise InputError(str(error).replace(str(place / _NEW), str(folder))) from error


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for item in sorted(source.iterdir()):
            _move(item, target / item.name)
        return
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with staged(target) as copy:  # the target's folder is on another disk
            shutil.move(source, copy)


def move_in(source: Path, folder: Path, last: str = "", stale: Iterable[Path] = ()) -> None:
    """Moves all that `source` holds into `folder`, filling the folders that exist, and even if interrupted.

    The item named `last` marks the result as whole. The `stale` files go, unless new ones replace them.
    """
    unwanted = [path for path in stale if not (source / path.relative_to(folder)).exists()]

    def move() -> None:
        for item in sorted(source.iterdir(), key=lambda item: item.name == last):
            _move(item, folder / item.name)
        for path in unwanted:
            path.unlink(missing_ok=True)

    try:
        move()
    except KeyboardInterrupt, SystemExit:
        move()
        raise


@contextlib.contextmanager
def staged(path: Path, stale: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields a scratch path with `path`'s name; what is written there moves into place on success.

    The result may be a file or a folder, and siblings written beside it (a `.cfl`'s `.hdr`) move too.
    """
    path = path if path.name not in ("", "..") else real(path)
    with scratch(path.parent, path.name) as new:
        yield new / path.name
        move_in(new, path.parent, path.name, stale)


def write_bytes(path: Path, content: bytes) -> None:
    """Writes a file atomically."""
    with staged(path) as new:
        new.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text atomically. The bytes of a file name that is not UTF-8 become escapes."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    """Writes indented JSON atomically."""
    write_text(path, json.dumps(content, indent=1) + "\n")
