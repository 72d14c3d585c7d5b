"""What every reader returns: an image scan or a k-space scan, with its geometry."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from data_prep.nufft import Samples

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # Its own inverse.
# The fields of a BIDS sidecar: their keyword in `Scan.details`, and their unit in DICOM's units, or 0 for text.
BIDS_DETAILS = {
    **{name: (name, 1000) for name in ("RepetitionTime", "InversionTime")},
    **{name: (name, 1) for name in ("FlipAngle", "MagneticFieldStrength", "SliceThickness")},
    **{name: (name, 0) for name in ("Manufacturer", "MRAcquisitionType", "PatientPosition")},
    "ManufacturersModelName": ("ManufacturerModelName", 0),
    "BodyPart": ("BodyPartExamined", 0),
}


class SliceStack(Protocol):
    """An array that may stay on disk: `stack[start:stop]` reads only those slices."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, slices: slice, /) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True)
class Frame:
    """What sets one of a scan's volumes apart.

    Attributes:
        counters: Those that vary within the scan, from 0: "echo", "cardiac_phase", "repetition", "set" and "user0" on.
        echo_ms: The echo time, if the file gives it.
    """

    counters: Mapping[str, int] = dataclasses.field(default_factory=dict)
    echo_ms: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scan:
    """What travels with the samples.

    Attributes:
        affine: (4, 4), from `(slice, row, column, 1)` of the final image to RAS millimetres.
        placed: False when the file gives no position, so that `affine` holds voxel sizes at most.
        frames: Echoes or time points. The slice axis holds `frames` whole volumes in turn.
        frame_labels: One for each frame, or none if the file does not say what its frames are.
        details: What the file says of the acquisition, by DICOM keyword and in DICOM's units. Never who the patient is.
        person: A digest of the patient's ID, if the file has one. Never the ID itself.
        label: Tells apart the scans of one path (DICOM series). Safe in a file name; no patient details.
        source: The reader's own record of the input, for a writer of the same format.
    """

    affine: np.ndarray
    placed: bool = True
    frames: int = 1
    frame_labels: tuple[Frame, ...] = ()
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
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

    @property
    def digest(self) -> str:
        """Identifies the scan by its samples, however it is later cut."""
        return _digest(self.images)


@dataclasses.dataclass(frozen=True, kw_only=True)
class KspaceScan(Scan):
    """Centred complex64 `kspace`, `(slice, coil, row, column)`, zero where nothing was measured.

    `image_shape` is the `(row, column)` that the image is centre-cropped to, to remove oversampling.
    `calibration` has the shape of `kspace` and holds only the lines that the file flags for coil maps, if any.
    Those of a separate reference scan with another contrast are there and not in `kspace`.
    `identity` is the k-space that `digest` is taken from, if the reader has since padded or moved it.
    A non-Cartesian scan has `samples`, which gives those of one slice. Its `kspace` is that of their gridded images.
    """

    kspace: SliceStack
    image_shape: tuple[int, int]
    calibration: SliceStack | None = None
    identity: SliceStack | None = dataclasses.field(default=None, repr=False)
    samples: Callable[[int], Samples] | None = dataclasses.field(default=None, repr=False)

    @property
    def digest(self) -> str:
        """Identifies the scan by its middle slice. Run records keep it, so it must not change between releases."""
        if self.samples:
            return _digest(self.samples(self.kspace.shape[0] // 2).values)
        stack = self.kspace if self.identity is None else self.identity
        return _digest(stack[stack.shape[0] // 2 : stack.shape[0] // 2 + 1])


def _digest(samples: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(samples).data).hexdigest()[:16]


def placeholder_affine(voxel_mm: tuple[float, ...] = (1.0, 1.0, 1.0)) -> np.ndarray:
    """The affine of a scan with no position: upright axial slices of `(slice, row, column)` spacing `voxel_mm`."""
    thickness, height, width = voxel_mm
    return np.array([[0, 0, -width, 0], [0, -height, 0, 0], [thickness, 0, 0, 0], [0, 0, 0, 1]], float)


def affine_from_lps(origin: np.ndarray, steps: list[np.ndarray]) -> np.ndarray:
    """The affine for a first voxel at `origin` and `steps` along slice, row and column, all in LPS millimetres."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([*steps, origin])
    return LPS_TO_RAS @ affine


def stated(**details: Any) -> dict[str, Any]:
    """`Scan.details` from header fields, without those that are blank or zero."""
    return {keyword: value for keyword, value in details.items() if value}


def person_digest(identifier: object) -> str | None:
    """`Scan.person` for a patient ID; None if it is blank."""
    if isinstance(identifier, bytes):
        identifier = identifier.decode(errors="replace")
    text = "" if identifier is None else str(identifier).strip()
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] if text else None
