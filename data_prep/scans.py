"""What every reader returns: an image scan or a k-space scan, with its geometry."""

import dataclasses
import hashlib
from typing import Any, Protocol

import numpy as np

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # Its own inverse.


class SliceStack(Protocol):
    """An array that may stay on disk: `stack[start:stop]` reads only those slices."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, slices: slice, /) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scan:
    """What travels with the samples.

    Attributes:
        affine: (4, 4), from `(slice, row, column, 1)` of the final image to RAS millimetres.
        placed: False when the file gives no position, so that `affine` holds voxel sizes at most.
        frames: Echoes or time points. The slice axis holds `frames` whole volumes in turn.
        person: A digest of the patient's ID, if the file has one. Never the ID itself.
        label: Tells apart the scans of one path (DICOM series). Safe in a file name; no patient details.
        source: The reader's own record of the input, for a writer of the same format.
    """

    affine: np.ndarray
    placed: bool = True
    frames: int = 1
    person: str | None = None
    label: str = ""
    source: Any = dataclasses.field(default=None, repr=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageScan(Scan):
    """Finite float32 or complex64 `images`, `(slice, row, column)`, in the file's units.

    `component` is "phase", "real" or "imaginary" if the file says that they are only that part of a complex image.
    """

    images: np.ndarray
    component: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class KspaceScan(Scan):
    """Centred complex64 `kspace`, `(slice, coil, row, column)`, zero where nothing was measured.

    `image_shape` is the `(row, column)` that the image is centre-cropped to, to remove oversampling.
    `calibration` has the shape of `kspace` and holds only the lines that the file flags for coil maps, if any.
    Those of a separate reference scan with another contrast are there and not in `kspace`.
    """

    kspace: SliceStack
    image_shape: tuple[int, int]
    calibration: SliceStack | None = None


def placeholder_affine(voxel_mm: tuple[float, ...] = (1.0, 1.0, 1.0)) -> np.ndarray:
    """The affine of a scan with no position: upright axial slices of `(slice, row, column)` spacing `voxel_mm`."""
    thickness, height, width = voxel_mm
    return np.array([[0, 0, -width, 0], [0, -height, 0, 0], [thickness, 0, 0, 0], [0, 0, 0, 1]], float)


def affine_from_lps(origin: np.ndarray, steps: list[np.ndarray]) -> np.ndarray:
    """The affine for a first voxel at `origin` and `steps` along slice, row and column, all in LPS millimetres."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([*steps, origin])
    return LPS_TO_RAS @ affine


def person_digest(identifier: object) -> str | None:
    """`Scan.person` for a patient ID; None if it is blank."""
    if isinstance(identifier, bytes):
        identifier = identifier.decode(errors="replace")
    text = "" if identifier is None else str(identifier).strip()
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] if text else None
