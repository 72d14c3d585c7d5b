"""The one rule for every output of every command.

Nothing that is read is replaced. Without --overwrite, neither is anything that the same job did not write.
Folders are filled, never swapped, and one job at a time holds an output.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_prep import files
from data_prep.errors import InputError
from data_prep.ledger import LEDGER, Ledger, Written
from data_prep.readers.suffixes import FORMATS, format_suffix, scan_stem

_WRITTEN_TO = ("output", "run_dir", "save_", "uncertainty", "overwrite")  # how the flags that are about outputs begin
_PAIRED = {".cfl": (".hdr",), ".img": (".hdr",), ".hdr": (".cfl",)}


def _identity(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _companions(path: Path) -> list[Path]:
    """The files that would be read with `path`, among those that an output could be named like."""
    suffix = format_suffix(path)
    ends = _PAIRED.get(suffix, ()) + (".json",) * (FORMATS.get(suffix) == "volume")
    return [path.with_name(scan_stem(path) + spelling) for end in ends for spelling in (end, end.upper())]


class Inputs:
    """All that a job reads: files with their headers and sidecars, and whatever folders hold besides our results."""

    def __init__(self, paths: Iterable[Path | None] = ()) -> None:
        self.paths = [Path(path).absolute() for path in paths if path]

    @functools.cached_property
    def _files(self) -> dict[tuple[int, int] | None, Path]:
        found: dict[tuple[int, int] | None, Path] = {}
        results = functools.cache(lambda folder, root: Ledger(folder).results(root))
        pending = [(path, path) for path in self.paths]
        for path in self.paths:
            beside = [other for other in _companions(path) if os.path.exists(other)]
            pending += [(other, other) for other in beside if other.name not in results(path.parent, path.parent)]
        while pending:
            path, root = pending.pop()
            if (identity := _identity(path)) and found.setdefault(identity, path) is path and path.is_dir():
                with contextlib.suppress(OSError):
                    names = set(os.listdir(path)) - results(path, root)
                    pending += [(path / name, root) for name in names if not name.startswith(".")]
        return found

    def __contains__(self, path: Path) -> bool:
        """Whether a file is read, under this name or through any link."""
        return os.path.isfile(path) and _identity(path) in self._files

    def near(self, path: Path) -> bool:
        """Whether a new file at `path` would be read from now on."""
        path = files.real(path.parent) / path.name
        return any(path.is_relative_to(one) or path in _companions(one) for one in map(files.real, self.paths))

    def check(self, paths: Iterable[Path]) -> None:
        """Refuses to write over any of them."""
        for path in paths:
            if path in self:
                raise InputError(f"{path} is an input, or a file of an input folder; choose another output")

    def stamp(self) -> list[tuple[str, int, int]]:
        """Changes when a scan is added, removed or changed."""
        scans = (path for path in self._files.values() if path.is_file())
        return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in scans)


class Output:
    """A folder that a command writes in."""

    def __init__(self, folder: Path, inputs: Inputs, overwrite: bool = False) -> None:
        self.folder, self.inputs, self.overwrite = folder, inputs, overwrite
        self.ledger = Ledger(folder)
        files.sweep(folder)

    def below(self, name: Path) -> Output:
        """A sub-folder, under the same rule."""
        return Output(self.folder / name, self.inputs, self.overwrite)

    def adopt(self, job: str, names: Iterable[str]) -> None:
        """Lists these files and folders as `job`'s, in a folder that is known to be its own but has no ledger."""
        if not (self.folder / LEDGER).exists():
            paths = (path for name in names for path in (self.folder / name, *(self.folder / name).rglob("*")))
            self.ledger.add(Written.of(self.folder, path, job, ".") for path in paths if path.is_file())

    def reserve(self, job: str, names: Iterable[str]) -> None:
        """Lists these files and folders as `job`'s whatever they come to hold, since it keeps changing them."""
        lines = (Written(name.rstrip("/"), job, ".") for name in names)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.ledger.add(line for line in lines if self.ledger.writer(self.folder / line.name) != job)

    def check(self, job: str, names: Iterable[str]) -> None:
        """Refuses unless `job` may write each of these files. A name that ends in a slash is a folder's."""
        for name in names:
            path, is_folder = self.folder / name, name.endswith("/")
            if not os.path.lexists(path):
                continue
            self.inputs.check([path])
            if os.path.isdir(path) != is_folder:
                raise InputError(f"{path} exists, and is {'not ' * is_folder}a folder; choose another output")
            if not (is_folder or self.overwrite) and (writer := self.ledger.writer(path)) != job:
                whose = ", made from other inputs or flags" if writer else ""
                raise InputError(f"{path} already exists{whose}; choose another output, or add --overwrite")

    @contextlib.contextmanager
    def staged(
        self,
        job: str,
        names: Sequence[str] = (),
        *,
        whole_folder: bool = True,
        stale: Sequence[Path] = (),
        source: str | None = ".",
        listed: bool = True,
    ) -> Iterator[Path]:
        """Holds the output and yields a scratch folder. On success, all that was written there is checked and moves in.

        Args:
            job: Identifies the work; the same job may replace its own unchanged files.
            names: What is known to be written, so that a refusal comes before the work. The first arrives last.
            whole_folder: Whether to keep other jobs out of the folder, or only off the first name.
            stale: Files of an earlier result that must not outlast it.
            source: As in `Written`. By default the files are never taken for scans.
            listed: Whether the files go in the folder's ledger.
        """
        earlier = [path.relative_to(self.folder).as_posix() for path in stale]
        with files.scratch(self.folder, "" if whole_folder else names[0].rstrip("/")) as new:
            self.check(job, [*names, *earlier])
            yield new
            written = sorted(new.rglob("*"))
            self.check(job, [path.relative_to(new).as_posix() + "/" * path.is_dir() for path in written] + earlier)
            self.ledger.add(Written.of(new, path, job, source) for path in written if listed and path.is_file())
            files.move_in(new, self.folder, names[0].rstrip("/") if names else "", stale)


def _given(flags: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for group in flags for name, value in group.items() if not name.startswith(_WRITTEN_TO)}


def inputs_of(*flags: Mapping[str, Any], more: Iterable[Path] = ()) -> Inputs:
    """Every path among a command's flags that is not an output, and `more`."""
    return Inputs([*(value for value in _given(flags).values() if isinstance(value, Path)), *more])


def job_of(inputs: Inputs, *flags: Mapping[str, Any]) -> str:
    """Identifies a command by what it reads and by its other flags."""
    plain = sorted((name, repr(value)) for name, value in _given(flags).items() if not isinstance(value, Path))
    return hashlib.sha256(ascii([*map(os.path.realpath, inputs.paths), *plain]).encode()).hexdigest()[:16]


def claim(
    folder: Path, names: Sequence[str], *flags: Mapping[str, Any], reads: Iterable[Path] = (), **how: Any
) -> contextlib.AbstractContextManager[Path]:
    """`Output.staged` for a command with these `flags`. It `reads` any files that no flag gives as a path.

    For files that are scans in their own right, which a search of `folder` should find, pass `source=None`.
    """
    inputs = inputs_of(*flags, more=reads)
    overwrite = any(group.get("overwrite") for group in flags)
    return Output(folder, inputs, overwrite).staged(job_of(inputs, *flags), names, **how)
