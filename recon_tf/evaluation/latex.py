"""A printed table as LaTeX that needs no package and fits a one-column `article` at 10, 11 or 12 points.

Widths are upper bounds, in em of `\\small`. Columns or rows that do not fit continue in another `tabular`.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from recon_tf.evaluation.latex_text import escaped, width, word_widths
from recon_tf.evaluation.printed import OTHER_MASK, Cell, Column, Table

_LINE, _GAP, _MARK = 35.3, 0.6, 0.45
_MOST_LINES = 32
_LEAST_LABEL, _MOST_LABEL = 6.5, 20.0


def _room_for_marks(column: Column) -> float:
    return _MARK * max(len(cell.marks) for cell in column.cells)


def _number(cell: Cell) -> str:
    return cell.value.replace("-", "\N{MINUS SIGN}")


def _cell_width(cell: Cell) -> float:
    return width(_number(cell)) * (1.15 if cell.bold else 1) + (0.7 + 0.84 * width(cell.spread)) * bool(cell.spread)


def _width(column: Column) -> float:
    return _GAP + max(width(column.heading), max(map(_cell_width, column.cells)) + _room_for_marks(column))


def _cell(cell: Cell, room: float) -> str:
    text = escaped(_number(cell)) or "--"
    text = rf"\textbf{{{text}}}" if cell.bold else text
    text += rf"{{\scriptsize$\pm${escaped(cell.spread)}}}" if cell.spread else ""
    marks = "$^{" + cell.marks.replace(OTHER_MASK, r"\dagger") + "}$" if cell.marks else ""
    return text + (rf"\makebox[{room:g}em][l]{{{marks}}}" if room else "")


def _groups(columns: Sequence[Column]) -> list[list[Column]]:
    return [list(group) for _, group in itertools.groupby(columns, lambda column: column.group)]


def _blocks(columns: Sequence[Column], room: float) -> list[list[Column]]:
    """The columns of each `tabular`. A group is divided only if it does not fit by itself."""
    blocks: list[list[Column]] = []
    for group in _groups(columns):
        whole = sum(map(_width, group)) <= room
        for part in [group] if whole else [[column] for column in group]:
            if not blocks or sum(map(_width, blocks[-1] + part)) > room or (not whole and part[0] is group[0]):
                blocks.append([])
            blocks[-1] += part
    return blocks


def _wrapped(text: str, room: float, align: str) -> str:
    return rf"\{align}\hspace{{0pt}}{escaped(text, room)}"


def _head(columns: Sequence[Column]) -> list[str]:
    titles, rules, first = [""], "", 2
    for group in _groups(columns):
        room, title = sum(map(_width, group)) - _GAP - 0.01, group[0].group
        boxed = rf"\parbox[b]{{{room:.2f}em}}{{{_wrapped(title, room, 'centering')}\strut}}"
        titles.append(rf"\multicolumn{{{len(group)}}}{{c}}{{{escaped(title) if width(title) <= room else boxed}}}")
        rules += rf"\cline{{{first}-{first + len(group) - 1}}}"
        first += len(group)
    headings = ["Method", *(rf"\multicolumn{{1}}{{c}}{{{escaped(column.heading)}}}" for column in columns)]
    return [r"\hline", " & ".join(titles) + rf" \\ {rules}", " & ".join(headings) + r" \\", r"\hline"]


def _tabulars(labels: Sequence[str], columns: Sequence[Column], room: float) -> Iterator[list[str]]:
    pages: list[list[str]] = [[]]
    lines = 0
    for number, label in enumerate(labels):
        height = math.ceil(width(label) / room) or 1
        if pages[-1] and lines + height > _MOST_LINES:
            pages, lines = [*pages, []], 0
        cells = [_cell(column.cells[number], _room_for_marks(column)) for column in columns]
        pages[-1].append(" & ".join([_wrapped(label, room, "raggedright"), *cells]) + r" \\")
        lines += height
    begin = rf"\noindent\begin{{tabular}}{{@{{}}p{{{room:.2f}em}}{'r' * len(columns)}}}"
    for page in pages:
        yield [begin, *_head(columns), *page, r"\hline", r"\end{tabular}\par\smallskip"]


def render(table: Table) -> str:
    """For `\\input`, inside a `table` environment or not."""
    labels, free = ["Method", *table.labels], _LINE - _GAP / 2
    longest, longest_word = max(map(width, labels)), max(size for label in labels for size in word_widths(label))
    needed = min(longest, _MOST_LABEL, max(_LEAST_LABEL, longest / 3, min(longest_word, 12)))
    blocks = _blocks(table.columns, free - needed)
    room = min(longest + 0.01, free - max(sum(map(_width, block)) for block in blocks))
    lines = [rf"{{\small\setlength{{\tabcolsep}}{{{_GAP / 2:g}em}}\renewcommand{{\arraystretch}}{{1.15}}%"]
    for block in blocks:
        lines += itertools.chain.from_iterable(_tabulars(table.labels, block, room))
    if table.notes:
        lines += [r"\footnotesize\raggedright", *(escaped(note, _MOST_LABEL) + r"\par" for note in table.notes)]
    return "\n".join([*lines, "}%", ""])
