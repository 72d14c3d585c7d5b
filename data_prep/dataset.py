"""A data folder as train, val and test slices: cut from scans, or opened as `prepare` left it."""

import dataclasses
import hashlib
import json
import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from data_prep import files, outputs, readers, sampling, splits
from data_prep.command import track
from data_prep.errors import InputError
from data_prep.readers import ReadOptions
from data_prep.scans import ImageScan, KspaceScan
from data_prep.slice_set import Entry, SliceSet
from data_prep.slicing import STORED, Slicing, cut_slices

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
SAMPLE = Path(__file__).parent / "sample"
INDEX_NAME, SLICES_NAME = "prepared.json", "slices.bin"


@dataclasses.dataclass(frozen=True)
class Dataset:
    """The splits of a data folder."""

    splits: dict[str, SliceSet]
    slicing: Slicing

    @property
    def fingerprint(self) -> str:
        """Changes when a scan or its split does, but not when the folder moves."""
        content = {name: [entry.digest for entry in split.entries] for name, split in self.splits.items()}
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _measured_slices(scan: KspaceScan, path: Path, slicing: Slicing) -> tuple[list[int], Iterator[np.ndarray]]:
    images = sampling.plain_reconstruction(scan)
    positions = slicing.choose(images).tolist()

    def slices() -> Iterator[np.ndarray]:
        peak = images.max()
        for position in positions:
            kspace = scan.kspace[position : position + 1]
            if not sampling.is_gapless(sampling.measured_mask(kspace)[0]):
                raise InputError(f"{path} is undersampled, so it cannot serve as a reference; move it out of the data")
            yield kspace[0] / peak

    return positions, slices()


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
        else:
            kept.append(scan)
    return kept


def _cut(
    path: Path, root: Path, file: IO[bytes], slicing: Slicing, options: ReadOptions, training: bool
) -> list[Entry]:
    entries, scans = [], _references(path, options)
    for scan in scans:
        relative = path.relative_to(root) if path != root else Path(path.name)
        name = relative.with_name(readers.scan_stem(path)).as_posix()
        person = splits.bids_subject(relative) or scan.person or splits.person_from_name(name)
        digest = scan.digest
        if scan.person and isinstance(scan, ImageScan):  # DICOM files and folders are often named after their patient
            name = f"{scan.person}/{digest[:6]}"
        name += f"/{scan.label}" if scan.label else ""
        if isinstance(scan, ImageScan):
            size = [slicing.size] * 2
            for stack in cut_slices(scan, slicing, training):
                entry = Entry(name, person, digest, stack.plane, stack.positions, size, size)
                entries.append(_store(stack.images, file, entry))
        else:
            positions, slices = _measured_slices(scan, path, slicing)
            entry = Entry(name, person, digest, STORED, positions, [*scan.kspace.shape[1:]], [*scan.image_shape])
            entries += [_store(slices, file, entry)] if positions else []
    if scans and not entries:
        log.warning("%s holds only empty slices and is left out", path)
    return entries


def _check_apart(by_split: dict[str, list[Entry]]) -> None:
    seen: dict[str, tuple[str, Entry]] = {}
    for split, entries in by_split.items():
        for entry in entries:
            for key in (entry.person, entry.digest):
                other_split, other = seen.setdefault(key, (split, entry))
                if other_split != split:
                    raise InputError(
                        f"one person is in two splits: {other.name} ({other_split}) and {entry.name} ({split}); "
                        "keep each person's scans in one split"
                    )


