"""Scanner readouts, in any order, to k-space on its grid. MRD and Siemens files both come through here."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from data_prep.readers import checks, stacks
from data_prep.readers.checks import Refusal
from data_prep.readers.encoding import Encoding, place
from data_prep.scans import KspaceScan, placeholder_affine

logger = logging.getLogger(__name__)

# One row of a file's table of readouts.
READOUT = np.dtype(
    [
        ("record", "i8"),  # What `Loader` takes.
        *[(name, "i4") for name in ("coils", "samples", "centre", "discard_pre", "discard_post")],
        *[(name, "i4") for name in ("line", "partition", "slice")],
        ("frame", "i4", 4),  # Repetition, cardiac phase, set and echo.
        *[(name, "?") for name in ("reversed", "imaging", "calibration")],
        ("position", "f4", 3),  # LPS millimetres.
        ("directions", "f4", (3, 3)),  # In which the inverse FFT's partitions, readout and phase run, in LPS.
    ]
)
Loader = Callable[[np.ndarray], Iterator[np.ndarray]]  # Increasing records to their `(coil, sample)` data.
MAX_READOUTS = 50_000_000
MAX_NOISE_READOUTS = 512
MAX_ACCELERATION = 1000  # A grid this much larger than its samples comes from a damaged header.
SAME_CONTRAST = 0.2  # Relative difference up to which a separate reference scan matches the imaging lines.


def whitener(noise: list[np.ndarray], coils: int) -> np.ndarray | None:
    """The `(coil, coil)` matrix that decorrelates the noise of `(coil, sample)` readouts; None without any.

    It keeps the mean noise power, so images stay in the file's units and dwell time and bandwidth cancel.
    The covariance is shrunk towards white by its own sampling error, so a short noise scan adds no shading.
    """
    noise = [readout for readout in noise if len(readout) == coils]
    if coils == 1 or not any(readout.any() for readout in noise):
        return None
    samples = checks.finite(np.concatenate(noise, axis=1)).astype(np.complex128)
    covariance = samples @ samples.conj().T
    covariance *= coils / covariance.trace().real
    departure = np.linalg.norm(covariance - np.eye(coils)) ** 2
    shrinkage = coils**2 / max(samples.shape[1] * departure, coils**2)
    factor = np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * np.eye(coils))
    return np.linalg.inv(factor).astype(np.complex64)


def assemble(
    path: Path, table: np.ndarray, encoding: Encoding, load: Loader, noise: list[np.ndarray], person: str | None
) -> list[KspaceScan]:
    """One scan for a table of 2-D slices, or one for each 3-D slab. Readout runs down the rows."""
    if not table["imaging"].any():
        raise Refusal("holds no imaging readouts, only noise, calibration or navigators")
    coils = np.unique(table["coils"][table["imaging"]])
    if len(coils) > 1:
        raise Refusal(f"its imaging readouts come from differing numbers of coils, {coils[0]} to {coils[-1]}")
    table = table[table["coils"] == coils[0]]
    size = encoding.checked().grids()[0]
    checks.check_stack(size[0], int(coils[0]), *size[1:])
    checks.check_loadable((int(coils[0]), *size))
    table["partition"] = _positions(table, "partition", encoding.centre[0], size[0])
    table["line"] = _positions(table, "line", encoding.centre[1], size[2])
    table = table[(table["partition"] >= 0) & (table["line"] >= 0)]

    filler = _Filler((int(coils[0]), *size), load, whitener(noise, int(coils[0])))
    slabs = np.unique(table["slice"][table["imaging"]])
    parts = [table] if size[0] == 1 else [table[table["slice"] == slab] for slab in slabs]
    scans = [_scan(path, part, encoding, filler) for part in parts]
    labels = [f"slab{slab}" for slab in slabs] if len(scans) > 1 else [""]
    return [dataclasses.replace(scan, person=person, label=label) for scan, label in zip(scans, labels, strict=True)]


def _positions(table: np.ndarray, counter: str, centre: int, size: int) -> np.ndarray:
    """Grid indices for a counter, with `centre` in the middle; -1 for calibration lines beyond the grid."""
    # Headers that leave the centre at 0 have counters that are grid indices already.
    for shift in (size // 2 - centre, 0):
        positions = table[counter] + shift
        inside = (positions >= 0) & (positions < size)
        if inside[table["imaging"]].all():
            return np.where(inside, positions, -1)
    raise Refusal(f"its {counter} counter reaches {table[counter].max()}, but its header declares {size} {counter}s")


@dataclasses.dataclass(frozen=True)
class _Filler:
    """Puts readouts on a `(coil, partition, readout, phase)` grid, averaging repeats and whitening."""

    shape: tuple[int, ...]
    load: Loader
    whitening: np.ndarray | None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        coils, partitions, length, lines = self.shape
        total = np.zeros((partitions, lines, coils, length), np.complex64)
        counts = np.zeros((partitions, lines, 1, length), np.float32)
        for row, data in zip(rows, self.load(rows["record"]), strict=True):
            samples = int(row["samples"])
            first, stop = int(row["discard_pre"]), samples - int(row["discard_post"])
            if row["reversed"]:
                data, first, stop = data[:, ::-1], samples - stop, samples - first
            offset = length // 2 - (int(row["centre"]) or samples // 2)
            if stop - first <= length:  # An asymmetric echo that fills its grid moves rather than lose samples.
                offset = min(max(offset, -first), length - stop)
            first, stop = max(first, -offset), min(stop, length - offset)
            if stop <= first:
                raise Refusal("has a readout with no samples on its grid")
            target = (row["partition"], row["line"], slice(None), slice(first + offset, stop + offset))
            total[target] += data[:, first:stop] if self.whitening is None else self.whitening @ data[:, first:stop]
            counts[target] += 1
        total /= np.maximum(counts, 1, out=counts)
        return total.transpose(2, 0, 3, 1)


def _scan(path: Path, table: np.ndarray, encoding: Encoding, fill: _Filler) -> KspaceScan:
    imaging = table[table["imaging"]]
    frames = np.unique(imaging["frame"], axis=0)
    firsts = imaging[np.unique(imaging["slice"], return_index=True)[1]]
    if np.ptp(depths := firsts["position"] @ firsts["directions"][0, 0]) > 0:  # Counters may follow acquisition order.
        forwards = np.argsort(depths, kind="stable")
        firsts = firsts[forwards[::-1] if forwards[0] > forwards[-1] else forwards]
    slices, count = firsts["slice"], len(frames) * len(firsts)
    if count * math.prod(fill.shape[1:]) > MAX_ACCELERATION * imaging["samples"].sum(dtype=np.int64):
        declared = checks.shape_text((count, *fill.shape[1:]))
        raise Refusal(f"declares a grid of {declared}, over {MAX_ACCELERATION} times the samples that it holds")
    by_slice = {number: table[table["slice"] == number] for number in slices}

    def rows_of(index: int) -> np.ndarray:
        """A frame's own readouts, and the slice's calibration lines if the frame has none."""
        rows = by_slice[slices[index % len(slices)]]
        own = (rows["frame"] == frames[index // len(slices)]).all(1)
        if rows["calibration"].any() and not rows["calibration"][own].any():
            lent = rows["calibration"] & (rows["frame"] == rows["frame"][rows["calibration"]][0]).all(1)
            rows = rows.copy()
            rows["imaging"][lent] = False
            rows["frame"][lent] = -1
            return rows[own | lent]
        return rows[own]

    merge = not encoding.separate_calibration or _same_contrast(rows_of(0), fill)
    if not merge:
        logger.info("%s: its separate reference scan differs from the imaging lines, so it is kept apart", path)

    def measured(index: int) -> np.ndarray:
        rows = rows_of(index)
        extra = (rows["frame"][:, 0] >= 0) & ~np.isin(_keys(rows), _keys(rows[rows["imaging"]]))
        return rows[rows["imaging"] | (extra & merge)]

    def reference(index: int) -> np.ndarray:
        rows = rows_of(index)
        return rows[rows["calibration"]]

    size, image, voxel = encoding.grids()
    order = _slicing_order(measured(0), size)
    stack = functools.partial(_stack, path, (count, *fill.shape), image, order)
    shape, voxel = tuple(image[axis] for axis in order), tuple(voxel[axis] for axis in order)
    affine = place(firsts["position"].astype(float), firsts["directions"][:, order].astype(float), shape, voxel)
    if affine is None and firsts["directions"].any():
        logger.warning("%s: its slices are not one parallel, evenly spaced stack, so their position is dropped", path)
    return KspaceScan(
        kspace=stack(lambda index: fill(measured(index))),
        calibration=stack(lambda index: fill(reference(index))) if table["calibration"].any() else None,
        image_shape=(shape[1], shape[2]),
        affine=placeholder_affine(voxel) if affine is None else affine,
        placed=affine is not None,
        frames=len(frames),
    )


def _stack(
    path: Path,
    shape: tuple[int, ...],
    image: tuple[int, ...],
    order: tuple[int, ...],
    read: Callable[[int], np.ndarray],
) -> stacks.LazyKspace:
    count, coils, partitions, rows, columns = shape
    if partitions == 1:
        return stacks.LazyKspace(path, (count, coils, rows, columns), lambda index: read(index)[:, 0])
    return stacks.from_volumes(path, shape, read, order, keep=image[order[0]])


def _keys(rows: np.ndarray) -> np.ndarray:
    return rows["partition"].astype(np.int64) * checks.MAX_SIDE + rows["line"]


def _same_contrast(rows: np.ndarray, fill: _Filler) -> bool:
    """Whether calibration-only lines repeat the imaging lines where both exist."""
    imaging, reference = rows[rows["imaging"]], rows[~rows["imaging"]]
    shared = np.intersect1d(_keys(imaging), _keys(reference))
    if not len(shared):
        return not len(reference)
    first, second = (fill(part[np.isin(_keys(part), shared)]) for part in (imaging, reference))
    same_readout = imaging["samples"].max() == reference["samples"].max()
    return bool(same_readout and np.linalg.norm(first - second) <= SAME_CONTRAST * np.linalg.norm(first))


def _slicing_order(rows: np.ndarray, size: tuple[int, ...]) -> tuple[int, ...]:
    """Partitions become slices when none is skipped; otherwise readout positions do, with the gaps along columns."""
    measured = np.zeros((size[0], size[2]), bool)
    measured[rows["partition"], rows["line"]] = True
    if size[0] == 1 or stacks.is_solid(measured, 0):
        return stacks.ACROSS_PARTITIONS
    return stacks.ACROSS_ROWS_TURNED if stacks.is_solid(measured, 1) else stacks.ACROSS_ROWS
