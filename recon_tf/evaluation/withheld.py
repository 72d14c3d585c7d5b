"""Scores and a report for undersampled scans: how well a method predicts measured samples that it was not given."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from data_prep import files, withholding
from data_prep.command import track
from data_prep.fourier import center_fit, fftc
from data_prep.measurement import MEASURED
from data_prep.slice_set import SliceSet
from recon_tf.evaluation import figures, metrics, report, tables
from recon_tf.methods.base import Reconstructor, zero_filled
from recon_tf.runs.checkpoint import read_history

log = logging.getLogger(__name__)
_HEADINGS = {"withheld_nmse": "NMSE on withheld samples", "withheld_psnr": "PSNR on withheld samples, dB"}


def scores(model: Reconstructor, slices: SliceSet, index: int) -> tuple[float, float]:
    """One slice's NMSE and PSNR, if every missing sample were as wrong as the withheld ones. Both read pessimistic."""
    whole = slices.measurement(index)
    given = withholding.for_scoring(slices, index, whole)
    (solution,) = model.solve([given])
    withheld, image = whole.mask & ~given.mask, zero_filled(whole.kspace)
    missed = (fftc(solution.coil_images) - whole.kspace)[:, withheld]
    error = (
        np.square(np.abs(missed), dtype=np.float64).sum() * (whole.region & ~given.mask).sum() / max(withheld.sum(), 1)
    )
    off = image + np.sqrt(error / image.size)
    return metrics.nmse(image, off), metrics.psnr(image, off)


def _picture(models: Mapping[str, Reconstructor], slices: SliceSet) -> bytes:
    index = len(slices) // 2
    given, shape = slices.measurement(index), tuple(slices.index[index][0].image_shape)
    images = {name: center_fit(next(model.solve([given])).magnitude, shape) for name, model in models.items()}
    return figures.side_by_side(images)


def score(models: Mapping[str, Reconstructor], slices: SliceSet) -> list[dict[str, Any]]:
    """A row for each slice and model."""
    rows = []
    for index, (entry, place) in enumerate(track(slices.index, "Scoring")):
        where = {"scan": entry.name, "person": entry.person, "slice": entry.positions[place]}
        for name, model in models.items():
            rows.append({"model": name, **where, **dict(zip(_HEADINGS, scores(model, slices, index), strict=True))})
    return rows


def means(rows: list[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """Each model's mean scores."""
    return {
        name: {key: float(np.mean([row[key] for row in rows if row["model"] == name])) for key in _HEADINGS}
        for name in dict.fromkeys(row["model"] for row in rows)
    }


def write(
    models: Mapping[str, Reconstructor], slices: SliceSet, rows: list[dict[str, Any]], about: dict, folder: Path
) -> None:
    """The report, the summary, each slice's scores and a picture. `about` goes in the summary, and has `verdicts`."""
    found, people = means(rows), len({row["person"] for row in rows})
    summary = {"models": found, "kspace": MEASURED, "slices": len(slices), "people": people} | about
    pictures = {"A slice from all of its measured samples": (picture := _picture(models, slices))}
    if histories := {name: read_history(model.folder) for name, model in models.items() if model.folder}:
        pictures["Convergence"] = figures.convergence(histories)
    page = report.render("withheld.html", about=summary, headings=_HEADINGS, pictures=pictures)
    files.write_text(folder / report.REPORT, page)
    files.write_text(folder / report.SLICES, tables.as_csv(rows))
    files.write_bytes(folder / report.PICTURE, picture)
    files.write_json(folder / report.SUMMARY, summary)
    for name, one in found.items():
        log.info("  %s: PSNR on withheld samples %.2f dB", name, one["withheld_psnr"])
