"""Bare arrays, which carry no geometry and no names for their axes, to scans."""

import dataclasses
import logging
import math
from collections.abc import Mapping

import numpy as np

from data_prep import fourier
from data_prep.readers import checks, stacks
from data_prep.readers.arrays.layouts import SPACE, Inspection, Layout
from data_prep.readers.arrays.stored import StoredArray, name_axes
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, KspaceScan, placeholder_affine

logger = logging.getLogger(__name__)

KSPACE_NAMES = ("kspace", "k_space", "ksp", "kdata")
MAX_LISTED = 12
AXES = ("frame", "slice", "average", "coil", *SPACE)


def choose_variable(shapes: Mapping[str, tuple[int, ...]], options: ReadOptions) -> str:
    """Picks from a file's numeric arrays: the one asked for, the only 2-D or larger one, or the one called kspace."""
    arrays = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) >= 2]
    named = [name for name in arrays if name.replace(".", "/").split("/")[-1].lower() in KSPACE_NAMES]
    listed = [f"{name!r} ({checks.shape_text(shape)})" for name, shape in shapes.items()]
    listing = ", ".join(listed[:MAX_LISTED] + ["..."] * (len(listed) > MAX_LISTED)) or "no numbers"
    if options.variable:
        if options.variable.strip("/") not in shapes:
            raise Refusal(f"has no array {options.variable!r} for --variable; it holds {listing}")
        return options.variable.strip("/")
    if len(arrays) == 1 or len(named) == 1:
        return (named or arrays)[0]
    raise Refusal(f"holds {listing}: " + ("choose one with --variable" if arrays else "no image or k-space"))


def read(
    array: StoredArray, options: ReadOptions, known: list[str] | None = None, variable: str = ""
) -> ImageScan | KspaceScan:
    """Reads an array and logs how. `known` names the axes that the format defines, with "" for the others."""
    if "sample" in options.axis_names:
        raise Refusal("--axes names samples along a trajectory: give --trajectory")
    _check_size(array)
    names = name_axes(array.shape, options.axis_names) if options.axes else list(known or [""] * len(array.shape))
    if not any(names) and not array.is_complex and options.domain != "image":
        names = _with_complex_axis(array, options)
    if "complex" not in names:
        return to_scan(array, Inspection(array, names, options).layout(), variable)
    axis = names.index("complex")
    if array.is_complex or array.shape[axis] != 2:
        raise Refusal("--axes may name as complex only an axis of length 2 in a real array")
    array, names[axis] = array.paired(axis), ""
    layout = Inspection(array, names, options).layout()
    if not layout.is_kspace and not options.axes:
        raise Refusal(f"its axis {axis} may hold two slices, or real and imaginary parts: give --axes to say which")
    if axis == 3 == len(names) - 1 and layout.dc_in_corner and not options.axes:
        layout = with_numpy_scale(array, layout)  # Calgary-Campinas single-channel.
    return to_scan(array, layout, variable)


def _check_size(array: StoredArray) -> None:
    if len(array.shape) < 2 or min(array.shape) < 1:
        raise Refusal(f"holds a {checks.shape_text(array.shape)} array, which is no image or k-space")
    if max(array.shape) > checks.MAX_SLICES or sorted(array.shape)[-2] > checks.MAX_SIDE:
        raise Refusal(f"declares {checks.shape_text(array.shape)} samples; the limit is {checks.MAX_SIDE:,} a side")


def _with_complex_axis(array: StoredArray, options: ReadOptions) -> list[str]:
    """Names for a real array: "complex" for the axis that may hold real and imaginary parts, and "" for the others."""
    names = [""] * len(array.shape)
    pairs = [axis for axis, size in enumerate(array.shape) if size == 2 and len(names) > 2]
    if len(names) - 1 in pairs:
        return [*names[1:], "complex"]
    is_kspace = Inspection(array, names, options).is_real_kspace()
    if len(pairs) == 1 and (is_kspace or _is_signed(array)):
        names[pairs[0]] = "complex"
    elif is_kspace and not options.domain:
        raise Refusal(
            f"holds a {checks.shape_text(array.shape)} real array that looks like k-space: name the axis of real and"
            " imaginary parts as complex in --axes, or save complex numbers; for images, give --domain image"
        )
    return names


def _is_signed(array: StoredArray) -> bool:
    """Whether negative values are too large to be a magnitude image's ringing or noise."""
    low, high = np.transpose([(block.min(), block.max()) for _, block in array.blocks()]).astype(float)
    return bool(-low.min() > high.max() / 4)


