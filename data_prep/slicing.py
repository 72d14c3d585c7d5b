"""From a scan to the slices that models train and are scored on."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from data_prep.command import check_options, option
from data_prep.fourier import center_fit, fftc, ifftc
from data_prep.scans import ImageScan

PLANES = ("sagittal", "coronal", "axial")  # across the R, A and S axes
STORED = "stored"  # as the file has them
_THICK_MM, _THICK_RATIO = 2.0, 1.5
_SIGNAL_LEVEL, _SIGNAL_AREA = 0.1, 0.05


@dataclasses.dataclass(frozen=True)
class Slicing:
    """How volumes are cut, and people split."""

    plane: str = option("Plane of the slices. Thick-slice volumes keep their own.", "axial", choices=(*PLANES, STORED))
    all_planes: bool = option("Cut training volumes in all three planes.", False)
    size: int = option("Side of the square slices, in pixels.", 256, least=16)
    keep: str = option(
        "Keep slices with signal, or those a tenth non-zero as in DAGAN.", "signal", choices=("signal", "nonzero")
    )
    central_slices: int | None = option("Use only this many slices from the middle of each volume.", None, least=1)
    val_percent: float = option("Share of the people for validation, if the folder has no splits.", 15, least=0)
    test_percent: float = option("Share of the people for testing, likewise.", 15, least=0)
    cohort: str | None = option("A name for this study, to tell its sub-01 from the sub-01 that a model saw.", None)

    def __post_init__(self) -> None:
        check_options(self)

    def choose(self, images: np.ndarray) -> np.ndarray:
        """The indices of the slices to use, of a `(slice, row, column)` volume."""
        kept = holds_signal(images) if self.keep == "signal" else (images != 0).mean(axis=(1, 2)) >= 0.1
        if self.central_slices:
            kept &= center_fit(np.ones(self.central_slices, bool), kept.shape)
        return np.flatnonzero(kept)


@dataclasses.dataclass(frozen=True)
class Stack:
    """Float32 `(slice, row, column)` images from one plane of a volume, and each one's position in that volume."""

    plane: str
    positions: list[int]
    images: np.ndarray


def holds_signal(images: np.ndarray) -> np.ndarray:
    """Which slices are not empty: over 5% of their pixels exceed a tenth of the volume's 99.9th percentile."""
    level = _SIGNAL_LEVEL * np.percentile(images[:, ::2, ::2], 99.9)
    return (images > level).mean(axis=(1, 2)) > _SIGNAL_AREA


def fit_square(images: np.ndarray, spacing: np.ndarray, size: int) -> np.ndarray:
    """Brings `(slice, row, column)` to `size` x `size` square pixels, keeping the whole field of view.

    Finer images lose their outer k-space, as a coarser scan would; smaller ones are padded and never enlarged.
    """
    extent = np.array(images.shape[1:]) * spacing
    pixel = max(*spacing, *extent / size)
    shape = tuple(max(1, round(side)) for side in extent / pixel)
    if shape != images.shape[1:]:
        gain = np.float32(np.sqrt(np.prod(shape) / images[0].size))
        images = np.stack([gain * np.abs(ifftc(center_fit(fftc(image), shape))) for image in images])
    return center_fit(images, (size, size))


def plane_views(
    volume: np.ndarray, scan: ImageScan, planes: tuple[str, ...]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each plane's name, its slices with anterior or superior at the top, and their pixel spacing.

    The slices are views of `volume`, so results can be written back through them.
    """
    from nibabel import affines, orientations

    spacing = affines.voxel_sizes(scan.affine)
    if not scan.placed or planes == (STORED,):
        yield STORED, volume, spacing[1:]
        return
    orientation = orientations.io_orientation(scan.affine)
    volume = orientations.apply_orientation(volume, orientation)
    spacing = spacing[np.argsort(orientation[:, 0])]
    if 1 in volume.shape:
        planes = (PLANES[volume.shape.index(1)],)
    elif spacing.max() >= max(_THICK_MM, _THICK_RATIO * np.median(spacing)):
        planes = (PLANES[spacing.argmax()],)
    for plane in planes:
        across = PLANES.index(plane)
        column, row = (axis for axis in range(3) if axis != across)
        yield plane, volume.transpose(across, row, column)[:, ::-1, ::-1], spacing[[row, column]]


def cut_slices(scan: ImageScan, slicing: Slicing, training: bool = False) -> Iterator[Stack]:
    """The non-empty slices of each frame and plane, as magnitudes divided by their volume's maximum."""
    planes = PLANES if training and slicing.all_planes else (slicing.plane,)
    for frame, volume in enumerate(np.split(scan.images, scan.frames)):
        for plane, images, spacing in plane_views(np.abs(volume), scan, planes):
            kept = slicing.choose(images)
            if kept.size:
                fitted = fit_square(images[kept], spacing, slicing.size)
                yield Stack(plane, (kept + frame * len(images)).tolist(), fitted / fitted.max())
