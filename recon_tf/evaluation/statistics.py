"""Whether one model beats another."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def compare(first: Sequence[float], second: Sequence[float], people: Sequence[str]) -> dict[str, float | None]:
    """Compares two models' scores on the same slices.

    `rank_sum_p` is the SARA-GAN paper's Wilcoxon test, which takes slices as independent. They are not, so the
    paired `difference` (first minus second) is averaged within each person, with a 95% t interval over people.
    """
    change, who = np.subtract(first, second), np.array(people)
    means = np.array([change[who == person].mean() for person in np.unique(who)])
    margin = float(stats.t.ppf(0.975, len(means) - 1) * stats.sem(means)) if len(means) > 1 else None
    return {
        "difference": float(means.mean()),
        "low": None if margin is None else float(means.mean() - margin),
        "high": None if margin is None else float(means.mean() + margin),
        "people": len(means),
        "rank_sum_p": float(stats.ranksums(first, second).pvalue),
    }