def _cut_folder(
    folder: Path, file: IO[bytes], wanted: tuple[str, ...], slicing: Slicing, options: ReadOptions
) -> dict[str, list[Entry]]:
    def cut(source: Path, training: bool) -> list[Entry]:
        paths = readers.find_scans(source)
        tracked = track(paths, f"Reading {source.name}")
        entries = [entry for path in tracked for entry in _cut(path, source, file, slicing, options, training)]
        if not entries:
            raise InputError(
                f"{source} holds no {'magnitude slices with signal' if paths else 'scans in a known format'}"
            )
        return entries

    named = splits.split_folders(folder)
    if named:
        if missing := [split for split in wanted if split not in named]:
            raise InputError(
                f"{folder} has split folders but no {missing[0]}/; add it, or keep all scans in one folder"
            )
        by_split = {split: cut(named[split], split == "train") for split in wanted}
    elif len(wanted) == 1:
        by_split = {wanted[0]: cut(folder, False)}
    else:
        entries = cut(folder, True)
        assigned = splits.assign_people((entry.person for entry in entries), slicing.val_percent, slicing.test_percent)
        by_split = {split: [entry for entry in entries if assigned[entry.person] == split] for split in wanted}
        for split in set(wanted) - {"train"}:
            in_plane = {entry.name for entry in by_split[split] if entry.plane == slicing.plane}
            by_split[split] = [e for e in by_split[split] if e.plane == slicing.plane or e.name not in in_plane]
    _check_apart(by_split)
    file.flush()
    return by_split


def _open_prepared(folder: Path, wanted: tuple[str, ...], asked: dict[str, object]) -> Dataset:
    try:
        index = json.loads((folder / INDEX_NAME).read_text(encoding="utf-8"))
        if index["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was prepared by a newer release; upgrade sara-vigu")
        slicing = Slicing(**index["slicing"])
        by_split = {split: [Entry(**entry) for entry in index["splits"][split]] for split in wanted}
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"{folder / INDEX_NAME} is damaged ({error!r}); run prepare again") from error
    for name, value in asked.items():
        if getattr(slicing, name) != value:
            raise InputError(
                f"{folder} was prepared with --{name}={getattr(slicing, name)}; prepare again to change it"
            )
    ends = [e.offset + len(e.positions) * e.slice_bytes for entries in by_split.values() for e in entries]
    if (folder / SLICES_NAME).stat().st_size < max(ends):
        raise InputError(f"{folder / SLICES_NAME} is truncated; run prepare again")
    return _dataset((folder / SLICES_NAME).open("rb"), by_split, slicing)


def _dataset(file: IO[bytes], by_split: dict[str, list[Entry]], slicing: Slicing) -> Dataset:
    return Dataset({split: SliceSet(file, entries, slicing.size) for split, entries in by_split.items()}, slicing)


def _check_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give a folder of scans, or the output of prepare")


def open_dataset(
    folder: Path | None,
    wanted: tuple[str, ...] = splits.SPLITS,
    slicing: dict | None = None,
    reading: dict | None = None,
) -> Dataset:
    """Opens the `wanted` splits of a data folder, or of the embedded sample if `folder` is None.

    A folder with no split sub-folders is split by person, unless only one split is wanted: that gets every scan.
    `slicing` and `reading` hold fields of `Slicing` and `ReadOptions`. Slices stay in a nameless temporary file.
    """
    folder = Path(folder or SAMPLE)
    _check_folder(folder)
    if (folder / INDEX_NAME).exists():
        return _open_prepared(folder, wanted, slicing or {})
    file, how = tempfile.TemporaryFile(), Slicing(**slicing or {})  # noqa: SIM115 (the slice sets keep it open)
    return _dataset(file, _cut_folder(folder, file, wanted, how, ReadOptions(**reading or {})), how)


def prepare_dataset(
    folder: Path, output: Path, slicing: Slicing, reading: ReadOptions, overwrite: bool = False
) -> Dataset:
    """Cuts and splits `folder` once, into the folder `output`."""
    _check_folder(folder)
    if files.real(folder) == files.real(output):
        raise InputError(f"{output} is the input, whose scans the slices would hide; choose another output")
    inputs = outputs.inputs_of(vars(reading), more=[folder])
    job = outputs.job_of(inputs, vars(slicing), vars(reading), {"scans": inputs.stamp()})
    with outputs.Output(output, inputs, overwrite).staged(job, (INDEX_NAME, SLICES_NAME)) as scratch:
        with (scratch / SLICES_NAME).open("wb") as file:
            by_split = _cut_folder(folder, file, splits.SPLITS, slicing, reading)
        index = {split: [dataclasses.asdict(entry) for entry in entries] for split, entries in by_split.items()}
        content = {"format_version": FORMAT_VERSION, "slicing": dataclasses.asdict(slicing), "splits": index}
        files.write_json(scratch / INDEX_NAME, content)
    return open_dataset(output)
