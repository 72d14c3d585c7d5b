"""The table for print: methods as rows, and a group of columns for each mask."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recon_tf.evaluation import statistics

SIGNIFICANT, OTHER_MASK = "*", "†"
_LEVEL = 0.05


class Score(NamedTuple):
    """A column's heading and number format. `best` is `max` or `min`, or None for a cost."""

    heading: str
    layout: str
    best: Any = None


SCORES = {
    "psnr": Score("PSNR (dB)", ".2f", max),
    "ssim": Score("SSIM", ".4f", max),
    "ssim_paper": Score("SSIM (range 2)", ".4f", max),
    "nmse": Score("NMSE", ".5f", min),
    "nmse_paper": Score("NMSE (unsquared)", ".4f", min),
    "fid": Score("FID", ".1f", min),
    "gmacs": Score("GMACs", ".2f"),
    "parameters": Score("Parameters", ","),
    "seconds_per_slice": Score("Time (s/slice)", ".3f"),
}
USUAL_SCORES = ("psnr", "ssim")


@dataclasses.dataclass(frozen=True)
class Cell:
    """A number, with its standard deviation and its marks. It is empty if a method has no such score."""

    value: str = ""
    spread: str = ""
    bold: bool = False
    marks: str = ""


class Column(NamedTuple):
    """A cell for each row, under a heading and the title of its group."""

    group: str
    heading: str
    cells: list[Cell]


class Table(NamedTuple):
    """The rows' labels, the columns, and the sentences beneath."""

    labels: list[str]
    columns: list[Column]
    notes: list[str]


def cell(scores: Mapping[str, Any], name: str) -> Cell:
    """One of a model's scores in a summary."""
    value, spread = (format(scores[key], SCORES[name].layout) if key in scores else "" for key in (name, f"{name}_sd"))
    return Cell(value, spread)


def _column(group: str, summary: Mapping[str, Any], name: str) -> Column:
    cells = {model: cell(scores, name) for model, scores in summary["models"].items()}
    values = [float(one.value) for one in cells.values() if one.value and SCORES[name].best]
    for model, scores in summary["models"].items():
        chance = scores.get("p_against_best", {}).get(name, 1)
        bold = bool(values and cells[model].value) and float(cells[model].value) == SCORES[name].best(values)
        marks = SIGNIFICANT * (chance < _LEVEL and not bold) + OTHER_MASK * ("trained_for" in scores and bool(values))
        cells[model] = dataclasses.replace(cells[model], bold=bold, marks=marks)
    return Column(group, SCORES[name].heading, list(cells.values()))


def _notes(summaries: Sequence[Mapping[str, Any]], labels: Mapping[str, str]) -> list[str]:
    about = summaries[0]
    people = f"{about['people']} people" if about["people"] > 1 else "one person"
    setting = f"k-space {about['kspace']}" + ", denoised" * about["denoise"] + ", inside the object" * about["inside"]
    setting += "" if about["noise_db"] is None else f", with noise at {about['noise_db']:g} dB"
    notes = [f"Mean ± s.d. over {about['slices']} slices of {people}; {setting}. The best is in bold."]
    if about["people"] > 1:
        notes.append(f"{SIGNIFICANT} Worse than the best (p < {_LEVEL}; {statistics.TEST}).")
    else:
        notes.append("Significance cannot be tested on one person.")
    mismatches = {
        f"{labels[model]} ({scores['trained_for']})": None
        for summary in summaries
        for model, scores in summary["models"].items()
        if "trained_for" in scores
    }
    return notes + [f"{OTHER_MASK} Trained for another mask: {'; '.join(mismatches)}."] * bool(mismatches)


def comparison(summaries: Sequence[Mapping[str, Any]], labels: Mapping[str, str], scores: Sequence[str]) -> Table:
    """The chosen `scores` of each mask's summary."""
    columns = [_column(summary["mask"]["name"], summary, name) for summary in summaries for name in scores]
    return Table([labels[model] for model in summaries[0]["models"]], columns, _notes(summaries, labels))


def from_rows(rows: Sequence[Mapping[str, str]], label: str, group: Sequence[str]) -> Table:
    """Rows of text, regrouped: one row for each `label`, and a group of columns for each setting of `group`."""
    labels = list(dict.fromkeys(row[label] for row in rows))
    found: dict[tuple[str, str], dict[str, Cell]] = {}
    for row in rows:
        title = ", ".join([row[group[0]], *(f"{key}: {row[key]}" for key in group[1:] if row[key])])
        for heading in (key for key in row if key not in (label, *group)):
            value, _, spread = row[heading].partition(" ± ")
            found.setdefault((title, heading), {})[row[label]] = Cell(value, spread)
    columns = [Column(*key, [cells.get(name, Cell()) for name in labels]) for key, cells in found.items()]
    return Table(labels, columns, [])
