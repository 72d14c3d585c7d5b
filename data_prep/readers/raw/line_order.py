"""Readouts that are only numbered as they came: are they the lines of one image, in order?"""

import itertools

import numpy as np
import scipy.stats

from data_prep.readers.checks import Refusal
from data_prep.readers.raw import echoes
from data_prep.readers.raw.readouts import Loader

REMEDY = "its lines have no labels: put its Pulseq file beside it with the same name, or give --seq"
MAX_PERIOD = 8  # Longer rhythms spread the echo, and a phantom with a grid has them too.
CHANCE = 1e-6  # A rhythm that is less likely than this to be chance comes from interleaving.


def is_unlabelled(rows: np.ndarray) -> bool:
    """Whether the line counter merely counts the readouts."""
    return bool((np.diff(rows["line"]) == 1).all() and not rows["stated"].any())


def check_certain(rows: np.ndarray, load: Loader) -> None:
    """Refuses the readouts unless they make a square with one echo, in its middle, and show no interleaving."""
    samples = int(rows["samples"].max())
    if np.ptp(rows["samples"]) or samples not in (len(rows), 2 * len(rows)) or not _are_in_order(rows, load):
        raise Refusal(f"its {len(rows)} readouts may be echoes, slices or spokes, and {REMEDY}")


def _are_in_order(rows: np.ndarray, load: Loader) -> bool:
    data, heights = echoes.samples_of(rows, load), echoes.heights(rows, load)
    bright = np.flatnonzero(heights >= heights.max() / 8)
    if np.abs(bright - len(rows) // 2).max() > max(4, len(rows) / 32):
        return False
    if data[0].shape[1] > len(rows) and not echoes.is_oversampled(data):  # Then every second line may be missing.
        return False
    # Echoes, slices, averages or shots taken in turn give a rhythm to the size and likeness of neighbouring readouts.
    norms = np.array([np.linalg.norm(one) for one in data]) + np.finfo(float).tiny
    likeness = np.array([abs(np.vdot(*pair)) for pair in itertools.pairwise(data)]) / norms[1:] / norms[:-1]
    return not any(
        scipy.stats.kruskal(*(values[start::period] for start in range(period))).pvalue < CHANCE
        for values in (likeness, np.diff(np.log(norms)))
        for period in range(2, min(MAX_PERIOD, len(rows) // 4) + 1)
    )
