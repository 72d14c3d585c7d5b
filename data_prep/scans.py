"""What every reader returns: an image scan or a k-space scan, with its geometry."""

import dataclasses
from typing import Any, Protocol

import numpy as np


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
    """Finite float32 or complex64 `images`, `(slice, row, column)`, in the file's units."""

    images: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class KspaceScan(Scan):
    """Centred complex64 `kspace`, `(slice, coil, row, column)`, zero where nothing was measured.

    `image_shape` is the `(row, column)` that the image is centre-cropped to, to remove oversampling.
    """

    kspace: SliceStack
    image_shape: tuple[int, int]
