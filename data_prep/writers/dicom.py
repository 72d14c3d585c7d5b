"""A derived MR series: one classic MR Image Storage file per slice."""

import datetime
import re
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import datadict, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.valuerep import format_number_as_ds

from data_prep.errors import InputError
from data_prep.readers.images.dicom_slices import SOFTWARE, DicomSlice, quiet
from data_prep.scans import LPS_TO_RAS, Frame, Scan
from data_prep.writers.preview import display_range

STORED_MAX = 32_767  # Some viewers take 16-bit pixels as signed.
SERIES_OFFSET = 1000  # Added to the source's series number.
# Copied from a DICOM source. The standard wants the first group present even when it is empty.
REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PatientPosition", "Laterality"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator"),
    *("ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime", "EchoTrainLength"),
)
OPTIONAL = (
    *("IssuerOfPatientID", "PatientAge", "PatientSize", "PatientWeight", "StudyDescription", "StudyInstanceUID"),
    *("ScanningSequence", "SequenceVariant", "MagneticFieldStrength", "FlipAngle", "EchoNumbers", "SliceThickness"),
    *("LossyImageCompression", "BurnedInAnnotation", "ImageLaterality", "BodyPartExamined", "ContrastBolusAgent"),
    *("DiffusionBValue", "PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
    *("TemporalPositionIdentifier", "NumberOfTemporalPositions", "InversionTime", "TriggerTime"),
)


def write(folder: Path, images: np.ndarray, scan: Scan, description: str, part: str) -> None:
    """Writes a new series with one intensity scale, in the source's study if the source was DICOM."""
    lps = (LPS_TO_RAS @ scan.affine)[:3]
    spacing = np.linalg.norm(lps[:, :3], axis=0)
    down, along = (lps[:, 1:3] / spacing[1:]).T
    if abs(down @ along) > 1e-3:
        raise InputError(f"{folder.name}: DICOM cannot hold rows and columns that are not at right angles; write NIfTI")
    down = down - (down @ along) * along

    intercept = float(_decimal(min(images.min(), 0)))
    slope = float(_decimal((float(images.max()) - intercept) / STORED_MAX or 1))
    series = _series(scan, description)
    series.ImageOrientationPatient = [_decimal(value) for value in np.round([*along, *down], 10)]
    series.PixelSpacing = [_decimal(value) for value in spacing[1:]]
    series.SpacingBetweenSlices = series.SliceThickness = _decimal(abs(lps[:, 0] @ np.cross(along, down)))
    series.ImagesInAcquisition = len(images) // scan.frames
    series.RescaleIntercept, series.RescaleSlope, series.RescaleType = _decimal(intercept), _decimal(slope), "US"
    black, white = display_range(images, part)
    series.WindowCenter, series.WindowWidth = _decimal((black + white) / 2), _decimal(white - black)
    series.VOILUTFunction = "LINEAR_EXACT"  # The default function is for whole numbers, and needs a width of 1 or more.
    if part == "phase":
        series.ImageType, series.RescaleType = ["DERIVED", "SECONDARY", "PHASE MAP", "P"], "RAD"

    if not isinstance(scan.source, list):
        _describe(series, scan)
    sources = scan.source if isinstance(scan.source, list) else [None] * len(images)
    folder.mkdir()
    with quiet():
        for index, (image, source) in enumerate(zip(images, sources, strict=True)):
            frame, position = divmod(index, len(images) // scan.frames)
            dataset = Dataset()
            for element in series:
                dataset.add_new(element.tag, element.VR, element.value)
            if source is None:
                _label(dataset, scan, frame)
            else:
                _inherit(dataset, source, scan.placed)
            _meet_conditions(dataset)
            dataset.InstanceNumber, dataset.AcquisitionNumber = index + 1, frame + 1
            dataset.ImagePositionPatient = [_decimal(value) for value in np.round(lps @ (position, 0, 0, 1), 6)]
            stored = np.clip(np.rint((image.astype(float) - intercept) / slope), 0, STORED_MAX).astype(np.uint16)
            _save(folder / f"slice{index + 1:06d}.dcm", dataset, stored)


def _series(scan: Scan, description: str) -> Dataset:
    """What every slice shares, but for geometry and scale."""
    series = Dataset()
    for keyword in (*REQUIRED, "Manufacturer"):
        setattr(series, keyword, None)
    series.SpecificCharacterSet = "ISO_IR 192"
    series.SOPClassUID, series.Modality = uid.MRImageStorage, "MR"
    series.ImageType = ["DERIVED", "SECONDARY", "OTHER"]
    series.ScanningSequence, series.SequenceVariant = "RM", "NONE"
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(series, keyword, uid.generate_uid(None))
    series.SeriesNumber = SERIES_OFFSET
    now = datetime.datetime.now()
    series.SeriesDate = series.ContentDate = now.strftime("%Y%m%d")
    series.SeriesTime = series.ContentTime = now.strftime("%H%M%S")
    series.SoftwareVersions = SOFTWARE
    series.SeriesDescription = _text(description.replace("\\", "/"), 64)  # A backslash would split the value.
    series.DerivationDescription = _text(description, 1024)
    if not scan.placed:
        series.ImageComments = "Position and orientation are placeholders: the input had none."
    return series


def _describe(series: Dataset, scan: Scan) -> None:
    """Adds what another format's header says of the acquisition, where it is a value that DICOM allows."""
    for keyword, value in scan.details.items():
        if (allowed := _allowed(keyword, value)) and (scan.placed or keyword != "FrameOfReferenceUID"):
            setattr(series, keyword, allowed)
    if "InversionTime" in series:
        series.ScanningSequence = ["RM", "IR"]


def _allowed(keyword: str, value: Any) -> str | None:
    kind = datadict.dictionary_VR(keyword)
    if kind == "DS":
        return _decimal(value) if np.isfinite(value) else None
    if kind == "UI":
        return value if uid.UID(value).is_valid else None
    if kind == "CS":
        return value.upper() if re.fullmatch(r"[A-Za-z0-9 _]{1,16}", value) else None
    return _text(str(value).replace("\\", "/"), 64)


def _label(dataset: Dataset, scan: Scan, frame: int) -> None:
    """Says which echo and time point a frame is, and names all its counters, from 1, in the comment."""
    labels = scan.frame_labels or (Frame(),) * scan.frames
    label, echoes = labels[frame], [other.counters.get("echo", 0) for other in labels]
    if label.echo_ms:
        dataset.EchoTime = _decimal(label.echo_ms)
    if label.echo_ms or "echo" in label.counters:
        dataset.EchoNumbers = echoes[frame] + 1
    if (count := echoes.count(echoes[frame])) > 1:
        dataset.TemporalPositionIdentifier = echoes[: frame + 1].count(echoes[frame])
        dataset.NumberOfTemporalPositions = count
    if counters := ", ".join(f"{name.replace('_', ' ')} {value + 1}" for name, value in label.counters.items()):
        dataset.ImageComments = f"{counters}. {dataset.get('ImageComments', '')}".strip()


def _meet_conditions(dataset: Dataset) -> None:
    """Adds or removes the attributes that the standard wants only in the presence of others."""
    # The series' Laterality is only for a paired body part, and only when the image gives none.
    if "ImageLaterality" in dataset or ("BodyPartExamined" in dataset and not dataset.Laterality):
        dataset.ImageLaterality = dataset.get("ImageLaterality")
        del dataset.Laterality
    if dataset.get("PatientIdentityRemoved") == "YES" and "DeidentificationMethodCodeSequence" not in dataset:
        dataset.DeidentificationMethod = dataset.get("DeidentificationMethod") or "Not stated in the source"
    is_gated = bool({"CG", "PPG"} & set(np.atleast_1d(dataset.ScanOptions)))
    for keyword, is_wanted in (("InversionTime", "IR" in dataset.ScanningSequence), ("TriggerTime", is_gated)):
        if is_wanted:
            setattr(dataset, keyword, dataset.get(keyword))
        elif keyword in dataset:
            del dataset[keyword]


def _inherit(dataset: Dataset, source: DicomSlice, placed: bool) -> None:
    """Copies the patient, the study and the sequence, and refers to the source image."""
    header = source.header
    for keyword in (*REQUIRED, *OPTIONAL, *(["FrameOfReferenceUID"] if placed else [])):
        value = source.get(keyword)
        if value not in (None, ""):
            setattr(dataset, keyword, str(value) if keyword.endswith("Name") else value)
    if (echo_time := source.get("EffectiveEchoTime")) is not None:
        dataset.EchoTime = _decimal(echo_time)
    if side := source.get("FrameLaterality"):
        dataset.ImageLaterality = side
    dataset.SeriesNumber = (int(header.get("SeriesNumber") or 0) + SERIES_OFFSET) % 2**31
    if header.get("SOPClassUID") and header.get("SOPInstanceUID"):
        reference = Dataset()
        reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = header.SOPClassUID, header.SOPInstanceUID
        if "NumberOfFrames" in header:
            reference.ReferencedFrameNumber = source.index + 1
        dataset.SourceImageSequence = [reference]


def _save(path: Path, dataset: Dataset, stored: np.ndarray) -> None:
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPInstanceUID = uid.generate_uid(None)
    dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
    dataset.save_as(path, enforce_file_format=True)


def _decimal(value: float) -> str:
    return format_number_as_ds(float(value))


def _text(text: str, max_bytes: int) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable.encode()[:max_bytes].decode(errors="ignore")
