"""An evaluation's files: the summary, the tables, every slice's scores, the figures and one HTML page."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from data_prep import files
from recon_tf.evaluation import figures, latex, printed, tables
from recon_tf.evaluation.error_check import HEADINGS
from recon_tf.evaluation.printed import OTHER_MASK, SCORES, USUAL_SCORES
from recon_tf.evaluation.scoring import Results, Solved, solvers
from recon_tf.evaluation.summary import combined, marked, summarize
from recon_tf.runs.checkpoint import read_history

REPORT, SLICES, SUMMARY, PICTURE, TABLE = "report.html", "slices.csv", "summary.json", "comparison.png", "table"
_COMPARISON, _DISTRIBUTIONS = "comparison", "distributions"
FILES = (
    *(SUMMARY, REPORT, SLICES, f"{TABLE}.csv", f"{TABLE}.md", f"{TABLE}.tex"),
    *(stem + suffix for stem in (_COMPARISON, _DISTRIBUTIONS) for suffix in (".png", ".pdf")),
)
Row = dict[str, Any]


def _all_scores(scores: Mapping[str, Any]) -> dict[str, str]:
    cells = {name: printed.cell(scores, name) for name in SCORES if name in scores}
    return {name: cell.value + (cell.spread and f" ± {cell.spread}") for name, cell in cells.items()}


def _as_csv(every: Sequence[Results], rows: Sequence[Sequence[Row]]) -> str:
    """Each mask's rows. There is a column for the mask if there are several, and for any mismatch."""
    return tables.as_csv(
        [
            row
            | ({"mask": results.about["mask"]["name"]} if len(every) > 1 else {})
            | {key: value for key, value in results.extras[row["model"]].items() if key == "trained_for"}
            for results, some in zip(every, rows, strict=True)
            for row in some
        ]
    )


def _tables(results: Results, summary: Mapping[str, Any]) -> dict[str, list[Row]]:
    models = {marked(results, name): scores for name, scores in summary["models"].items()}
    found = {
        "All scores": [
            {"Method": label} | {SCORES[name].heading: text for name, text in _all_scores(scores).items()}
            for label, scores in models.items()
        ],
        f"PSNR lead of {marked(results, summary['best'])}": [
            {
                "Over": marked(results, name),
                "Mean over people, dB": f"{it['difference']:.2f}",
                "95% interval": "needs two people" if it["low"] is None else f"{it['low']:.2f} to {it['high']:.2f}",
                "Wilcoxon rank-sum p, over slices": f"{it['rank_sum_p']:.2g}",
            }
            for name, it in summary["psnr_lead_over"].items()
        ],
    }
    titles = {
        "per_volume": "Per volume (fastMRI's protocol)",
        "lesions": "Share of lesion contrast recovered",
        "uncertainty": "The estimated error against the true one",
    }
    for key, title in titles.items():
        found[title] = [
            {"Method": label} | {HEADINGS.get(name, name): f"{value:.4g}" for name, value in scores[key].items()}
            for label, scores in models.items()
            if key in scores
        ]
    return {title: rows for title, rows in found.items() if rows}


def _histories(every: Sequence[Results]) -> dict[str, list[dict[str, float]]]:
    runs: dict[tuple[str, Path], list[str]] = {}
    for results in every:
        for name, model in solvers(results.models).items():
            if model.folder:
                runs.setdefault((results.labels[name], model.folder), []).append(results.about["mask"]["name"])
    return {
        label if len(masks) == len(every) else f"{label}, {masks[0]}": rows
        for (label, folder), masks in runs.items()
        if (rows := read_history(folder))
    }


def _comparison(results: Results, solved: Solved) -> Figure:
    images = {marked(results, name): image for name, image in solved.images.items()}
    note = f"{OTHER_MASK} Trained for another mask" * any("trained_for" in one for one in results.extras.values())
    return figures.comparison(solved.case.reference, solved.case.mask, images, results.about["mask"]["name"], note)


def _distributions(results: Results) -> Figure:
    spread = {
        SCORES[metric].heading: {marked(results, name): results.values(name, metric) for name in results.models}
        for metric in USUAL_SCORES
    }
    return figures.distributions(spread, results.about["mask"]["name"])


def _pictures(results: Results, drawn: Mapping[str, bytes]) -> dict[str, bytes]:
    """One mask's, by caption, given those that are `drawn` for print."""
    found = {f"Example: {results.pictures[None].label}": drawn[_COMPARISON]}
    for name, solved in results.pictures.items():
        if name is not None:
            found[f"Worst slice of {marked(results, name)}: {solved.label}"] = figures.png(_comparison(results, solved))
    return found | {"Scores over slices": drawn[_DISTRIBUTIONS]}


def render(template: str, **values: Any) -> str:
    """A page from one of this package's templates. Its values stay text."""
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    return pages.get_template(template).render(encoded=lambda png: base64.b64encode(png).decode(), **values)


def _page(table: printed.Table, every: Sequence[Results], sections: Sequence[Mapping[str, Any]]) -> str:
    histories = _histories(every)
    return render(
        REPORT,
        table=table,
        sections=sections,
        about=sections[0]["summary"],
        labels=every[0].labels,
        convergence=histories and figures.convergence(histories),
        scores=SCORES,
        columns=tables.columns,
    )


def write(every: Sequence[Results], folder: Path, scores: Sequence[str] = USUAL_SCORES) -> None:
    """Writes the files of an evaluation under one or more masks. `scores` are the printed table's columns."""
    summaries = list(map(summarize, every))
    for_print = {
        _COMPARISON: [_comparison(results, results.pictures[None]) for results in every],
        _DISTRIBUTIONS: list(map(_distributions, every)),
    }
    drawn = {stem: list(map(figures.png, some)) for stem, some in for_print.items()}
    for stem, some in for_print.items():
        files.write_bytes(folder / f"{stem}.png", figures.stacked(drawn[stem]))
        files.write_bytes(folder / f"{stem}.pdf", figures.pdf(some))
    sections = [
        {
            "summary": summary,
            "tables": _tables(results, summary),
            "pictures": _pictures(results, {stem: pngs[number] for stem, pngs in drawn.items()}),
        }
        for number, (results, summary) in enumerate(zip(every, summaries, strict=True))
    ]
    table = printed.comparison(summaries, every[0].labels, scores)
    means = [[{"model": name} | _all_scores(one) for name, one in summary["models"].items()] for summary in summaries]
    files.write_text(folder / REPORT, _page(table, every, sections))
    files.write_text(folder / SLICES, _as_csv(every, [results.rows for results in every]))
    files.write_text(folder / f"{TABLE}.csv", _as_csv(every, means))
    files.write_text(folder / f"{TABLE}.md", tables.printed_markdown(table))
    files.write_text(folder / f"{TABLE}.tex", latex.render(table))
    files.write_json(folder / SUMMARY, combined(summaries))
