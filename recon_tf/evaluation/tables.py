"""Rows of values as CSV and Markdown. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from recon_tf.evaluation.printed import Cell, Table

Rows = Sequence[Mapping[str, Any]]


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


def _markdown(text: Any) -> str:
    special = r"[\\|`*<>\[\]&~$]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])"
    return re.sub(special, r"\\\g<0>", " ".join(str(text).split()))


def _pipe_table(head: Sequence[str], *body: Sequence[str]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in (head, ["---"] * len(head), *body))


def as_markdown(rows: Rows) -> str:
    """A pipe table."""
    return _pipe_table(*([_markdown(cell) for cell in line] for line in _grid(rows)))


def _markdown_cell(cell: Cell) -> str:
    value = f"**{cell.value}**" if cell.bold else cell.value
    return " ".join(filter(None, [value, cell.spread and f"± {cell.spread}", _markdown(cell.marks)]))


def printed_markdown(table: Table) -> str:
    """A pipe table with its notes. It has one line of headings, so each names its group."""
    head = ["Method", *(_markdown(f"{column.heading}, {column.group}") for column in table.columns)]
    rows = zip(
        map(_markdown, table.labels), *(map(_markdown_cell, column.cells) for column in table.columns), strict=True
    )
    return _pipe_table(head, *rows) + "".join(f"\n{_markdown(note)}\n" for note in table.notes)
