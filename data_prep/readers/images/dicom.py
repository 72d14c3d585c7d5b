"""DICOM files, in any order, to one volume per series."""

import collections
import dataclasses
from pathlib import Path

import numpy as np

from data_prep.readers import checks
from data_prep.readers.checks import Refusal
from data_prep.readers.images import dicom_slices
from data_prep.readers.images.dicom_slices import SOFTWARE, DicomSlice
from data_prep.readers.options import ReadOptions
from data_prep.scans import Frame, ImageScan, affine_from_lps, person_digest, placeholder_affine, stated

SAME_PLACE_MM = 0.01
SAME_DIRECTION = 1e-3
PHILIPS_SLICES = (0x2001, 0x1018)
OFF_GRID = 0.05  # The furthest that a slice may lie from an even grid, as a fraction of the spacing.
# What orders the slices that share a position, most significant first.
FRAME_ORDER = (
    *("EffectiveEchoTime", "EchoTime", "TemporalPositionIndex", "TemporalPositionIdentifier"),
    *("AcquisitionNumber", "InstanceNumber"),
)
DETAILS = (
    *("RepetitionTime", "InversionTime", "FlipAngle", "SliceThickness", "MRAcquisitionType", "MagneticFieldStrength"),
    *("Manufacturer", "ManufacturerModelName", "PatientPosition", "BodyPartExamined"),
)


def read_file(path: Path, options: ReadOptions) -> list[ImageScan]:
    """Reads one file by itself."""
    return read(path, [path])


def read(path: Path, files: list[Path], failures: list[str] | None = None) -> list[ImageScan]:
    """Reads the `files` found at `path`. An unusable series among usable ones is added to `failures`, if given."""
    scans, refusals = [], []
    with dicom_slices.quiet():
        stacks = _stacks(files)
        if not stacks:
            raise Refusal("holds DICOM, but no greyscale image")
        counts = collections.Counter(item.header.get("SeriesInstanceUID") for stack in stacks for item in stack)
        for label, stack in zip(_labels(stacks), stacks, strict=True):
            try:
                scan = _scan(stack)
                _check_whole(stack, counts[stack[0].header.get("SeriesInstanceUID")])
                scans.append(dataclasses.replace(scan, label=label, component=stack[0].component))
            except Refusal as refusal:
                refusals.append(f"{label}: {refusal}" if label else str(refusal))
    if refusals and (failures is None or not scans):
        raise Refusal(refusals[0])
    if failures is not None:
        failures += [f"{path}: {reason}" for reason in refusals]
    return scans


def _check_whole(stack: list[DicomSlice], found: int) -> None:
    """Refuses a series of several files that holds fewer images than they say. One file alone is a chosen slice."""
    header = stack[0].header
    if found == 1 or "NumberOfFrames" in header:
        return
    declared = [header.get("ImagesInAcquisition")]
    if "philips" in str(header.get("Manufacturer")).lower() and PHILIPS_SLICES in header:
        declared.append(header[PHILIPS_SLICES].value)
    most = max((count for count in declared if isinstance(count, int)), default=0)
    # Other programs' derived series inherit the counts of their sources.
    is_own_count = "ORIGINAL" in header.get("ImageType", "") or header.get("SoftwareVersions") == SOFTWARE
    if is_own_count and found < most:
        raise Refusal(
            f"has {found} of its {most} images: files are missing; if that is meant, convert it with dcm2niix"
        )
    numbers = np.unique([_number(item, "InstanceNumber") for item in stack])
    is_unlocated = stack[0].vector("ImagePositionPatient", 3) is None
    if is_unlocated and len(stack) == found and len(np.unique(np.diff(numbers))) > 1:
        raise Refusal("has no positions, and its instance numbers skip: a file may be missing")


def _stacks(files: list[Path]) -> list[list[DicomSlice]]:
    """Groups slices by series, size, complex component and orientation, dropping copies of a file."""
    groups: dict[tuple, list[tuple[np.ndarray, list[DicomSlice]]]] = collections.defaultdict(list)
    seen = set()
    for file in files:
        for item in dicom_slices.read_slices(file):
            header = item.header
            series = (str(header.get("PatientID")), str(header.get("SeriesInstanceUID")))
            place = (str(header.get("InstanceNumber")), str(item.get("ImagePositionPatient")))
            instance = (series, str(header.get("SOPInstanceUID") or file), item.index, place)
            if instance in seen:
                continue
            seen.add(instance)
            orientation = item.vector("ImageOrientationPatient", 6)
            plane = np.append(np.zeros(6) if orientation is None else orientation, _spacing(item)[1:])
            stacks = groups[series, header.Rows, header.Columns, item.component]
            for other, stack in stacks:
                if np.allclose(plane, other, atol=SAME_DIRECTION):
                    stack.append(item)
                    break
            else:
                stacks.append((plane, [item]))
    found = [stack for stacks in groups.values() for _, stack in stacks]
    return sorted(found, key=lambda stack: (_number(stack[0], "SeriesNumber"), stack[0].component))


