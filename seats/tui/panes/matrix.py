"""A stage's cells, with the runs of the one under the cursor."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup

from ....templates.numbers import number
from ...seat.screen_views import ScreenViews
from ...views.matrix import CellView, MatrixView, RunView
from ..widgets.marks import IS_SELECTED, STRONG, Mark, Span, aim, signed, text
from ..widgets.picker import Picker
from ..widgets.table import Column, Table, widest
from .base import StagePane, set_title

Row = tuple[tuple[str, ...], list[CellView]]

# A sign, a score, and the marks for new and flagged.
_CELL_WIDTH = 10
# Row labels stay in view, so on a small screen they must leave room for cells.
_LABELS = 44


class MatrixPane(StagePane):
    TITLE = "Matrix"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x", "pick('across')", "Across", show=False, tooltip="Pick the axis that goes across")
    ]

    _across = ""
    _matrix = MatrixView("", [], [], [])

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(Picker("plan"), Picker("stage"), Picker("across"), classes="tools")
        self._grid = Table[Row](id="grid")
        self._runs = Table[RunView](id="runs")
        yield from (self._grid, self._runs)

    def picked(self, what: str, value: str) -> None:
        super().picked(what, value)
        self._across = {"plan": "", "across": value}.get(what, self._across)

    def question(self) -> str:
        return self._across

    async def fetch(self, plan: str, stage: str) -> MatrixView:
        return await self.background.queries.call(ScreenViews.matrix, plan, stage, self._across)

    def clear(self, why: str) -> None:
        super().clear(why)
        self.picker("across").offer((), "")
        self._grid.place(0)

    def fill(self, answer: MatrixView) -> None:
        self._matrix, grid = answer, self._grid
        self.picker("across").offer(
            sorted([answer.across, *answer.down]) if answer.across else (), answer.across
        )
        # Where there are too many axes for a column each, they share one.
        parts = (
            [slice(at, at + 1) for at in range(len(answer.down))] if len(answer.down) <= 4 else [slice(None)]
        )
        grid.fixed = len(parts)
        grid.columns = [
            *(self._heading(part, _LABELS // len(parts)) for part in parts),
            *(self._column(at, name) for at, name in enumerate(answer.columns)),
        ]
        grid.show(answer.rows)
        self._set_title()
        self._show_runs()

    def show(self) -> None:
        super().show()
        self._set_title()

    def _set_title(self) -> None:
        if (plan := self.plan) and self._grid.rows:
            stage = next(it for it in plan.stages if it.name == self._subject[1])
            running = f" · {stage.running} running" if stage.running else ""
            waiting = f" · {stage.waiting}" if stage.waiting else ""
            set_title(self._grid, f"{stage.done:,} of {stage.total:,} runs{running}{waiting}")

    def _heading(self, part: slice, most: int) -> Column[Row]:
        title = " ".join(self._matrix.down[part])
        width = widest([title, *(" ".join(row[0][part]) for row in self._matrix.rows)], most)
        return Column(title, width, lambda row: Mark(" ".join(row[0][part]), STRONG))

    def _column(self, at: int, name: str) -> Column[Row]:
        metrics = {row[1][at].metric for row in self._matrix.rows}
        subtitle = aim((metric := metrics.pop()).name, metric.goal) if len(metrics) == 1 else "mixed metrics"
        title = name or "result"
        return Column(
            title,
            max(_CELL_WIDTH + 1, widest([title, subtitle], 18)),
            partial(self._cell, at),
            subtitle=subtitle,
        )

    def _cell(self, at: int, row: Row) -> list[Span]:
        cell = row[1][at]
        counted = f"{cell.done}/{cell.total}" if cell.total > 1 else None
        if cell.score is not None:
            shown = number(cell.score)
        else:
            shown = "" if cell.state == "missing" else counted or cell.state
        return [signed(cell.state, shown), *self.signs(*cell.entries)]

    @property
    def _current(self) -> CellView | None:
        return row[1][self._grid.column] if (row := self._grid.current) else None

    def on_table_moved(self, event: Table.Moved) -> None:
        if event.table is self._grid:
            self._runs.row = 0
            self._runs.scroll_home(animate=False, immediate=True)
            self._show_runs()

    def _show_runs(self) -> None:
        if (row := self._grid.current) is None or (cell := self._current) is None:
            return
        runs, shown = cell.runs, self._matrix
        self._runs.columns = [
            Column("", 2, lambda it: self.signs(it.entry)),
            Column("seed", 6, lambda it: str(it.seed), right=True),
            Column("status", 11, lambda it: signed(it.state)),
            Column(cell.metric.name, 10, lambda it: number(it.score), right=True),
            Column("entry", 7, lambda it: "" if it.entry is None else f"#{it.entry}", right=True),
            Column("seat", 10, lambda it: it.seat),
            Column("tries", 5, lambda it: str(it.attempts or ""), right=True),
            Column("grid point", 10, lambda it: [IS_SELECTED if it.selected else "", it.point], grows=True),
        ]
        self._runs.show(runs)
        pairs = [*zip(shown.down, row[0], strict=True), (shown.across, shown.columns[self._grid.column])]
        self._runs.border_title = text(" ".join(f"{axis}={value}" for axis, value in pairs if axis))

    def entries(self) -> Sequence[int]:
        if self._runs.has_focus:
            return [run.entry] if (run := self._runs.current) and run.entry is not None else []
        return cell.entries if (cell := self._current) else []

    def badge(self) -> int:
        return self.state.new_kinds["receipt"]
