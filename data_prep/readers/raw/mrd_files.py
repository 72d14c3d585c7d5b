"""The two forms of an MRD file, HDF5 and the message stream, as a header and numbered records."""

import ctypes
import dataclasses
import functools
import math
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import h5py
import ismrmrd
import numpy as np

from data_prep.readers import checks
from data_prep.readers.checks import Refusal
from data_prep.readers.raw.readouts import MAX_READOUTS

BLOCK_RECORDS = 256
HEAD = ismrmrd.hdf5.acquisition_header_dtype
CONFIG_FILE, CONFIG_TEXT, HEADER, CLOSE, TEXT, ACQUISITION, IMAGE, WAVEFORM, ARRAY = (
    *range(1, 6),
    1008,
    1022,
    1026,
    1030,
)
CONFIG_FILE_BYTES = 1024


@dataclasses.dataclass(frozen=True)
class Records:
    """`heads` has one acquisition header for each record.

    `read` takes increasing record numbers, and yields each one's `(coil, sample)` data and `(sample, axis)` trajectory.
    """

    xml: bytes
    heads: np.ndarray
    read: Callable[[np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]]

    def load(self, records: np.ndarray) -> Iterator[np.ndarray]:
        """The data alone."""
        return (data for data, _ in self.read(records))


def from_hdf5(path: Path, group: h5py.Group) -> Records:
    """Reads the headers of an open dataset."""
    xml = np.ravel(group["xml"][()])[0]
    if "data" not in group or not group["data"].size:
        return Records(xml, np.zeros(0, HEAD), lambda records: iter(()))
    dataset = group["data"]
    _check_count(dataset.size)
    checks.check_stored(dataset.size * dataset.dtype["head"].itemsize, path.stat().st_size * 10)
    # Whole records, because HDF5 never frees the samples of a record that is read for its header alone.
    blocks = (dataset[start : start + BLOCK_RECORDS] for start in range(0, dataset.size, BLOCK_RECORDS))
    heads = np.concatenate([block["head"].copy() for block in blocks])
    return Records(xml, heads, functools.partial(_read_hdf5, path, dataset.name))


def _check_count(count: int) -> None:
    if count > MAX_READOUTS:
        raise Refusal(f"declares {count:,} readouts; the limit is {MAX_READOUTS:,}")


def _shaped(head: np.ndarray, data: np.ndarray, trajectory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    samples = head["number_of_samples"]
    return data.view(np.complex64).reshape(head["active_channels"], samples), trajectory.reshape(samples, -1)


def _read_hdf5(path: Path, name: str, records: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    with h5py.File(path, "r") as file:
        dataset = file[name]
        for start in range(0, len(records), BLOCK_RECORDS):
            block = dataset[records[start : start + BLOCK_RECORDS]]
            yield from map(_shaped, block["head"], block["data"], block["traj"], strict=True)


def from_stream(path: Path) -> Records:
    """Walks the messages, passing over all but the header and the acquisitions."""
    xml, heads, offsets, size = b"", bytearray(), [], path.stat().st_size
    with path.open("rb") as file:
        while file.tell() + 2 <= size and (kind := _unpack(file, "<H")) != CLOSE:
            if kind == HEADER:
                checks.check_stored(length := _unpack(file, "<I"), size)
                xml = file.read(length)
            elif kind == ACQUISITION:
                heads += (head := file.read(HEAD.itemsize))
                offsets.append(file.tell())
                _check_count(len(offsets))
                file.seek(4 * sum(_floats(np.frombuffer(head, HEAD)[0])), 1)
            else:
                file.seek(_length_to_skip(file, kind), 1)
    if kind != CLOSE:
        raise Refusal("is truncated: its MRD stream has no closing message")
    table = np.frombuffer(heads, HEAD)
    return Records(xml, table, functools.partial(_read_stream, path, table, np.array(offsets)))


def _unpack(file: IO[bytes], form: str) -> int:
    return struct.unpack(form, file.read(struct.calcsize(form)))[0]


def _floats(head: np.ndarray) -> tuple[int, int]:
    """How many an acquisition's trajectory and its data have."""
    samples = int(head["number_of_samples"])
    return samples * int(head["trajectory_dimensions"]), 2 * samples * int(head["active_channels"])


def _length_to_skip(file: IO[bytes], kind: int) -> int:
    """Reads the start of a message; returns the number of bytes left in it."""
    if kind == CONFIG_FILE:
        return CONFIG_FILE_BYTES
    if kind in (CONFIG_TEXT, TEXT):
        return _unpack(file, "<I")
    if kind == WAVEFORM:
        wave = ismrmrd.WaveformHeader.from_buffer_copy(file.read(ctypes.sizeof(ismrmrd.WaveformHeader)))
        return 4 * wave.channels * wave.number_of_samples
    if kind == IMAGE:
        image = ismrmrd.ImageHeader.from_buffer_copy(file.read(ctypes.sizeof(ismrmrd.ImageHeader)))
        return _unpack(file, "<Q") + _item_size(image.data_type) * image.channels * math.prod(image.matrix_size)
    if kind == ARRAY:
        data_type, _, axes = (_unpack(file, "<H") for _ in range(3))
        return _item_size(data_type) * math.prod(_unpack(file, "<Q") for _ in range(axes))
    raise Refusal(f"is damaged: its MRD stream has a message of unknown kind {kind}")


def _item_size(data_type: int) -> int:
    return ismrmrd.image.get_dtype_from_data_type(data_type).itemsize


def _read_stream(
    path: Path, heads: np.ndarray, offsets: np.ndarray, records: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    with path.open("rb") as file:
        for record in records:
            file.seek(offsets[record])
            trajectory, data = (np.frombuffer(file.read(4 * count), "<f4") for count in _floats(heads[record]))
            yield _shaped(heads[record], data, trajectory)
