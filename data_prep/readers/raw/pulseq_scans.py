"""Raw readouts with their Pulseq file, to scans: as lines of a grid, or else along the sequence's trajectory."""

import dataclasses
from pathlib import Path

import numpy as np

from data_prep import spokes
from data_prep.masks import Shape
from data_prep.readers import suffixes, trajectories
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.readers.raw import assembly, pulseq, pulseq_lines, trajectory_assembly
from data_prep.readers.raw.encoding import Encoding, unsupported
from data_prep.readers.raw.pulseq_lines import ON_GRID, SCANNER_ROWS
from data_prep.readers.raw.readouts import RawData, check_imaging, groups
from data_prep.scans import KspaceScan

# Of Pulseq's x, y and z. In the plane they are as the scanner shows lines that are labelled in the order of rising ky.
SIGNS = np.array([1, 1, -1])


def sequence_file(path: Path, options: ReadOptions) -> Path | None:
    """The file that `--seq` names, or else the one beside the raw file with its name."""
    return Path(options.seq) if options.seq else suffixes.sibling(path, ".seq")


def assemble(raw: RawData, file: Path, matrix: Shape | None) -> list[KspaceScan]:
    """Readouts without gradients, and those labelled as noise or navigators, are left out."""
    sequence, runs = pulseq.read(file).matched(raw.table["samples"])
    spans = np.array([np.ptp(k, axis=0) for k in sequence.k])
    encoded = np.linalg.norm(spans, axis=1) > ON_GRID * np.linalg.norm(spans, axis=1).max()
    kept = np.flatnonzero(encoded & (sequence.label("NOISE") + sequence.label("NAV") == 0))
    table, sequence, runs, spans = raw.table[kept], sequence.select(kept), runs[kept], spans[kept]
    if "REF" in sequence.labels:
        table["calibration"] = (sequence.label("REF") | sequence.label("IMA")) != 0
        table["imaging"] = (sequence.label("REF") == 0) | (sequence.label("IMA") != 0)
    check_imaging(table)
    if sequence.label("SMS").any():
        raise unsupported("has simultaneous slices (multiband)")
    raw, (_, sideways, along) = dataclasses.replace(raw, table=table), np.sort(spans.max(0))
    if sideways <= 2 * along / (table["samples"].max() - 1):
        return assembly.assemble(pulseq_lines.sort(raw, sequence, runs))
    imaging = np.flatnonzero(table["imaging"])
    return _along_trajectory(
        dataclasses.replace(raw, table=table[imaging]), sequence.select(imaging), runs[imaging], matrix
    )


def _along_trajectory(
    raw: RawData, sequence: pulseq.Sequence, runs: np.ndarray, matrix: Shape | None
) -> list[KspaceScan]:
    """The image is laid out as the scanner lays out a Cartesian one."""
    table = raw.table
    if np.ptp(table["samples"]):
        raise Refusal("its readouts along a trajectory differ in their length")
    k = np.stack(sequence.k) * SIGNS / 1000
    across = int(np.ptp(k, axis=1).max(0).argmin())
    axes = [across, *(axis for axis in range(3) if axis != across)]
    points = k[..., axes[1:]]
    table["partition"] = trajectories.partitions(k[..., across], points)
    # Later readouts of one excitation are its echoes, so they share the first one's number.
    shots = groups(runs, np.rint(1000 * sequence.excitation_ms))
    ends = points[np.unique(shots, return_index=True)[1]][:, [0, points.shape[1] // 2, -1]].reshape(-1, 6)
    table["line"] = groups(np.rint(ends / (trajectories.FLAT * trajectories.reach(points)) + 0.123))[shots]
    nearest = np.linalg.norm(points, axis=-1).argmin(1)
    centres = np.array([times[sample] for times, sample in zip(sequence.times_ms, nearest, strict=True)])
    unlined = dataclasses.replace(sequence, labels={n: v for n, v in sequence.labels.items() if n != "LIN"})
    raw = pulseq_lines.timed(raw, unlined, runs, centres)
    table["directions"] = table["directions"][:, SCANNER_ROWS][:, axes]
    raw = dataclasses.replace(raw, encoding=_encoding(sequence, k[..., axes], table["partition"], axes, matrix))
    records = table["record"].copy()
    return trajectory_assembly.assemble(raw, lambda numbers: points[np.searchsorted(records, numbers)], matrix)


def _encoding(
    sequence: pulseq.Sequence, k: np.ndarray, partitions: np.ndarray, axes: list[int], matrix: Shape | None
) -> Encoding:
    """The sequence's field of view, or else that of its spokes or of `matrix`, at the resolution of its reach."""
    fov, reach = sequence.fov_mm[axes], trajectories.reach(k[..., 1:])
    if not fov[1:].all():
        if matrix is None and (step := spokes.spoke_step(k[..., 1:])) is None:
            raise Refusal("its Pulseq sequence defines no FOV: give --matrix")
        fov[1:] = np.divide(matrix, 2 * reach) if matrix else 1 / (step or 1)
    depth = trajectories.depth_of(partitions)
    fov[0] = np.ptp(partitions) / np.ptp(k[:, 0, 0]) if depth > 1 else sequence.thickness_mm or fov[0]
    sizes = (depth, *(trajectories.even(2 * reach * side) for side in fov[1:]))
    return Encoding(sizes, tuple(fov), sizes, tuple(fov), centre=(0, 0))
