"""Notices that a pattern has stopped matching a series, as when `45s` becomes `1m 5s`.

Otherwise the last line that it matched would pass for the end of the run.
"""

import re

from ..blocks import Row
from ..cells import flaw, number
from ..labels import NAMES, SPLIT, names_in, split_in
from ..steps import counter_of, counters_among, counters_in_text
from .printed import Lines

_WORD = re.compile(r"[^\W\d]+")
_MOST_KINDS, _LONGEST_LINE = 20_000, 2000
_MISSED = flaw("a line of the same series that the pattern does not match; widen the pattern")


class Missed:
    """Keeps the first line of each kind that did not match. A kind that was passed over before is no news."""

    def __init__(self) -> None:
        self._kinds: set[int] = set()
        self._unplaced: list[str] = []
        self._lines: list[tuple[int, str]] = []

    def note(self, line: str) -> None:
        if len(line) <= _LONGEST_LINE and len(self._kinds) < _MOST_KINDS:
            kind = hash(tuple(_WORD.findall(line)))
            self._unplaced += [line] * (kind not in self._kinds)
            self._kinds.add(kind)

    def place(self, lines: Lines) -> None:
        """Call it after each batch of lines."""
        if self._unplaced:
            places = dict(zip(lines.texts[::-1], lines.places[::-1], strict=True))
            self._lines += [(places[line], line) for line in self._unplaced]
            self._unplaced = []

    def after(self, place: int, last: Row) -> tuple[int, Row] | None:
        """A row of flaws, if a line after the `last` match gives the same name at a later step."""
        columns = counters_among(last)
        names = dict(line.split("\t", 1) for line in last[NAMES].split("\n") if line)
        for at, line in (missed for missed in self._lines if missed[0] > place):
            counts = {
                counter_of(name): line[part] for name, part in counters_in_text(line, 0, len(line)).items()
            }
            later = {columns[counter]: counts[counter] for counter in columns if counter in counts}
            if _step(later, later) <= _step(last, later):
                continue
            found = names_in(line)
            own = [column for column, name in names.items() if name in found]
            if own and split_in(line[: found[names[own[0]]]]) == last.get(SPLIT, ""):
                kept = {name: cell for name, cell in last.items() if name not in names}
                return at, kept | later | dict.fromkeys(own, _MISSED)
        return None


def _step(row: Row, columns: Row) -> list[float]:
    return [number(row[column].replace(",", "")) or 0 for column in columns]
