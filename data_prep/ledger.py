"""The hidden list of what our commands wrote in a folder: one JSON line for each file, only ever appended to."""

import collections
import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from data_prep.files import real

LEDGER = ".sara-vigu-outputs"


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@dataclasses.dataclass(frozen=True)
class Written:
    """One file.

    Attributes:
        name: Its path below the ledger's folder.
        job: Identifies what wrote it.
        source: A search that reaches this path, relative to the folder, passes over the file. None: no search does.
        size, time, checksum: Of the content. Without them, the name is the job's whatever it holds.
    """

    name: str
    job: str
    source: str | None
    size: int = 0
    time: int = 0
    checksum: str = ""

    @classmethod
    def of(cls, folder: Path, path: Path, job: str, source: str | None) -> Written:
        """The line for the file `path`, below `folder`."""
        status = path.stat()
        return cls(
            path.relative_to(folder).as_posix(), job, source, status.st_size, status.st_mtime_ns, _checksum(path)
        )

    def stands(self, folder: Path) -> bool:
        """Whether the file is still as it was written."""
        path = folder / self.name
        if not self.checksum or not os.path.isfile(path):
            return not self.checksum
        status = path.stat()
        return status.st_size == self.size and (status.st_mtime_ns == self.time or _checksum(path) == self.checksum)


class Ledger:
    """A folder's list. It follows what other jobs add."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._read = folder, 0
        self._lines: dict[str, list[Written]] = collections.defaultdict(list)

    def _catch_up(self) -> None:
        with contextlib.suppress(OSError), (self._folder / LEDGER).open("rb") as file:
            file.seek(self._read)
            for line in (line for line in file if line.endswith(b"\n")):
                self._read += len(line)
                with contextlib.suppress(ValueError, TypeError):  # a damaged line only makes its file a stranger's
                    written = Written(**json.loads(line))
                    self._lines[written.name].append(written)

    def add(self, lines: Iterable[Written]) -> None:
        """Appends to the list."""
        if text := "".join(json.dumps(dataclasses.asdict(line)) + "\n" for line in lines):
            with (self._folder / LEDGER).open("ab") as file:
                file.write(text.encode())

    def writer(self, path: Path) -> str | None:
        """The job that wrote a file as it now is, if any did."""
        self._catch_up()
        lines = self._lines.get(path.relative_to(self._folder).as_posix(), [])
        return next((line.job for line in reversed(lines) if line.stands(self._folder)), None)

    def results(self, root: Path) -> set[str]:
        """The names in the folder that a search for scans in and below `root` passes over."""
        self._catch_up()
        root, found = real(root), set[str]()
        for line in (line for lines in self._lines.values() for line in lines):
            if (name := line.name.partition("/")[0]) not in found and line.source is not None:
                source = real(self._folder / line.source)
                reached = source.is_relative_to(root) or line.source == "."
                if reached and os.path.exists(source) and line.stands(self._folder):
                    found.add(name)
        return found
