"""Fits a table to the width of a page, for LaTeX.

Scaling alone would make a wide table too small to read. So headings and sentences wrap, and columns that
still do not fit go into further tables, each of which repeats the columns that name the rows.
"""

import textwrap
from typing import NamedTuple

from .model import Inline, Line, Table, spans
from .rendering import Renderer
from .sections.phrases import RECEIPTS

# In characters. A table up to the second width is scaled down whole, unless it runs over pages.
_PAGE, _SCALED = 90, 115
_GAP, _LEAST_HEADING, _LEAST_PROSE = 2, 10, 24
# More lines than fit a page.
_LONG = 60


class Fitted(NamedTuple):
    """A column of a table, with the room that it gets on the page."""

    at: int
    numeric: bool
    # Its title, in lines.
    heading: list[str]
    width: int
    # If its text wraps, the share of a line that it takes.
    share: float = 0.0


def latex_table(renderer: Renderer, table: Table) -> bytes:
    """Renders a table without its column of receipts, which paper cannot link to."""
    columns = _wrapped(
        table, [_fitted(table, at) for at, column in enumerate(table.columns) if column != RECEIPTS]
    )
    height = sum(max(_depth(line.cells[column.at], column) for column in columns) for line in table.lines)
    is_long = height > _LONG
    parts = [columns] if _width(columns) <= (_PAGE if is_long else _SCALED) else _split(table, columns)
    shown = [column.at for column in columns]
    lines = [Line([row.cells[at] for at in shown]) for row in table.lines]
    table = Table(table.caption, [table.columns[at] for at in shown], lines, table.name)
    parts = [[column._replace(at=shown.index(column.at)) for column in part] for part in parts]
    return renderer.render("table.tex.j2", table=table, parts=parts, height=height, long=is_long).encode()


def _length(cell: Inline) -> int:
    return sum(len(span if isinstance(span, str) else span.text) for span in spans(cell))


def _depth(cell: Inline, column: Fitted) -> int:
    """Estimates a cell's height in lines. It errs high, since a wrapped line is seldom full."""
    return 1 + (_length(cell) * 4 // (3 * column.width) if column.share else 0)


def _width(columns: list[Fitted]) -> int:
    return sum(column.width + _GAP for column in columns)


def _fitted(table: Table, at: int) -> Fitted:
    column, width = table.columns[at], max(_length(line.cells[at]) for line in table.lines)
    heading = textwrap.wrap(
        column.title, max(width, _LEAST_HEADING), break_long_words=False, break_on_hyphens=False
    )
    return Fitted(at, column.numeric, heading, max([width, *map(len, heading)]))


def _wrapped(table: Table, columns: list[Fitted]) -> list[Fitted]:
    """Columns of sentences share the room that the others leave."""
    prose = [column for column in columns if table.columns[column.at].prose and column.width > _LEAST_PROSE]
    if not prose or _width(columns) <= _PAGE:
        return columns
    room = (_PAGE - _width([column for column in columns if column not in prose])) // len(prose) - _GAP
    room = max(room, _LEAST_PROSE)
    return [
        column._replace(width=room, share=round(room / _PAGE, 2))
        if column in prose and column.width > room
        else column
        for column in columns
    ]


def _split(table: Table, columns: list[Fitted]) -> list[list[Fitted]]:
    named = (
        next((at for at, column in enumerate(columns) if column.numeric or table.columns[column.at].prose), 0)
        or 1
    )
    keys, parts = columns[:named], [columns[: named + 1]]
    # Keys that fill a page by themselves must not leave one column to each table.
    room = max(_PAGE, _width(keys) + _PAGE // 2)
    for column in columns[named + 1 :]:
        if _width([*parts[-1], column]) > room:
            parts.append([*keys])
        parts[-1].append(column)
    return parts