def with_numpy_scale(array: StoredArray, layout: Layout) -> Layout:
    """The layout of k-space whose image is defined by NumPy's `ifft2`, which divides by the number of samples."""
    samples = math.prod(array.shape[layout.names.index(name)] for name in ("row", "column"))
    return dataclasses.replace(layout, gain=samples**-0.5)


def to_scan(array: StoredArray, layout: Layout, variable: str = "") -> ImageScan | KspaceScan:
    """The scan that `layout` makes of `array`. Images of several coils become k-space."""
    axes, (frames, slices, averages, coils, partitions, rows, columns) = _sizes(array, layout)
    checks.check_stack(frames * slices * partitions, coils, rows, columns)
    logger.info("%s: reading %s", array.path, _describe(array, layout, variable))
    if not layout.is_kspace and coils == 1:
        checks.check_loadable(array.shape)
        images = array.take({}, [axis for name in AXES for axis in axes[name]])
        images = images.reshape(frames * slices, averages, -1)
        images = (images.mean(1) if averages > 1 else images).reshape(-1, rows, columns)
        images = images if np.iscomplexobj(images) and images.imag.any() else np.ascontiguousarray(images.real)
        return ImageScan(images=images, frames=frames, affine=placeholder_affine(), placed=False)
    kspace = _kspace(array, layout)
    unpadded = dataclasses.replace(layout, padding={})
    return KspaceScan(
        kspace=kspace,
        identity=_kspace(array, unpadded) if layout.padding and partitions == 1 else None,
        image_shape=(kspace.shape[2], kspace.shape[3]),
        frames=frames if partitions == 1 else frames * slices,
        affine=placeholder_affine(),
        placed=False,
    )


def _sizes(array: StoredArray, layout: Layout) -> tuple[dict[str, list[int]], list[int]]:
    """The array's axes of each name, and the size that each name has."""
    axes = {name: [axis for axis, other in enumerate(layout.names) if other == name] for name in AXES}
    return axes, [math.prod(array.shape[axis] for axis in axes[name]) for name in AXES]


def _kspace(array: StoredArray, layout: Layout) -> stacks.LazyKspace:
    axes, (frames, slices, averages, coils, *stored) = _sizes(array, layout)
    outer, inner = ([axis for name in names for axis in axes[name]] for names in (AXES[:2], AXES[2:]))
    grid = [size + sum(layout.padding.get(name, ())) for name, size in zip(SPACE, stored, strict=True)]

    def read_volume(index: int) -> np.ndarray:
        position = np.unravel_index(index, [array.shape[axis] for axis in outer]) if outer else ()
        block = array.take(dict(zip(outer, map(int, position), strict=True)), inner).reshape(averages, coils, *stored)
        if not layout.is_kspace:
            return fourier.fftc(block.mean(0) if averages > 1 else block[0], axes=(1, 2, 3))
        if averages > 1:  # Each may have measured other lines.
            block = block.sum(0, keepdims=True) / np.maximum(block.any(1).sum(0, dtype=np.float32), 1)
        return layout.centred(block[0], SPACE)

    if grid[0] == 1:
        return stacks.LazyKspace(array.path, (frames * slices, coils, *grid[1:]), lambda n: read_volume(n)[:, 0])
    checks.check_loadable((averages, coils, *grid))
    order = _slicing_order((read_volume(0) != 0).any(0))
    return stacks.from_volumes(array.path, (frames * slices, coils, *grid), read_volume, order)


def _slicing_order(measured: np.ndarray) -> tuple[int, int, int]:
    for order in (stacks.ACROSS_PARTITIONS, stacks.ACROSS_ROWS_TURNED, stacks.ACROSS_COLUMNS):
        if stacks.is_solid(measured, order[0]):
            return order
    raise Refusal("is 3-D k-space undersampled along all three axes, so it cannot be cut into slices")


def _describe(array: StoredArray, layout: Layout, variable: str) -> str:
    axes = ", ".join(f"{name} {size}" for name, size in zip(layout.names, array.shape, strict=True) if name)
    subject = f"{variable!r} as " if variable else ""
    if not layout.is_kspace:
        return f"{subject}images ({axes}); --axes and --domain override this"
    notes = [f"DC in the {'corner' if layout.dc_in_corner else 'centre'}"]
    moved = [
        name for name in SPACE if name in layout.names and (name in layout.origin_in_corner) != layout.dc_in_corner
    ]
    notes += [f"image shifted by half its {' and '.join(f'{name}s' for name in moved)}"] if moved else []
    notes += [f"partial Fourier padded by {sum(sides)} {name}s" for name, sides in layout.padding.items()]
    return f"{subject}k-space ({axes}), {', '.join(notes)}; --axes, --domain and --dc override this"
