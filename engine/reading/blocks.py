"""Rows in blocks, held column by column, so that a long log is worked on by builtins and not row by row."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice, repeat
from typing import Any, NamedTuple

Row = dict[str, Any]
# Begins the name of a column that only places a row, and is never reported.
HIDDEN = "\0"
MOST_ROWS, MOST_CELLS = 4096, 1 << 17


class Block(NamedTuple):
    # Where each row is in its file: a line, a byte or a time, as its format has it.
    places: Sequence[int]
    # A row that has no value in a column has None there, or in a table "".
    columns: dict[str, Sequence[Any]]
    # In a table or a log, text may spell a number. In JSON, text is text.
    is_text: bool = False
    # Tells apart the runs of a tracker that share one file.
    run: str = ""
    # For each column, the places of the rows that say `null` rather than leave it out.
    nulls: Mapping[str, frozenset[int]] = {}

    def only(self, is_kept: Sequence[object]) -> "Block":
        columns: dict[str, Sequence[Any]] = {
            name: list(compress(cells, is_kept)) for name, cells in self.columns.items()
        }
        return self._replace(places=list(compress(self.places, is_kept)), columns=columns)

    def row(self, at: int) -> Row:
        absent = "" if self.is_text else None
        return {name: cells[at] for name, cells in self.columns.items() if cells[at] not in (None, absent)}


class Damage(NamedTuple):
    """A record that cannot be read."""

    place: int
    problem: str
    # What is left of it, in a format that names each value.
    text: str | None = None
    # It is where one attempt was killed and the next went on.
    is_seam: bool = False


# Unless it raises, the damaged record is passed over.
OnDamage = Callable[[Damage], None]


def in_blocks(rows: Iterable[tuple[int, Row]], *, is_text: bool = False, run: str = "") -> Iterator[Block]:
    """Each row comes with its place."""
    waiting = iter(rows)
    while batch := list(islice(waiting, MOST_ROWS)):
        for block in blocks_of([place for place, _ in batch], [row for _, row in batch]):
            yield block._replace(is_text=is_text, run=run)


def blocks_of(places: Sequence[int], rows: Sequence[Row]) -> Iterator[Block]:
    """Nested keys are joined with dots."""
    nulls: dict[str, list[bool]] = {}
    if (columns := _columns(rows, nulls)) is not None:
        if rows:
            at = {name: frozenset(compress(places, is_null)) for name, is_null in nulls.items()}
            yield Block(places, columns, nulls=at)
        return
    half = len(rows) // 2
    yield from blocks_of(places[:half], rows[:half])
    yield from blocks_of(places[half:], rows[half:])


def flat(row: Row) -> Row:
    return {name: cells[0] for name, cells in (_columns([row], {}) or {}).items()}


def _columns(rows: Sequence[Row], nulls: dict[str, list[bool]]) -> dict[str, Sequence[Any]] | None:
    """The columns, or None if the rows have so many names that they should be split. It fills in `nulls`.

    A key that is spelt with dots wins over a nested one.
    """
    columns: dict[str, Sequence[Any]] = {}
    waiting: list[tuple[str, Sequence[Row]]] = [("", rows)]
    for prefix, tables in waiting:
        keys = dict.fromkeys(chain.from_iterable(tables))
        if len(rows) > 1 and (len(columns) + len(keys)) * len(rows) > MOST_CELLS:
            return None
        for key in keys:
            name, cells = prefix + key, list(map(dict.get, tables, repeat(key)))
            kinds = set(map(type, cells))
            if type(None) in kinds and None in map(dict.get, tables, repeat(key), repeat(0)):
                nulls[name] = [table.get(key, 0) is None for table in tables]
            if dict in kinds:
                waiting.append((f"{name}.", [cell if type(cell) is dict else {} for cell in cells]))
                if kinds <= {dict, type(None)}:
                    continue
                cells = [None if type(cell) is dict else cell for cell in cells]
            if name in columns:
                pairs = zip(columns[name], cells, strict=True)
                cells = [nested if dotted is None else dotted for dotted, nested in pairs]
            columns[name] = cells
    return columns
