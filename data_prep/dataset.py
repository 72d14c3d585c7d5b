"""A data folder as train, val and test slices: cut from scans, or opened as `prepare` left it."""

import dataclasses
import functools
import hashlib
import io
import json
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from data_prep import files, outputs, people, prepared_index, readers, splits
from data_prep.command import track
from data_prep.errors import InputError
from data_prep.measured_slices import MeasuredSlices
from data_prep.prepared_index import INDEX_NAME, SLICES_NAME
from data_prep.readers import ReadOptions
from data_prep.scans import ImageScan, KspaceScan
from data_prep.slice_set import Entry, SliceSet
from data_prep.slicing import STORED, Slicing, cut_slices

log = logging.getLogger(__name__)
SAMPLE = Path(__file__).parent / "sample"
_NO_REFERENCE = "undersampled, so it cannot serve as a reference (only recon_tf.train's cascade can do without one)"


@dataclasses.dataclass(frozen=True)
class Dataset:
    """The splits of a data folder, and how its scans were cut and read."""

    splits: dict[str, SliceSet]
    slicing: Slicing
    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)

    @property
    def entries(self) -> list[Entry]:
        """Those of every split."""
        return [entry for split in self.splits.values() for entry in split.entries]

    @property
    def fingerprint(self) -> str:
        """Changes when a scan or its split does, but not when the folder moves."""
        content = {name: [entry.digest for entry in split.entries] for name, split in self.splits.items()}
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _store(slices: Iterable[np.ndarray], file: IO[bytes], entry: Entry) -> Entry:
    """Appends `slices` to `file` and fills in the entry's offset."""
    entry = dataclasses.replace(entry, offset=file.tell())
    for one in slices:
        file.write(one.astype(entry.dtype).tobytes())
    return entry


def _references(path: Path, options: ReadOptions) -> list[ImageScan | KspaceScan]:
    """The scans at `path`, less phase maps and lone real or imaginary parts, which are not images to recover."""
    kept: list[ImageScan | KspaceScan] = []
    for scan in readers.read_scans(path, options):
        if isinstance(scan, ImageScan) and scan.component:
            log.warning("%s: left out its %s images, which are not magnitudes", path, scan.component)
        elif isinstance(scan, KspaceScan) and scan.samples:
            raise InputError(f"{path} is non-Cartesian, so it cannot serve as a reference; move it out of the data")
        else:
            kept.append(scan)
    return kept


def _check_apart(by_split: dict[str, list[Entry]]) -> None:
    seen: dict[str, tuple[str, Entry]] = {}
    for split, entries in by_split.items():
        for entry in entries:
            for key in (entry.person, entry.digest):
                other_split, other = seen.setdefault(key, (split, entry))
                if other_split != split:
                    raise InputError(
                        f"one person is in two splits: {other.origin} ({other_split}) and {entry.origin} ({split}); "
                        "keep each person's scans in one split"
                    )


class _Cutter:
    """Cuts scans into `file`. `notice` is logged before the first measured k-space is copied there."""

    def __init__(
        self, file: IO[bytes], slicing: Slicing, reading: ReadOptions, notice: str = "", undersampled: bool = True
    ) -> None:
        self._undersampled = undersampled
        self._file, self._slicing, self._reading, self._notice = file, slicing, reading, notice
        self._names: dict[str, str] = {}

    def _scan(self, scan: ImageScan | KspaceScan, path: Path, root: Path, training: bool) -> Iterator[Entry]:
        owner, digest = people.Owner.of(path, root, scan.person, self._slicing.cohort), scan.digest
        self._names[person := people.pseudonym(owner.name)] = owner.name
        name = owner.scan_name(digest) + (f"/{scan.label}" if scan.label else "")
        origin = "" if root.is_relative_to(SAMPLE) else str(owner.root / owner.relative)
        entry = functools.partial(Entry, name, person, digest, marks=owner.marks(), clues=owner.clues(), origin=origin)
        if isinstance(scan, ImageScan):
            size = [self._slicing.size] * 2
            for stack in cut_slices(scan, self._slicing, training):
                yield _store(stack.images, self._file, entry(stack.plane, stack.positions, size, size))
            return
        if self._notice:
            log.warning(self._notice)
            self._notice = ""
        measured = MeasuredSlices(scan, self._slicing, path)
        if measured.undersampled and not self._undersampled:
            raise InputError(f"{path} is {_NO_REFERENCE}; move it out of the data")
        if measured.positions:
            fields, slices = measured.stored()
            yield _store(slices, self._file, entry(STORED, **fields))

    def _folder(self, root: Path, training: bool) -> list[Entry]:
        paths, entries = readers.find_scans(root), []
        for path in track(paths, f"Reading {root.name}"):
            scans = _references(path, self._reading)
            entries += (found := [entry for scan in scans for entry in self._scan(scan, path, root, training)])
            if scans and not found:
                log.warning("%s holds only empty slices and is left out", path)
        if not entries:
            raise InputError(
                f"{root} holds no {'magnitude slices with signal' if paths else 'scans in a known format'}"
            )
        return entries

    def _as_given(self, folder: Path, named: dict[str, Path], wanted: tuple[str, ...]) -> dict[str, list[Entry]]:
        if missing := [split for split in wanted if split not in named]:
            raise InputError(
                f"{folder} has split folders but no {missing[0]}/; add it, or keep all scans in one folder"
            )
        if len(wanted) > 1:
            strays = [path for path in readers.find_scans(folder) if not set(named.values()) & {path, *path.parents}]
            if strays:
                log.warning("Left out %d scan(s) that are in no split's folder, such as %s.", len(strays), strays[0])
        return {split: self._folder(named[split], split == "train") for split in wanted}

    def _by_person(self, folder: Path, wanted: tuple[str, ...]) -> dict[str, list[Entry]]:
        entries, slicing = self._folder(folder, True), self._slicing
        names = [self._names[entry.person] for entry in entries]
        if any(e.sampling for e in entries) and splits.too_few(names, slicing.val_percent, slicing.test_percent):
            entries = [dataclasses.replace(entry, shared=bool(entry.sampling)) for entry in entries]
            by_split = {"train": entries, "val": [entry for entry in entries if entry.shared], "test": []}
            return {split: by_split[split] for split in wanted}
        assigned = splits.assign_people(names, slicing.val_percent, slicing.test_percent)
        by_split = {split: [e for e in entries if assigned[self._names[e.person]] == split] for split in wanted}
        for split in set(wanted) - {"train"}:
            in_plane = {entry.name for entry in by_split[split] if entry.plane == slicing.plane}
            by_split[split] = [e for e in by_split[split] if e.plane == slicing.plane or e.name not in in_plane]
        return by_split

    def cut(self, folder: Path, wanted: tuple[str, ...]) -> dict[str, list[Entry]]:
        """The entries of each `wanted` split."""
        if named := splits.split_folders(folder):
            by_split = self._as_given(folder, named, wanted)
        else:
            by_split = self._by_person(folder, wanted) if len(wanted) > 1 else {wanted[0]: self._folder(folder, False)}
        if not any(entry.shared for entry in by_split.get("val", ())):
            _check_apart(by_split)
        self._file.flush()
        return by_split


