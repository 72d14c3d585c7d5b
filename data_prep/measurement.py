"""What a method is given: one slice's samples, with all that is known about how they were taken."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from data_prep import sampling
from data_prep.errors import InputError
from data_prep.fourier import center_fit, fftc, ifftc, mirror
from data_prep.masks import Shape, keeps_columns
from data_prep.scans import KspaceScan

if TYPE_CHECKING:
    from data_prep.nufft import Samples

MEASURED, SIMULATED = "measured", "simulated from magnitude images"
_ASYMMETRY = 0.01
_ENOUGH_LINES, _FEW_LINES = 24, 6  # ACS that need no reference scan; ACS that an average of frames would beat


@dataclasses.dataclass(frozen=True, eq=False)
class Measurement:
    """One slice. Make it with `measure`.

    Attributes:
        kspace: Complex64 `(coil, row, column)` in the scan's units, centred, and zero outside `mask`.
        mask: Boolean `(row, column)`, true where a sample was measured.
        region: Like `mask`, for the samples that the result should have. Those outside it stay zero.
        image_shape: What the image is centre-cropped to.
        calibration: Like `kspace`: a reference scan or an average of frames. None if the ACS are in `kspace`.
        maps: The user's sensitivity maps, complex64 `(set, coil, row, column)`.
        samples: Those of a non-Cartesian scan. Then `kspace` is that of their gridded images, also outside `mask`,
            which shows the cells that they cover.
    """

    kspace: np.ndarray
    mask: np.ndarray
    region: np.ndarray
    image_shape: Shape
    calibration: np.ndarray | None = None
    maps: np.ndarray | None = None
    samples: Samples | None = None

    @property
    def complete(self) -> bool:
        """Whether no sample is missing. A blank slice is complete."""
        return self.samples.trajectory.is_dense if self.samples else not (self.region & ~self.mask).any()

    @functools.cached_property
    def real(self) -> bool:
        """Whether this is one coil's conjugate-symmetric k-space, as when simulated from a magnitude image."""
        if len(self.kspace) > 1 or self.samples:
            return False
        paired = self.mask & mirror(self.mask)
        samples, twins = self.kspace[0, paired], mirror(self.kspace)[0, paired].conj()
        return bool(np.abs(samples - twins).sum() <= _ASYMMETRY * np.abs(samples).sum())

    def acs(self, limit: int) -> np.ndarray:
        """The `(coil, row, column)` calibration block around the echo, from 3 to `limit` samples a side."""
        if self.calibration is None:
            block = sampling.acs_block(self.kspace, self.mask, limit)
        else:
            block = sampling.acs_block(self.calibration, _measured(self.calibration), limit)
        if (block.shape[1:] < np.minimum(3, self.mask.shape)).any():
            raise InputError(
                "the centre of k-space is not fully sampled and there is no reference scan, so coil maps are unknown"
            )
        return block


def _measured(kspace: np.ndarray) -> np.ndarray:
    return sampling.measured_mask(kspace[None])[0]


def _cropped_readout(kspace: np.ndarray, rows: int) -> np.ndarray:
    return np.stack([fftc(center_fit(ifftc(coil, (0,)), (rows, coil.shape[1])), (0,)) for coil in kspace])


def measure(
    kspace: np.ndarray,
    mask: np.ndarray | None = None,
    *,
    region: np.ndarray | None = None,
    image_shape: Shape | None = None,
    calibration: np.ndarray | None = None,
    maps: np.ndarray | None = None,
) -> Measurement:
    """The measurement of `(coil, row, column)` k-space, whose samples outside `mask` are dropped.

    Without a `mask` or a `region`, the samples tell them. Oversampling of a fully sampled readout is removed, which
    loses nothing and saves time.
    """
    kspace = (kspace if mask is None else np.where(mask, kspace, 0)).astype(np.complex64, copy=False)
    if not np.isfinite(kspace).all():
        raise InputError("k-space holds NaN or infinite samples")
    if region is None or mask is None:
        found = _measured(kspace)
        region = sampling.target_region(found) if region is None else region
        mask = found if mask is None else mask
    mask = mask & region
    rows, columns = image_shape or mask.shape
    patterns = [mask, region] if calibration is None else [mask, region, _measured(calibration)]
    if rows < len(mask) and all(map(keeps_columns, patterns)):
        kspace, mask, region = _cropped_readout(kspace, rows), mask[:rows], region[:rows]
        calibration = None if calibration is None else _cropped_readout(calibration, rows)
        maps = None if maps is None else center_fit(maps, mask.shape)
    return Measurement(kspace, mask, region, (rows, columns), calibration, maps)


