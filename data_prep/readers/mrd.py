"""ISMRMRD (MRD) raw data in HDF5."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

import h5py
import ismrmrd
import numpy as np

from data_prep.readers import checks, mrd_header, readouts
from data_prep.readers.checks import Refusal
from data_prep.scans import KspaceScan

BLOCK_RECORDS = 256
NOT_IMAGE = (
    *(ismrmrd.ACQ_IS_NOISE_MEASUREMENT, ismrmrd.ACQ_IS_NAVIGATION_DATA, ismrmrd.ACQ_IS_PHASECORR_DATA),
    *(ismrmrd.ACQ_IS_HPFEEDBACK_DATA, ismrmrd.ACQ_IS_DUMMYSCAN_DATA, ismrmrd.ACQ_IS_RTFEEDBACK_DATA),
    *(ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA, ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE),
    ismrmrd.ACQ_IS_PHASE_STABILIZATION,
)


def read(path: Path, group: h5py.Group) -> list[KspaceScan]:
    """Reads the headers of an open MRD dataset; samples are read slice by slice later."""
    header = mrd_header.parse(np.ravel(group["xml"][()])[0])
    header.encodings[0].checked()
    if "data" not in group or not group["data"].size:
        raise Refusal("is MRD with no raw readouts")
    records = group["data"]
    if records.size > readouts.MAX_READOUTS:
        raise Refusal(f"declares {records.size:,} readouts; the limit is {readouts.MAX_READOUTS:,}")
    checks.check_stored(records.size * records.dtype["head"].itemsize, path.stat().st_size * 10)
    # Whole records, because HDF5 never frees the samples of a record that is read for its header alone.
    blocks = (records[start : start + BLOCK_RECORDS] for start in range(0, records.size, BLOCK_RECORDS))
    heads = np.concatenate([block["head"].copy() for block in blocks])

    load = functools.partial(_load, path, records.name)
    noise = list(load(np.flatnonzero(_flagged(heads, ismrmrd.ACQ_IS_NOISE_MEASUREMENT))[: readouts.MAX_NOISE_READOUTS]))
    table = _table(heads, header.is_siemens)
    wanted = ~_flagged(heads, *NOT_IMAGE)
    spaces = np.unique(heads["encoding_space_ref"][wanted & table["imaging"]]).tolist() or [0]
    scans = []
    for space in spaces:
        rows = table[wanted & (heads["encoding_space_ref"] == space)]
        for scan in readouts.assemble(path, rows, header.encodings[space], load, noise, header.person):
            label = f"encoding{space}_{scan.label}".rstrip("_") if len(spaces) > 1 else scan.label
            scans.append(dataclasses.replace(scan, label=label))
    return scans


def _flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << (flag - 1) for flag in flags)) != 0


def _table(heads: np.ndarray, is_siemens: bool) -> np.ndarray:
    table = np.zeros(len(heads), readouts.READOUT)
    counters = heads["idx"]
    table["record"] = np.arange(len(heads))
    table["coils"], table["samples"] = heads["active_channels"], heads["number_of_samples"]
    table["centre"] = heads["center_sample"]
    table["discard_pre"], table["discard_post"] = heads["discard_pre"], heads["discard_post"]
    table["line"], table["partition"] = counters["kspace_encode_step_1"], counters["kspace_encode_step_2"]
    table["slice"] = counters["slice"]
    table["frame"] = np.column_stack([counters[name] for name in ("repetition", "phase", "set", "contrast")])
    table["reversed"] = _flagged(heads, ismrmrd.ACQ_IS_REVERSE)
    only, both = (
        _flagged(heads, flag)
        for flag in (ismrmrd.ACQ_IS_PARALLEL_CALIBRATION, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
    )
    table["imaging"], table["calibration"] = both | ~only, both | only
    table["position"] = heads["position"]
    # Siemens encodes with the opposite sign, so an inverse FFT runs against the stated directions.
    directions = np.stack([heads[name] for name in ("slice_dir", "read_dir", "phase_dir")], axis=1)
    table["directions"] = -directions if is_siemens else directions
    return table


def _load(path: Path, name: str, records: np.ndarray) -> Iterator[np.ndarray]:
    with h5py.File(path, "r") as file:
        dataset = file[name]
        for start in range(0, len(records), BLOCK_RECORDS):
            block = dataset[records[start : start + BLOCK_RECORDS]]
            heads = block["head"]
            for data, coils, samples in zip(
                block["data"], heads["active_channels"], heads["number_of_samples"], strict=True
            ):
                yield data.view(np.complex64).reshape(coils, samples)
