"""GRAPPA (Griswold et al., 2002) for any regular pattern, in NumPy.

Each missing sample is a weighted sum of its measured neighbours in all coils. Samples whose neighbours lie alike share
weights, which are fitted on the ACS. The fit is damped by the noise's share of the neighbours' power: hardly at all
near the echo, and strongly where k-space is mostly noise.
"""

import collections

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from data_prep.errors import InputError
from data_prep.fourier import ifftc
from data_prep.measurement import Measurement
from data_prep.sampling import largest_gap, sampled_lines
from recon_tf.methods.base import Classical, Solution
from recon_tf.physics.coils import noise_power

_ACS = 64
_LEAST_REACH, _MOST_REACH = 2, 7
_MOST_PATTERNS = 2000
_NOISE_GAIN, _LEAST_DAMPING, _DAMPING_STEP = 0.5, 1e-6, 3.0


def _trimmed(offsets: np.ndarray, acs_shape: tuple[int, ...]) -> np.ndarray:
    """Drops the farthest `(neighbour, 2)` offsets until their kernel has room to slide in the ACS."""
    for axis, size in enumerate(acs_shape):
        while len(offsets) and np.ptp(np.append(offsets[:, axis], 0)) >= max(size - 1 - size // 4, min(size, 3)):
            offsets = offsets[np.abs(offsets[:, axis]) < np.abs(offsets[:, axis]).max()]
    return offsets


def _neighbourhoods(mask: np.ndarray, wanted: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each arrangement of measured neighbours: their offsets, and the `wanted` places that have it; `(n, 2)`."""
    reach, padded, wanted = [], mask, wanted.copy()
    for axis, lines in enumerate(sampled_lines(mask)):
        gap, (first, last) = largest_gap(lines), np.flatnonzero(lines)[[0, -1]]
        reach.append(int(np.clip(gap, _LEAST_REACH, _MOST_REACH)))
        # Partial Fourier is not extrapolated. Along the readout, the ends get the same kernels as the rest.
        wanted.swapaxes(0, axis)[: max(0, first - gap)] = wanted.swapaxes(0, axis)[last + gap + 1 :] = False
        steps = np.arange(-reach[axis], len(lines) + reach[axis])
        inside = (steps >= first) & (steps <= last) | (gap == 0)
        padded = padded.take(steps.clip(first, last), axis) & np.expand_dims(inside, 1 - axis)
    window, places = (2 * reach[0] + 1, 2 * reach[1] + 1), np.argwhere(wanted)
    around = sliding_window_view(padded, window)[wanted]
    codes = np.packbits(around.reshape(len(places), window[0] * window[1]), axis=1)
    _, firsts, kinds = np.unique(codes.view(f"V{codes.shape[1]}").ravel(), return_index=True, return_inverse=True)
    if len(firsts) > _MOST_PATTERNS:
        raise InputError("grappa needs whole lines or a regular lattice of samples; use cascade, sense or l1_wavelet")
    return [(np.argwhere(around[first]) - reach, places[kinds == kind]) for kind, first in enumerate(firsts)]


def _gather(kspace: np.ndarray, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The `(place, offset x coil)` samples of `(row, column, coil)` k-space."""
    at = places[:, None] + offsets
    return kspace[at[..., 0], at[..., 1]].reshape(len(places), -1)


class _Kernel:
    """The fit on the `(row, column, coil)` ACS from one arrangement of `sources` to several `targets` among them."""

    def __init__(self, acs: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> None:
        both = np.concatenate([sources, targets])
        places = np.argwhere(np.ones(acs.shape[:2] - np.ptp(both, axis=0), bool)) - both.min(0)
        known = _gather(acs, places, sources).astype(np.complex128)
        self._powers, self._modes = np.linalg.eigh(known.conj().T @ known)
        self._fits = self._modes.conj().T @ (known.conj().T @ _gather(acs, places, targets))

    def predict(self, known: np.ndarray, target: slice, noise: float) -> np.ndarray:
        """The columns `target` of the fit, for `(place, source x coil)` samples with `noise` power in each."""
        power = np.square(np.abs(known)).mean(1)
        damping = _NOISE_GAIN * noise / np.maximum(power - noise, 0.1 * noise + 1e-20) + _LEAST_DAMPING
        levels = np.rint(np.log(damping) / np.log(_DAMPING_STEP))
        predicted = np.empty((len(known), target.stop - target.start), np.complex64)
        for level in np.unique(levels):
            damped = self._powers + _DAMPING_STEP ** float(level) * self._powers.mean() + 1e-30
            weights = self._modes @ (self._fits[:, target] / damped[:, None])
            predicted[levels == level] = known[levels == level] @ weights.astype(np.complex64)
        return predicted


class Grappa(Classical):
    """Fills in the gaps of k-space, and leaves the side that partial Fourier skips at zero."""

    def _estimate(self, measurement: Measurement) -> Solution:
        self._require_coils(measurement)
        mask, coils = measurement.mask, len(measurement.kspace)
        acs, noise = np.moveaxis(measurement.acs(_ACS), 0, -1), noise_power(measurement.kspace, mask)
        # The samples between two lines have the same sources, so one fit serves them all.
        groups = collections.defaultdict(list)
        for offsets, places in _neighbourhoods(mask, measurement.region & ~mask):
            if len(offsets := _trimmed(offsets, acs.shape[:2])):
                between = ((offsets.min(0) <= 0) & (offsets.max(0) >= 0)).all()
                groups[(offsets - offsets[0] * between).tobytes(), between].append((offsets, places))
        padded = np.pad(np.moveaxis(measurement.kspace, 0, -1), [(_MOST_REACH,) * 2] * 2 + [(0, 0)])
        filled = measurement.kspace.copy()
        for members in groups.values():
            sources = members[0][0]
            kernel = _Kernel(acs, sources, np.array([sources[0] - offsets[0] for offsets, _ in members]))
            for number, (offsets, places) in enumerate(members):
                known, target = (
                    _gather(padded, places + _MOST_REACH, offsets),
                    slice(number * coils, (number + 1) * coils),
                )
                filled[:, places[:, 0], places[:, 1]] = kernel.predict(known, target, noise).T
        return Solution(measurement, ifftc(filled))
