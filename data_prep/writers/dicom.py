"""A derived MR series: one classic MR Image Storage file per slice."""

import datetime
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.valuerep import format_number_as_ds

from data_prep.errors import InputError
from data_prep.readers.images.dicom_slices import DicomSlice, quiet
from data_prep.scans import LPS_TO_RAS, Scan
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
    *("LossyImageCompression", "BurnedInAnnotation"),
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
    series.RescaleIntercept, series.RescaleSlope, series.RescaleType = _decimal(intercept), _decimal(slope), "US"
    black, white = display_range(images, part)
    series.WindowCenter, series.WindowWidth = _decimal((black + white) / 2), _decimal(white - black)
    series.VOILUTFunction = "LINEAR_EXACT"  # The default function is for whole numbers, and needs a width of 1 or more.
    if part == "phase":
        series.ImageType, series.RescaleType = ["DERIVED", "SECONDARY", "PHASE MAP", "P"], "RAD"

    sources = scan.source if isinstance(scan.source, list) else [None] * len(images)
    folder.mkdir()
    with quiet():
        for index, (image, source) in enumerate(zip(images, sources, strict=True)):
            frame, position = divmod(index, len(images) // scan.frames)
            dataset = Dataset()
            for element in series:
                dataset.add_new(element.tag, element.VR, element.value)
            if source is not None:
                _inherit(dataset, source, scan.placed)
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
    series.SoftwareVersions = "sara-vigu"
    series.SeriesDescription = _text(description.replace("\\", "/"), 64)  # A backslash would split the value.
    series.DerivationDescription = _text(description, 1024)
    if not scan.placed:
        series.ImageComments = "Position and orientation are placeholders: the input had none."
    return series


def _inherit(dataset: Dataset, source: DicomSlice, placed: bool) -> None:
    """Copies the patient, the study and the sequence, and refers to the source image."""
    header = source.header
    for keyword in (*REQUIRED, *OPTIONAL, *(["FrameOfReferenceUID"] if placed else [])):
        value = source.get(keyword)
        if value not in (None, ""):
            setattr(dataset, keyword, str(value) if keyword.endswith("Name") else value)
    if (echo_time := source.get("EffectiveEchoTime")) is not None:
        dataset.EchoTime = _decimal(echo_time)
    if "IR" in dataset.ScanningSequence:
        dataset.InversionTime = source.get("InversionTime")
    if {"CG", "PPG"} & set(np.atleast_1d(dataset.ScanOptions)):
        dataset.TriggerTime = source.get("TriggerTime")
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
