"""One name's values in one block, with the step and the place of each. They wait in a spool until needed."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, groupby, islice
from operator import lt
from typing import Any, NamedTuple

from ...charter.entries.values import Number
from .blocks import HIDDEN, Block
from .cells import Measured, measured
from .spool import Spool, Spooled
from .steps import PEER_COLUMNS, SPLIT_COLUMNS, counters_among, split_in

# The value of each counter, from the coarsest to the finest.
Step = tuple[Number, ...]
# Text that differs from row to row without setting any apart.
_NO_LABEL = re.compile(r"\s*(?:\d+[-/:]\d|(?:true|false)\s*$)", re.IGNORECASE)


class Origin(NamedTuple):
    attempt: int
    # As the terminal shows it.
    file: str
    # Which of a tracker's runs in that file.
    run: str
    # Whether places are lines, and worth showing.
    has_lines: bool

    @property
    def writer(self) -> str:
        return ", ".join(filter(None, [self.file, self.run]))


class Steps(NamedTuple):
    """The step of each of some values."""

    counters: tuple[str, ...]
    columns: list[Spooled]
    first: Step = ()
    last: Step = ()
    low: Step = ()
    high: Step = ()
    is_rising: bool = True

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[Number]], spool: Spool) -> "Steps":
        if not columns:
            return cls((), [])
        counts = list(columns.values())
        first, last = (tuple(column[at] for column in counts) for at in (0, -1))
        spooled = list(map(spool.put, counts))
        # Most logs never go back in any counter, and then no step need be looked at as a whole.
        if all(sorted(column) == list(column) for column in counts):
            is_rising = any(map(_rises, reversed(counts))) or (
                len(counts) > 1 and _rises(list(zip(*counts, strict=True)))
            )
            return cls(tuple(columns), spooled, first, last, first, last, is_rising)
        steps = list(zip(*counts, strict=True))
        return cls(tuple(columns), spooled, first, last, min(steps), max(steps), _rises(steps))

    def each(self) -> Iterator[Step]:
        return zip(*(column() for column in self.columns), strict=True)

    def by_counter(self) -> dict[str, Sequence[Number]]:
        return {counter: column() for counter, column in zip(self.counters, self.columns, strict=True)}


def _rises(counts: Sequence[Any]) -> bool:
    return all(map(lt, counts, islice(counts, 1, None)))


class Piece(NamedTuple):
    origin: Origin
    size: int
    # Numbers, and text in place of anything else.
    values: Spooled
    has_text: bool
    steps: Steps
    places: Spooled
    # What sets each row apart, such as "rank=1": one label for them all, or one for each.
    labels: str | Spooled

    def each_label(self) -> Sequence[str]:
        return [self.labels] * self.size if isinstance(self.labels, str) else self.labels()

    def where(self, at: int) -> str:
        line = f", line {self.places()[at]:,}" if self.origin.has_lines else ""
        label = self.each_label()[at]
        return f"{self.origin.writer}{line}{f' ({label[:200]})' if label else ''}"

    def only(self, is_kept: Sequence[object], spool: Spool) -> "Piece":
        def kept(cells: Sequence[Any]) -> list[Any]:
            return list(compress(cells, is_kept))

        values = kept(self.values())
        return self._replace(
            size=len(values),
            values=spool.put(values),
            steps=Steps.of({name: kept(counts) for name, counts in self.steps.by_counter().items()}, spool),
            places=spool.put(kept(self.places())),
            labels=self.labels if isinstance(self.labels, str) else spool.put(kept(self.labels())),
        )


class Cutter:
    """Cuts a block into the pieces of its columns. Those that fill the same rows share their steps."""

    def __init__(
        self,
        block: Block,
        names: Mapping[str, str],
        grades: Mapping[str, float],
        origin: Origin,
        spool: Spool,
    ) -> None:
        """`names` gives the plan's name for each column."""
        self._block, self._origin, self._spool, self._names = block, origin, spool, names
        self._cells = {
            column: measured(cells, is_text=block.is_text, grades={} if column[:1] == HIDDEN else grades)
            for column, cells in block.columns.items()
        }
        # A column that is renamed to a counter comes before one that has that name already.
        columns = {names[column]: column for column in sorted(names, key=lambda it: names[it] != it)}
        counted = (name for name, column in columns.items() if self._cells[column].values)
        self._counters = {counter: columns[name] for counter, name in counters_among(counted).items()}
        self._counts = {column: _counts(self._cells[column]) for column in self._counters.values()}
        self._shared: dict[object, tuple[Steps, Spooled, str | Spooled]] = {}

    def pieces(self, column: str) -> Iterator[Piece]:
        is_there, values, has_text = self._cells[column]
        if not values:
            return
        rows: Sequence[int] = range(len(self._block.places))
        rows = rows if is_there is None else list(compress(rows, is_there))
        # A column of words is of use only for saying that its name has no number.
        if has_text and not any(type(value) is not str for value in values):
            rows, values = rows[-1:], values[-1:]
        for span, counters in self._spans(column, rows):
            own, is_peer = rows[span], column.lower() in PEER_COLUMNS or column in self._counts
            key = own if isinstance(own, range) else tuple(own), counters, is_peer and column
            if key not in self._shared:
                counts = {it: _at(self._counts[self._counters[it]][0], own) for it in counters}
                steps, places = Steps.of(counts, self._spool), self._spool.put(_at(self._block.places, own))
                self._shared[key] = steps, places, self._labels(column, own, has_steps=bool(counters))
            yield Piece(self._origin, len(own), self._spool.put(values[span]), has_text, *self._shared[key])

    def _spans(self, column: str, rows: Sequence[int]) -> Iterator[tuple[slice, tuple[str, ...]]]:
        """Stretches of the rows that have the same counters."""
        counters = {counter: self._counts[own] for counter, own in self._counters.items() if own != column}
        if all(is_full for _, is_full in counters.values()):
            yield slice(None), tuple(counters)
            return
        present = ([count is not None for count in _at(counts, rows)] for counts, _ in counters.values())
        start = 0
        for has, alike in groupby(zip(*present, strict=True)):
            end = start + len(list(alike))
            yield slice(start, end), tuple(compress(counters, has))
            start = end

    def _labels(self, column: str, rows: Sequence[int], *, has_steps: bool) -> str | Spooled:
        """Rows with steps are set apart only by their split, and others by any word or rank."""
        if column in self._counts:
            return ""
        said = [self._splits] if has_steps else [it for name, it in self._words.items() if name != column]
        if not any(said):
            return ""
        labels = [
            ", ".join(filter(None, words)) for words in zip(*(_at(it, rows) for it in said), strict=True)
        ]
        return labels[0] if len(set(labels)) == 1 else self._spool.put(labels)

    @cached_property
    def _splits(self) -> list[str]:
        for column, cells in self._block.columns.items():
            if column.lower() in SPLIT_COLUMNS and self._cells[column].has_text:
                words = [cell if type(cell) is str else "" for cell in cells]
                splits = {word: split_in(word) for word in set(words)}
                if any(splits.values()):
                    return [splits[word] and _label(column, word) for word in words]
        return []

    @cached_property
    def _words(self) -> dict[str, list[str]]:
        words = {}
        for column, cells in self._block.columns.items():
            _, values, has_text = self._cells[column]
            is_words = has_text and all(type(value) is str and value[:1] != HIDDEN for value in values)
            is_words = is_words and str in map(type, cells) and not _NO_LABEL.match(values[0])
            if is_words or self._names[column].lower() in PEER_COLUMNS:
                words[column] = ["" if cell in (None, "") else _label(column, cell) for cell in cells]
        return words


def _label(column: str, cell: object) -> str:
    return str(cell) if column.startswith(HIDDEN) else f"{column}={cell}"


def _counts(cells: Measured) -> tuple[Sequence[Any], bool]:
    """A counter's value in each row, or None; and whether every row has one."""
    is_there, values, has_text = cells
    if not (is_whole := not has_text and math.isfinite(sum(values))):
        values = [None if type(value) is str or not math.isfinite(value) else value for value in values]
    if is_there is not None:
        given = iter(values)
        values = [next(given) if has else None for has in is_there]
    return values, is_there is None and is_whole


def _at(cells: Sequence[Any], rows: Sequence[int]) -> Sequence[Any]:
    return cells[rows.start : rows.stop] if isinstance(rows, range) else list(map(cells.__getitem__, rows))
