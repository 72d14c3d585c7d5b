"""Measured samples that are kept from a method, so that it can learn or be scored without a full scan."""

import dataclasses

import numpy as np

from data_prep import sampling
from data_prep.measurement import Measurement
from data_prep.slice_set import SliceSet

_SCORED_SHARE = 0.12


def withhold(measurement: Measurement, share: float, rng: np.random.Generator, lines: bool = False) -> Measurement:
    """Without a random `share` of the samples outside the ACS: one by one, or with `lines` in whole `readouts`."""
    mask = measurement.mask
    units = sampling.readouts(mask) if lines else np.arange(mask.size).reshape(mask.shape)
    choices = np.unique(units[mask & ~sampling.acs_readouts(measurement.kspace, mask)])
    kept = mask & ~np.isin(units, rng.permutation(choices)[: max(1, round(share * len(choices)))])
    return dataclasses.replace(measurement, kspace=measurement.kspace * kept, mask=kept)


def for_scoring(slices: SliceSet, index: int, measurement: Measurement) -> Measurement:
    """A slice's `measurement` without the samples that it is scored on, which are always the same.

    They are whole lines, since training withholds single samples: what it learns of its own holes then earns nothing.
    """
    entry, place = slices.index[index]
    rng = np.random.default_rng([*entry.digest.encode(), entry.positions[place]])
    return withhold(measurement, _SCORED_SHARE, rng, lines=True)