def undersample(
    kspace: np.ndarray, mask: np.ndarray, image_shape: Shape | None = None, maps: np.ndarray | None = None
) -> Measurement:
    """A test made from a gapless scan. What that scan itself lacks is in no reference, and so is not filled in."""
    return measure(kspace, mask, region=_measured(kspace), image_shape=image_shape, maps=maps)


def measure_samples(
    samples: Samples,
    image_shape: Shape | None = None,
    centre: Samples | None = None,
    maps: np.ndarray | None = None,
) -> Measurement:
    """The measurement of a non-Cartesian slice. Calibration data come from its own samples, or from `centre`."""
    trajectory = samples.trajectory
    if not np.isfinite(samples.values).all():
        raise InputError("k-space holds NaN or infinite samples")
    needs_maps = len(samples.values) > 1 and maps is None and samples.values.any()
    calibration = center_fit((centre or samples).calibration(), trajectory.shape) if needs_maps else None
    kspace, image_shape = fftc(samples.gridded()), image_shape or trajectory.shape
    return Measurement(kspace, trajectory.mask, trajectory.region, image_shape, calibration, maps, samples)


def _acs_lines(kspace: np.ndarray) -> int:
    return min(sampling.acs_block(kspace, _measured(kspace), _ENOUGH_LINES).shape[1:])


def slice_order(scan: KspaceScan) -> list[int]:
    """The numbers of a scan's slices, with the frames of each place together."""
    return np.arange(scan.kspace.shape[0]).reshape(scan.frames, -1).T.ravel().tolist()


def measure_scan(scan: KspaceScan, maps: np.ndarray | None = None) -> Iterator[Measurement]:
    """The slices in `slice_order`, each with the best calibration data: its ACS, a reference scan, or frames' mean."""
    order = slice_order(scan)
    for first in range(0, len(order), scan.frames):
        yield from (_measure_along if scan.samples else _measure_place)(scan, order[first : first + scan.frames], maps)


def _measure_along(scan: KspaceScan, numbers: list[int], maps: np.ndarray | None) -> Iterator[Measurement]:
    """A frame with a small dense centre shares calibration data with the others, if they sample other places."""
    from data_prep.nufft import pooled_centres

    read = scan.samples
    assert read is not None
    shared = functools.cache(lambda: pooled_centres(map(read, numbers)))
    for number in numbers:
        samples, given = read(number), None if maps is None else maps[number]
        own = samples.trajectory.dense_cells
        sparse = len(numbers) > 1 and given is None and len(samples.values) > 1 and 2 * own < _ENOUGH_LINES
        centre = shared() if sparse and shared().trajectory.dense_cells > own + 1 else None
        yield measure_samples(samples, scan.image_shape, centre, given)


def _measure_place(scan: KspaceScan, numbers: list[int], maps: np.ndarray | None) -> Iterator[Measurement]:
    @functools.cache
    def average() -> np.ndarray:
        total, count = np.zeros(scan.kspace.shape[1:], np.complex64), np.zeros(scan.kspace.shape[2:], np.float32)
        for frame in (scan.kspace[number : number + 1][0] for number in numbers):
            total += frame
            count += _measured(frame)
        return total / np.maximum(count, 1)

    def calibration(number: int, kspace: np.ndarray) -> np.ndarray | None:
        if len(kspace) == 1 or (own := _acs_lines(kspace)) >= _ENOUGH_LINES:
            return None
        if scan.calibration is not None and _acs_lines(reference := scan.calibration[number : number + 1][0]) > own:
            return reference
        return average() if len(numbers) > 1 and own < _FEW_LINES and _acs_lines(average()) > own else None

    def measured(number: int) -> Measurement:
        kspace, given = scan.kspace[number : number + 1][0], None if maps is None else maps[number]
        return measure(kspace, image_shape=scan.image_shape, calibration=calibration(number, kspace), maps=given)

    return map(measured, numbers)
