"""One name's values in one block, with the step and the place of each. They wait in a spool until needed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import compress, count, groupby, islice
from operator import gt, lt
from typing import Any, NamedTuple

from ...charter.entries.values import Number
from .spool import Spool, Spooled

# The value of each counter, from the coarsest to the finest.
Step = tuple[Number, ...]
# A word for each of some rows: one for them all, or one for each.
Said = str | Spooled


class Origin(NamedTuple):
    attempt: int
    # As the terminal shows it.
    file: str
    # Which of a tracker's runs in that file.
    run: str
    # Whether places are lines, and worth showing.
    has_lines: bool
    # The file held an earlier attempt's rows, and was written anew.
    is_overwritten: bool = False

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
    # How often each counter goes back. It is empty if none does.
    falls: tuple[int, ...] = ()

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
        falls = tuple(sum(map(gt, column, islice(column, 1, None))) for column in counts)
        return cls(tuple(columns), spooled, first, last, min(steps), max(steps), _rises(steps), falls)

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
    # What sets each row apart. For rows with steps, that is only their split and their printed name.
    labels: Said = ""
    folds: Said = ""
    has_rank: bool = False
    # Its rows named no step, unlike others of its name, and were given the one before them.
    is_placed: bool = False
    # Some of its rows are drawings of a progress bar.
    is_drawn: bool = False

    def each_label(self) -> Sequence[str]:
        return [self.labels] * self.size if isinstance(self.labels, str) else self.labels()

    def each_fold(self) -> Sequence[str]:
        return [self.folds] * self.size if isinstance(self.folds, str) else self.folds()

    def where(self, at: int) -> str:
        line = f", line {self.places()[at]:,}" if self.origin.has_lines else ""
        label, fold = self.each_label()[at], self.each_fold()[at]
        label = label if fold in label else ", ".join(filter(None, [fold, label]))
        return f"{self.origin.writer}{line}{f' ({label[:200]})' if label else ''}"

    def only(self, rows: Sequence[int], spool: Spool) -> "Piece":
        def kept(said: Said) -> Said:
            return said if isinstance(said, str) else spooled_words(cells_at(said(), rows), spool)

        counts = {name: cells_at(counts, rows) for name, counts in self.steps.by_counter().items()}
        return self._replace(
            size=len(rows),
            values=spool.put(cells_at(self.values(), rows)),
            steps=Steps.of(counts, spool),
            places=spool.put(cells_at(self.places(), rows)),
            labels=kept(self.labels),
            folds=kept(self.folds),
        )


class Point(NamedTuple):
    piece: Piece
    at: int

    def shown(self) -> tuple[object, str]:
        return self.piece.values()[self.at], self.piece.where(self.at)


def points_at(pieces: Iterable[Piece], steps: Collection[Step]) -> dict[Step, list[Point]]:
    points, low, high = defaultdict(list), min(steps), max(steps)
    for piece in pieces:
        if piece.steps.low <= high and low <= piece.steps.high:
            own = list(piece.steps.each())
            for at in compress(count(), map(steps.__contains__, own)):
                points[own[at]].append(Point(piece, at))
    return dict(points)


def values_at(points: Iterable[Point]) -> list[Any]:
    values = []
    for spooled, own in groupby(points, lambda point: point.piece.values):
        whole = spooled()
        values += [whole[point.at] for point in own]
    return values


def spooled_words(words: Sequence[str], spool: Spool) -> Said:
    return words[0] if len(set(words)) == 1 else spool.put(words)


def cells_at(cells: Sequence[Any], rows: Sequence[int]) -> Sequence[Any]:
    return cells[rows.start : rows.stop] if isinstance(rows, range) else list(map(cells.__getitem__, rows))
