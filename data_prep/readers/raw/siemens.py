"""Siemens raw data (`.dat`), through the optional twixtools."""

import contextlib
import dataclasses
import functools
import importlib.util
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.readers.raw import assembly, line_order, pulseq_lines, pulseq_scans, readouts
from data_prep.readers.raw.encoding import READOUT_AXIS, Encoding, unsupported
from data_prep.readers.raw.siemens_protocol import Protocol
from data_prep.scans import KspaceScan

if importlib.util.find_spec("twixtools") is None:
    raise Refusal("Siemens raw data needs twixtools: install sara-vigu with its [siemens] extra")

import twixtools
import twixtools.geometry
import twixtools.mdb

NOT_IMAGE = (
    *("SYNCDATA", "RTFEEDBACK", "HPFEEDBACK", "REFPHASESTABSCAN", "PHASESTABSCAN", "PHASCOR", "SLICE_ACCEL_PHASCOR"),
    *("RETRO_DUMMYSCAN", "noname60"),
)


def read(path: Path, options: ReadOptions) -> list[KspaceScan]:
    """Reads the last measurement of a file; the ones before it supply noise scans."""
    with contextlib.redirect_stdout(io.StringIO()):
        measurements = twixtools.read_twix(str(path), parse_data=False, verbose=False)
    if not measurements or "MeasYaps" not in measurements[-1]["hdr"]:
        raise Refusal("is not Siemens raw data: it has no protocol")
    noise: list[np.ndarray] = []
    for measurement in measurements:
        table, flags, noise_here = _survey(path, measurement)
        noise = noise_here or noise
    if "SLICE_ACCEL_REFSCAN" in flags:
        raise unsupported("has simultaneous slices (multiband)")
    readouts.check_imaging(table)
    protocol, imaging = Protocol(measurements[-1]["hdr"]), table[table["imaging"]]
    table["position"] += protocol.table_mm
    gains = protocol.gains(int(imaging["coils"][0])) if "RAWDATACORRECTION" in flags else None
    raw = readouts.RawData(
        path=path,
        table=table,
        encoding=protocol.encoding(imaging),
        load=functools.partial(_load, path, "raidfile_hdr" in measurements[-1], gains),
        noise=noise,
        echo_ms=protocol.echo_ms,
        details=protocol.details,
        person=protocol.person,
    )
    if sequence := pulseq_scans.sequence_file(path, options):
        return pulseq_scans.assemble(raw, sequence, options.matrix_shape)
    return assembly.assemble(_without_sequence(raw) if protocol.is_pulseq else raw)


def _without_sequence(raw: readouts.RawData) -> readouts.RawData:
    """A Pulseq scan by its counters. Its protocol is believed only if the scanner could make images by it."""
    table = raw.table
    imaging = table[table["imaging"]]
    raw = dataclasses.replace(raw, echo_ms=(), details=pulseq_lines.untimed(raw.details))
    samples = int(imaging["samples"].max())
    if line_order.is_unlabelled(imaging):
        line_order.check_certain(imaging, raw.load)
    elif imaging["stated"].any() and samples == raw.encoding.matrix[READOUT_AXIS]:
        return raw
    table["directions"] = 0
    matrix = (int(imaging["partition"].max()) + 1, samples, int(imaging["line"].max()) + 1)
    encoding = Encoding(matrix, (0, 0, 0), matrix, (0, 0, 0), (matrix[0] // 2, matrix[2] // 2))
    return dataclasses.replace(raw, encoding=encoding)


def _survey(path: Path, measurement: dict[str, Any]) -> tuple[np.ndarray, set[str], list[np.ndarray]]:
    """A measurement's table of readouts, the flags that any of them has, and its noise."""
    rows = []
    flags: set[str] = set()
    noise: list[np.ndarray] = []
    for block in _blocks(path, measurement):
        if block.is_flag_set("NOISEADJSCAN"):
            noise += [block.data] if len(noise) < readouts.MAX_NOISE_READOUTS else []
        elif not any(map(block.is_flag_set, NOT_IMAGE)):
            rows.append(_row(block))
            flags.update(filter(block.is_flag_set, ("RAWDATACORRECTION", "SLICE_ACCEL_REFSCAN")))
    return np.array(rows, readouts.READOUT), flags, noise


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
    user = (counter.Ida, counter.Idb, counter.Idc, counter.Idd, counter.Ide, 0, 0, 0)
    return (
        *(block.mem_pos, head.UsedChannels, head.SamplesInScan, head.CenterCol, head.CutOff.Pre, head.CutOff.Post),
        *(counter.Lin, counter.Par, counter.Sli, counter.Ave, counter.Seg),
        (head.CenterPar, head.CenterLin),
        (counter.Rep, counter.Phs, counter.Set, *user, counter.Eco),
        *(block.is_flag_set("REFLECT"), False, block.is_image_scan()),
        block.is_flag_set("PATREFSCAN") or block.is_flag_set("PATREFANDIMASCAN"),
        (centre.Sag, centre.Cor, centre.Tra),
        (-normal, -readout, -phase),  # Siemens encodes with the opposite sign to an inverse FFT's.
    )


def _load(path: Path, is_multi_raid: bool, gains: np.ndarray | None, records: np.ndarray) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        for position in records:
            file.seek(position)
            block = twixtools.mdb.Mdb(file, is_multi_raid)
            yield block.data * gains if block.is_flag_set("RAWDATACORRECTION") else block.data
