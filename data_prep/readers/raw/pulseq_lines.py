"""Sorts a Cartesian Pulseq scan by its sequence file, since the raw file's header describes only the interpreter."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from data_prep.readers.checks import Refusal
from data_prep.readers.raw import pulseq
from data_prep.readers.raw.encoding import Encoding, unsupported
from data_prep.readers.raw.readouts import CARDIAC_PHASE, ECHO, REPETITION, SET, RawData, groups
from data_prep.scans import stated

ON_GRID = 0.1  # The furthest that a sample may lie from the grid, as a fraction of its spacing.
FRAME_LABELS = {"REP": REPETITION, "PHS": CARDIAC_PHASE, "SET": SET, "ECO": ECHO}
# For Pulseq's x, y and z: the row of a Siemens readout's `directions` that it lies along, and which way.
# A product sequence's line counter rises as Pulseq's ky falls, and z completes a right-handed set.
SCANNER_ROWS, SCANNER_SIGNS = [1, 2, 0], np.array([1, -1, -1])[:, None]


def sort(raw: RawData, sequence: pulseq.Sequence, runs: np.ndarray) -> RawData:
    """The readouts with the counters, the grid, the timing and the directions that their events give them."""
    table, travel = raw.table, np.array([k[-1] - k[0] for k in sequence.k])
    readout = int(np.abs(travel).sum(0).argmax())
    step = _readout_step(sequence, travel, readout)
    # Labelled lines are laid out as the scanner lays them out. Otherwise every axis follows rising k.
    labelled = np.ptp(sequence.label("LIN")) > 0
    forwards = np.sign(travel[sequence.label("REV").argmin(), readout]) if labelled else 1
    table["reversed"] = travel[:, readout] * forwards < 0
    lowest = np.array([(forwards * k[:, readout]).min() for k in sequence.k])
    table["centre"] = np.ceil(-lowest / step - ON_GRID)
    start = np.array([k[0] for k in sequence.k])
    axes, sizes = _place_lines(table, sequence, start, readout, step)
    sizes.insert(1, (2 * int(np.maximum(table["centre"], table["samples"] - table["centre"]).max()), 1000 / step))
    if np.abs(table["samples"] - sizes[1][0]).max() <= 1:
        sizes[1] = (int(table["samples"].max()), sizes[1][1])

    firsts, lasts = np.array([times[[0, -1]] for times in sequence.times_ms]).T
    centres = firsts - (lasts - firsts) * start[:, readout] / travel[:, readout]  # When each passes through k = 0.
    raw = timed(raw, sequence, runs, centres)
    if not labelled:
        table["directions"] = (table["directions"][:, SCANNER_ROWS] * SCANNER_SIGNS)[:, axes]
    return dataclasses.replace(raw, encoding=_encoding(sequence, axes, sizes))


def timed(raw: RawData, sequence: pulseq.Sequence, runs: np.ndarray, centres: np.ndarray) -> RawData:
    """Numbers and places the images of readouts that have their lines. `centres` are the times of their echoes."""
    table = raw.table
    _number_images(table, sequence, runs, centres)
    if not np.ptp(table["position"], axis=0).any():
        scanner = table["directions"][:, SCANNER_ROWS] * SCANNER_SIGNS
        table["position"] += np.einsum("na,nab->nb", sequence.offset_mm, scanner)
    table["stated"] = 0
    return dataclasses.replace(
        raw,
        echo_ms=_echo_times(table, centres),
        details=untimed(raw.details) | stated(RepetitionTime=_repetition_time(table, sequence)),
    )


def untimed(details: Mapping[str, Any]) -> dict[str, Any]:
    """A Pulseq scan's details without the interpreter's own timing, which the sequence does not use."""
    return {key: value for key, value in details.items() if key not in ("RepetitionTime", "InversionTime", "FlipAngle")}


def _readout_step(sequence: pulseq.Sequence, travel: np.ndarray, axis: int) -> float:
    """Cycles per metre between samples. Refuses readouts that are not evenly sampled lines along `axis`."""
    step = float(np.median(np.abs(travel[:, axis]) / [len(k) - 1 for k in sequence.k]))
    sideways = max(np.ptp(np.delete(k, axis, 1), axis=0).max() for k in sequence.k)
    uneven = max(np.abs(np.abs(k[:, axis] - k[0, axis]) - step * np.arange(len(k))).max() for k in sequence.k)
    if max(sideways, uneven) > 2 * ON_GRID * step:
        raise unsupported("its Pulseq sequence samples on the gradient's ramps, as EPI does, which needs regridding")
    return step


def _place_lines(
    table: np.ndarray, sequence: pulseq.Sequence, start: np.ndarray, readout: int, readout_step: float
) -> tuple[list[int], list[tuple[int, float]]]:
    """Fills in the counters, with 0 at zero frequency.

    Returns the axes of partitions, readout and lines, and the size and field of view of the first and the last.
    """
    line, partition = (axis for axis in (1, 0, 2) if axis != readout)
    nominal = np.divide(1000, sequence.fov_mm, out=np.full(3, readout_step), where=sequence.fov_mm > 0)
    varies = np.ptp(start, axis=0) > nominal / 2
    follows = [len(np.unique(groups(sequence.label("LIN"), np.rint(start[:, n] / nominal[n])))) for n in range(3)]
    if not varies[line] or (varies[partition] and follows[partition] < follows[line] and "LIN" in sequence.labels):
        line, partition = partition, line
    sizes = []
    for counter, label, axis in (("partition", "PAR", partition), ("line", "LIN", line)):
        if not varies[axis]:
            table[counter] = 0
            sizes.append((1, sequence.thickness_mm or float(sequence.fov_mm[axis])))
            continue
        k = start[:, axis] * (-1 if np.cov(start[:, axis], sequence.label(label))[0, 1] < 0 else 1)
        step = _phase_step(k, nominal[axis], sequence.fov_mm[axis] > 0)
        table[counter] = np.rint((k - k.min()) / step) - np.ceil(-k.min() / step - ON_GRID)
        low, high = int(table[counter].min()), int(table[counter].max())
        sizes.append((high - low + 1 if abs(low + high) <= 1 else 2 * max(-low, high + 1), 1000 / step))
    return [partition, readout, line], sizes


def _phase_step(k: np.ndarray, nominal: float, is_defined: bool) -> float:
    """Cycles per metre between lines: the smallest gap, or what the field of view implies if every gap skips some."""
    gaps = np.diff(np.sort(k))
    step = gaps[gaps > ON_GRID * nominal].min(initial=np.ptp(k))
    skipped = step / nominal
    step = nominal if is_defined and round(skipped) and abs(skipped - round(skipped)) < ON_GRID / 10 else step
    step = np.ptp(k) / round(np.ptp(k) / step)
    if np.abs((k - k.min()) / step - np.rint((k - k.min()) / step)).max() > ON_GRID:
        raise unsupported("the lines of its Pulseq sequence lie on no even grid")
    return float(step)


def _number_images(table: np.ndarray, sequence: pulseq.Sequence, runs: np.ndarray, centres: np.ndarray) -> None:
    """Gives slices, echoes and repeats their counters: the sequence's labels, or else what its pulses show."""
    slices = groups(np.rint(100 * sequence.offset_mm))
    table["slice"] = sequence.label("SLC") if sequence.label("SLC").any() else slices
    table["average"] = groups(table["average"], sequence.label("AVG"))
    for label, column in FRAME_LABELS.items():
        if sequence.label(label).any():
            table["frame"][:, column] = sequence.label(label)
    if runs.any() and not np.ptp(table["average"]):
        table["frame"][:, REPETITION] = groups(runs, table["frame"][:, REPETITION])
    slots = groups(
        table["imaging"], table["frame"], table["slice"], table["average"], table["partition"], table["line"]
    )
    if not table["frame"][:, ECHO].any():  # A line that is read again at another time after excitation is an echo.
        echoes = groups(slots, np.rint(100 * centres))
        table["frame"][:, ECHO] = echoes - _least(echoes, slots)
        slots = echoes
    counts = np.bincount(slots)[slots[table["imaging"]]]
    if "LIN" not in sequence.labels and counts.min() > 1:  # Repeats may differ in contrast, so they are kept apart.
        if np.ptp(counts):
            raise Refusal("its Pulseq sequence repeats some lines more often than others, and no label says why")
        order = groups(slots, np.arange(len(slots)))
        table["frame"][:, REPETITION] = groups(table["frame"][:, REPETITION], order - _least(order, slots))
    lines = np.bincount(groups(table["frame"], table["slice"])[table["imaging"]])
    if "LIN" not in sequence.labels and lines[lines > 0].min() < lines.max() / 2:
        raise Refusal("its Pulseq sequence reads some lines again, perhaps as navigators, and no label says why")


