"""One DICOM file as its slices, whether classic (one) or enhanced (many)."""

import contextlib
import dataclasses
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import pydicom.pixels
from pydicom import uid

from data_prep.readers import checks
from data_prep.readers.checks import Refusal
from data_prep.readers.images import components

# The functional groups in which enhanced files keep what classic files have at the top level.
GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    **dict.fromkeys(("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"), "PixelMeasuresSequence"),
    **dict.fromkeys(("RescaleSlope", "RescaleIntercept"), "PixelValueTransformationSequence"),
    **dict.fromkeys(("RepetitionTime", "EchoTrainLength", "FlipAngle"), "MRTimingAndRelatedParametersSequence"),
    "EffectiveEchoTime": "MREchoSequence",
    "ComplexImageComponent": "MRImageFrameTypeSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "FrameLaterality": "FrameAnatomySequence",
    "DiffusionBValue": "MRDiffusionSequence",
}
SOFTWARE = "sara-vigu"  # The SoftwareVersions of the series that this toolkit writes.
IMAGE_CLASSES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
# GDCM, which pydicom would try first, prints to the terminal when a stream is damaged.
DECODERS = {uid.RLELossless: "pydicom", uid.JPEG2000: "pillow", uid.JPEG2000Lossless: "pillow"}


@dataclasses.dataclass(frozen=True)
class DicomSlice:
    """Frame `index` of the file at `path`. The `header` holds patient details, so it is never printed."""

    path: Path
    index: int
    header: pydicom.Dataset = dataclasses.field(repr=False)

    def get(self, keyword: str) -> Any:
        """An attribute of this frame, of all frames or of the file, in that order; None if absent."""
        if keyword in GROUPS:
            for name, item in (("PerFrameFunctionalGroupsSequence", self.index), ("SharedFunctionalGroupsSequence", 0)):
                group = self.header[name][item].get(GROUPS[keyword]) if self.header.get(name) else None
                if group and keyword in group[0]:
                    return group[0].get(keyword)
        return self.header.get(keyword)

    def vector(self, keyword: str, size: int) -> np.ndarray | None:
        """An attribute of `size` numbers; None if it is absent or all blank."""
        value = self.get(keyword)
        if value is None or all(part == "" for part in np.atleast_1d(value).tolist()):
            return None
        numbers = np.array(value, float).ravel()
        if numbers.size != size or not np.isfinite(numbers).all():
            raise Refusal(f"{keyword} in {self.path.name} is not {size} finite numbers")
        return numbers

    @property
    def component(self) -> str:
        """Which part of the complex image this is: "phase", "real", "imaginary", or "" for the magnitude."""
        words = [self.get("ComplexImageComponent"), *np.atleast_1d(self.header.get("ImageType", ""))[2:]]
        return components.of_words(words)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Silences pydicom, whose complaints about a value quote the value."""
    logger = logging.getLogger("pydicom")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(), pydicom.config.disable_value_validation():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def identity(path: Path) -> tuple[str, str] | None:
    """A file's series and instance UIDs; None if it cannot be parsed, which reading it will report."""
    keywords = ["SeriesInstanceUID", "SOPInstanceUID"]
    try:
        with quiet():
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=keywords)
            return str(header.SeriesInstanceUID), str(header.get("SOPInstanceUID") or path)
    except Exception:
        return None


def read_slices(path: Path) -> list[DicomSlice]:
    """The slices of a file, without pixels; none for a report, a directory or a colour screenshot."""
    with checks.reading(path, "DICOM"):
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if not kind or not kind.is_valid or ("Rows" not in header and (kind in IMAGE_CLASSES or not len(header))):
            raise Refusal("cannot be read as DICOM: it is empty, truncated or in another format")
        if "Rows" not in header or kind == uid.MRSpectroscopyStorage or header.SamplesPerPixel != 1:
            return []
        if header.PhotometricInterpretation == "PALETTE COLOR":
            return []
        count = int(header.get("NumberOfFrames") or 1)
        checks.check_stack(count, 1, header.Rows, header.Columns)
        checks.check_loadable((count, header.Rows, header.Columns))
        syntax = header.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        ratio = checks.MAX_DEFLATE_RATIO if syntax.is_compressed or syntax.is_deflated else 1
        checks.check_stored(
            count * header.Rows * header.Columns * header.BitsAllocated // 8, path.stat().st_size * ratio
        )
        return [DicomSlice(path, index, header) for index in range(count)]


def read_pixels(path: Path) -> np.ndarray:
    """The stored values of a file, `(frame, row, column)`."""
    with checks.reading(path, "DICOM"):
        dataset = pydicom.dcmread(path, force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        syntax = dataset.file_meta.TransferSyntaxUID
        if not pydicom.pixels.get_decoder(syntax).is_available:
            raise Refusal(f"no decoder is installed for {syntax.name}; decompress the file first")
        pixels = pydicom.pixels.pixel_array(dataset, decoding_plugin=DECODERS.get(syntax, ""))
        return pixels.reshape(-1, dataset.Rows, dataset.Columns)
