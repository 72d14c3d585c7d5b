"""ISMRMRD (MRD) raw data, as the vendors' converters write it."""

import dataclasses
from pathlib import Path

import ismrmrd
import numpy as np

from data_prep.readers.checks import Refusal
from data_prep.readers.options import ReadOptions
from data_prep.readers.raw import assembly, ge, mrd_files, mrd_header, mrd_trajectories, pulseq_scans, readouts
from data_prep.scans import KspaceScan

NOT_IMAGE = (
    *(ismrmrd.ACQ_IS_NOISE_MEASUREMENT, ismrmrd.ACQ_IS_NAVIGATION_DATA, ismrmrd.ACQ_IS_PHASECORR_DATA),
    *(ismrmrd.ACQ_IS_HPFEEDBACK_DATA, ismrmrd.ACQ_IS_DUMMYSCAN_DATA, ismrmrd.ACQ_IS_RTFEEDBACK_DATA),
    *(ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE, ismrmrd.ACQ_IS_PHASE_STABILIZATION),
)
STATED_CENTRE = [6, 5]  # The user counters in which Siemens' converter keeps the central partition and line.
PILOT_TONE = 3, 1  # Samples at the start and the end of each readout that OCMR's pilot tone spoils.


def read_stream(path: Path, options: ReadOptions) -> list[KspaceScan]:
    """Reads a file of MRD messages."""
    return read(path, mrd_files.from_stream(path), options)


def read(path: Path, records: mrd_files.Records, options: ReadOptions) -> list[KspaceScan]:
    """The scans of each encoding space that has imaging readouts; samples are read slice by slice later."""
    header, heads = mrd_header.parse(records.xml), records.heads
    dataclasses.replace(header.encodings[0], trajectory="cartesian").checked()
    if not len(heads):
        raise Refusal("is MRD with no raw readouts")
    noisy = np.flatnonzero(_flagged(heads, ismrmrd.ACQ_IS_NOISE_MEASUREMENT))
    noise = list(records.load(noisy[: readouts.MAX_NOISE_READOUTS]))
    table = _table(heads, header)
    table = _without_coil_correction(table[~_flagged(heads, *NOT_IMAGE)], heads, "siemens" in header.vendor)
    readouts.check_imaging(table)

    space_of = heads["encoding_space_ref"][table["record"]]
    spaces = np.unique(space_of[table["imaging"]]).tolist()
    others = np.setdiff1d(space_of, spaces).tolist()  # These hold only a reference scan.
    scans = []
    for space in spaces:
        borrowed = [] if table["calibration"][space_of == space].any() else others[:1]
        raw = readouts.RawData(
            path=path,
            table=table[np.isin(space_of, [space, *borrowed])],
            encoding=header.encodings[space],
            load=records.load,
            noise=noise,
            # Siemens' converter can use a second space that its header does not describe.
            reference=header.encodings[min(borrowed[0], len(header.encodings) - 1)] if borrowed else None,
            echo_ms=header.echo_ms,
            may_be_chopped=header.vendor.startswith(("ge", "philips")),
            details=header.details,
            person=header.person,
        )
        raw = ge.corrected(raw, header, space)
        if sequence := pulseq_scans.sequence_file(path, options):
            found = pulseq_scans.assemble(raw, sequence, options.matrix_shape)
        elif mrd_trajectories.are_present(raw, records):
            found = mrd_trajectories.assemble(raw, records, options.matrix_shape)
        else:
            found = assembly.assemble(raw)
        for scan in found:
            label = f"encoding{space}_{scan.label}".rstrip("_") if len(spaces) > 1 else scan.label
            scans.append(dataclasses.replace(scan, label=label))
    return scans


def _flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def _table(heads: np.ndarray, header: mrd_header.Header) -> np.ndarray:
    table = np.zeros(len(heads), readouts.READOUT)
    counters = heads["idx"]
    table["record"] = np.arange(len(heads))
    table["coils"], table["samples"] = heads["active_channels"], heads["number_of_samples"]
    table["centre"] = heads["center_sample"]
    spoiled = PILOT_TONE if header.parameters.get("pilottone") == 1 else (0, 0)
    for name, least in zip(("discard_pre", "discard_post"), spoiled, strict=True):
        table[name] = np.maximum(heads[name], least)
    table["line"], table["partition"] = counters["kspace_encode_step_1"], counters["kspace_encode_step_2"]
    for name in ("slice", "average", "segment"):
        table[name] = counters[name]
    table["stated"] = counters["user"][:, STATED_CENTRE]
    table["frame"] = np.column_stack([counters[name] for name in ("repetition", "phase", "set", "user", "contrast")])
    table["reversed"] = _flagged(heads, ismrmrd.ACQ_IS_REVERSE)
    only, both = (
        _flagged(heads, flag)
        for flag in (ismrmrd.ACQ_IS_PARALLEL_CALIBRATION, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
    )
    table["imaging"], table["calibration"] = both | ~only, both | only
    table["position"] = heads["position"] + header.table_mm
    # Siemens encodes with the opposite sign, so an inverse FFT runs against the stated directions.
    directions = np.stack([heads[name] for name in ("slice_dir", "read_dir", "phase_dir")], axis=1)
    table["directions"] = -directions if "siemens" in header.vendor else directions
    return table


def _without_coil_correction(table: np.ndarray, heads: np.ndarray, is_siemens: bool) -> np.ndarray:
    """Drops a surface coil correction scan.

    Siemens' converter gives the same flag to imaging lines that had another receiver gain, and drops that gain.
    """
    flagged = _flagged(heads[table["record"]], ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA)
    if not flagged.any() or not (table["imaging"] & ~flagged).any():
        return table
    shapes = readouts.groups(table["coils"], table["samples"])
    slots = readouts.groups(shapes, table["slice"], table["partition"], table["line"])
    alike = flagged & np.isin(shapes, shapes[~flagged])
    fills_gap = ~np.isin(slots[alike], slots[~flagged])
    if fills_gap.any() and (is_siemens or fills_gap.all()):
        raise Refusal(
            f"{np.count_nonzero(alike)} of its lines had another receiver gain (Siemens' RAWDATACORRECTION, flag 29),"
            " which MRD does not keep: use the scanner's .dat file"
        )
    return table[~flagged]
