"""Bare arrays, which carry no geometry and no names for their axes, to scans."""

import dataclasses
import logging
import math
from collections.abc import Mapping

import numpy as np

from data_prep import fourier
from data_prep.readers import checks, stacks
from data_prep.readers.arrays.layouts import Inspection, Layout
from data_prep.readers.arrays.stored import StoredArray, name_axes
from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.scans import ImageScan, KspaceScan, placeholder_affine

logger = logging.getLogger(__name__)

KSPACE_NAMES = ("kspace", "k_space", "ksp", "kdata")
MAX_LISTED = 12
AXES = ("frame", "slice", "coil", "partition", "row", "column")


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
    array, names, paired = prepare(array, options, known)
    layout = Inspection(array, names, options).layout()
    if paired and not layout.is_kspace and not options.axes:
        raise Refusal("its last axis may hold two slices, or real and imaginary parts: give --axes to say which")
    if paired and len(array.shape) == 4 and layout.dc_in_corner and not options.axes:
        layout = with_numpy_scale(array, layout)  # Calgary-Campinas single-channel.
    return to_scan(array, layout, variable)


def prepare(array: StoredArray, options: ReadOptions, known: list[str] | None) -> tuple[StoredArray, list[str], bool]:
    """Checks the size, applies `--axes` and joins real and imaginary parts; the last result says if it did."""
    if len(array.shape) < 2 or min(array.shape) < 1:
        raise Refusal(f"holds a {checks.shape_text(array.shape)} array, which is no image or k-space")
    if max(array.shape) > checks.MAX_SLICES or sorted(array.shape)[-2] > checks.MAX_SIDE:
        raise Refusal(f"declares {checks.shape_text(array.shape)} samples; the limit is {checks.MAX_SIDE:,} a side")
    names = name_axes(array.shape, options.axis_names) if options.axes else list(known or [""] * len(array.shape))
    if not any(names) and not array.is_complex and array.shape[-1] == 2 and len(names) > 2:
        names[-1] = "" if options.domain == "image" else "complex"
    if "complex" not in names:
        return array, names, False
    axis = names.index("complex")
    if array.is_complex or array.shape[axis] != 2:
        raise Refusal("--axes may name as complex only an axis of length 2 in a real array")
    names[axis] = ""
    return array.paired(axis), names, True


def with_numpy_scale(array: StoredArray, layout: Layout) -> Layout:
    """The layout of k-space whose image is defined by NumPy's `ifft2`, which divides by the number of samples."""
    samples = math.prod(array.shape[layout.names.index(name)] for name in ("row", "column"))
    return dataclasses.replace(layout, gain=samples**-0.5)


def to_scan(array: StoredArray, layout: Layout, variable: str = "") -> ImageScan | KspaceScan:
    """The scan that `layout` makes of `array`. Images of several coils become k-space."""
    axes = {name: [axis for axis, other in enumerate(layout.names) if other == name] for name in AXES}
    frames, slices, coils, partitions, rows, columns = (math.prod(array.shape[n] for n in axes[name]) for name in AXES)
    checks.check_stack(frames * slices * partitions, coils, rows, columns)
    logger.info("%s: reading %s", array.path, _describe(array, layout, variable))
    outer = [*axes["frame"], *axes["slice"]]
    inner = [*axes["coil"], *axes["partition"], *axes["row"], *axes["column"]]

    if not layout.is_kspace and coils == 1:
        checks.check_loadable(array.shape)
        images = array.take({}, outer + inner).reshape(-1, rows, columns)
        images = images if np.iscomplexobj(images) and images.imag.any() else np.ascontiguousarray(images.real)
        return ImageScan(images=images, frames=frames, affine=placeholder_affine(), placed=False)

    def read_volume(index: int) -> np.ndarray:
        position = np.unravel_index(index, [array.shape[axis] for axis in outer]) if outer else ()
        block = array.take(dict(zip(outer, map(int, position), strict=True)), inner)
        return _centred(block.reshape(coils, partitions, rows, columns), layout)

    if partitions == 1:
        kspace = stacks.LazyKspace(array.path, (frames * slices, coils, rows, columns), lambda n: read_volume(n)[:, 0])
    else:
        checks.check_loadable((coils, partitions, rows, columns))
        frames *= slices
        order = _slicing_order((read_volume(0) != 0).any(0))
        kspace = stacks.from_volumes(array.path, (frames, coils, partitions, rows, columns), read_volume, order)
    return KspaceScan(
        kspace=kspace,
        image_shape=(kspace.shape[2], kspace.shape[3]),
        frames=frames,
        affine=placeholder_affine(),
        placed=False,
    )


def _centred(volume: np.ndarray, layout: Layout) -> np.ndarray:
    """`(coil, partition, row, column)` samples as centred k-space."""
    if not layout.is_kspace:
        return fourier.fftc(volume, axes=(1, 2, 3))
    volume = np.fft.fftshift(volume, axes=(1, 2, 3)) if layout.dc_in_corner else volume
    volume = np.multiply(volume, layout.gain, dtype=np.complex64)
    for axis in (1, 2, 3) if layout.origin_in_corner else ():
        size = volume.shape[axis]
        shift = np.exp(2j * np.pi * (np.arange(size) - size // 2) * (size // 2) / size)  # By half the field of view.
        volume *= shift.astype(np.complex64).reshape(size, *[1] * (3 - axis))
    return volume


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
    centring = f"DC in the {'corner' if layout.dc_in_corner else 'centre'}"
    shift = ", image shifted by half its size" if layout.origin_in_corner != layout.dc_in_corner else ""
    return f"{subject}k-space ({axes}), {centring}{shift}; --axes, --domain and --dc override this"
