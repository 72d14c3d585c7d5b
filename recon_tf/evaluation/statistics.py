"""Whether one model beats another."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

TEST = "paired t-test over people, with Holm's correction in each column"


def _person_means(values: np.ndarray, people: Sequence[str]) -> np.ndarray:
    _, who = np.unique(people, return_inverse=True)
    return np.bincount(who, values) / np.bincount(who)


def compare(first: Sequence[float], second: Sequence[float], people: Sequence[str]) -> dict[str, float | None]:
    """Compares two models' scores on the same slices.

    `rank_sum_p` is the SARA-GAN paper's Wilcoxon test, which takes slices as independent. They are not, so the
    paired `difference` (first minus second) is averaged within each person, with a 95% t interval over people.
    """
    means = _person_means(np.subtract(first, second), people)
    margin = float(stats.t.ppf(0.975, len(means) - 1) * stats.sem(means)) if len(means) > 1 else None
    return {
        "difference": float(means.mean()),
        "low": None if margin is None else float(means.mean() - margin),
        "high": None if margin is None else float(means.mean() + margin),
        "people": len(means),
        "rank_sum_p": float(stats.ranksums(first, second).pvalue),
    }


def against_best(scores: Mapping[str, Sequence[float]], people: Sequence[str]) -> dict[str, float]:
    """Each other model's two-sided p-value by `TEST` against the highest mean over slices. One person gives none.

    It is 1 for a model that does not trail over people, or trails only by rounding.
    """
    means = {name: _person_means(np.asarray(values), people) for name, values in scores.items()}
    best = means.pop(max(scores, key=lambda name: float(np.mean(scores[name]))))
    if len(best) < 2:
        return {}
    chances = dict.fromkeys(means, 1.0)
    for name, lead in ((name, best - values) for name, values in means.items()):
        if lead.mean() > 1e-5 * np.abs(best).mean():
            chances[name] = float(2 * stats.t.sf(lead.mean() / max(stats.sem(lead), 1e-300), len(lead) - 1))
    floor = 0.0
    for rank, name in enumerate(sorted(chances, key=chances.__getitem__)):
        floor = chances[name] = min(1.0, max(floor, (len(chances) - rank) * chances[name]))
    return chances
