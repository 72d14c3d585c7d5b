"""The trajectories that MRD readouts carry."""

import dataclasses

import numpy as np

from data_prep.masks import Shape
from data_prep.readers import trajectories
from data_prep.readers.checks import Refusal
from data_prep.readers.raw import trajectory_assembly
from data_prep.readers.raw.encoding import PARTITION
from data_prep.readers.raw.mrd_files import Records
from data_prep.readers.raw.readouts import RawData, groups
from data_prep.scans import KspaceScan

PROBES = 8


def _coordinates(records: Records, numbers: np.ndarray) -> np.ndarray:
    """`(readout, sample, axis)`."""
    return np.stack([trajectory for _, trajectory in records.read(numbers)])


def are_present(raw: RawData, records: Records) -> bool:
    """Whether the readouts' own coordinates are no straight lines along one axis, whatever the header calls them."""
    numbers = raw.table["record"][raw.table["imaging"]]
    if raw.encoding.trajectory == "epi" or (records.heads["trajectory_dimensions"][numbers] < 2).any():
        return False
    probes = np.union1d(numbers[:: len(numbers) // PROBES + 1], numbers[:2])
    travel = np.max([np.ptp(trajectory[:, :2], axis=0) for _, trajectory in records.read(probes)], axis=0)
    return bool(travel.min() > 0.1 * travel.max())


def assemble(raw: RawData, records: Records, matrix: Shape | None) -> list[KspaceScan]:
    """A third coordinate is along the partitions, unless it is a density weight: positive, in a 2-D header."""
    dataclasses.replace(raw.encoding, trajectory="cartesian").checked()
    table = raw.table[raw.table["imaging"]]
    if np.ptp(table["samples"]):
        raise Refusal("its readouts along a trajectory differ in their length")
    volumes = groups(table["frame"], table["slice"])
    points = _coordinates(records, table["record"][volumes == 0])
    points = points[:, table["discard_pre"].max() : points.shape[1] - table["discard_post"].max()]
    has_depth = points.shape[2] > 2 and points[..., 2].min() < 0
    if has_depth and trajectories.partitions(points[..., 2], points[..., :2]).any() and not np.ptp(table["partition"]):
        middles = np.array([one[len(one) // 2] for _, one in records.read(table["record"])])[:, None]
        table["partition"] = trajectories.partitions(middles[..., 2], points[..., :2])
    elif np.ptp(table["partition"]):
        stated, (low, high) = raw.encoding.centre[PARTITION], np.unique(table["partition"])[[0, -1]]
        table["partition"] -= stated if low < stated <= high else (low + high + 1) // 2
    scale = trajectory_assembly.per_millimetre(points[..., :2], raw.encoding, matrix)
    return trajectory_assembly.assemble(
        dataclasses.replace(raw, table=table), lambda numbers: _coordinates(records, numbers)[..., :2] * scale, matrix
    )
