"""Scanner readouts as every raw format gives them, and how they are put on a grid."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.readers import checks
from data_prep.readers.checks import Refusal
from data_prep.readers.raw.encoding import Encoding

USER_COUNTERS = 8
COUNTERS = ("repetition", "cardiac_phase", "set", *(f"user{n}" for n in range(USER_COUNTERS)), "echo")
REPETITION, CARDIAC_PHASE, SET, FIRST_USER, ECHO = 0, 1, 2, 3, len(COUNTERS) - 1
# One row of a file's table of readouts.
READOUT = np.dtype(
    [
        ("record", "i8"),  # What `Loader` takes.
        *[(name, "i4") for name in ("coils", "samples", "centre", "discard_pre", "discard_post")],
        *[(name, "i4") for name in ("line", "partition", "slice", "average", "segment")],
        ("stated", "i4", 2),  # The partition and line at zero frequency, if the readout itself says so; otherwise 0.
        ("frame", "i4", len(COUNTERS)),
        *[(name, "?") for name in ("reversed", "negated", "imaging", "calibration")],
        ("position", "f4", 3),  # LPS millimetres.
        ("directions", "f4", (3, 3)),  # In which the inverse FFT's partitions, readout and phase run, in LPS.
    ]
)
Loader = Callable[[np.ndarray], Iterator[np.ndarray]]  # Increasing records to their `(coil, sample)` data.
MAX_READOUTS = 50_000_000
MAX_NOISE_READOUTS = 512


@dataclasses.dataclass(frozen=True, kw_only=True)
class RawData:
    """A file's imaging and calibration readouts, in the order of their records, and what its header says of them.

    Attributes:
        noise: `(coil, sample)` readouts with no signal.
        reference: The encoding of the calibration-only readouts, if they have their own.
        echo_ms: The time of each echo, as far as it is known.
        may_be_chopped: Whether this vendor's scanners can give every second line the opposite sign.
    """

    path: Path
    table: np.ndarray
    encoding: Encoding
    load: Loader
    noise: list[np.ndarray]
    reference: Encoding | None = None
    echo_ms: tuple[float, ...] = ()
    may_be_chopped: bool = False
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    person: str | None = None


def groups(*columns: np.ndarray) -> np.ndarray:
    """Numbers the distinct rows of some integer columns from 0, in sorted order."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in np.column_stack(columns).T:
        if len(column) and np.ptp(column := column.astype(np.int64)):
            numbers = np.unique(numbers * (np.ptp(column) + 1) + column - column.min(), return_inverse=True)[1]
    return numbers


def places(rows: np.ndarray) -> np.ndarray:
    """One number for each readout's partition and line."""
    return rows["partition"].astype(np.int64) * 2**20 + rows["line"]


def check_imaging(table: np.ndarray) -> None:
    """Refuses a table with nothing to make an image from."""
    if not table["imaging"].any():
        raise Refusal("holds no imaging readouts, only noise, calibration or navigators")


def whitener(noise: list[np.ndarray], coils: int) -> np.ndarray | None:
    """The `(coil, coil)` matrix that decorrelates the noise of `(coil, sample)` readouts; None without any.

    It keeps the mean noise power, so images stay in the file's units and dwell time and bandwidth cancel.
    The covariance is shrunk towards white by its own sampling error, so a short noise scan adds no shading.
    """
    noise = [readout for readout in noise if len(readout) == coils]
    if coils == 1 or not any(readout.any() for readout in noise):
        return None
    samples = checks.finite(np.concatenate(noise, axis=1)).astype(np.complex128)
    covariance = samples @ samples.conj().T
    covariance *= coils / covariance.trace().real
    departure = np.linalg.norm(covariance - np.eye(coils)) ** 2
    shrinkage = coils**2 / max(samples.shape[1] * departure, coils**2)
    factor = np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * np.eye(coils))
    return np.linalg.inv(factor).astype(np.complex64)


@dataclasses.dataclass(frozen=True)
class Filler:
    """Puts readouts on a `(coil, partition, readout, phase)` grid, averaging repeats and whitening.

    Their counters are grid indices, and their `centre` counts samples after any reversal.
    """

    shape: tuple[int, ...]
    load: Loader
    whitening: np.ndarray | None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        coils, partitions, length, lines = self.shape
        total = np.zeros((partitions, lines, coils, length), np.complex64)
        counts = np.zeros((partitions, lines, 1, length), np.float32)
        for row, data in zip(rows, self.load(rows["record"]), strict=True):
            samples = int(row["samples"])
            first, stop = int(row["discard_pre"]), samples - int(row["discard_post"])
            if row["reversed"]:
                data, first, stop = data[:, ::-1], samples - stop, samples - first
            if row["negated"]:
                data = -data
            offset = length // 2 - int(row["centre"])
            if stop - first <= length:  # An asymmetric echo that fills its grid moves rather than lose samples.
                offset = min(max(offset, -first), length - stop)
            first, stop = max(first, -offset), min(stop, length - offset)
            if stop <= first:
                raise Refusal("has a readout with no samples on its grid")
            target = (row["partition"], row["line"], slice(None), slice(first + offset, stop + offset))
            total[target] += data[:, first:stop] if self.whitening is None else self.whitening @ data[:, first:stop]
            counts[target] += 1
        total /= np.maximum(counts, 1, out=counts)
        return total.transpose(2, 0, 3, 1)
