"""The few fields that reconstruction needs from the protocol of a Siemens measurement."""

import dataclasses
import re
from typing import Any

import numpy as np

from data_prep.readers.checks import Refusal
from data_prep.readers.raw.encoding import Encoding
from data_prep.scans import person_digest, stated

TRAJECTORIES = {1: "cartesian", 2: "radial", 4: "spiral", 8: "blade"}
THREE_D = 4  # Of `sKSpace.ucDimension`.
INTEGRATED_CALIBRATION = 2  # Of `sPat.ucRefScanMode`.
# After the last of these names comes a table with a row for each channel: element, FFT scale, and the gain's two parts.
GAIN_TABLE = re.compile(r'"dRawDataCorrectionFactorIm">(.*?)<(?:Param|Method|Event|Pipe)', re.DOTALL)
GAIN_ROW = re.compile(r'\{\s*"[^"]*"\s*\}\s*\{[^{}]*\}\s*\{([^{}]*)\}\s*\{([^{}]*)\}')


@dataclasses.dataclass(frozen=True)
class Protocol:
    """`sections` is the header as twixtools parses it. It holds patient details, so it is never printed."""

    sections: dict[str, Any] = dataclasses.field(repr=False)

    def _get(self, section: str, *keys: str | int) -> Any:
        """None where the field is absent or blank."""
        value = self.sections.get(section)
        try:
            for key in keys:
                value = value[key]  # type: ignore[index]
        except LookupError, TypeError:
            return None
        return value or None

    def _number(self, *keys: str | int) -> float:
        return float(self._get("MeasYaps", *keys) or 0)

    @property
    def is_pulseq(self) -> bool:
        return "pulseq" in str(self._get("MeasYaps", "tSequenceFileName")).lower()

    @property
    def person(self) -> str | None:
        return person_digest(str(self._get("Config", "PatientID") or "").strip("xX"))  # Anonymised IDs are x's.

    @property
    def table_mm(self) -> list[float]:
        """The table's offset in LPS, which the readouts' positions leave out."""
        return [self._number(f"lScanRegionPos{axis}") for axis in ("Sag", "Cor", "Tra")]

    @property
    def echo_ms(self) -> tuple[float, ...]:
        return tuple(self._number("alTE", echo) / 1000 for echo in range(int(self._number("lContrasts"))))

    @property
    def details(self) -> dict[str, Any]:
        """As in `Scan.details`."""
        sequence = str(self._get("Dicom", "tScanningSequence") or "")
        laterality = self._get("Dicom", "tLaterality")
        return stated(
            RepetitionTime=self._number("alTR", 0) / 1000,
            InversionTime="IR" in sequence and self._number("alTI", 0) / 1000,
            FlipAngle=self._number("adFlipAngleDegree", 0),
            MagneticFieldStrength=self._get("Dicom", "flMagneticFieldStrength"),
            Manufacturer="SIEMENS",
            ManufacturerModelName=self._get("Dicom", "ManufacturersModelName"),
            PatientPosition=self._get("Dicom", "tPatientPosition"),
            BodyPartExamined=self._get("Dicom", "tBodyPartExamined"),
            ImageLaterality=laterality in ("L", "R", "B") and laterality,
            FrameOfReferenceUID=self._get("Config", "FrameOfReference"),
        )

    def encoding(self, imaging: np.ndarray) -> Encoding:
        """The grid for these imaging readouts."""
        protocol = self.sections["MeasYaps"]
        kspace, slab = protocol["sKSpace"], protocol["sSliceArray"]["asSlice"][0]
        fov = (slab["dThickness"], slab["dReadoutFOV"], slab["dPhaseFOV"])
        is_3d, base = kspace["ucDimension"] == THREE_D, int(kspace["lBaseResolution"])
        partitions = max(int(kspace["lPartitions"]), int(imaging["partition"].max()) + 1) if is_3d else 1
        lines = max(int(kspace["lPhaseEncodingLines"]), int(imaging["line"].max()) + 1)
        oversampling = float(self._get("Dicom", "flReadoutOSFactor") or 2)
        slice_extra, phase_extra = (
            float(self._get("Meas", f"fl{axis}OS") or self._number("sKSpace", f"d{axis}OversamplingForDialog"))
            for axis in ("Slice", "Phase")
        )
        trajectory = TRAJECTORIES.get(kspace.get("ucTrajectory", 1), "other")
        return Encoding(
            matrix=(partitions, round(oversampling * base), lines),
            fov_mm=(fov[0] * (1 + slice_extra), fov[1] * oversampling, fov[2] * (1 + phase_extra)),
            recon_matrix=(int(kspace["lImagesPerSlab"]) if is_3d else 1, base, round(base * fov[2] / fov[1])),
            recon_fov_mm=fov,
            centre=tuple(imaging["stated"][-1].tolist()),
            trajectory="epi" if self._get("Meas", "alRegridRampupTime", 0) else trajectory,
            separate_calibration=self._get("MeasYaps", "sPat", "ucRefScanMode") != INTEGRATED_CALIBRATION,
            multiband=int(self._number("sSliceAcceleration", "lMultiBandFactor")),
        )

    def gains(self, coils: int) -> np.ndarray:
        """The `(coil, 1)` factors for readouts that were received at a lower gain (RAWDATACORRECTION)."""
        for table in GAIN_TABLE.findall("".join(self.sections.get(name, "") for name in ("Config_raw", "Meas_raw"))):
            gains = [complex(*(float(part.strip() or 0) for part in row)) for row in GAIN_ROW.findall(table)]
            if len(gains) == coils and all(gains):
                return np.array(gains, np.complex64)[:, None]
        raise Refusal("some lines had another receiver gain (RAWDATACORRECTION), and its protocol does not say which")
