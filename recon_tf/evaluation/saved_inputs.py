"""The undersampled cases as fastMRI-style files, for other programs to reconstruct."""

import dataclasses
import hashlib
import itertools
import re
from pathlib import Path

import h5py
import numpy as np

from data_prep.command import track
from data_prep.fourier import move_image
from data_prep.mask_source import MaskSource, mask_digest
from data_prep.masks import Shape, keeps_columns
from data_prep.measurement import MEASURED, SIMULATED
from data_prep.readers.arrays.fastmri import crop_moves
from data_prep.slice_set import SliceSet
from recon_tf.evaluation.cases import Case, make_case

_SPACE = """<matrixSize><x>{0}</x><y>{1}</y><z>1</z></matrixSize>
<fieldOfView_mm><x>{0}</x><y>{1}</y><z>1</z></fieldOfView_mm>"""
_HEADER = """<?xml version="1.0"?>
<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
<experimentalConditions><H1resonanceFrequency_Hz>0</H1resonanceFrequency_Hz></experimentalConditions>
<encoding>
<encodedSpace>{encoded}</encodedSpace>
<reconSpace>{recon}</reconSpace>
<encodingLimits><kspace_encoding_step_1>
<minimum>0</minimum><maximum>{last}</maximum><center>{center}</center>
</kspace_encoding_step_1></encodingLimits>
<trajectory>cartesian</trajectory>
</encoding>
</ismrmrdHeader>
"""


@dataclasses.dataclass(frozen=True)
class ScanCases:
    """The slices at `indices` of a set, which are one scan's, under one mask and level of noise."""

    slices: SliceSet
    indices: list[int]
    masks: MaskSource
    noise_db: float | None

    def case(self, index: int) -> Case:
        """The slice at `index` of the set."""
        return make_case(self.slices, index, self.masks, self.noise_db)

    @property
    def stem(self) -> str:
        """Ends in a digest of all that shapes the cases, so that a result cannot be scored against other ones."""
        entry, mask = self.slices.index[self.indices[0]][0], self.case(self.indices[0]).mask
        positions = [one.positions[place] for one, place in map(self.slices.index.__getitem__, self.indices)]
        facts = entry.digest, entry.plane, positions, mask.shape, mask_digest(mask), self.noise_db
        digest = hashlib.sha256(repr((*facts, self.slices.measured(self.indices[0]))).encode()).hexdigest()[:8]
        words = (re.sub(r"[^\w-]+", "-", text, flags=re.ASCII)[-80:] for text in (entry.name, self.masks.label))
        return "_".join([*words, digest]).lstrip("-")

    @property
    def file_name(self) -> str:
        """Of the saved input."""
        return f"{self.stem}.h5"


def by_scan(slices: SliceSet, masks: MaskSource, noise_db: float | None) -> list[ScanCases]:
    """A set's cases, scan by scan."""
    keys = [(entry.name, entry.digest, entry.plane) for entry, _ in slices.index]
    runs = itertools.groupby(range(len(slices)), keys.__getitem__)
    return [ScanCases(slices, list(run), masks, noise_db) for _, run in runs]


def _header(grid: Shape, image: Shape) -> str:
    spaces = {"encoded": _SPACE.format(*grid), "recon": _SPACE.format(*image)}
    return _HEADER.format(**spaces, last=grid[1] - 1, center=grid[1] // 2)


def _write(scan: ScanCases, path: Path) -> None:
    first = scan.case(scan.indices[0])
    grid, image, mask = first.mask.shape, first.reference.shape, np.zeros_like(first.mask)
    onto_their_crop = {axis: -pixels for axis, pixels in crop_moves(grid, image).items()}
    with h5py.File(path, "w") as file:
        kspace = file.create_dataset("kspace", (len(scan.indices), *first.kspace.shape), np.complex64)
        for number, case in enumerate(map(scan.case, scan.indices)):
            kspace[number] = move_image(case.kspace * case.mask, onto_their_crop)
            mask |= case.mask
        file["mask"] = np.float32(mask[0] if keeps_columns(mask) else mask)
        file["ismrmrd_header"] = _header(grid, image)
        file.attrs["acceleration"] = scan.masks.acceleration or 1 / mask.mean()
        file.attrs["description"] = MEASURED if first.measured else SIMULATED
        if scan.masks.acs:
            file.attrs["num_low_frequency"] = scan.masks.acs


def save(scans: list[ScanCases], folder: Path) -> None:
    """Writes `<stem>.h5` for each scan. No file holds a reference, or a sample outside the mask."""
    for scan in track(scans, "Saving inputs"):
        _write(scan, folder / scan.file_name)
