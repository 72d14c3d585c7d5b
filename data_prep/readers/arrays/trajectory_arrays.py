"""Bare arrays of samples, with their trajectory in another array."""

import itertools
import logging
import math

import numpy as np

from data_prep import spokes
from data_prep.masks import Shape
from data_prep.readers import checks, trajectories
from data_prep.readers.arrays.stored import StoredArray, name_axes
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import KspaceScan, placeholder_affine

logger = logging.getLogger(__name__)

BART_AXES = {1: "sample", 2: "spoke", 3: "coil", 5: "frame", 10: "frame", 11: "frame", 13: "slice"}
OUTER, INNER = ("frame", "slice"), ("partition", "coil", "average", "spoke", "sample")
SYNONYMS = {"row": "sample", "column": "spoke"}
LEAST_REACH, WIDEST_STEP = 4, 1.5  # of a trajectory in cycles per field of view


def coordinates(array: StoredArray) -> np.ndarray | None:
    """An array as `(..., 2)` or `(..., 3)` coordinates, with its other axes as they are; None if it cannot be any."""
    is_bart = array.path.suffix.lower() == ".cfl" and array.shape[0] == 3
    checks.check_loadable(array.shape)
    numbers = array.take({}, list(range(len(array.shape))))
    if array.is_complex and not is_bart and numbers.imag.any():
        return np.stack([numbers.real, numbers.imag], -1).astype(float)
    axes = [0] if is_bart else [axis for axis in (-1, 0) if array.shape[axis] in (2, 3) and numbers.ndim > 1]
    if len(axes) > 1:  # The other holds two or three arms.
        axes.sort(key=lambda axis: _turning(np.moveaxis(numbers.real, axis, -1)))
    return np.moveaxis(numbers.real, axes[0], -1).astype(float) if axes else None


def _turning(points: np.ndarray) -> float:
    """How much the readouts differ in their reach, which is nothing if they are turned copies of one."""
    radius = np.linalg.norm(points, axis=-1)
    return float(np.ptp(radius.max(int(np.argmax(radius.shape)))))


