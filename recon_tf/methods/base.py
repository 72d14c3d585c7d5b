"""One interface for every method, classical or learned: measurements in, coil images out."""

import abc
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from data_prep.errors import InputError
from data_prep.fourier import center_fit, fftc, ifftc, rss
from data_prep.mask_source import MaskSource
from data_prep.measurement import Measurement, measure

_FITTING_STEPS = 4  # conjugate gradients that put back the samples of a trajectory


def zero_filled(kspace: np.ndarray) -> np.ndarray:
    """The root-sum-of-squares image of `(..., coil, row, column)` k-space."""
    return rss(ifftc(kspace))


def as_pairs(kspace: np.ndarray) -> np.ndarray:
    """Complex values as float32 with a last axis of (real, imaginary)."""
    return np.ascontiguousarray(kspace, np.complex64)[..., None].view(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """A measurement's complex64 `(coil, row, column)` images, and any `(set, coil, row, column)` maps behind them."""

    measurement: Measurement
    coil_images: np.ndarray
    maps: np.ndarray | None = None

    @property
    def magnitude(self) -> np.ndarray:
        """The root sum of squares, cropped to the image's shape."""
        return rss(center_fit(self.coil_images, self.measurement.image_shape))


def conform(coil_images: np.ndarray, measurement: Measurement, denoise: bool) -> None:
    """In place: zeroes the samples outside the region and, unless `denoise`, puts the measured ones back."""
    if measurement.samples:
        if not measurement.region.all():
            coil_images[:] = ifftc(fftc(coil_images) * measurement.region)
        if not denoise:
            trajectory = measurement.samples.trajectory
            coil_images += trajectory.solve(ifftc(measurement.kspace) - trajectory.normal(coil_images), _FITTING_STEPS)
        return
    for image, measured in zip(coil_images, measurement.kspace, strict=True):
        kspace = fftc(image) * measurement.region
        image[:] = ifftc(kspace if denoise else np.where(measurement.mask, measured, kspace))


def _plain(measurement: Measurement) -> np.ndarray:
    """The coil images of a complete measurement. Gridding alone would only approximate them."""
    coil_images = ifftc(measurement.kspace)
    if measurement.samples:
        conform(coil_images, measurement, denoise=False)
    return coil_images


def with_borrowed_phase(batch: Sequence[Measurement], magnitudes: np.ndarray) -> list[Solution]:
    """Solutions with these magnitudes. Unless real, each has the phase and coil shares of its zero-filled images."""
    coils = ifftc(np.stack([one.kspace for one in batch]))
    levels = rss(coils)[:, None]
    shares = np.divide(coils, levels, np.full_like(coils, coils.shape[1] ** -0.5), where=levels > 0)
    shares[[one.real for one in batch]] = 1
    return list(map(Solution, batch, shares * magnitudes[:, None], strict=True))


def by_mask(batch: Sequence[Measurement]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each run of slices that share a mask: their `(slice, coil, row, column)` k-space, and the mask."""
    for _, group in itertools.groupby(batch, lambda one: one.mask.tobytes()):
        run = list(group)
        yield np.stack([one.kspace for one in run]), run[0].mask


def _measurements(kspace: np.ndarray, mask: np.ndarray) -> Iterator[Measurement]:
    """Checks a user's arrays, and yields their slices."""
    kspace, mask = np.asarray(kspace), np.asarray(mask)
    if kspace.ndim != 4 or not kspace.size:
        raise InputError(f"k-space is (slice, coil, row, column), with no axis left out or empty; got {kspace.shape}")
    if not np.iscomplexobj(kspace):
        raise InputError(f"k-space must be complex; got {kspace.dtype}")
    shape = (len(kspace), *kspace.shape[2:])
    try:
        masks = np.broadcast_to(mask[:, 0] if mask.ndim == 4 and mask.shape[1] == 1 else mask, shape)
    except ValueError as error:
        raise InputError(
            f"the mask has shape {mask.shape} but the slices have {shape[1:]}; "
            "give (column,), (row, column) or (slice, row, column)"
        ) from error
    if not mask.any() or not np.isin(mask, (0, 1)).all():
        raise InputError("the mask must be true or 1 where k-space was sampled, and false or 0 elsewhere")
    for one, sampled in zip(kspace, masks, strict=True):
        yield measure(one, sampled.astype(bool), region=np.ones(shape[1:], bool) if sampled.all() else None)


class Reconstructor(abc.ABC):
    """Turns undersampled k-space into images. `folder` is where a trained model came from."""

    #: The method's row in the registry.
    name = ""
    folder: Path | None = None
    #: How many k-space samples one call of the model takes, unless a single slice has more.
    batch_samples = 4 * 256 * 256
    #: Whether several coils need ACS, a reference scan or maps.
    needs_calibration = True
    #: Whether the method can use the user's maps.
    takes_maps = False
    #: Whether it reconstructs non-Cartesian scans.
    takes_trajectories = False
    #: True for a method of magnitudes alone, which has no phase of its own and cannot keep samples.
    magnitude_only = False

    def fitting(self, measurements: Iterable[Measurement], source: MaskSource | None = None) -> Iterator[Measurement]:
        """The measurements, refusing one with another kind or rate of mask than the model was trained for."""
        return iter(measurements)

    def other_mask(self, mask: np.ndarray, source: MaskSource | None = None) -> str:
        """The name of the mask that the model was trained for, if this one differs from it."""
        return ""

    def caveats(self, mask: np.ndarray, measured: bool, source: MaskSource | None = None) -> list[str]:
        """How this mask and kind of k-space differ from what the model was trained for."""
        return []

    def cost(self) -> dict[str, float]:
        """A network's `parameters`, and its `gmacs` for one 256x256 slice."""
        return {}

    def expect(self, slices: float) -> None:  # noqa: B027
        """Takes note that so many slices are coming."""

    def reconstruct(
        self, kspace: np.ndarray, mask: np.ndarray, denoise: bool = False, any_mask: bool = False
    ) -> np.ndarray:
        """Magnitudes in the input's units, float32 `(slice, row, column)`.

        Args:
            kspace: Complex `(slice, coil, row, column)`, centred and orthonormal. Samples outside the mask are ignored.
            mask: True where sampled: `(row, column)`, a row of columns, or `(slice, row, column)`.
            denoise: Gives the method's own image, in place of the one that keeps every measured sample.
            any_mask: Lets a model that was trained for one mask take another kind or rate.
        """
        self.expect(len(np.atleast_1d(kspace)))
        given = _measurements(kspace, mask)
        return np.stack([one.magnitude for one in self.solve(given if any_mask else self.fitting(given), denoise)])

    def estimate(self, kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The method's own complex `(slice, coil, row, column)` images: what it predicts that the scanner saw."""
        return np.stack([solution.coil_images for solution in self.solve(_measurements(kspace, mask), denoise=True)])

    def solve(self, measurements: Iterable[Measurement], denoise: bool = False) -> Iterator[Solution]:
        """The solution of each measurement in turn, holding only a batch of them at a time."""

        def kind(one: Measurement) -> tuple:
            if one.samples and not self.takes_trajectories:
                raise InputError(f"{self.name} needs Cartesian k-space; use cascade, sense, l1_wavelet or zero_filled")
            plain = one.mask.all() if self.magnitude_only else one.complete and not denoise
            shapes = (None if array is None else array.shape for array in (one.kspace, one.calibration, one.maps))
            return plain or not one.kspace.any(), *shapes, one.samples is None

        for (plain, shape, *_), run in itertools.groupby(measurements, kind):
            while batch := list(itertools.islice(run, max(1, self.batch_samples // np.prod(shape)))):
                if plain:
                    yield from (Solution(one, _plain(one), one.maps) for one in batch)
                    continue
                for one in batch:
                    if self.needs_calibration and len(one.kspace) > 1 and one.maps is None:
                        one.acs(3)  # refuses a slice that has none
                yield from self._solve(batch, denoise)

    @abc.abstractmethod
    def _solve(self, batch: Sequence[Measurement], denoise: bool) -> list[Solution]:
        """For measurements of one shape: coil images that keep every sample, or with `denoise` the method's own."""


class Classical(Reconstructor):
    """A method that takes one slice at a time, scaled so that the largest sample is that of an image of ones."""

    batch_samples = 1

    def _solve(self, batch: Sequence[Measurement], denoise: bool) -> list[Solution]:
        (measurement,) = batch
        scale = np.abs(measurement.kspace).max() / np.float32(np.sqrt(measurement.mask.size))
        calibration = None if measurement.calibration is None else measurement.calibration / scale
        own = self._estimate(
            dataclasses.replace(measurement, kspace=measurement.kspace / scale, calibration=calibration)
        )
        coil_images = (own.coil_images * scale).astype(np.complex64, copy=False)
        conform(coil_images, measurement, denoise)
        return [Solution(measurement, coil_images, own.maps)]

    @abc.abstractmethod
    def _estimate(self, measurement: Measurement) -> Solution:
        """The method's own coil images."""

    def _require_coils(self, measurement: Measurement) -> None:
        if len(measurement.kspace) == 1:
            raise InputError(f"{self.name} needs several coils, and this k-space has one; use cascade or l1_wavelet")


class ZeroFilled(Reconstructor):
    """The inverse transform, with missing samples left at zero. Along a trajectory, this is gridding."""

    needs_calibration, takes_trajectories = False, True

    def _solve(self, batch: Sequence[Measurement], denoise: bool) -> list[Solution]:
        return [Solution(one, ifftc(one.kspace)) for one in batch]
