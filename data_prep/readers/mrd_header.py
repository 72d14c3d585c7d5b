"""The few fields that reconstruction needs from an ISMRMRD XML header, of any schema version."""

import dataclasses
from xml.etree import ElementTree

from data_prep.readers.checks import Refusal
from data_prep.readers.encoding import Encoding
from data_prep.scans import person_digest

TRAJECTORIES = ("cartesian", "epi", "radial", "goldenangle", "spiral")


@dataclasses.dataclass(frozen=True)
class Header:
    """`person` is a digest of the patient's ID."""

    encodings: list[Encoding]
    person: str | None
    is_siemens: bool


def parse(xml: bytes | str) -> Header:
    """Parses a header; patient details other than the digest are dropped here."""
    root = ElementTree.fromstring(xml.rstrip(b"\0") if isinstance(xml, bytes) else xml)
    encodings = [_encoding(element) for element in root.findall("{*}encoding")]
    if not encodings:
        raise Refusal("its ISMRMRD header has no encoding")
    vendor = _text(root, "acquisitionSystemInformation/systemVendor")
    return Header(encodings, person_digest(_text(root, "subjectInformation/patientID")), "siemens" in vendor.lower())


def _encoding(element: ElementTree.Element) -> Encoding:
    matrix, recon_matrix = (
        tuple(int(_text(element, f"{space}/matrixSize/{axis}") or 1) for axis in "zxy")
        for space in ("encodedSpace", "reconSpace")
    )
    fov, recon_fov = (
        tuple(float(_text(element, f"{space}/fieldOfView_mm/{axis}") or 0) for axis in "zxy")
        for space in ("encodedSpace", "reconSpace")
    )
    if not _text(element, "reconSpace/matrixSize/x"):
        recon_matrix, recon_fov = matrix, fov
    partition, line = (
        int(_text(element, f"encodingLimits/kspace_encoding_step_{step}/center") or size // 2)
        for step, size in ((2, matrix[0]), (1, matrix[2]))
    )
    trajectory = _text(element, "trajectory").lower() or "cartesian"
    return Encoding(
        matrix=(max(matrix[0], 1), *matrix[1:]),
        fov_mm=fov,
        recon_matrix=(max(recon_matrix[0], 1), *recon_matrix[1:]),
        recon_fov_mm=recon_fov,
        centre=(partition, line),
        trajectory=trajectory if trajectory in TRAJECTORIES else "other",
        separate_calibration=_text(element, "parallelImaging/calibrationMode") in ("separate", "external"),
    )


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext("/".join(f"{{*}}{name}" for name in path.split("/")), "").strip()
