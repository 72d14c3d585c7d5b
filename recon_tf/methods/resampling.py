"""A trial with a known answer: a reconstruction stands in for the object, and is scanned again on other samples."""

import dataclasses

import numpy as np

from data_prep import sampling
from data_prep.fourier import fftc, ifftc, mirror
from data_prep.masks import keeps_columns
from data_prep.measurement import Measurement
from recon_tf.methods.base import Solution
from recon_tf.physics.coils import noise_power

_ACS = 24  # the most samples a side that stay where they are
_SHIFTS = ((0, 1), (0, -1), (1, 0), (-1, 0), (0, 2), (0, -2), (2, 0), (-2, 0), (0, 0))
_ENOUGH_CHANGE = 0.6  # of the most samples that any shift gives up


def _known(mask: np.ndarray, real: bool) -> np.ndarray:
    return mask | mirror(mask) if real else mask


def _other_masks(measurement: Measurement) -> list[np.ndarray]:
    """The mask mirrored, which tests partial Fourier, and moved by a sample or two. The ACS stay."""
    mask, acs = measurement.mask, np.zeros_like(measurement.mask)
    rows, columns = sampling.acs_window(measurement.kspace, mask, _ACS)
    acs[slice(None) if keeps_columns(mask) else rows, slice(None) if keeps_columns(mask.T) else columns] = True
    moved = ((np.roll(mirror(mask), shift, (0, 1)) | (acs & mask)) & measurement.region for shift in _SHIFTS)
    others = list({other.tobytes(): other for other in moved}.values())
    given_up = [np.count_nonzero(mask & ~_known(other, measurement.real)) for other in others]
    return [other for other, count in zip(others, given_up, strict=True) if count >= _ENOUGH_CHANGE * max(given_up)]


def sample_again(solution: Solution, number: int) -> Solution:
    """Trial `number`: a measurement like the solution's own, with the coil images that a full scan of it would give.

    Those hold the measured samples, and elsewhere the solution's, with as much noise as the scan has.
    """
    measurement = solution.measurement
    kspace, mask = measurement.kspace, measurement.mask
    noise = np.random.default_rng(number).standard_normal((*kspace.shape, 2), np.float32).view(np.complex64)[..., 0]
    noise *= np.float32(np.sqrt(noise_power(kspace, mask) / 2)) * kspace.any((1, 2), keepdims=True)
    filled = fftc(solution.coil_images) + noise
    if measurement.real:
        filled = fftc(solution.coil_images.real) + np.sqrt(np.float32(2)) * fftc(ifftc(noise).real)
        filled = np.where(mirror(mask), mirror(kspace).conj(), filled)
    full, others = np.where(mask, kspace, filled * measurement.region), _other_masks(measurement)
    other = others[number % len(others)]
    return Solution(dataclasses.replace(measurement, kspace=full * other, mask=other), ifftc(full))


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
    return max(1.0, float(np.interp(distance[missing], rings, profile).sum() / power.sum()))
