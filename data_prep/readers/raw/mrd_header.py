"""The few fields that reconstruction needs from an ISMRMRD XML header, of any schema version."""

import dataclasses
from typing import Any
from xml.etree import ElementTree

from data_prep.readers.checks import Refusal
from data_prep.readers.raw.encoding import Encoding
from data_prep.scans import person_digest, stated

TRAJECTORIES = ("cartesian", "epi", "radial", "goldenangle", "spiral")


@dataclasses.dataclass(frozen=True)
class Header:
    """What is kept of a header.

    Attributes:
        last_lines: For each encoding, the highest line counter that it declares, if it does.
        person: A digest of the patient's ID.
        vendor: In lower case.
        parameters: The whole-numbered user parameters, by their names in lower case.
        table_mm: The table's offset in LPS, which the readouts' positions leave out.
        details: As in `Scan.details`.
    """

    encodings: list[Encoding]
    last_lines: list[int | None]
    person: str | None
    vendor: str
    parameters: dict[str, int]
    table_mm: tuple[float, ...]
    echo_ms: tuple[float, ...]
    details: dict[str, Any]


def parse(xml: bytes | str) -> Header:
    """Parses a header; patient details other than the digest are dropped here."""
    root = ElementTree.fromstring(xml.rstrip(b"\0") if isinstance(xml, bytes) else xml)
    elements = root.findall("{*}encoding")
    if not elements:
        raise Refusal("its ISMRMRD header has no encoding")
    longs = root.findall("{*}userParameters/{*}userParameterLong")
    parameters = {_text(item, "name").lower(): _whole(item, "value") for item in longs}
    limit = "encodingLimits/kspace_encoding_step_1/maximum"
    return Header(
        encodings=[_encoding(element, parameters.get("multibandfactor", 1)) for element in elements],
        last_lines=[_whole(element, limit) if _text(element, limit) else None for element in elements],
        person=person_digest(_text(root, "subjectInformation/patientID")),
        vendor=_text(root, "acquisitionSystemInformation/systemVendor").lower(),
        parameters=parameters,
        table_mm=tuple(_number(root, f"measurementInformation/relativeTablePosition/{axis}") for axis in "xyz"),
        echo_ms=tuple(float(item.text or 0) for item in root.findall("{*}sequenceParameters/{*}TE")),
        details=_details(root),
    )


def _details(root: ElementTree.Element) -> dict[str, Any]:
    return stated(
        RepetitionTime=_number(root, "sequenceParameters/TR"),
        InversionTime=_number(root, "sequenceParameters/TI"),
        FlipAngle=_number(root, "sequenceParameters/flipAngle_deg"),
        MagneticFieldStrength=_number(root, "acquisitionSystemInformation/systemFieldStrength_T"),
        Manufacturer=_text(root, "acquisitionSystemInformation/systemVendor"),
        ManufacturerModelName=_text(root, "acquisitionSystemInformation/systemModel"),
        PatientPosition=_text(root, "measurementInformation/patientPosition"),
        BodyPartExamined=_text(root, "studyInformation/bodyPartExamined"),
        StudyInstanceUID=_text(root, "studyInformation/studyInstanceUID"),
        FrameOfReferenceUID=_text(root, "measurementInformation/frameOfReferenceUID"),
    )


def _encoding(element: ElementTree.Element, multiband: int) -> Encoding:
    matrix, recon_matrix = (
        tuple(_whole(element, f"{space}/matrixSize/{axis}", 1) for axis in "zxy")
        for space in ("encodedSpace", "reconSpace")
    )
    fov, recon_fov = (
        tuple(_number(element, f"{space}/fieldOfView_mm/{axis}") for axis in "zxy")
        for space in ("encodedSpace", "reconSpace")
    )
    if not _text(element, "reconSpace/matrixSize/x"):
        recon_matrix, recon_fov = matrix, fov
    partition, line = (
        _whole(element, f"encodingLimits/kspace_encoding_step_{step}/center", size // 2)
        for step, size in ((2, matrix[0]), (1, matrix[2]))
    )
    trajectory = _text(element, "trajectory").lower() or "cartesian"
    if _text(element, "trajectoryDescription/identifier").endswith("EPI"):  # Siemens' converter calls EPI cartesian.
        trajectory = "epi"
    return Encoding(
        matrix=(max(matrix[0], 1), *matrix[1:]),
        fov_mm=fov,
        recon_matrix=(max(recon_matrix[0], 1), *recon_matrix[1:]),
        recon_fov_mm=recon_fov,
        centre=(partition, line),
        trajectory=trajectory if trajectory in TRAJECTORIES else "other",
        separate_calibration=_text(element, "parallelImaging/calibrationMode") in ("separate", "external"),
        multiband=_whole(element, "parallelImaging/multiband/multiband_factor", multiband),
    )


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext("/".join(f"{{*}}{name}" for name in path.split("/")), "").strip()


def _number(element: ElementTree.Element, path: str) -> float:
    return float(_text(element, path) or 0)


def _whole(element: ElementTree.Element, path: str, default: int = 0) -> int:
    """Philips' converter writes sizes such as 35.9996."""
    return round(float(_text(element, path) or default))