def _labels(stacks: list[list[DicomSlice]]) -> list[str]:
    """Names from series numbers only, since descriptions are free text."""
    if len(stacks) == 1:
        return [""]
    names = [f"series{_number(first, 'SeriesNumber'):.0f}_{first.component}".rstrip("_") for first, *_ in stacks]
    return [name if names.count(name) == 1 else f"{name}_{names[: n + 1].count(name)}" for n, name in enumerate(names)]


def _number(item: DicomSlice, keyword: str) -> float:
    return float(item.get(keyword) or 0)


def _spacing(item: DicomSlice) -> tuple[float, float, float]:
    """Millimetres between slices, rows and columns; 1 where the file does not say."""
    pixel = item.vector("PixelSpacing", 2)
    height, width = (1.0, 1.0) if pixel is None or pixel.min() <= 0 else pixel
    return abs(_number(item, "SpacingBetweenSlices") or _number(item, "SliceThickness")) or 1.0, height, width


def _scan(stack: list[DicomSlice]) -> ImageScan:
    first = stack[0]
    if "MOSAIC" in first.header.get("ImageType", ""):
        raise Refusal("is a Siemens mosaic; convert it to NIfTI with dcm2niix")
    checks.check_loadable((len(stack), first.header.Rows, first.header.Columns))
    orientation = first.vector("ImageOrientationPatient", 6)
    located = all(item.vector("ImagePositionPatient", 3) is not None for item in stack)
    if orientation is not None and orientation.any() and located:
        stack = sorted(stack, key=lambda item: (*(_number(item, keyword) for keyword in FRAME_ORDER), item.index))
        stack, frames, affine = _arrange(stack, orientation)
        placed = first.vector("PixelSpacing", 2) is not None
    else:
        stack = sorted(stack, key=lambda item: (_number(item, "InstanceNumber"), item.index))
        frames, affine, placed = 1, placeholder_affine(_spacing(first)), False
    times = [_number(item, "EffectiveEchoTime") or _number(item, "EchoTime") for item in stack[:: len(stack) // frames]]
    echoes = sorted(set(times))
    return ImageScan(
        images=_pixels(stack),
        affine=affine,
        placed=placed,
        frames=frames,
        frame_labels=tuple(Frame({"echo": echoes.index(ms)} if echoes[1:] else {}, ms or None) for ms in times),
        details=stated(**{keyword: first.get(keyword) for keyword in DETAILS}),
        person=person_digest(first.header.get("PatientID")),
        source=stack,
    )


def _arrange(stack: list[DicomSlice], orientation: np.ndarray) -> tuple[list[DicomSlice], int, np.ndarray]:
    """Orders slices as whole volumes along their normal; returns them, the number of volumes and the affine."""
    along, down = orientation[:3], orientation[3:]
    normal = np.cross(along, down)
    if abs(np.linalg.norm(normal) - 1) > 0.01:
        raise Refusal("its ImageOrientationPatient is not two unit vectors at right angles")
    positions = np.array([item.vector("ImagePositionPatient", 3) for item in stack])
    depth = positions @ normal
    order = np.argsort(depth)
    places = np.split(order, np.flatnonzero(np.diff(depth[order]) > SAME_PLACE_MM) + 1)
    counts = sorted({len(place) for place in places})
    if len(counts) > 1:
        raise Refusal(f"has from {counts[0]} to {counts[-1]} images at each position: files are missing or repeated")
    grid = np.sort(places).T  # (frame, slice)

    thickness, height, width = _spacing(stack[0])
    origin, last = positions[grid[0, [0, -1]]]
    step = (last - origin) / (len(places) - 1) if len(places) > 1 else normal * thickness
    error = np.linalg.norm(positions[grid] - origin - np.outer(range(len(places)), step), axis=-1).max()
    if error > OFF_GRID * np.linalg.norm(step):
        raise Refusal(f"its slices are unevenly spaced, by up to {error:.2f} mm: a file may be missing")
    return [stack[n] for n in grid.ravel()], len(grid), affine_from_lps(origin, [step, down * height, along * width])


def _pixels(stack: list[DicomSlice]) -> np.ndarray:
    """Rescaled values, decoding each file once."""
    images = np.empty((len(stack), stack[0].header.Rows, stack[0].header.Columns), np.float32)
    by_file = collections.defaultdict(list)
    for image, item in zip(images, stack, strict=True):
        by_file[item.path].append((image, item))
    for file, slices in by_file.items():
        stored = dicom_slices.read_pixels(file)
        for image, item in slices:
            image[:] = stored[item.index] * (_number(item, "RescaleSlope") or 1.0) + _number(item, "RescaleIntercept")
    return checks.finite(images)
