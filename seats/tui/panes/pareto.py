"""Score against cost, and how the stage's predictions stand."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, HorizontalGroup

from ....templates.numbers import amount, number
from ...seat.screen_views import ScreenViews
from ...views.pareto import PanelView, ParetoView, PointView
from ...views.predictions import PredictionView
from ..widgets.marks import FAINT, GOOD, NEW, SIGNS, Mark, Span, prose, signed, text
from ..widgets.picker import Picker
from ..widgets.plot import Dots, Plot, Point
from ..widgets.table import Column, Table
from .base import StagePane, set_title

ON_FRONTIER, DOMINATED = Mark("◆", GOOD), Mark("○", FAINT)
_BETTER = {"max": "higher", "min": "lower"}


class ParetoPane(StagePane):
    TITLE = "Pareto"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "pick('cost')", "Cost", tooltip="Pick the cost to plot against"),
        Binding("v", "pick('panel')", "Panel", show=False, tooltip="Pick a panel: metric, data and device"),
    ]

    _cost = _panel = ""

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(*map(Picker, ("plan", "stage", "cost", "panel")), classes="tools")
        self._plot = Plot(id="plot").add_class("panel")
        self._points = Table[PointView](id="points")
        columns: list[Column[PredictionView]] = [
            Column("verdict", 15, lambda it: signed(it.verdict)),
            Column("prediction", 20, lambda it: ": ".join(filter(None, [it.about, it.claim])), grows=True),
        ]
        self._predictions = Table(columns, id="predictions")
        yield Horizontal(self._plot, self._points)
        yield self._predictions

    def picked(self, what: str, value: str) -> None:
        super().picked(what, value)
        self._cost = value if what == "cost" else self._cost
        self._panel = value if what == "panel" else self._panel

    def question(self) -> tuple[str, str]:
        return self._cost, self._panel

    async def fetch(self, plan: str, stage: str) -> ParetoView:
        return await self.background.queries.call(ScreenViews.pareto, plan, stage, self._cost)

    def clear(self, why: str) -> None:
        super().clear(why)
        self._plot.show("", [])
        self._plot.border_title = None
        self._predictions.display = False
        for what in ("cost", "panel"):
            self.picker(what).offer((), "")

    def fill(self, answer: ParetoView) -> None:
        panels = {it.label: it for it in answer.panels}
        panel = panels.get(self._panel) or next(iter(panels.values()), PanelView("", "max", []))
        self.picker("cost").offer(answer.costs, answer.cost)
        self.picker("panel").offer(panels if len(panels) > 1 else (), panel.label)
        self._points.columns = [
            Column("", 3, lambda it: [_mark(it), *self.signs(*it.receipts)]),
            Column("cell", 12, _label, grows=True),
            Column("score", 8, lambda it: number(it.score), right=True),
            Column("cost", 8, lambda it: amount(it.cost), right=True),
        ]
        self._points.empty = "No cell has all its results yet."
        self._points.show(panel.points, lambda it: it.label)
        set_title(self._points, ON_FRONTIER, " frontier  ", DOMINATED, " dominated")

        placed = [it for it in reversed(panel.points) if it.cost is not None and it.score is not None]
        dots = Dots(
            [it.cost or 0 for it in placed], [it.score or 0 for it in placed], list(map(_mark, placed))
        )
        frontier = [place for it in panel.points if it.on_frontier and (place := _place(it))]
        self._plot.show(answer.cost, frontier, dots)
        title = (
            f"{panel.label} · {_BETTER[panel.goal]} is better"
            if answer.costs
            else "No receipt reports a cost"
        )
        self._plot.border_title = text(title if panels else "")
        self.on_table_moved()

        self._predictions.display = bool(answer.predictions)
        self._predictions.styles.height = min(len(answer.predictions), 3) + 2
        self._predictions.show(answer.predictions)
        set_title(self._predictions, "Registered predictions")

    def on_table_moved(self) -> None:
        place = _place(point) if (point := self._points.current) else None
        self._plot.point_at(place and (place, Mark("◉", NEW)))

    def entries(self) -> Sequence[int]:
        return point.receipts if (point := self._points.current) else []

    def open(self) -> None:
        if self._predictions.has_focus and (it := self._predictions.current):
            self.notify(prose(f"{it.claim}\n\n{it.reason}").plain, title=it.verdict, timeout=20, markup=False)
        else:
            super().open()


def _label(point: PointView) -> Span:
    """A run that broke down at once is the cheapest of all, so on the frontier that must show."""
    if point.on_frontier and point.status != "completed":
        return signed(point.status, point.label)
    return point.label


def _place(point: PointView) -> Point | None:
    return None if point.cost is None or point.score is None else (point.cost, point.score)


def _mark(point: PointView) -> Mark:
    if point.on_frontier:
        return ON_FRONTIER
    return DOMINATED if point.status == "completed" else SIGNS[point.status]
