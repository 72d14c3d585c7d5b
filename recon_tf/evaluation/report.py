"""An evaluation's files: the summary, the table in three formats, every slice's scores and one HTML page."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from data_prep import files
from recon_tf.evaluation import figures, metrics, statistics, tables
from recon_tf.evaluation.scoring import Results
from recon_tf.runs.checkpoint import read_history

REPORT, SLICES, SUMMARY, PICTURE, TABLE = "report.html", "slices.csv", "summary.json", "comparison.png", "table"
FILES = (SUMMARY, REPORT, SLICES, PICTURE, *(TABLE + suffix for suffix in tables.FORMATS))
_DIGITS = {"psnr": 2, "ssim": 4, "ssim_paper": 4, "nmse": 5, "nmse_paper": 4}
_EXTRA_FORMATS = {"fid": ".1f", "gmacs": ".2f", "parameters": ",", "seconds_per_slice": ".3f"}
_HEADINGS = {
    "model": "Model",
    "psnr": "PSNR (dB)",
    "ssim": "SSIM",
    "ssim_paper": "SSIM (range 2)",
    "nmse": "NMSE",
    "nmse_paper": "NMSE (unsquared)",
    "fid": "FID",
    "gmacs": "GMACs",
    "parameters": "Parameters",
    "seconds_per_slice": "Time (s/slice)",
}


def summarize(results: Results) -> dict[str, Any]:
    """The content of `summary.json`. Each model is compared with the one that has the best PSNR."""
    models: dict[str, dict[str, Any]] = {}
    for name in results.models:
        values = {metric: results.values(name, metric) for metric in metrics.DEFINITIONS}
        models[name] = {metric: float(np.mean(scores)) for metric, scores in values.items()}
        models[name] |= {f"{metric}_sd": float(np.std(scores)) for metric, scores in values.items()}
        models[name] |= results.extras[name]
    best = max(models, key=lambda name: models[name]["psnr"])
    leads = {
        name: statistics.compare(
            results.values(best, "psnr"), results.values(name, "psnr"), results.values(best, "person")
        )
        for name in models
        if name != best
    }
    return {
        "models": models,
        **results.about,
        "best": best,
        "psnr_lead_over": leads,
        "definitions": metrics.DEFINITIONS,
    }


def overview(results: Results) -> str:
    """A few lines for the terminal."""
    about, width = results.about, max(map(len, results.models))
    lines = [f"{about['slices']} slices, {about['mask']['achieved_rate']}% sampled, k-space {about['kspace']}"]
    lines[0] += ", denoised" * about["denoise"] + ", scored inside the object" * about["inside"]
    models = summarize(results)["models"]
    floor = next(iter(models.values()))["psnr"]
    for name, mean in models.items():
        gain = f"{mean['psnr'] - floor:+.2f}"
        lines.append(
            f"  {name:<{width}}  PSNR {mean['psnr']:.2f} dB ({gain})  SSIM {mean['ssim']:.4f}  NMSE {mean['nmse']:.5f}"
        )
    return "\n".join(lines)


def _score_table(summary: dict[str, Any]) -> list[dict[str, str]]:
    return [
        {"model": name}
        | {metric: f"{scores[metric]:.{n}f} ± {scores[metric + '_sd']:.{n}f}" for metric, n in _DIGITS.items()}
        | {extra: format(scores[extra], layout) for extra, layout in _EXTRA_FORMATS.items() if extra in scores}
        for name, scores in summary["models"].items()
    ]


def _other_tables(summary: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    leads = [
        {
            "over": name,
            "mean over people, dB": f"{lead['difference']:.2f}",
            "95% interval": "needs two people" if lead["low"] is None else f"{lead['low']:.2f} to {lead['high']:.2f}",
            "Wilcoxon rank-sum p, over slices": f"{lead['rank_sum_p']:.2g}",
        }
        for name, lead in summary["psnr_lead_over"].items()
    ]
    found = {f"PSNR lead of {summary['best']}": leads}
    for key, title in (
        ("per_volume", "Per volume (fastMRI's protocol)"),
        ("lesions", "Share of lesion contrast recovered"),
    ):
        found[title] = [
            {"model": name} | {column: f"{value:.4g}" for column, value in scores[key].items()}
            for name, scores in summary["models"].items()
            if key in scores
        ]
    return {title: rows for title, rows in found.items() if rows}


def _histories(results: Results) -> dict[str, list[dict[str, float]]]:
    found = {name: read_history(model.folder) for name, model in results.models.items() if model.folder}
    return {name: rows for name, rows in found.items() if rows}


def write(results: Results, folder: Path) -> None:
    """Writes every file of an evaluation into `folder`; `summary.json` comes last."""
    summary = summarize(results)
    scores = _score_table(summary)
    for_print = [{_HEADINGS[key]: cell for key, cell in row.items()} for row in scores]
    pictures = {
        f"{caption}: {solved.label}": figures.comparison(solved.case.reference, solved.case.mask, solved.images)
        for caption, solved in results.pictures.items()
    }
    spread = {metric: {name: results.values(name, metric) for name in results.models} for metric in ("psnr", "ssim")}
    pictures["Scores over slices"] = figures.distributions(spread)
    if histories := _histories(results):
        pictures["Convergence"] = figures.convergence(histories)
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = templates.get_template(REPORT).render(
        summary=summary,
        tables={"Scores: mean ± s.d. over slices": for_print, **_other_tables(summary)},
        columns=tables.columns,
        headings=_HEADINGS,
        pictures={caption: base64.b64encode(png).decode() for caption, png in pictures.items()},
    )
    files.write_text(folder / REPORT, page)
    files.write_bytes(folder / PICTURE, next(iter(pictures.values())))
    files.write_text(folder / SLICES, tables.as_csv(results.rows))
    for suffix, render in tables.FORMATS.items():
        files.write_text(folder / (TABLE + suffix), render(scores if suffix == ".csv" else for_print))
    files.write_json(folder / SUMMARY, summary)
