"""Where each scan of a folder goes. Every input has its own result, whatever names collide."""

import collections
import itertools
import logging
import os
from pathlib import Path

from data_prep import files, readers, writers
from data_prep.ledger import Ledger
from data_prep.outputs import Inputs

log = logging.getLogger(__name__)


def outside(sources: list[Path], root: Path, output: Path) -> list[Path]:
    """`sources` without those in an output folder that lies inside the input folder `root`."""
    root, output = files.real(root), files.real(output)
    if output == root or not output.is_relative_to(root):
        return sources
    kept = [source for source in sources if not files.real(source).is_relative_to(output)]
    if len(kept) < len(sources):
        log.warning("Left out %d scan(s) that lie in the output folder %s.", len(sources) - len(kept), output)
    return kept


def bases(sources: list[Path], root: Path, output: Path) -> list[Path]:
    """Each source's place in the output folder. Sources that differ only in format keep their suffix in the name."""
    paths = [
        output / (Path(os.path.abspath(root)).name if source == root else source.relative_to(root))
        for source in sources
    ]
    stems = [path.with_name(readers.scan_stem(path)) for path in paths]
    counts = collections.Counter(str(stem).casefold() for stem in stems)
    return [
        path.with_name(path.name.replace(".", "_")) if counts[str(stem).casefold()] > 1 else stem
        for path, stem in zip(paths, stems, strict=True)
    ]


class Names:
    """Hands out each name once, and none that is an input's."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._taken = inputs, set[str]()

    def take(self, base: Path, ending: str) -> Path:
        """`base` plus `ending`, with `_result2`, `_result3` and so on between them if that is not free."""
        marks = itertools.chain([""], (f"_result{number}" for number in itertools.count(2)))
        target = next(filter(self._is_free, (base.with_name(base.name + mark + ending) for mark in marks)))
        self._taken.add(str(files.real(target.parent) / target.name).casefold())
        return target

    def _is_free(self, target: Path) -> bool:
        taken = str(files.real(target.parent) / target.name).casefold() in self._taken
        return not taken and not any(path in self._inputs for path in writers.output_paths(target))


def origin(source: Path, root: Path, target: Path) -> str | None:
    """The ledger's path from a result to its `source`, if the result lies where a search of `root` would find it."""
    folder, root = files.real(target.parent), files.real(root if root.is_dir() else root.parent)
    return os.path.relpath(files.real(source.parent) / source.name, folder) if folder.is_relative_to(root) else None


def standing(target: Path, ledger: Ledger) -> tuple[bool, str | None]:
    """Whether a result is at `target`, and the job that wrote it if that is known."""
    first = min(writers.series_files(target), default=target)
    return os.path.isfile(first), ledger.writer(first)
