"""Siemens raw data (`.dat`), through the optional twixtools."""

import contextlib
import functools
import importlib.util
import io
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.readers import inference, readouts
from data_prep.readers.checks import Refusal
from data_prep.readers.encoding import Encoding
from data_prep.readers.options import ReadOptions
from data_prep.scans import KspaceScan, person_digest

if importlib.util.find_spec("twixtools") is None:
    raise Refusal("Siemens raw data needs twixtools: install sara-vigu with its [siemens] extra")

import twixtools
import twixtools.geometry
import twixtools.mdb

logger = logging.getLogger(__name__)

TRAJECTORIES = {1: "cartesian", 2: "radial", 4: "spiral", 8: "blade"}
THREE_D = 4  # Of `sKSpace.ucDimension`.
INTEGRATED_CALIBRATION = 2  # Of `sPat.ucRefScanMode`.
READOUT_OVERSAMPLING = 2
NOT_IMAGE = ("SYNCDATA", "RTFEEDBACK", "HPFEEDBACK", "REFPHASESTABSCAN", "PHASESTABSCAN", "PHASCOR", "noname60")


def read(path: Path, options: ReadOptions) -> list[KspaceScan]:
    """Reads the last measurement of a file; the ones before it supply noise scans."""
    with contextlib.redirect_stdout(io.StringIO()):
        measurements = twixtools.read_twix(str(path), parse_data=False, verbose=False)
    if not measurements or "MeasYaps" not in measurements[-1]["hdr"]:
        raise Refusal("is not Siemens raw data: it has no protocol")
    header = measurements[-1]["hdr"]
    noise: list[np.ndarray] = []
    for measurement in measurements:
        rows = []
        noise_here: list[np.ndarray] = []
        for block in _blocks(path, measurement):
            if block.is_flag_set("NOISEADJSCAN"):
                if len(noise_here) < readouts.MAX_NOISE_READOUTS:
                    noise_here.append(block.data)
            elif not any(block.is_flag_set(flag) for flag in NOT_IMAGE):
                rows.append(_row(block))
                if block.is_image_scan():
                    centre = (block.mdh.CenterPar, block.mdh.CenterLin)
        noise = noise_here or noise
    table = np.array(rows, readouts.READOUT)
    imaging = table[table["imaging"]]
    if not len(imaging):
        raise Refusal("holds no imaging readouts, only noise, calibration or navigators")
    if len(np.unique(imaging["reversed"][(imaging["frame"] == imaging["frame"][0]).all(1)])) > 1:
        raise Refusal("is EPI, which needs ghost correction; only plain Cartesian k-space is supported")

    is_pulseq = "pulseq" in str(header["MeasYaps"].get("tSequenceFileName")).lower()
    if is_pulseq:
        table["directions"] = 0
    encoding = _pulseq_encoding(imaging) if is_pulseq else _encoding(header, imaging, centre)
    load = functools.partial(_load, path, "raidfile_hdr" in measurements[-1])
    person = person_digest(str(header.get("Config", {}).get("PatientID", "")).strip("xX"))  # Anonymised IDs are x's.
    scans = readouts.assemble(path, table, encoding, load, noise, person)
    if is_pulseq:
        middle = scans[0].kspace.shape[0] // 2
        if not inference.is_peaked(np.square(np.abs(scans[0].kspace[middle : middle + 1])).sum((0, 1, 2))):
            raise Refusal("is a Pulseq scan that looks non-Cartesian, or whose lines have no labels")
        logger.info("%s: a Pulseq scan records no grid, so the grid is taken from its line counters", path)
    return scans


def _blocks(path: Path, measurement: dict[str, Any]) -> Iterator[Any]:
    """Walks the data blocks. The library's own walk accepts a truncated file and never ends on a zero-filled one."""
    is_multi_raid = "raidfile_hdr" in measurement
    position = (int(measurement["raidfile_hdr"]["off_"]) if is_multi_raid else 0) + len(measurement["hdr_str"])
    size = path.stat().st_size
    with path.open("rb") as file:
        while position < size:
            file.seek(position)
            block = twixtools.mdb.Mdb(file, is_multi_raid)
            if block.is_flag_set("ACQEND"):
                return
            if not block.dma_len or not (block.mdh.UsedChannels or block.is_flag_set("SYNCDATA")):
                break
            position += int(block.dma_len)
            yield block
    raise Refusal("is truncated: its measurement has no end mark")


def _row(block: Any) -> tuple:
    """A row of `readouts.READOUT`."""
    head = block.mdh
    counter, centre = head.Counter, head.SliceData.SlicePos
    phase, readout, normal = twixtools.geometry.quat_to_rotmat(*head.SliceData.Quaternion).T
    return (
        *(block.mem_pos, head.UsedChannels, head.SamplesInScan, head.CenterCol, head.CutOff.Pre, head.CutOff.Post),
        *(counter.Lin, counter.Par, counter.Sli, (counter.Rep, counter.Phs, counter.Set, counter.Eco)),
        block.is_flag_set("REFLECT"),
        block.is_image_scan(),
        block.is_flag_set("PATREFSCAN") or block.is_flag_set("PATREFANDIMASCAN"),
        (centre.Sag, centre.Cor, centre.Tra),
        (-normal, -readout, -phase),  # Siemens encodes with the opposite sign to an inverse FFT's.
    )


def _encoding(header: dict[str, Any], imaging: np.ndarray, centre: tuple[int, int]) -> Encoding:
    protocol = header["MeasYaps"]
    kspace, slab = protocol["sKSpace"], protocol["sSliceArray"]["asSlice"][0]
    fov = (slab["dThickness"], slab["dReadoutFOV"], slab["dPhaseFOV"])
    is_3d = kspace["ucDimension"] == THREE_D
    base = int(kspace["lBaseResolution"])
    partitions = max(int(kspace["lPartitions"]), int(imaging["partition"].max()) + 1) if is_3d else 1
    lines = max(int(kspace["lPhaseEncodingLines"]), int(imaging["line"].max()) + 1)
    slice_extra, phase_extra = (float(header["Meas"].get(name) or 0) for name in ("flSliceOS", "flPhaseOS"))
    return Encoding(
        matrix=(partitions, READOUT_OVERSAMPLING * base, lines),
        fov_mm=(fov[0] * (1 + slice_extra), fov[1] * READOUT_OVERSAMPLING, fov[2] * (1 + phase_extra)),
        recon_matrix=(int(kspace["lImagesPerSlab"]) if is_3d else 1, base, round(base * fov[2] / fov[1])),
        recon_fov_mm=fov,
        centre=centre,
        trajectory=TRAJECTORIES.get(kspace.get("ucTrajectory", 1), "other"),
        separate_calibration=protocol.get("sPat", {}).get("ucRefScanMode") != INTEGRATED_CALIBRATION,
    )


def _pulseq_encoding(imaging: np.ndarray) -> Encoding:
    """The protocol of a Pulseq scan describes the interpreter, not the sequence."""
    matrix = (int(imaging["partition"].max()) + 1, int(imaging["samples"].max()), int(imaging["line"].max()) + 1)
    return Encoding(matrix, (0, 0, 0), matrix, (0, 0, 0), (matrix[0] // 2, matrix[2] // 2))


def _load(path: Path, is_multi_raid: bool, records: np.ndarray) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        for position in records:
            file.seek(position)
            yield twixtools.mdb.Mdb(file, is_multi_raid).data
