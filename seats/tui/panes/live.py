"""Runs that are going on or are blocked, with the curve and the output of the one under the cursor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from ....charter.state.state import seconds_between
from ....ledger.entry import now
from ....templates.analysis.curves import curve
from ...seat.screen_views import ScreenViews
from ...views.live import Tail
from ...views.running import BlockedRun
from ...views.status import ClaimStatus
from ...views.text import progress_in_words
from ..refresh import CoalescedTask
from ..widgets.marks import BAD, BUSY, FAINT, Mark, Span, device_name, listed, prose, rewrite, signed, text
from ..widgets.plot import Plot, Point
from ..widgets.table import Column, Table, widest
from .base import Pane, set_title

Row = ClaimStatus | BlockedRun

_LINES, _CHARACTERS = 60, 5000
# A cell's output moves no head, so it is read on a timer.
_READ_SECONDS = 1.0


class LivePane(Pane):
    TITLE = "Live"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("x", "stop", "Stop", tooltip="Stop this run")]

    @dataclass
    class StopWanted(Message):
        claim: ClaimStatus

    _blocked: Sequence[BlockedRun] = ()
    _finished: Sequence[Sequence[Point]] = ()
    # What those two were read for.
    _blocked_at: object = None
    _finished_for: object = None

    def compose(self) -> ComposeResult:
        self._runs = Table[Row](empty="No run is going on, and none is blocked.", id="live-runs")
        self._about, self._plot, self._output = Static(id="about"), Plot(id="live-curve"), Static()
        self._log = VerticalScroll(self._output, id="output", classes="panel")
        self._reading = CoalescedTask(self, self._read, self.complain)
        self._comparing = CoalescedTask(self, self._compare, self.complain, rests=True)
        self._attempt = Container(self._plot.add_class("panel"), self._log, id="attempt")
        yield from (self._runs, self._about, self._attempt)

    def on_mount(self) -> None:
        self.set_interval(_READ_SECONDS, self._read_again)

    def _read_again(self) -> None:
        if self.display:
            self._reading.start()

    def show(self) -> None:
        # A run that has just been blocked stays in the list, and under the cursor, until its cause is read.
        if not self._runs.rows or self._blocked_at == self.state.overview.stamps or not self._any_blocked:
            self._list()
        self._reading.start()
        self._comparing.start()

    @property
    def _any_blocked(self) -> bool:
        return any(stage.blocked for plan in self.state.overview.status.plans for stage in plan.stages)

    def forget(self) -> None:
        self._blocked, self._blocked_at, self._finished_for = (), None, None

    def on_table_moved(self) -> None:
        self._finished, self._finished_for = (), None
        self._log.scroll_end(animate=False, immediate=True)
        self.show()

    def _list(self) -> None:
        claims = sorted(self.state.overview.status.claims, key=lambda it: it.index)
        rows: list[Row] = [*claims, *self._blocked]
        self._runs.columns = [
            Column("run", 30, lambda it: signed(_standing(it), it.run), grows=True),
            Column("seat", widest(["seat", *(it.seat for it in rows)], 10), lambda it: it.seat),
            Column("now", 30, _now, grows=True),
        ]
        self._runs.styles.height = max(len(rows), 1) + 2
        self._runs.show(rows, lambda it: it.index)
        set_title(self._runs, f"{len(claims):,} running, {len(self._blocked):,} blocked")
        self._about.display = self._attempt.display = bool(rows)

    async def _compare(self) -> None:
        """Whatever takes longer on a larger plan."""
        overview, queries = self.state.overview, self.background.queries
        if self._blocked_at != overview.stamps:
            self._blocked = await queries.call(ScreenViews.blocked_runs) if self._any_blocked else ()
            self._blocked_at = overview.stamps
            self._list()
        if (row := self._runs.current) and (wanted := (row.index, overview.settled)) != self._finished_for:
            curves = await queries.call(ScreenViews.finished_curves, row.index)
            if self._is_current(row):
                self._finished, self._finished_for = curves, wanted
        self._reading.start()

    def _is_current(self, row: Row) -> bool:
        return (current := self._runs.current) is not None and current.index == row.index

    async def _read(self) -> None:
        if (row := self._runs.current) is None:
            return
        it = await self.background.reads.call(ScreenViews.attempt, row.index, _LINES)
        if not self._is_current(row):
            return
        rewrite(self._about, self._describe(row, it))
        self._plot.show("step", _curve(it), beside=self._finished)
        others = f" · {len(self._finished)} finished of this cell" if self._finished else ""
        self._plot.border_title = text(Mark(f"{it.metric}: this run", BUSY), Mark(others, FAINT))
        self._log.border_title = "Output"
        missing = "Nothing yet." if it.output is not None else f"It is with {it.seat}, on {it.device.host}."
        said = (it.output or "").rstrip()[-_CHARACTERS:]
        if self._log.is_vertical_scroll_end:
            self._log.scroll_end(animate=False)
        rewrite(self._output, prose(said) if said else text(Mark(missing, FAINT)))

    def _describe(self, row: Row, it: Tail) -> Content:
        device = (
            f"{device_name(it.device)} ({it.device.model})" if it.device.model else device_name(it.device)
        )
        if isinstance(row, BlockedRun):
            return listed(it.run, f"blocked after attempt {it.attempt} on {device}", Mark(row.cause, BAD))
        lease = self.state.overview.status.charter.lease_minutes * 60
        left = (lease - seconds_between(row.renewed, now())) / 60
        holds = Mark("its lease has lapsed", BAD) if row.lapsed else f"lease {max(left, 0):.0f} min left"
        return listed(it.run, f"attempt {it.attempt} on {device}", holds, _now(row))

    def entries(self) -> Sequence[int]:
        row = self._runs.current
        return [] if row is None else [row.ended, row.index] if isinstance(row, BlockedRun) else [row.index]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "stop" or self.state.overview.may_write

    def action_stop(self) -> None:
        if isinstance(row := self._runs.current, ClaimStatus):
            self.post_message(self.StopWanted(row))
        else:
            self.notify("Put the cursor on a run that is going on.")


def _standing(row: Row) -> str:
    return "blocked" if isinstance(row, BlockedRun) else "running"


def _now(row: Row) -> Span:
    if isinstance(row, BlockedRun):
        return Mark(row.cause, BAD)
    return progress_in_words(row.metric, row.progress) or Mark("no number yet", FAINT)


def _curve(it: Tail) -> list[Point]:
    """It ends at the latest step. Of a run on another machine, that point is all that is known."""
    points = [*it.curve]
    if it.progress and it.progress.score is not None and not (points and points[-1][0] >= it.progress.step):
        points.append((it.progress.step, it.progress.score))
    return curve([x for x, _ in points], [y for _, y in points])
