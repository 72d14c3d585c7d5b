"""Does the estimated error match the true one? Both are taken inside the object, relative to the reference's peak."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from data_prep.command import track
from data_prep.mask_source import MaskSource
from data_prep.slice_set import SliceSet
from recon_tf.evaluation import cases, metrics
from recon_tf.methods.base import Reconstructor, Solution
from recon_tf.methods.uncertainty import error_maps, smoothed

#: What `agreement` returns, and each one's heading.
HEADINGS = {
    "rank_correlation": "Rank correlation over slices",
    "within_3_db": "Share within 3 dB",
    "bias_db": "Median excess, dB",
    "map_correlation": "Median rank correlation of the maps",
}
_SMOOTHING, _LEAST_ERROR = 2.0, 1e-6  # pixels; of the peak, below which there is only rounding


def _rank_correlation(first: Sequence[float] | np.ndarray, second: Sequence[float] | np.ndarray) -> float | None:
    return float(stats.spearmanr(first, second).statistic) if np.ptp(first) and np.ptp(second) else None


@dataclasses.dataclass(frozen=True)
class Match:
    """One slice's estimated and true r.m.s. error in dB of the peak, and the rank correlation of their maps."""

    estimated: float
    true: float
    map_correlation: float | None

    @classmethod
    def of(cls, estimate: np.ndarray, image: np.ndarray, reference: np.ndarray, inside: np.ndarray) -> Match:
        """From `(row, column)` planes. Both maps' squares are smoothed over two pixels."""
        powers = [np.maximum(np.abs(one) / reference.max(), _LEAST_ERROR) ** 2 for one in (estimate, image - reference)]
        estimated, true = (float(10 * np.log10(power[inside].mean())) for power in powers)
        return cls(estimated, true, _rank_correlation(*(smoothed(power, _SMOOTHING)[inside] for power in powers)))


def agreement(matches: Sequence[Match]) -> dict[str, float]:
    """The figures of `HEADINGS`. A correlation is left out if either side does not vary, as with one slice."""
    estimated, true = np.array([(one.estimated, one.true) for one in matches]).T
    maps = [one.map_correlation for one in matches if one.map_correlation is not None]
    found = (
        _rank_correlation(estimated, true),
        np.mean(np.abs(estimated - true) <= 3),
        np.median(estimated - true),
        np.median(maps) if maps else None,
    )
    return {name: float(value) for name, value in zip(HEADINGS, found, strict=True) if value is not None}


def match(model: Reconstructor, solution: Solution, reference: np.ndarray, denoise: bool = False) -> Match:
    """Estimates a solution's error, and holds that against its reference."""
    (estimate,) = error_maps(model, [solution], denoise)
    return Match.of(estimate, solution.magnitude, reference, metrics.object_mask(reference))


def check(
    models: Mapping[str, Reconstructor],
    slices: SliceSet,
    masks: MaskSource,
    noise_db: float | None = None,
    denoise: bool = False,
) -> dict[str, dict[str, float]]:
    """Each model's `agreement` over a set of slices."""
    matches: dict[str, list[Match]] = {name: [] for name in models}
    for index in track(range(len(slices)), "Uncertainty"):
        case = cases.make_case(slices, index, masks, noise_db)
        for name, model in models.items():
            (solution,) = model.solve([case.measurement()], denoise)
            matches[name].append(match(model, solution, case.reference, denoise))
    return {name: agreement(found) for name, found in matches.items()}