def _long(shape: tuple[int, ...]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def matches(data: tuple[int, ...], points: tuple[int, ...]) -> list[list[int]]:
    """Each way for the long axes of a trajectory to be long axes of its data: side by side if they can be."""
    axes, sizes = _long(data), [points[axis] for axis in _long(points)]
    runs = [axes[start : start + len(sizes)] for start in range(len(axes) - len(sizes) + 1)]
    for candidates in (runs, [run[::-1] for run in runs], map(list, itertools.permutations(axes, len(sizes)))):
        if found := [run for run in candidates if [data[axis] for axis in run] == sizes]:
            return found
    return []


def _bart_axes(shape: tuple[int, ...], points: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The names of the data's axes, and the points with the same axes."""
    sizes = (1, *points.shape[:-1], *[1] * (len(shape) - points.ndim))
    if (
        len(sizes) > len(shape)
        or sizes[1:3] != shape[1:3]
        or any(map(lambda a, b: a not in (1, b), sizes, shape, strict=True))
    ):
        raise _misfit(shape, (3, *points.shape[:-1]))
    names = [BART_AXES.get(axis, "?") if size > 1 else "" for axis, size in enumerate(shape)]
    return names, points.reshape(*sizes, 3)


def _misfit(shape: tuple[int, ...], points: tuple[int, ...]) -> Refusal:
    return Refusal(
        f"holds {checks.shape_text(shape)} samples, which a {checks.shape_text(points)} trajectory does not fit"
    )


def _plain_axes(shape: tuple[int, ...], points: np.ndarray, given: list[str]) -> tuple[list[str], np.ndarray]:
    """As `_bart_axes`. Samples run where the radius changes most, and a lone further axis holds coils."""
    ways = matches(shape, points.shape[:-1])
    ways = [way for way in ways if not any(given) or _spans(way, given)]
    if not ways:
        raise _misfit(shape, points.shape)
    if len(ways) > 1:
        raise Refusal(f"its {checks.shape_text(shape)} samples fit the trajectory in several ways: give --axes")
    (way,), points = ways, points.reshape(*(size for size in points.shape[:-1] if size > 1), -1)
    points = points.transpose(*np.argsort(way), -1)
    points = points.reshape(*(size if axis in way else 1 for axis, size in enumerate(shape)), -1)
    if any(given):
        return given, points
    radius, names = np.linalg.norm(points[..., :2], axis=-1), ["?" * (size > 1) for size in shape]
    sample = max(way, key=lambda axis: np.ptp(radius, axis=axis).mean())
    others = sorted(set(way) - {sample}, key=lambda axis: abs(axis - sample))
    names[sample] = "sample"
    for axis in others[:1] + [axis for axis in others if np.ptp(points[..., 2:], axis=axis).any()]:
        names[axis] = "spoke"
    if len(rest := [axis for axis in _long(shape) if axis not in way]) == 1:
        names[rest[0]] = "coil"
    return names, points


def _spans(way: list[int], names: list[str]) -> bool:
    """Whether these axes take in samples and spokes, and no coils."""
    needed = {axis for axis, name in enumerate(names) if name in ("sample", "spoke")}
    return needed <= set(way) and "coil" not in (names[axis] for axis in way)


def _units(points: np.ndarray, matrix: Shape | None, is_bart: bool) -> tuple[np.ndarray, Shape, str]:
    """What `(readout, sample, 2)` points are divided by to give cycles per pixel; the matrix; and their unit's name."""
    reach, step = trajectories.reach(points), float(np.median(np.linalg.norm(np.diff(points, axis=1), axis=-1)))
    if reach >= LEAST_REACH and (is_bart or step <= WIDEST_STEP):
        matrix = matrix or (trajectories.even(2 * reach),) * 2
        return np.array(matrix), matrix, "cycles per field of view"
    for name, unit in (("cycles per pixel", 1.0), ("radians per pixel", 2 * math.pi)):
        if 0.4 <= reach / unit <= 0.51 or (matrix and reach < 0.4 and unit == 1):
            if matrix is None and (spacing := spokes.spoke_step(points)):
                matrix = (trajectories.even(unit / spacing),) * 2
            if matrix is None:
                raise Refusal(f"its trajectory is in {name}, which does not say how many pixels: give --matrix")
            return np.full(2, unit), matrix, name
    if matrix is None:
        raise Refusal(
            f"its trajectory reaches {reach:.4g} in steps of {step:.3g}, so its units are ambiguous: give --matrix,"
            " and the furthest sample is put at that matrix's edge"
        )
    return np.full(2, 2 * reach), matrix, "units of its own, scaled to the matrix's edge"


def read(array: StoredArray, points: np.ndarray, options: ReadOptions, is_bart: bool = False) -> KspaceScan:
    """Reads samples at `coordinates`, and logs how."""
    names = [SYNONYMS.get(name, name) for name in name_axes(array.shape, options.axis_names)] if options.axes else []
    if not array.is_complex:
        axis = names.index("complex") if "complex" in names else len(array.shape) - 1
        if array.shape[axis] != 2:
            raise Refusal("holds real numbers; samples are complex, or have a last axis of real and imaginary parts")
        array = array.paired(axis)
    names = [name * (size > 1) for name, size in zip(names, array.shape, strict=False)]
    if is_bart and array.shape[0] == 1 and points.shape[-1] == 3:
        known, points = _bart_axes(array.shape, points)
        names = names or known
    else:
        names, points = _plain_axes(array.shape, points, names)
    if "?" in names or "complex" in names:
        raise Refusal(
            f"holds a {checks.shape_text(array.shape)} array: give --axes {','.join(filter(None, names))}"
            " with coil, slice, partition, frame or average for each ?"
        )
    return _scan(array, points, names, options, is_bart)


def _scan(array: StoredArray, points: np.ndarray, names: list[str], options: ReadOptions, is_bart: bool) -> KspaceScan:
    axes = {name: [axis for axis, other in enumerate(names) if other == name] for name in (*OUTER, *INNER)}
    size = {name: math.prod(array.shape[axis] for axis in found) for name, found in axes.items()}
    if points.shape[-1] == 3:  # Axes along which the third coordinate changes hold the readouts of one slab.
        across = [
            axis for name in (*OUTER, "partition") for axis in axes[name] if np.ptp(points[..., 2], axis=axis).any()
        ]
        if across:
            names = ["spoke" if axis in across else name for axis, name in enumerate(names)]
            return _scan(array, points, names, options, is_bart)
    outer, inner = ([axis for name in group for axis in axes[name]] for group in (OUTER, INNER))
    checks.check_loadable([size[name] for name in INNER])

    def positions(index: int) -> dict[int, int]:
        return dict(zip(outer, map(int, np.unravel_index(index, [array.shape[n] for n in outer] or 1)), strict=False))

    def points_at(index: int) -> np.ndarray:
        whole, at = np.broadcast_to(points, (*array.shape, points.shape[-1])), positions(index)
        at |= dict.fromkeys(axes["coil"], 0)
        block = whole[tuple(slice(at[axis], at[axis] + 1) if axis in at else slice(None) for axis in range(len(names)))]
        return np.moveaxis(block, inner, range(len(inner))).reshape(-1, size["sample"], points.shape[-1])

    first = points_at(0)
    if first.shape[-1] == 3 and (numbers := trajectories.partitions(first[..., 2], first[..., :2])).any():
        depth = trajectories.depth_of(numbers)
    else:
        depth = size["partition"]
        numbers = np.repeat(np.arange(depth) - depth // 2, len(first) // depth)
    unit, matrix, unit_name = _units(first[..., :2], options.matrix_shape, is_bart)

    def readouts(index: int) -> trajectories.Readouts:
        values = array.take(positions(index), inner).reshape(size["partition"], size["coil"], -1, size["sample"])
        by_coil = values.swapaxes(0, 1).reshape(size["coil"], -1, size["sample"])
        return trajectories.stacked(by_coil, points_at(index)[..., :2] / unit, numbers, depth)

    listed = ", ".join(f"{name} {length}" for name, length in zip(names, array.shape, strict=True) if name)
    logger.info(
        "%s: reading samples (%s) along a trajectory in %s, for a matrix of %s; --axes and --matrix override this",
        *(array.path, listed, unit_name, checks.shape_text(matrix)),
    )
    count = size["frame"] * size["slice"]
    frames = size["frame"] if depth == 1 else count
    return trajectories.to_scan(
        array.path, count, depth, readouts, matrix, frames=frames, affine=placeholder_affine(), placed=False
    )
