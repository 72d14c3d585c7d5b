"""Scanner readouts, in any order, to k-space scans. MRD and Siemens files both come through here."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import fourier
from data_prep.readers import checks, inference, stacks
from data_prep.readers.checks import Refusal
from data_prep.readers.raw import echoes, fitting
from data_prep.readers.raw.encoding import place
from data_prep.readers.raw.readouts import COUNTERS, ECHO, Filler, RawData, groups, places, whitener
from data_prep.scans import Frame, KspaceScan, placeholder_affine, stated

logger = logging.getLogger(__name__)

MAX_ACCELERATION = 1000  # A grid this much larger than its samples comes from a damaged header.
SAME_CONTRAST = 0.2  # Relative difference up to which a separate reference scan matches the imaging lines.
SAME_FOV = 0.02


def assemble(raw: RawData) -> list[KspaceScan]:
    """One scan for a table of 2-D slices, or one for each 3-D slab. Readout runs down the rows."""
    raw = fitting.fit(raw)
    coils, size = int(raw.table["coils"][0]), raw.encoding.checked().grids()[0]
    checks.check_stack(size[0], coils, *size[1:])
    checks.check_loadable((coils, *size))
    table = _on_grid(raw.table, size)
    imaging = table[table["imaging"]]
    count = (groups(imaging["frame"]).max() + 1) * len(slabs := np.unique(imaging["slice"]))
    if int(count) * math.prod(size) > MAX_ACCELERATION * imaging["samples"].sum(dtype=np.int64):
        declared = checks.shape_text((count, *size))
        raise Refusal(f"declares a grid of {declared}, over {MAX_ACCELERATION} times the samples that it holds")
    fill = Filler((coils, *size), raw.load, whitener(raw.noise, coils))
    if raw.may_be_chopped:
        _unchop(table, fill)
    parts = [table] if size[0] == 1 else [table[table["slice"] == slab] for slab in slabs]
    scans = [_scan(dataclasses.replace(raw, table=part), fill) for part in parts]
    labels = [f"slab{slab}" for slab in slabs] if len(scans) > 1 else [""]
    return [dataclasses.replace(scan, label=label) for scan, label in zip(scans, labels, strict=True)]


def _on_grid(table: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Turns counters into grid indices, with zero frequency as near the middle as keeps every imaging line."""
    inside = np.ones(len(table), bool)
    for counter, (axis, _) in fitting.PHASE_AXES.items():
        imaging = table[counter][table["imaging"]]
        table[counter] += np.clip(size[axis] // 2, -imaging.min(), size[axis] - 1 - imaging.max())
        inside &= (table[counter] >= 0) & (table[counter] < size[axis])
    return table[inside]


def _unchop(table: np.ndarray, fill: Filler) -> None:
    """Negates every second line or partition, if the object is otherwise split across the image's edges."""
    kspace = fill(echoes.one_image(table[table["imaging"] | table["calibration"]]))
    kspace = inference.without_spikes(kspace, [size // 2 for size in kspace.shape[1:]])
    for counter, (axis, _) in fitting.PHASE_AXES.items():
        if inference.is_split(kspace, axis + 1):
            table["negated"] ^= table[counter] % 2 == 1


def frames_and_slices(imaging: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The counters of each frame, and the first readout of each slice in their order in space."""
    frames = imaging["frame"][np.unique(groups(imaging["frame"]), return_index=True)[1]]
    firsts = imaging[np.unique(imaging["slice"], return_index=True)[1]]
    if np.ptp(depths := firsts["position"] @ firsts["directions"][0, 0]) > 0:  # Counters may follow acquisition order.
        forwards = np.argsort(depths, kind="stable")
        firsts = firsts[forwards[::-1] if forwards[0] > forwards[-1] else forwards]
    return frames, firsts


def _scan(raw: RawData, fill: Filler) -> KspaceScan:
    table, path = raw.table, raw.path
    frames, firsts = frames_and_slices(table[table["imaging"]])
    slices, count = firsts["slice"], len(frames) * len(firsts)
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

    stretch = _reference_stretch(raw)
    merge = not stretch and _same_contrast(rows_of(0), fill, raw.encoding.separate_calibration)
    if not merge:
        logger.info("%s: its separate reference scan differs from the imaging lines, so it is kept apart", path)

    def measured(index: int) -> np.ndarray:
        rows = rows_of(index)
        extra = (rows["frame"][:, 0] >= 0) & ~np.isin(places(rows), places(rows[rows["imaging"]]))
        return rows[rows["imaging"] | (extra & merge)]

    def reference(index: int) -> np.ndarray:
        rows = rows_of(index)
        return _stretched(fill(rows[rows["calibration"]]), stretch)

    size, image, voxel = raw.encoding.grids()
    order = _slicing_order(measured(0), size)
    stack = functools.partial(_stack, path, (count, *fill.shape), image, order)
    shape, voxel = tuple(image[axis] for axis in order), tuple(voxel[axis] for axis in order)
    return KspaceScan(
        kspace=stack(lambda index: fill(measured(index))),
        calibration=stack(reference) if table["calibration"].any() else None,
        image_shape=(shape[1], shape[2]),
        **described(raw, frames, firsts, order, shape, voxel, size[0] == 1),
    )


def described(
    raw: RawData,
    frames: np.ndarray,
    firsts: np.ndarray,
    order: tuple[int, ...],
    shape: tuple[int, ...],
    voxel: tuple[float, ...],
    is_2d: bool,
) -> dict[str, Any]:
    """The fields of a `Scan` of `shape`, whose axes are the grid's in this `order`."""
    affine = place(firsts["position"].astype(float), firsts["directions"][:, order].astype(float), shape, voxel)
    if affine is None and firsts["directions"].any():
        logger.warning(
            "%s: its slices are not one parallel, evenly spaced stack, so their position is dropped", raw.path
        )
    thickness = is_2d and (raw.encoding.recon_fov_mm[0] or raw.encoding.fov_mm[0])
    return {
        "affine": placeholder_affine(voxel) if affine is None else affine,
        "placed": affine is not None,
        "frames": len(frames),
        "frame_labels": _frame_labels(frames, raw.echo_ms),
        "details": {**raw.details, **stated(SliceThickness=thickness, MRAcquisitionType="2D" if is_2d else "3D")},
        "person": raw.person,
    }


def _frame_labels(frames: np.ndarray, echo_ms: tuple[float, ...]) -> tuple[Frame, ...]:
    varying = np.flatnonzero(np.ptp(frames, axis=0))
    times = [echo_ms[echo] if echo < len(echo_ms) else None for echo in frames[:, ECHO]]
    return tuple(
        Frame({COUNTERS[column]: int(frame[column]) for column in varying}, time)
        for frame, time in zip(frames, times, strict=True)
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


def _reference_stretch(raw: RawData) -> dict[int, float]:
    """For each axis along which the reference scan has another field of view, the image's over its own."""
    if raw.reference is None:
        return {}
    pairs = zip(raw.encoding.matrix, raw.encoding.fov_mm, raw.reference.fov_mm, strict=True)
    ratios = {axis: fov / own for axis, (size, fov, own) in enumerate(pairs) if size > 1 and fov and own}
    return {axis: ratio for axis, ratio in ratios.items() if abs(ratio - 1) > SAME_FOV}


def _stretched(kspace: np.ndarray, stretch: dict[int, float]) -> np.ndarray:
    """A `(coil, partition, readout, phase)` reference scan, resampled by padding or cropping its image."""
    for axis, ratio in stretch.items():
        kspace = np.moveaxis(kspace, axis + 1, -1)
        length, measured = kspace.shape[-1], int(kspace.any((0, 1, 2)).sum())
        if measured:
            image = fourier.ifftc(fourier.center_fit(kspace, (measured,)), (-1,))
            resampled = fourier.fftc(fourier.center_fit(image, (round(measured * ratio),)), (-1,))
            kspace = fourier.center_fit(resampled, (length,))
        kspace = np.moveaxis(kspace, -1, axis + 1)
    return kspace


def _same_contrast(rows: np.ndarray, fill: Filler, separate: bool) -> bool:
    """Whether calibration-only lines repeat the imaging lines that they share; if none, whether they are embedded."""
    imaging, reference = rows[rows["imaging"]], rows[~rows["imaging"]]
    shared = np.intersect1d(places(imaging), places(reference))
    if not len(shared):
        return not (len(reference) and separate)
    first, second = (fill(part[np.isin(places(part), shared)]).astype(complex) for part in (imaging, reference))
    same_readout = imaging["samples"].max() == reference["samples"].max()
    return bool(same_readout and np.linalg.norm(first - second) <= SAME_CONTRAST * np.linalg.norm(first))


def _slicing_order(rows: np.ndarray, size: tuple[int, ...]) -> tuple[int, ...]:
    """Partitions become slices when none is skipped; otherwise readout positions do, with the gaps along columns."""
    measured = np.zeros((size[0], size[2]), bool)
    measured[rows["partition"], rows["line"]] = True
    if size[0] == 1 or stacks.is_solid(measured, 0):
        return stacks.ACROSS_PARTITIONS
    return stacks.ACROSS_ROWS_TURNED if stacks.is_solid(measured, 1) else stacks.ACROSS_ROWS
