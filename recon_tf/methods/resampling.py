"""A trial with a known answer: a reconstruction stands in for the object, and is scanned again on other samples."""

import dataclasses

import numpy as np

from data_prep import sampling
from data_prep.fourier import fftc, ifftc, mirror
from data_prep.masks import keeps_columns
from data_prep.measurement import Measurement
from recon_tf.methods.base import Solution, conform
from recon_tf.physics.coils import noise_power

_LONGEST_STEP = 3  # samples
_ENOUGH_CHANGE = 0.6  # of the most samples that any shift gives up


def _known(mask: np.ndarray, real: bool) -> np.ndarray:
    return mask | mirror(mask) if real else mask


def _shifts(pattern: np.ndarray, lines: bool) -> list[tuple[int, int]]:
    """Moves about as long as a missing sample is far from a measured one, given the `pattern` outside the ACS."""
    gap = (pattern.size / max(int(pattern.sum()), 1)) ** (1 if lines else 0.5)
    step = int(np.clip(np.rint((gap + 1) / 4), 1, _LONGEST_STEP))
    return [*(shift for n in (step, step + 1) for shift in ((0, n), (0, -n), (n, 0), (-n, 0))), (0, 0)]


def _other_masks(measurement: Measurement) -> list[np.ndarray]:
    """The mask mirrored, which tests partial Fourier, and moved by a few samples. The ACS stay."""
    mask, acs = measurement.mask, sampling.acs_readouts(measurement.kspace, measurement.mask)
    shifts = _shifts(mask[measurement.region & ~acs], keeps_columns(mask) or keeps_columns(mask.T))
    moved = ((np.roll(mirror(mask), shift, (0, 1)) | acs) & measurement.region for shift in shifts)
    others = list({other.tobytes(): other for other in moved}.values())
    given_up = [np.count_nonzero(mask & ~_known(other, measurement.real)) for other in others]
    return [other for other, count in zip(others, given_up, strict=True) if count >= _ENOUGH_CHANGE * max(given_up)]


def _lacking_noise(measurement: Measurement, filled: np.ndarray) -> float:
    """The scan's noise power, but no more than `filled` k-space lacks far out. Fine detail can pass for noise."""
    mask, power = measurement.mask, np.square(np.abs(filled), dtype=np.float64).mean(0)
    distance = np.add.outer(*(np.abs(np.linspace(-1, 1, size)) for size in mask.shape))
    outer = measurement.region & (distance >= np.quantile(distance[mask], 0.75))
    lacking = power[outer & mask].mean() - power[outer & ~mask].mean() if (outer & ~mask).any() else np.inf
    return float(np.clip(lacking, 0, noise_power(measurement.kspace, mask)))


def sample_again(solution: Solution, number: int) -> Solution:
    """Trial `number`: a measurement like the solution's own, with the coil images that a full scan of it would give.

    Those hold the measured samples, and elsewhere the solution's, with as much noise as the scan has. A trajectory is
    turned about the centre.
    """
    measurement = solution.measurement
    kspace, mask = measurement.kspace, measurement.mask
    noise = np.random.default_rng(number).standard_normal((*kspace.shape, 2), np.float32).view(np.complex64)[..., 0]
    images = solution.coil_images.copy()
    if measurement.samples:
        conform(images, measurement, denoise=False)
    filled = fftc(images) if measurement.samples else np.where(mask, kspace, fftc(images))
    noise *= np.float32(np.sqrt(_lacking_noise(measurement, filled) / 2)) * kspace.any((1, 2), keepdims=True)
    if measurement.samples:
        images = ifftc(filled + noise * (measurement.region & ~mask))
        samples = measurement.samples.trajectory.turned(number).sampled(images)
        kspace, mask = fftc(samples.gridded()), samples.trajectory.mask
        return Solution(dataclasses.replace(measurement, kspace=kspace, mask=mask, samples=samples), images)
    filled += noise
    if measurement.real:
        filled = fftc(solution.coil_images.real) + np.sqrt(np.float32(2)) * fftc(ifftc(noise).real)
        filled = np.where(mirror(mask), mirror(kspace).conj(), filled)
    full, others = np.where(mask, kspace, filled * measurement.region), _other_masks(measurement)
    other = others[number % len(others)]
    return Solution(dataclasses.replace(measurement, kspace=full * other, mask=other), ifftc(full))


def _extended(rings: np.ndarray, profile: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """A `profile` at other distances. Inside its first ring it goes on rising by a power law, at most the square."""
    near = (rings > 0) & (rings <= 3 * rings[0]) & (profile > 0)
    slope = np.polyfit(np.log(rings[near]), np.log(profile[near]), 1)[0] if np.count_nonzero(near) > 1 else 0
    return np.interp(distances, rings, profile) * np.maximum(rings[0] / distances.clip(1), 1) ** np.clip(-slope, 0, 2)


def understatement(measurement: Measurement, trial: Measurement, difference: np.ndarray) -> float:
    """By what factor in power a trial's error, given as coil images, falls short of the true one.

    A method finds its own predictions again too easily. So each missing sample is given the error of the measured
    samples that the trial gave up, at the same distance from the centre.
    """
    mask, power = measurement.mask, np.square(np.abs(fftc(difference)), dtype=np.float64).sum(0)
    tested, missing = mask & ~_known(trial.mask, measurement.real), ~_known(mask, measurement.real) & measurement.region
    if not tested.any() or not power.any():
        return 1.0
    row, column = (index - size // 2 for index, size in zip(np.indices(mask.shape), mask.shape, strict=True))
    distance = np.rint(np.hypot(row * (not keeps_columns(mask)), column * (not keeps_columns(mask.T))))
    rings, ring = np.unique(distance[tested], return_inverse=True)
    profile = np.bincount(ring, power[tested]) / np.bincount(ring)
    return max(1.0, float(_extended(rings, profile, distance[missing]).sum() / power.sum()))
