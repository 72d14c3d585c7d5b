"""The grid of a raw scan, and its place in the patient."""

import dataclasses
import math
from typing import Any

import numpy as np

from data_prep.readers import checks
from data_prep.readers.checks import Refusal
from data_prep.scans import affine_from_lps

PARTITION, READOUT_AXIS, LINE = range(3)
OFF_GRID = 0.05  # The furthest that a slice may lie from an even grid, as a fraction of the spacing.


def unsupported(cause: str) -> Refusal:
    """The refusal of a sequence whose encoding is not handled."""
    return Refusal(f"{cause}; that is not supported")


def unlocated(cause: str) -> Refusal:
    """The refusal of a non-Cartesian scan whose file does not say where its samples lie."""
    return Refusal(f"{cause}, but it holds no coordinates: give --seq, or save arrays for --trajectory")


@dataclasses.dataclass(frozen=True)
class Encoding:
    """Sizes along `(partition, readout, phase)`, as acquired and as the scanner would show them.

    A field of view is 0 where the file gives none. `centre` holds the partition and line counters at zero frequency.
    `multiband` is the number of slices that are excited together.
    """

    matrix: tuple[int, ...]
    fov_mm: tuple[float, ...]
    recon_matrix: tuple[int, ...]
    recon_fov_mm: tuple[float, ...]
    centre: tuple[int, int]
    trajectory: str = "cartesian"
    separate_calibration: bool = False
    multiband: int = 1

    def checked(self) -> Encoding:
        """Itself, unless it is not plain Cartesian or its sizes are beyond the limits."""
        if self.multiband > 1:
            raise unsupported(f"has simultaneous slices (multiband factor {self.multiband})")
        if self.trajectory == "epi":
            raise unsupported("its trajectory, epi, needs EPI ghost correction")
        if self.trajectory != "cartesian":
            raise unlocated(f"its trajectory, {self.trajectory}, is non-Cartesian")
        for partitions, rows, columns in (self.matrix, self.recon_matrix):
            checks.check_stack(partitions, 1, rows, columns)
        if not all(0 <= size < math.inf for size in (*self.fov_mm, *self.recon_fov_mm)):
            raise Refusal("its field of view is negative or not a number")
        return self

    def along(self, axis: int, **sizes: float) -> Encoding:
        """A copy with other values for one axis of `matrix`, `fov_mm`, `recon_matrix` or `recon_fov_mm`."""
        old = {name: getattr(self, name) for name in sizes}
        new: dict[str, Any] = {name: (*old[name][:axis], size, *old[name][axis + 1 :]) for name, size in sizes.items()}
        return dataclasses.replace(self, **new)

    @property
    def recon_voxel_mm(self) -> tuple[float, ...]:
        """1 where it is not known."""
        return tuple(fov / size or 1.0 for fov, size in zip(self.recon_fov_mm, self.recon_matrix, strict=True))

    def grids(self) -> tuple[tuple[int, ...], tuple[int, ...], tuple[float, ...]]:
        """The k-space size after zero padding to the recon resolution, the image size, and the voxel in mm."""
        axes = []
        for axis, (encoded, recon) in enumerate(zip(self.matrix, self.recon_matrix, strict=True)):
            fov, recon_fov = self.fov_mm[axis], self.recon_fov_mm[axis]
            if encoded == 1:
                axes.append((1, 1, recon_fov or fov or 1.0))
            elif fov and recon_fov:
                size = max(encoded, round(recon * fov / recon_fov))
                axes.append((size, min(size, max(1, round(size * recon_fov / fov))), fov / size))
            else:
                axes.append((max(encoded, recon), recon, 1.0))
        kspace, image, voxel = zip(*axes, strict=True)
        return kspace, image, voxel


def place(
    centres: np.ndarray, directions: np.ndarray, shape: tuple[int, ...], voxel_mm: tuple[float, ...]
) -> np.ndarray | None:
    """The affine of a stack, or None if it has no directions or is not parallel and evenly spaced.

    Args:
        centres: `(n, 3)` LPS millimetres: of each 2-D slice in order, or of one 3-D slab.
        directions: `(n, 3, 3)`: for each, the LPS unit vectors along slices, rows and columns.
        shape: The image's `(slice, row, column)`, in which a centre is at index `size // 2`.
        voxel_mm: The spacing along those axes. Several centres set their own.
    """
    axes = directions[0]
    orthonormal = np.allclose(axes @ axes.T, np.eye(3), atol=0.01)
    if not (orthonormal and np.allclose(directions, axes, atol=1e-3) and np.isfinite(centres).all()):
        return None
    steps = axes * np.array(voxel_mm)[:, None]
    middle = np.array(shape) // 2
    if len(centres) > 1:
        steps[0], middle[0] = (centres[-1] - centres[0]) / (len(centres) - 1), 0
        error = np.linalg.norm(centres - centres[0] - np.outer(range(len(centres)), steps[0]), axis=1).max()
        if error >= OFF_GRID * abs(steps[0] @ axes[0]):
            return None
    return affine_from_lps(centres[0] - middle @ steps, list(steps))