class _Shared(io.FileIO):
    """A file that closes once its last slice set has gone."""

    def __del__(self) -> None:
        self.close()


def _slice_sets(source: Path | int, by_split: dict[str, list[Entry]], slicing: Slicing) -> dict[str, SliceSet]:
    file = _Shared(source)
    return {split: SliceSet(file, entries, slicing.size) for split, entries in by_split.items()}


def _references_only(folder: Path, by_split: dict[str, list[Entry]]) -> dict[str, list[Entry]]:
    kept = {split: [entry for entry in entries if not entry.sampling] for split, entries in by_split.items()}
    for split, entries in by_split.items():
        if not kept[split]:
            raise InputError(f"the {split} split of {folder} is {_NO_REFERENCE if entries else 'empty'}")
        if len(kept[split]) < len(entries):
            log.warning("Left out %d undersampled scan(s) of the %s split.", len(entries) - len(kept[split]), split)
    return kept


def _check_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give a folder of scans, or the output of prepare")


def open_dataset(
    folder: Path | None,
    wanted: tuple[str, ...] = splits.SPLITS,
    slicing: dict | None = None,
    reading: dict | None = None,
    undersampled: bool = False,
) -> Dataset:
    """Opens the `wanted` splits of a data folder, or of the embedded sample if `folder` is None.

    A folder with no split sub-folders is split by person, unless only one split is wanted: that gets every scan.
    `slicing` and `reading` hold fields of `Slicing` and `ReadOptions`. Slices stay in a nameless temporary file.
    Unless `undersampled` scans are wanted, they are refused, or left out of prepared data.
    """
    folder = Path(folder or SAMPLE)
    _check_folder(folder)
    if (folder / INDEX_NAME).exists():
        by_split, how = prepared_index.read(folder, wanted, slicing or {})
        by_split = by_split if undersampled else _references_only(folder, by_split)
        return Dataset(_slice_sets(folder / SLICES_NAME, by_split, how), how)
    how, options, temporary = Slicing(**slicing or {}), ReadOptions(**reading or {}), Path(tempfile.gettempdir())
    notice = (
        f"Copying the k-space, uncompressed, to {temporary} until this command ends. For a large set, point TMPDIR "
        "at a larger disk, or run data_prep.prepare once."
    )
    with files.writing(temporary, "point TMPDIR at a larger one"), tempfile.TemporaryFile() as file:
        by_split = _Cutter(file, how, options, notice, undersampled).cut(folder, wanted)
        return Dataset(_slice_sets(os.dup(file.fileno()), by_split, how), how, options)


def prepare_dataset(
    folder: Path, output: Path, slicing: Slicing, reading: ReadOptions, overwrite: bool = False
) -> Dataset:
    """Cuts and splits `folder` once, into the folder `output`."""
    _check_folder(folder)
    if files.real(folder) == files.real(output):
        raise InputError(f"{output} is the input, whose scans the slices would hide; choose another output")
    inputs = outputs.inputs_of(vars(reading), more=[folder])
    scans = outputs.Inputs(readers.find_scans(folder)).stamp()
    job = outputs.job_of(inputs, vars(slicing), vars(reading), {"scans": scans})
    with outputs.Output(output, inputs, overwrite).staged(job, (INDEX_NAME, SLICES_NAME)) as scratch:
        with (scratch / SLICES_NAME).open("wb") as file:
            by_split = _Cutter(file, slicing, reading).cut(folder, splits.SPLITS)
        prepared_index.write(scratch, by_split, slicing)
    return Dataset(_slice_sets(output / SLICES_NAME, by_split, slicing), slicing)
