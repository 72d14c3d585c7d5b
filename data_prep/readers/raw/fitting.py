"""Holds a header against its readouts and their echoes. Where they disagree, the samples win."""

import dataclasses

import numpy as np

from data_prep.readers.checks import Refusal
from data_prep.readers.raw import echoes, line_order
from data_prep.readers.raw.encoding import LINE, PARTITION, READOUT_AXIS, Encoding, unlocated, unsupported
from data_prep.readers.raw.readouts import ECHO, FIRST_USER, USER_COUNTERS, RawData, check_imaging, groups, places

# Each phase-encoding counter's axis of the grid, and its place in `Encoding.centre`.
PHASE_AXES = {"partition": (PARTITION, 0), "line": (LINE, 1)}
ECHO_SHIFT = 1 / 16  # Gradient delays and field offsets move an echo by less than this share of its axis.
MIN_SPOKES = 16


def fit(raw: RawData) -> RawData:
    """Checked readouts, whose lines and partitions count from zero frequency, and the grid that holds them.

    Each readout's `centre` then counts samples after any reversal.
    """
    check_imaging(raw.table)
    coils = np.unique(raw.table["coils"][raw.table["imaging"]])
    if len(coils) > 1:
        raise Refusal(f"its imaging readouts come from differing numbers of coils, {coils[0]} to {coils[-1]}")
    table = raw.table[raw.table["coils"] == coils[0]]
    raw = dataclasses.replace(raw, table=table, encoding=raw.encoding.checked())
    keep_user_frames(table)
    _check_sequence(table)
    fitted = _fit_phase_axes(raw)
    is_dummy = fitted.encoding.matrix[LINE] > 1.5 * raw.encoding.matrix[LINE]
    _fit_echoes(fitted)
    return dataclasses.replace(fitted, encoding=_fit_readout_axis(fitted, is_dummy))


def keep_user_frames(table: np.ndarray) -> None:
    """Clears the user counters that number shots or lines. The others tell apart images of the same lines."""
    imaging = table["imaging"]
    users = table["frame"][:, FIRST_USER : FIRST_USER + USER_COUNTERS]
    values, rows = users[imaging], table[imaging]
    rows["frame"][:, FIRST_USER : FIRST_USER + USER_COUNTERS] = 0
    slots = groups(rows["frame"], rows["slice"], rows["average"], rows["partition"], rows["line"])
    middle = np.median(rows["line"])
    for column, counter in enumerate(values.T):
        below, above = np.unique(counter[rows["line"] <= middle]), np.unique(counter[rows["line"] >= middle])
        if not np.array_equal(below, above) or groups(slots, counter).max() == slots.max():
            users[:, column] = 0


def _check_sequence(table: np.ndarray) -> None:
    """Refuses what the counters and flags show to be no plain Cartesian image."""
    rows = table[table["imaging"]]
    images = groups(rows["frame"], rows["slice"], rows["average"])
    if groups(images, rows["reversed"]).max() > images.max():
        raise unsupported("is EPI, with readouts both ways in one image, which needs ghost correction")
    if not np.ptp(places(rows)):
        raise Refusal(f"all its readouts have one line number, so it is no image, or {line_order.REMEDY}")
    imaged, calibrated = (len(np.unique(part["slice"])) for part in (rows, table[table["calibration"]]))
    if calibrated >= 2 * imaged and not calibrated % imaged:
        raise unsupported(f"has {calibrated} reference slices for {imaged}, as with simultaneous slices (multiband)")


def _fit_phase_axes(raw: RawData) -> RawData:
    table, encoding = raw.table, raw.encoding
    imaging, reference = table["imaging"], ~table["imaging"]
    probe = echoes.one_image(table[imaging])
    heights = echoes.heights(probe, raw.load)
    _check_not_radial(raw, probe, heights)
    renumbered = False
    for counter, (axis, slot) in PHASE_AXES.items():
        encoding = _holding(raw, encoding, counter)
        size = encoding.grids()[0][axis]
        stated = [encoding.centre[slot], *_stated(probe, slot)]
        centre = own = _centre(table[counter][imaging], stated, echoes.peak_counter(probe[counter], heights), size)
        if size > 1 and _has_own_numbers(raw, counter, centre):
            own = _reference_centre(raw, counter, centre)
        renumbered |= own != centre
        table[counter] -= np.where(reference, own, centre)
    separate = encoding.separate_calibration or renumbered or raw.reference is not None
    return dataclasses.replace(raw, encoding=dataclasses.replace(encoding, separate_calibration=separate))


