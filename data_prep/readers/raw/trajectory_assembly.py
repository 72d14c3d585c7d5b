"""Scanner readouts along a trajectory to scans. Coordinates run along the readout, phase and partition directions."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from data_prep.masks import Shape
from data_prep.readers import checks, stacks, trajectories
from data_prep.readers.checks import Refusal
from data_prep.readers.raw import assembly, fitting
from data_prep.readers.raw.encoding import PARTITION, READOUT_AXIS, Encoding
from data_prep.readers.raw.readouts import RawData, whitener
from data_prep.scans import KspaceScan

Locator = Callable[[np.ndarray], np.ndarray]  # Records to their `(readout, sample, 2)` cycles per millimetre.


def assemble(raw: RawData, locate: Locator, matrix: Shape | None) -> list[KspaceScan]:
    """One scan for a table of 2-D slices, or one for each slab of a stack, whose partitions count from the centre.

    The image has the encoding's recon size, or `matrix` pixels over the same field of view.
    """
    table = raw.table[raw.table["imaging"]]
    if any(np.ptp(table[name]) for name in ("coils", "samples", "discard_pre", "discard_post")):
        raise Refusal("its readouts along a trajectory differ in their length or their coils")
    fitting.keep_user_frames(table)
    if not np.ptp(table["partition"]):
        return [_scan(dataclasses.replace(raw, table=table), locate, matrix)]
    slabs = np.unique(table["slice"])
    scans = [_scan(dataclasses.replace(raw, table=table[table["slice"] == slab]), locate, matrix) for slab in slabs]
    labels = [f"slab{slab}" for slab in slabs] if len(scans) > 1 else [""]
    return [dataclasses.replace(scan, label=label) for scan, label in zip(scans, labels, strict=True)]


def _scan(raw: RawData, locate: Locator, matrix: Shape | None) -> KspaceScan:
    table, encoding = raw.table, raw.encoding
    frames, firsts = assembly.frames_and_slices(table)
    depth = trajectories.depth_of(table["partition"]) if np.ptp(table["partition"]) else 1
    kept, thickness = 1, encoding.recon_voxel_mm[PARTITION]
    if depth > 1:
        encoding = encoding.along(PARTITION, matrix=max(depth, encoding.matrix[PARTITION]))
        grid, image, voxel = encoding.grids()
        depth, kept, thickness = grid[PARTITION], image[PARTITION], voxel[PARTITION]
    shape = matrix or (encoding.recon_matrix[1], encoding.recon_matrix[2])
    pixel = np.multiply(encoding.recon_voxel_mm[1:], encoding.recon_matrix[1:]) / shape
    whitening, first = whitener(raw.noise, int(table["coils"][0])), table[0]
    used = slice(int(first["discard_pre"]), int(first["samples"] - first["discard_post"]))
    checks.check_loadable((depth, first["coils"], first["samples"], math.ceil(len(table) / len(frames) / depth)))
    by_slice = [table[table["slice"] == number] for number in firsts["slice"]]

    def read(index: int) -> trajectories.Readouts:
        rows = by_slice[index % len(firsts)]
        rows = rows[(rows["frame"] == frames[index // len(firsts)]).all(1)]
        if not len(rows):
            raise Refusal("some of its frames lack a slice")
        data = (one if whitening is None else whitening @ one for one in raw.load(rows["record"]))
        values, points = np.stack(list(data), 1)[..., used], locate(rows["record"])[:, used] * pixel
        values[:, rows["negated"]] *= -1
        order = np.lexsort([rows["line"], rows["average"]])
        return trajectories.stacked(values[:, order], points[order], rows["partition"][order], depth)

    fields = assembly.described(
        raw, frames, firsts, stacks.ACROSS_PARTITIONS, (kept, *shape), (thickness, *pixel), depth == 1
    )
    return trajectories.to_scan(raw.path, len(frames) * len(firsts), kept, read, shape, **fields)


def per_millimetre(points: np.ndarray, encoding: Encoding, matrix: Shape | None) -> np.ndarray:
    """What takes MRD's `(..., 2)` coordinates, which have no stated unit, to cycles per millimetre.

    It is the usual unit under which they reach the edge of the header's resolution.
    """
    reach, voxel = trajectories.reach(points), encoding.recon_voxel_mm[READOUT_AXIS]
    pixel = max(voxel, encoding.fov_mm[READOUT_AXIS] / encoding.matrix[READOUT_AXIS])
    view = np.multiply(encoding.recon_voxel_mm[1:], encoding.recon_matrix[1:])
    encoded = view * (encoding.fov_mm[READOUT_AXIS] or view[0]) / view[0]
    for unit in (pixel, 2 * math.pi * pixel, view, encoded, 1000, 2000 * math.pi, 2 * pixel, 10, 1):
        if 0.42 <= np.abs(points / unit).max() * pixel <= 0.52:
            return 1 / (np.ones(2) * unit)
    if matrix is None:
        raise Refusal(
            f"its trajectory reaches {reach:.4g}, which is the edge of its header's k-space in no usual unit:"
            " give --matrix, and the furthest sample is put at that matrix's edge"
        )
    return np.array(matrix) / view / (2 * reach)
