"""Rows of values as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

Rows = Sequence[Mapping[str, Any]]
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "\n": " "}
_LATEX |= {character: "\\" + character for character in "&%$#_{}"}


def columns(rows: Rows) -> list[str]:
    """Every key of any row, in order of first appearance."""
    return list({name: None for row in rows for name in row})


def _grid(rows: Rows) -> list[list[Any]]:
    names = columns(rows)
    return [names, *([row.get(name, "") for name in names] for row in rows)]


def _inert(cell: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    return "'" + cell if isinstance(cell, str) and re.match(r"[=@\t\r]|[+-](?![\d. ±]+$)", cell) else cell


def as_csv(rows: Rows) -> str:
    """With a header line."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_inert(cell) for cell in line] for line in _grid(rows))
    return text.getvalue()


def as_markdown(rows: Rows) -> str:
    """A pipe table."""
    special = r"[\\|`*<>\[\]&]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])"
    head, *body = ([re.sub(special, r"\\\g<0>", " ".join(str(cell).split())) for cell in line] for line in _grid(rows))
    return "".join(f"| {' | '.join(line)} |\n" for line in (head, ["---"] * len(head), *body))


def as_latex(rows: Rows) -> str:
    """A `tabular` that needs no package."""
    escape = str.maketrans(_LATEX)
    head, *body = (" & ".join(str(cell).translate(escape) for cell in line) + r" \\" for line in _grid(rows))
    layout = "l" + "r" * (len(columns(rows)) - 1)
    return "\n".join(
        [rf"\begin{{tabular}}{{{layout}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    )


FORMATS = {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}
