"""Finds the values that a series lacks: those that a stop lost, and blanks that may stand for NaN."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from .blocks import HIDDEN, Block, Row
from .pieces import Piece, RowOrigin
from .steps import counters_among

# Steps that come at uneven intervals have a gap only where it is this many times the longest.
_UNEVEN_SLACK = 3
_ROUNDING = 1.01


def lost_before(pieces: Sequence[Piece]) -> Piece | None:
    """The last piece before which an attempt's steps are missing, as when a log was opened anew."""
    attempts = [list(own) for _, own in groupby(pieces, lambda piece: piece.origin.attempt)]
    for column in range(len(pieces[0].steps.columns)):
        counts = [
            sorted({count for piece in own for count in piece.steps.columns[column]()}) for own in attempts
        ]
        strides = {round(after - before, 6) for own in counts for before, after in pairwise(own)}
        # The last stride of an even series may be shorter.
        longest = max(strides, default=0) * (_ROUNDING if len(strides) <= 2 else _UNEVEN_SLACK)
        for at in reversed(range(len(attempts))):
            gap = counts[at][0] - (counts[at - 1][-1] if at else 0)
            if attempts[at][0].origin.attempt > 1 and gap > max(longest, 1) and (strides or not at):
                return attempts[at][0]
    return None


class Blanks:
    """Follows one column of one file and fold. pandas writes NaN as an empty field, and others as `null`."""

    def __init__(self, column: str, *, goes_on: bool) -> None:
        """An attempt that `goes_on` from an earlier one may give nothing but blanks."""
        self._column, self._goes_on, self._values = column, goes_on, 0
        # The longest run of blanks between two values, and the run since the last value.
        self._longest = self._since = 0
        self._last_value: Row = {}
        self._first_blank: Row = {}
        self.where = ""

    def add(self, block: Block, origin: RowOrigin, rows: Sequence[int]) -> None:
        cells, nulls = block.columns[self._column], block.nulls.get(self._column, frozenset())
        blank, runs = "" if block.is_text else None, [(False, len(rows))]
        if not all(cells):
            rows = [at for at in rows if cells[at] is not None or block.places[at] in nulls]
            runs = [
                (is_blank, len(list(run))) for is_blank, run in groupby(cells[at] == blank for at in rows)
            ]
        end, last_value, first_blank = 0, None, None
        for is_blank, size in runs:
            if is_blank:
                first_blank = first_blank if self._since else rows[end]
                self._since += size
            else:
                self._longest = max(self._longest, self._since if self._values else 0)
                self._values, self._since, last_value = self._values + size, 0, rows[end + size - 1]
            end += size
        if last_value is not None:
            self._last_value = block.row(last_value)
        if first_blank is not None:
            self._first_blank = block.row(first_blank)
            self.where = origin.writer + (f", line {block.places[first_blank]:,}" if origin.has_lines else "")

    @property
    def are_at_end(self) -> bool:
        """Whether the rows go on, and are blank for longer than they ever were before."""
        if not self._values:
            return bool(self._since) and self._goes_on
        if self._values < 2 or self._since <= self._longest:
            return False
        value, blank = self._last_value, self._first_blank
        counters = counters_among(blank).values()
        is_same_step = bool(counters) and all(blank[name] == value.get(name) for name in counters)
        is_other_kind = any(name not in value and not name.startswith(HIDDEN) for name in blank)
        return not (is_same_step or (is_other_kind and not self._longest))
