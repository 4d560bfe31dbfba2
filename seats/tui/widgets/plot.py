"""Curves and scattered points, in characters."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from ....templates.numbers import amount, number
from ..marks import BUSY, FAINT, Mark, stacked, text

Point = tuple[float, float]

# A braille character is two dots wide and four high. These are their bits, by row and column.
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
_GUTTER = 9
# Faint like most dots, so that a row falls into few spans.
_BLANK = Mark(" ", FAINT)


class _Scale(NamedTuple):
    low: float
    high: float
    log: bool

    @classmethod
    def of(cls, values: Sequence[float], *, may_log: bool) -> "_Scale":
        low, high = min(values), max(values)
        return cls(low, high, may_log and low > 0 and high > 20 * low)

    def places(self, values: Iterable[float], steps: int) -> list[int]:
        ends = [self.low, self.high, *values]
        # Halved, since the span between two finite floats need not be finite.
        low, high, *rest = map(math.log, ends) if self.log else [it / 2 for it in ends]
        if high <= low:
            return [steps // 2] * len(rest)
        return [round((it - low) / (high - low) * (steps - 1)) for it in rest]


class Plot(Widget):
    """A `line` through some points, `dots` at others (later ones on top), and a cursor."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._line: Sequence[Point] = []
        self._dots: Sequence[tuple[Point, Mark]] = []
        self._cursor: tuple[Point, Mark] | None = None
        self._across, self._drawn_for = "", Size()

    def show(self, across: str, line: Sequence[Point], dots: Sequence[tuple[Point, Mark]] = ()) -> None:
        self._across, self._line, self._dots, self._cursor, self._drawn_for = across, line, dots, None, Size()
        self.refresh()

    def point_at(self, cursor: tuple[Point, Mark] | None) -> None:
        """It must be one of the dots."""
        self._cursor = cursor
        self.refresh()

    def render(self) -> Content:
        width, height = self.size.width - _GUTTER - 1, self.size.height - 2
        if not (self._line or self._dots) or width < 2 or height < 2:
            return text(Mark(" nothing to draw", FAINT))
        if self._drawn_for != self.size:
            self._draw(width, height)
        lines, x = list(self._lines), self._x
        if self._cursor:
            (place,) = self._places([self._cursor[0]], width, height)
            lines[place[1]] = self._row(self._cells | {place: self._cursor[1]}, place[1], width, height)
        low, high = amount(x.low), amount(x.high)
        room = max(0, width - len(low) - len(high))
        name = text(f"{self._across}{' (log)' * x.log}").truncate(room, ellipsis=True).plain
        axis = (f"{'':{_GUTTER}}└{'─' * width}", f"{'':{_GUTTER}} {low}{name:^{room}}{high}")
        return stacked(*lines, *(text(Mark(it, FAINT)) for it in axis))

    def _corners(self, points: Sequence[Point], width: int, height: int) -> Iterable[tuple[int, int]]:
        """In braille dots, from the top left."""
        ups = self._y.places([y for _, y in points], 4 * height)
        downs = [4 * height - 1 - it for it in ups]
        return zip(self._x.places([x for x, _ in points], 2 * width), downs, strict=True)

    def _places(self, points: Sequence[Point], width: int, height: int) -> list[tuple[int, int]]:
        """In characters."""
        return [(x // 2, y // 4) for x, y in self._corners(points, width, height)]

    def _draw(self, width: int, height: int) -> None:
        points = [*self._line, *(point for point, _ in self._dots)]
        self._x = _Scale.of([x for x, _ in points], may_log=bool(self._dots))
        self._y = _Scale.of([y for _, y in points], may_log=False)
        bits: dict[tuple[int, int], int] = {}
        corners = list(self._corners(self._line, width, height))
        for (x0, y0), (x1, y1) in pairwise(corners + corners[-1:]):
            steps = max(abs(x1 - x0), abs(y1 - y0), 1)
            for step in range(steps):
                x, y = round(x0 + (x1 - x0) * step / steps), round(y0 + (y1 - y0) * step / steps)
                bits[x // 2, y // 4] = bits.get((x // 2, y // 4), 0) | _DOTS[y % 4][x % 2]
        self._cells = {place: Mark(chr(0x2800 + dots), BUSY) for place, dots in bits.items()}
        places = self._places(points[len(self._line) :], width, height)
        self._cells.update(zip(places, [mark for _, mark in self._dots], strict=True))
        self._drawn_for = self.size
        self._lines = [self._row(self._cells, row, width, height) for row in range(height)]

    def _row(self, cells: dict[tuple[int, int], Mark], row: int, width: int, height: int) -> Content:
        y = self._y
        ends = {0: y.high, height - 1: y.low} if y.high > y.low else {height // 2: y.low}
        gutter = f"{number(ends[row]):>{_GUTTER}}┤" if row in ends else f"{'':{_GUTTER}}│"
        runs = groupby((cells.get((column, row), _BLANK) for column in range(width)), lambda it: it.style)
        return text(
            Mark(gutter, FAINT), *(Mark("".join(it.text for it in run), style) for style, run in runs)
        )
