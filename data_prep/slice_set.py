"""Slices kept in one file on disk and read one at a time."""

import dataclasses
import math
from collections.abc import Sequence
from typing import IO

import numpy as np

from data_prep.fourier import center_fit, ifftc, rss
from data_prep.measurement import Measurement, measure
from data_prep.slicing import fit_square


@dataclasses.dataclass(frozen=True)
class Entry:
    """The slices of one scan in one plane.

    Attributes:
        name, person: Of the scan and its owner, by a BIDS label or a pseudonym.
        digest: Identifies the scan by its samples.
        positions: Each slice's index in its volume.
        shape: One slice's: float32 `(row, column)` for an image, complex64 `(coil, row, column)` for k-space.
        image_shape: What a reconstruction is cropped to.
        offset: Where the first slice starts in the file, in bytes.
        marks, clues: As in `people.Owner`.
        sampling: Empty for a reference. An undersampled scan keeps whole "columns", whole "rows", or "other" samples.
        calibrated: Whether each slice is followed by calibration data of its shape, which are zero if it has none.
        shared: Whether it both trains and validates, each on its own samples.
        origin: The scan's file, if it is known. Its name may be a patient's, so it is never stored.
    """

    name: str
    person: str
    digest: str
    plane: str
    positions: list[int]
    shape: list[int]
    image_shape: list[int]
    offset: int = 0
    marks: Sequence[str] = ()
    clues: Sequence[str] = ()
    sampling: str = ""
    calibrated: bool = False
    shared: bool = False
    origin: str = ""

    @property
    def told(self) -> str:
        """The person, for a message on the user's own screen."""
        return f"{self.person} ({self.origin})" if self.origin else self.person

    @property
    def measured(self) -> bool:
        """Whether the slices are measured k-space."""
        return len(self.shape) == 3

    @property
    def dtype(self) -> np.dtype:
        """The type of the stored samples."""
        return np.dtype("<c8" if self.measured else "<f4")

    @property
    def slice_bytes(self) -> int:
        """The stored size of one slice."""
        return math.prod(self.shape) * self.dtype.itemsize * (1 + self.calibrated)


class SliceSet:
    """One split. Indexing gives an image, or k-space, scaled so that its volume's image peaks at 1."""

    def __init__(self, file: IO[bytes], entries: Sequence[Entry], size: int, magnitudes: bool = False) -> None:
        self.file, self.entries, self.size, self.magnitudes = file, list(entries), size, magnitudes
        self.index = [(entry, number) for entry in entries for number in range(len(entry.positions))]

    def __len__(self) -> int:
        return len(self.index)

    def __str__(self) -> str:
        people = len({entry.person for entry, _ in self.index})
        return f"{len(self)} slices of {people} {'person' if people == 1 else 'people'}"

    def _read(self, index: int, part: int = 0) -> np.ndarray:
        entry, number = self.index[index]
        offset = entry.offset + number * entry.slice_bytes
        return np.array(np.memmap(self.file, entry.dtype, "r", offset, (part + 1, *entry.shape))[part])

    def __getitem__(self, index: int) -> np.ndarray:
        entry, stored = self.index[index][0], self._read(index)
        if entry.measured and self.magnitudes:
            image = center_fit(rss(ifftc(stored)), tuple(entry.image_shape))
            return fit_square(image[None], np.ones(2), self.size)[0]
        return stored

    def measurement(self, index: int) -> Measurement:
        """An undersampled slice, as it was measured and on its whole grid."""
        calibration = self._read(index, 1) if self.index[index][0].calibrated else np.zeros(0)
        return measure(self._read(index), calibration=calibration if calibration.any() else None)

    def undersampled(self, index: int) -> bool:
        """Whether a slice has no reference."""
        return bool(self.index[index][0].sampling)

    def references(self) -> SliceSet:
        """Without the undersampled scans."""
        return SliceSet(self.file, [entry for entry in self.entries if not entry.sampling], self.size, self.magnitudes)

    def measured(self, index: int) -> bool:
        """Whether a slice comes as measured k-space, and not as an image."""
        return self.index[index][0].measured and not self.magnitudes

    @property
    def any_measured(self) -> bool:
        """Whether any slice comes as measured k-space."""
        return not self.magnitudes and any(entry.measured for entry in self.entries)

    def as_magnitudes(self) -> SliceSet:
        """The same slices, with measured k-space replaced by its square root-sum-of-squares image."""
        return SliceSet(self.file, self.entries, self.size, magnitudes=True)

    def spread(self, count: int | None) -> SliceSet:
        """At most `count` slices, evenly spaced through the set."""
        chosen = SliceSet(self.file, self.entries, self.size, self.magnitudes)
        if count and count < len(self):
            chosen.index = [self.index[int((step + 0.5) * len(self) / count)] for step in range(count)]
        return chosen
