"""A search: its candidates in order around the champion's line, and the diff of the one under the cursor."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, HorizontalGroup, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from ....charter.audit.problem import count
from ....charter.search.records import candidate_name
from ....templates.numbers import number
from ...seat.screen_views import ScreenViews
from ...views.race import CandidateRow, RaceView
from ..refresh import CoalescedTask
from ..widgets.marks import BAD, FAINT, GOOD, NEW, SIGNS, STRONG, Mark, Span, signed, stacked, text
from ..widgets.picker import Picker
from ..widgets.plot import Dots, Plot
from ..widgets.table import Column, Table, widest
from .base import Pane, set_title

_MOST_DIFF_LINES = 200


class SearchPane(Pane):
    TITLE = "Search"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "pick('search')", "Plan", tooltip="Pick a search"),
        Binding(
            "l", "lineage", "Lineage", tooltip="List only the steps that led to the champion, or all again"
        ),
    ]

    _view: RaceView | None = None
    _picked, _only_lineage = "", False
    # What the view and the diff were read for.
    _asked: object = None
    _diff_of: object = None

    def compose(self) -> ComposeResult:
        self._summary, self._plot, self._diff = Static(id="search-summary"), Plot(id="search-plot"), Static()
        self._rows = Table[CandidateRow](id="candidates")
        self._step = VerticalScroll(self._diff, id="step", classes="panel")
        self._loading = CoalescedTask(self, self._load, self.complain, rests=True)
        self._reading = CoalescedTask(self, self._read_diff, self.complain)
        yield HorizontalGroup(Picker("search"), classes="tools")
        yield self._summary
        yield Container(self._plot.add_class("panel"), self._step, id="course")
        yield self._rows

    @property
    def _names(self) -> list[str]:
        return [it.name for it in self.state.overview.status.plans if it.is_search]

    @property
    def _plan(self) -> str:
        return self._picked if self._picked in (names := self._names) else names[-1] if names else ""

    @property
    def is_offered(self) -> bool:
        return bool(self._names)

    def picked(self, what: str, value: str) -> None:
        self._picked = value

    def forget(self) -> None:
        self._asked = self._diff_of = None

    def show(self) -> None:
        plan = self._plan
        self.picker("search").offer(self._names, plan)
        if plan and (asked := (plan, self.state.overview.stamps[plan])) != self._asked:
            self._asked = asked
            self._loading.start()
        self._rows.refresh()

    async def _load(self) -> None:
        if plan := self._plan:
            view = await self.background.queries.call(ScreenViews.race, plan)
            if plan == self._plan:
                self._view = view
                self._fill(view)

    def action_lineage(self) -> None:
        self._only_lineage = not self._only_lineage
        if self._view:
            self._fill(self._view)

    def _fill(self, view: RaceView) -> None:
        self._summary.update(stacked(*_summary(view)))
        rows = [it for it in reversed(view.rows) if it.in_lineage or not self._only_lineage]
        self._rows.columns = [
            Column("", 2, lambda it: self.signs(it.index)),
            Column(
                "entry", widest(["entry", *(f"#{it.index}" for it in rows[:1])], 8), lambda it: f"#{it.index}"
            ),
            Column("seat", widest(["seat", *(it.seat for it in view.seats)], 10), lambda it: it.seat),
            Column("outcome", 10, lambda it: signed(it.outcome)),
            Column("selected", 8, lambda it: number(it.score), right=True),
            Column("idea", 20, lambda it: it.idea, grows=True),
        ]
        self._rows.empty = (
            "No candidate has been promoted." if self._only_lineage else "Nothing has been proposed."
        )
        self._rows.show(rows, lambda it: it.index)
        set_title(self._rows, "From the start to the champion" if self._only_lineage else "Every candidate")
        placed = sorted(
            (it for it in view.rows if it.height is not None), key=lambda it: it.outcome == "promoted"
        )
        marks = [SIGNS[it.outcome] for it in placed]
        noise = view.status.noise or 0.0
        band = [[(x, y + side * noise) for x, y in view.line] for side in (-1, 1) if noise]
        dots = Dots([it.place for it in placed], [it.height or 0.0 for it in placed], marks)
        self._plot.show("candidate", view.line, dots, beside=band)
        self._plot.border_title = text(
            f"{view.status.metric}, {view.status.better} is better · champion ± noise"
        )
        self.on_table_moved()

    def on_table_moved(self) -> None:
        row = self._rows.current
        self._plot.point_at(
            ((row.place, row.height), Mark("◉", NEW)) if row and row.height is not None else None
        )
        self._reading.start()

    async def _read_diff(self) -> None:
        if (row := self._rows.current) is None:
            self._diff_of, self._step.border_title = None, None
            self._diff.update("")
        elif (wanted := (row.index, row.why)) != self._diff_of:
            lines = (await self.background.queries.call(ScreenViews.candidate_diff, row.index)).split("\n")
            self._diff_of = wanted
            said = [text(Mark(it, STRONG)) for it in (row.why, row.settings) if it]
            self._diff.update(stacked(*said, *map(_diff_line, lines[:_MOST_DIFF_LINES])))
            self._step.border_title = text(f"#{row.index} against {candidate_name(row.parent)}")
            self._step.scroll_home(animate=False)

    def entries(self) -> Sequence[int]:
        return [row.index, *row.receipts] if (row := self._rows.current) else []


def _summary(view: RaceView) -> Iterator[Content]:
    it = view.status
    if (gain := it.confirmed) and gain.gain is not None:
        interval = " (95% interval {} to {})".format(*map(number, gain.interval)) if gain.interval else ""
        yield text(
            signed(gain.verdict),
            Mark(f" · confirmed gain {number(gain.gain)}{interval}", STRONG),
            f" {gain.scope}",
        )
    elif gain:
        yield text(signed(gain.verdict), f": {gain.reason}")
    champion = f"champion {candidate_name(it.champion.index)} {number(it.champion.score)}"
    budget = f"{it.runs_left:,} of {it.runs:,} runs left"
    yield text(f"{champion} · start {number(it.start)} · noise {number(it.noise)} · {budget}")
    spent: list[Span] = [
        f"{each.seat}: {count(each.runs, 'run')}, gain {number(each.gain, signed=True)}  "
        for each in view.seats
    ]
    yield from [text(*spent)] * bool(spent)


def _diff_line(line: str) -> Content:
    return text(Mark(line[:200].expandtabs(4), {"+": GOOD, "-": BAD, "@": FAINT}.get(line[:1], "")))