def _stated(rows: np.ndarray, slot: int) -> list[int]:
    """The centre that the readouts themselves name, if they agree on one."""
    values = np.unique(rows["stated"][:, slot]).tolist()
    return values if len(values) == 1 and values[0] else []


def _check_not_radial(raw: RawData, probe: np.ndarray, heights: np.ndarray) -> None:
    if len(np.unique(probe["line"])) >= MIN_SPOKES and echoes.peak_counter(probe["line"], heights) is None:
        spokes = echoes.samples_of(probe[:: len(probe) // MIN_SPOKES], raw.load)
        if all(echoes.peak_sample(spoke) is not None for spoke in spokes):
            raise unlocated("every line passes through the centre of k-space, as in a radial or spiral scan")


def _holding(raw: RawData, encoding: Encoding, counter: str) -> Encoding:
    """The encoding with as many lines or partitions as there are readouts for."""
    axis, rows = PHASE_AXES[counter][0], raw.table[raw.table["imaging"]]
    values = np.unique(rows[counter])
    span, size = int(np.ptp(values)) + 1, encoding.grids()[0][axis]
    if span == 1 and size > 1:  # A 2-D scan.
        thickness = encoding.recon_fov_mm[axis] / encoding.recon_matrix[axis]
        return encoding.along(axis, matrix=1, recon_matrix=1, recon_fov_mm=thickness)
    if span <= size:
        return encoding
    if np.diff(values).max() > max(1, span / 4):
        raise Refusal(f"its {counter} counter reaches {values[-1]}, but its header declares {size} {counter}s")
    if line_order.is_unlabelled(rows):
        line_order.check_certain(rows, raw.load)
    return encoding.along(axis, matrix=span, recon_matrix=span if size == 1 or not encoding.fov_mm[axis] else 1)


def _centre(counters: np.ndarray, stated: list[int], peak: int | None, size: int) -> int:
    """The counter at zero frequency: a stated one if the echo is near it, and otherwise the echo's."""
    low, high = int(counters.min()), int(counters.max())
    usual = [size // 2, (low + high + 1) // 2]
    if peak is None:
        return next((one for one in (*stated, *usual) if high - size < one - size // 2 <= low), usual[-1])
    step = int(np.median(np.diff(np.unique(counters))))
    for candidates, reach in ((stated, max(2, step, size * ECHO_SHIFT)), (usual, step)):
        if (nearest := _nearest(candidates, peak, reach)) is not None:
            return nearest
    return peak


def _nearest(candidates: list[int], peak: int, reach: float) -> int | None:
    """The first candidate that is within `reach` of the peak, and within a sample of being the nearest."""
    distances = np.abs(np.subtract(candidates, peak))
    near = np.flatnonzero(distances <= min(reach, distances.min() + 1))
    return candidates[near[0]] if len(near) else None


def _has_own_numbers(raw: RawData, counter: str, centre: int) -> bool:
    """Whether calibration-only readouts may be numbered apart from the imaging ones."""
    table = raw.table
    counters = table[counter][~table["imaging"]]
    if not len(counters) or (table["imaging"] & table["calibration"]).any():
        return False
    if raw.reference is not None or not counters.min() - 1 <= centre <= counters.max() + 1:
        return True
    return raw.encoding.separate_calibration and counters.min() == 0


def _reference_centre(raw: RawData, counter: str, imaging_centre: int) -> int:
    probe = echoes.one_image(raw.table[~raw.table["imaging"]])
    slot, low, high = PHASE_AXES[counter][1], int(probe[counter].min()), int(probe[counter].max())
    stated = [raw.reference.centre[slot] if raw.reference else imaging_centre, *_stated(probe, slot)]
    peak = echoes.peak_counter(probe[counter], echoes.heights(probe, raw.load))
    if peak is None:
        return next((one for one in stated if low <= one <= high), (low + high + 1) // 2)
    nearest = _nearest([*stated, (low + high + 1) // 2], peak, 2)
    return peak if nearest is None else nearest


def _fit_echoes(raw: RawData) -> None:
    """Settles the direction and the centre of the readouts, for each echo and polarity, and for a shorter reference."""
    table = raw.table
    table["centre"] = np.where(table["centre"], table["centre"], table["samples"] // 2)
    length = int(table["samples"].max())
    apart = ~table["imaging"] & ~np.isin(table["samples"], table["samples"][table["imaging"]])
    kinds = groups(apart, table["reversed"], table["frame"][:, ECHO])
    first_view, first = None, table[:0]
    for kind in range(kinds.max() + 1):
        members = kinds == kind
        probe = echoes.central(table[members])
        data = echoes.samples_of(probe, raw.load)
        flagged = backwards = bool(probe["reversed"][0])
        view = echoes.projection([one[:, ::-1] if flagged else one for one in data], length)
        if first_view is None:
            first_view = view
        elif not apart[members][0] and echoes.is_mirrored(view, first_view):
            backwards = not flagged
        brightest = int(np.argmax([echoes.power(one).sum() for one in data]))
        row = probe[brightest]
        peak = echoes.peak_sample(data[brightest][:, ::-1] if backwards else data[brightest])
        centre = _centre_sample(row, backwards, peak, first["centre"][first["samples"] == row["samples"]].tolist())
        table["reversed"][members] = backwards
        table["centre"][members] += centre - row["centre"]
        first = first if kind else table[members & (table["record"] == row["record"])]


def _centre_sample(row: np.ndarray, backwards: bool, peak: int | None, first_echo: list[int]) -> int:
    """Converters count a reversed readout's centre among its samples as stored or as turned, so the echo decides."""
    samples, stated = int(row["samples"]), int(row["centre"])
    candidates = [stated]
    if backwards:
        candidates = [samples - 1 - stated, stated]
        even = [one for one in (*first_echo, samples // 2) if min(abs(one - other) for other in candidates) <= 1]
        candidates = even + candidates
    if peak is None:
        return candidates[0]
    nearest = _nearest(candidates, peak, max(2, samples * ECHO_SHIFT))
    return peak if nearest is None else nearest


def _fit_readout_axis(raw: RawData, is_dummy: bool) -> Encoding:
    """The encoding with the readouts' own length and oversampling. A dummy header's matrix says nothing of either."""
    encoding, axis, rows = raw.encoding, READOUT_AXIS, raw.table[raw.table["imaging"]]
    declared, recon, fov = encoding.matrix[axis], encoding.recon_matrix[axis], encoding.fov_mm[axis]
    discarded = rows["discard_pre"] + rows["discard_post"]
    row = rows[np.argmax(rows["samples"] - discarded)]
    first, last = (row["discard_post"], row["discard_pre"]) if row["reversed"] else row[["discard_pre", "discard_post"]]
    kept = int(row["samples"] - first - last)
    extent = 2 * max(int(row["centre"] - first), kept - int(row["centre"] - first))
    ratio = fov / encoding.recon_fov_mm[axis] if fov and encoding.recon_fov_mm[axis] else declared / recon
    is_oversampled = echoes.is_oversampled(echoes.samples_of(echoes.central(rows), raw.load))
    if is_dummy and not (is_oversampled and extent > 1.5 * encoding.matrix[LINE]):
        return encoding.along(axis, matrix=extent, recon_matrix=extent, fov_mm=fov / ratio)
    if ratio > 1.5 and extent < recon and not is_oversampled:
        return encoding.along(axis, matrix=extent, fov_mm=fov / ratio)
    if kept > 1.1 * declared:
        if ratio < 1.5 and not is_dummy and abs(extent / declared - 2) < 0.1:  # The header leaves out oversampling.
            return encoding.along(axis, matrix=2 * declared, fov_mm=2 * fov)
        return encoding.along(axis, matrix=extent, recon_matrix=round(extent / ratio))
    if declared == 2 * recon:
        if ratio > 1.5 and kept == recon and extent <= 1.1 * kept:  # Oversampling was removed after it was written.
            return encoding.along(axis, matrix=recon, fov_mm=fov / 2)
        if ratio < 1.1 and is_oversampled:
            return encoding.along(axis, fov_mm=2 * fov)
    return encoding