def _least(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each value, the least of those in its group."""
    least = np.full(group.max() + 1, values.max())
    np.minimum.at(least, group, values)
    return least[group]


def _encoding(sequence: pulseq.Sequence, axes: list[int], sizes: list[tuple[int, float]]) -> Encoding:
    """The acquired grid, cropped to the sequence's own field of view where that is smaller."""
    matrix, fov = zip(*sizes, strict=True)
    shares = [
        min(sequence.fov_mm[axis] / mm, 1) or 1 if n > 1 else 1 for axis, (n, mm) in zip(axes, sizes, strict=True)
    ]
    recon = tuple(max(1, round(size * share)) for size, share in zip(matrix, shares, strict=True))
    recon_fov = tuple(mm * kept / size for mm, kept, size in zip(fov, recon, matrix, strict=True))
    return Encoding(matrix, fov, recon, recon_fov, centre=(0, 0))


def _echo_times(table: np.ndarray, centres: np.ndarray) -> tuple[float, ...]:
    """When each echo passes nearest to zero frequency."""
    nearest = np.lexsort([np.hypot(table["line"], table["partition"]), ~table["imaging"]])
    numbers, firsts = np.unique(table["frame"][nearest, ECHO], return_index=True)
    return tuple(np.interp(range(numbers.max() + 1), numbers, centres[nearest[firsts]]).round(3).tolist())


def _repetition_time(table: np.ndarray, sequence: pulseq.Sequence) -> float:
    """The usual time between one slice's excitations; 0 if it has only one."""
    gaps = np.diff(np.unique(sequence.excitation_ms[table["slice"] == table["slice"][0]]))
    return round(float(np.median(gaps)), 3) if len(gaps) else 0
