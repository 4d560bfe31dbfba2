"""Cuts a block into the pieces of its columns, and gives each row its step and its labels."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress, groupby
from typing import Any

from .blocks import HIDDEN, Block
from .cells import Measured, measured
from .labels import DRAWN, NAMES, SPLIT_COLUMNS, peer_of, split_in
from .pieces import Origin, Piece, Said, Steps, cells_at, spooled_words
from .spool import Spool, Spooled
from .steps import counter_of, counters_among

# Text that differs from row to row without setting any apart.
_NO_LABEL = re.compile(r"\s*(?:\d+[-/:]\d|(?:true|false)\s*$)", re.IGNORECASE)
# A word for each of a block's rows: one for them all, or one for each.
_Words = str | list[str]


class Cutter:
    """Columns that fill the same rows share their steps."""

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
            if column[:1] != HIDDEN or counter_of(column)
        }
        # A column that is renamed to a counter comes before one that has that name already.
        columns = {names[column]: column for column in sorted(self._cells, key=lambda old: names[old] != old)}
        counted = (name for name, column in columns.items() if self._cells[column].values)
        self._counters = {counter: columns[name] for counter, name in counters_among(counted).items()}
        self._counts = {column: _counts(self._cells[column]) for column in self._counters.values()}
        self._shared: dict[object, tuple[Steps, Spooled, Said]] = {}

    def pieces(self, column: str) -> Iterator[Piece]:
        is_there, values, has_text = self._cells[column]
        if not values:
            return
        rows: Sequence[int] = range(len(self._block.places))
        rows = rows if is_there is None else list(compress(rows, is_there))
        # A column of words is of use only for saying that its name has no number.
        if has_text and not any(type(value) is not str for value in values):
            rows, values = rows[-1:], values[-1:]
        is_label = column in self._peers or column in self._counts
        has_rank = "rank" in self._peers.values()
        for span, counters in self._spans(column, rows):
            own = rows[span]
            key = own if isinstance(own, range) else tuple(own), counters, is_label and column
            if key not in self._shared:
                counts = {name: cells_at(self._counts[self._counters[name]][0], own) for name in counters}
                places = self._spool.put(cells_at(self._block.places, own))
                folds = "" if is_label else self._joined(self._folds, own)
                self._shared[key] = Steps.of(counts, self._spool), places, folds
            steps, places, folds = self._shared[key]
            labels = "" if column in self._counts else self._labels(column, own, has_steps=bool(counters))
            spooled = self._spool.put(values[span])
            piece = Piece(self._origin, len(own), spooled, has_text, steps, places, labels, folds, has_rank)
            drawn = self._block.columns.get(DRAWN)
            yield piece._replace(is_drawn=True) if drawn and any(cells_at(drawn, own)) else piece

    def rows_by_fold(self) -> Mapping[str, Sequence[int]]:
        """If nearly every row has a seed or a task of its own, they are no folds, and stay together."""
        every = range(len(self._block.places))
        if isinstance(folds := self._joined(self._folds, every), str):
            return {folds: every}
        rows = defaultdict(list)
        for at, fold in enumerate(folds()):
            rows[fold].append(at)
        return rows if len(rows) <= len(every) // 2 else {"": every}

    def _spans(self, column: str, rows: Sequence[int]) -> Iterator[tuple[slice, tuple[str, ...]]]:
        """Stretches of the rows that have the same counters."""
        counters = {counter: self._counts[own] for counter, own in self._counters.items() if own != column}
        if all(is_full for _, is_full in counters.values()):
            yield slice(None), tuple(counters)
            return
        present = ([count is not None for count in cells_at(counts, rows)] for counts, _ in counters.values())
        start = 0
        for has, alike in groupby(zip(*present, strict=True)):
            end = start + len(list(alike))
            yield slice(start, end), tuple(compress(counters, has))
            start = end

    def _labels(self, column: str, rows: Sequence[int], *, has_steps: bool) -> Said:
        """Rows with steps are set apart only by their split and name, and others by any word or number."""
        said = [self._splits] if has_steps else [own for name, own in self._words.items() if name != column]
        if names := self._block.columns.get(NAMES):
            said.append(_spelt(names, lambda cell: _printed_name(cell, column)))
        return self._joined(said, rows)

    def _joined(self, said: Iterable[_Words], rows: Sequence[int]) -> Said:
        said = list(filter(None, said))
        if all(isinstance(words, str) for words in said):
            return ", ".join(dict.fromkeys(map(str, said)))
        columns = [[words] * len(rows) if isinstance(words, str) else cells_at(words, rows) for words in said]
        whole = list(zip(*columns, strict=True))
        joined = {words: ", ".join(dict.fromkeys(filter(None, words))) for words in set(whole)}
        return spooled_words(list(map(joined.__getitem__, whole)), self._spool)

    @cached_property
    def _peers(self) -> dict[str, str]:
        """The columns that number or name a fold, a rank or a run. A loss may be called `task` too."""
        peers = {column: peer for column, name in self._names.items() if (peer := peer_of(name))}
        return {
            column: peer
            for column, peer in peers.items()
            if column[:1] == HIDDEN
            or all(
                type(value) is not float or value.is_integer() for value in set(self._cells[column].values)
            )
        }

    @cached_property
    def _folds(self) -> list[_Words]:
        return [
            self._labelled(column)
            for column, peer in self._peers.items()
            if peer == "fold" and not (column.lower() in SPLIT_COLUMNS and self._splits)
        ]

    @cached_property
    def _splits(self) -> _Words:
        for column, cells in self._block.columns.items():
            if column.lower() in SPLIT_COLUMNS and (column[:1] == HIDDEN or self._cells[column].has_text):
                words = [cell if type(cell) is str else "" for cell in cells]
                if splits := _spelt(words, partial(_split_label, column)):
                    return splits
        return ""

    @cached_property
    def _words(self) -> dict[str, _Words]:
        words = {}
        for column, cells in self._block.columns.items():
            is_words = column not in (NAMES, DRAWN)
            if column in self._cells:
                _, values, has_text = self._cells[column]
                is_words = has_text and all(type(value) is str and value[:1] != HIDDEN for value in values)
                is_words = is_words and str in map(type, cells) and not _NO_LABEL.match(values[0])
            if is_words or column in self._peers:
                words[column] = self._labelled(column)
        return words

    def _labelled(self, column: str) -> _Words:
        cells = self._block.columns[column]
        return _spelt(cells if self._block.is_text else list(map(_hashable, cells)), partial(_label, column))


def _spelt(cells: Sequence[Any], spell: Callable[[Any], str]) -> _Words:
    words = {cell: spell(cell) for cell in set(cells)}
    return words[cells[0]] if len(set(words.values())) == 1 else list(map(words.__getitem__, cells))


def _hashable(cell: object) -> object:
    return str(cell) if isinstance(cell, list) else cell


def _label(column: str, cell: object) -> str:
    if cell in (None, ""):
        return ""
    return str(cell) if column.startswith(HIDDEN) else f"{column}={cell}"


def _split_label(column: str, word: str) -> str:
    return split_in(word) and _label(column, word)


def _printed_name(cell: str | None, column: str) -> str:
    names = (line.partition("\t") for line in (cell or "").split("\n"))
    return next((name for own, _, name in names if own == column), "")


def _counts(cells: Measured) -> tuple[Sequence[Any], bool]:
    """A counter's value in each row, or None; and whether every row has one."""
    is_there, values, has_text = cells
    if not (is_whole := not has_text and math.isfinite(sum(values))):
        values = [None if type(value) is str or not math.isfinite(value) else value for value in values]
    if is_there is not None:
        given = iter(values)
        values = [next(given) if has else None for has in is_there]
    return values, is_there is None and is_whole
