"""An evaluation's means and tests, as in `summary.json` and on the terminal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recon_tf.evaluation import metrics, statistics
from recon_tf.evaluation.error_check import HEADINGS
from recon_tf.evaluation.printed import OTHER_MASK, SCORES
from recon_tf.evaluation.scoring import Results


def summarize(results: Results) -> dict[str, Any]:
    """One mask's summary. Each model is compared with the best."""
    models: dict[str, dict[str, Any]] = {name: {} for name in results.models}
    people = results.values(next(iter(models)), "person")
    for metric in metrics.DEFINITIONS:
        values = {name: np.array(results.values(name, metric)) for name in models}
        for name, scores in values.items():
            models[name] |= {metric: float(scores.mean()), f"{metric}_sd": float(scores.std())}
        merits = {name: (scores if SCORES[metric].best is max else -scores).tolist() for name, scores in values.items()}
        for name, chance in statistics.against_best(merits, people).items():
            models[name].setdefault("p_against_best", {})[metric] = chance
    best = max(models, key=lambda name: models[name]["psnr"])
    leads = {
        name: statistics.compare(results.values(best, "psnr"), results.values(name, "psnr"), people)
        for name in models
        if name != best
    }
    return {
        "models": {name: scores | results.extras[name] for name, scores in models.items()},
        **results.about,
        "best": best,
        "psnr_lead_over": leads,
        "definitions": metrics.DEFINITIONS,
    }


def combined(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The content of `summary.json`: one mask's summary, or under `masks` each one's by its name."""
    return summaries[0] if len(summaries) == 1 else {"masks": {one["mask"]["name"]: one for one in summaries}}


def marked(results: Results, name: str) -> str:
    """A model's label, with a mark if it was trained for another mask."""
    return results.labels[name] + f" {OTHER_MASK}" * ("trained_for" in results.extras[name])


def overview(results: Results) -> str:
    """A few lines for the terminal."""
    about, width = results.about, max(map(len, results.labels.values()))
    mask = f"{about['mask']['name']} ({about['mask']['achieved_rate']}% sampled)"
    lines = [f"{about['slices']} slices, {mask}, k-space {about['kspace']}"]
    lines[0] += ", denoised" * about["denoise"] + ", scored inside the object" * about["inside"]
    floor = None
    for name, label in results.labels.items():
        psnr, ssim, nmse = (np.mean(results.values(name, metric)) for metric in ("psnr", "ssim", "nmse"))
        floor = psnr if floor is None else floor
        lines.append(f"  {label:<{width}}  PSNR {psnr:.2f} dB ({psnr - floor:+.2f})  SSIM {ssim:.4f}  NMSE {nmse:.5f}")
        if trained_for := results.extras[name].get("trained_for"):
            lines[-1] += f"  {OTHER_MASK} trained for {trained_for}"
        if found := results.extras[name].get("uncertainty"):
            lines.append("    Estimated error. " + "; ".join(f"{HEADINGS[key]}: {it:.2f}" for key, it in found.items()))
    return "\n".join(lines)
