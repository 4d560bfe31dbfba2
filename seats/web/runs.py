"""The page of a plan's runs: which are chosen, how their curves are grouped, and their table."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Self
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from ...charter.entries.values import describe, spell
from ...ledger.errors import InputError
from ...templates.analysis.bands import Band, Points, band, smoothed
from ...templates.analysis.cells import grouped
from ...templates.model import Inline, Link
from ...templates.numbers import number
from ...templates.sections.phrases import status
from ..views.curves import RunCurves

# Besides an axis, runs can be grouped in these ways. No axis has such a name.
BY_CELL, BY_RUN = "", "(each run)"
ROWS_A_PAGE, _MOST_POINTS = 200, 1000


class View(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that the page's address holds."""

    metric: str = ""
    group: str = BY_CELL
    only: str = ""
    smooth: Annotated[float, msgspec.Meta(ge=0, le=0.999)] = 0.0
    log: bool = False
    start: float | None = None
    stop: float | None = None
    sort: str = ""
    down: bool = False
    page: Annotated[int, msgspec.Meta(ge=1)] = 1

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> Self:
        try:
            return msgspec.convert({name: text for name, text in query.items() if text}, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"the address cannot be read: {error}") from None

    def query(self, **changes: object) -> str:
        return "?" + urlencode(msgspec.to_builtins(replace(self, **changes)))


class Runs:
    """The runs that a view chooses, in its order."""

    def __init__(self, runs: list[RunCurves], judged_by: str, view: View) -> None:
        self.view, self.total = view, len(runs)
        names = dict.fromkeys(name for run in runs for name in run.cell)
        # What all runs share tells none apart.
        self.axes = [name for name in names if len({repr(run.cell.get(name)) for run in runs}) > 1]
        logged = Counter(name for run in runs for name in run.curves)
        self.metrics = sorted(logged, key=lambda name: (name != judged_by, name))
        self.metric = view.metric or next(iter(self.metrics), judged_by)
        self.columns = [*self.axes, "seed", "status", "score", "latest", "seconds"]
        self.chosen = [run for run in runs if all(self._matches(run, word) for word in view.only.split())]
        self._groups = grouped((run for run in self.chosen if self.metric in run.curves), self._group_of)
        if view.sort in self.columns:
            known = [run for run in self.chosen if self._value(run, view.sort) is not None]
            known.sort(key=lambda run: _sortable(self._value(run, view.sort)), reverse=view.down)
            self.chosen = known + [run for run in self.chosen if self._value(run, view.sort) is None]

    def _value(self, run: RunCurves, column: str) -> object:
        if column in run.cell:
            return run.cell[column]
        if column == "latest":
            return float(run.curves[self.metric][1, -1]) if self.metric in run.curves else None
        return getattr(run, column) if column in ("seed", "status", "score", "seconds") else None

    def _matches(self, run: RunCurves, word: str) -> bool:
        """`lr=0.1,0.01` must match a whole value, and any other word a part of one."""
        name, equals, wanted = word.partition("=")
        if equals:
            return (value := self._value(run, name)) is not None and _spelt(value) in wanted.split(",")
        return any(word.casefold() in _spelt(value).casefold() for value in (*run.cell.values(), run.status))

    def _group_of(self, run: RunCurves) -> str:
        names = [self.view.group] if self.view.group in self.axes else self.axes
        cell = describe({name: run.cell[name] for name in names if name in run.cell})
        return f"{cell} seed={run.seed}".strip() if self.view.group == BY_RUN else cell or "all runs"

    @property
    def legend(self) -> list[tuple[str, int]]:
        return [(name, len(runs)) for name, runs in self._groups.items()]

    @property
    def span(self) -> tuple[float, float]:
        """The steps that are drawn."""
        steps = [run.curves[self.metric][0] for runs in self._groups.values() for run in runs]
        start = _finite_or(self.view.start, min((own[0] for own in steps), default=0))
        stop = _finite_or(self.view.stop, max((own[-1] for own in steps), default=1))
        return (start, stop) if start < stop else (stop - 1, start + 1)

    def bands(self) -> list[Band]:
        def curve(run: RunCurves) -> Points:
            return smoothed(run.curves[self.metric], self.view.smooth)

        return [band(list(map(curve, runs)), _MOST_POINTS) for runs in self._groups.values()]

    def lines(self) -> list[list[Inline]]:
        def cell(run: RunCurves, column: str) -> Inline:
            value = self._value(run, column)
            if column in run.cell or column == "seed":
                return _spelt(value)
            return (
                status(run.status)
                if column == "status"
                else number(value if isinstance(value, float | int) else None)
            )

        first = (self.view.page - 1) * ROWS_A_PAGE
        return [
            [entry_link(run.entry) if run.entry else "", *(cell(run, column) for column in self.columns)]
            for run in self.chosen[first : first + ROWS_A_PAGE]
        ]

    @property
    def pages(self) -> int:
        return math.ceil(len(self.chosen) / ROWS_A_PAGE)


def entry_link(index: int) -> Link:
    return Link(f"#{index}", path=f"entry-{index}")


def _spelt(value: object) -> str:
    return value if isinstance(value, str) else spell(value)


def _sortable(value: object) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (math.inf, _spelt(value))


def _finite_or(given: float | None, otherwise: float) -> float:
    return given if given is not None and abs(given) < 1e300 else float(otherwise)
