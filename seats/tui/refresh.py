"""Keeps the screen current: it reads the ledger, audits what is new, and runs the watcher's rounds."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from textual.dom import DOMNode

from ...charter.audit import Audit
from ...ledger.errors import IntegrityError, SeatError
from ..seat import Seat
from ..seat.screen_views import ScreenViews
from ..views.overview import StudyOverview, look_at
from .state import Activity, ScreenState
from .workers import Background, calls

# Ages such as "3 min ago" are written again this often, even if nothing has happened.
_REDRAW_SECONDS = 15.0
# After the watcher's process has failed, so that a fault which repeats does not spin.
_BACK_OFF_SECONDS = 60.0


class CoalescedTask:
    """A Textual worker that may be started at any rate. It runs once more if it was started while it ran.

    One that `rests` first waits as long as it last took, so that a busy study does not cost a whole core.
    """

    def __init__(
        self,
        node: DOMNode,
        job: Callable[[], Awaitable[None]],
        failed: Callable[[SeatError], None],
        *,
        rests: bool = False,
    ) -> None:
        self._node, self._job, self._failed, self._rests = node, job, failed, rests
        self._wanted = self.busy = False

    def start(self) -> None:
        self._wanted = True
        if not self.busy:
            self.busy = True
            self._node.run_worker(self._run, description="refresh")  # type: ignore[arg-type]

    async def _run(self) -> None:
        try:
            while self._wanted:
                self._wanted, began = False, time.monotonic()
                try:
                    await self._job()
                except SeatError as error:
                    self._failed(error)
                if self._rests and self._wanted:
                    await asyncio.sleep(time.monotonic() - began)
        finally:
            self.busy = False


class Display(Protocol):
    """Whatever shows the state."""

    async def begin(self, state: ScreenState) -> None: ...

    def show_state(self) -> None: ...

    def show_activity(self) -> None: ...

    def forget(self) -> None:
        """After damage or a repair, an index may stand for another entry."""

    def warn(self, message: str) -> None: ...


class Refresher:
    def __init__(self, node: DOMNode, display: Display, background: Background) -> None:
        self._node, self._display, self._background = node, display, background
        self.activity = Activity()
        # None until the ledger has been read.
        self.state: ScreenState | None = None
        self._drawn = self._not_before = 0.0
        self._round_wanted = False
        self._reading = CoalescedTask(node, self._read, partial(self._failed, "reading"))
        self._auditing = CoalescedTask(node, self._audit, partial(self._failed, "auditing"), rests=True)
        self._watching = CoalescedTask(node, self._watch, self._watcher_failed)

    def poll(self) -> None:
        self._reading.start()
        if self.state and not self._watching.busy:
            self._watching.start()
        while self._background.listener.notices:
            self._display.warn(self._background.listener.notices.pop(0))

    def round_now(self) -> None:
        self._round_wanted = not self.activity.in_round
        self._watching.start()

    async def _read(self) -> None:
        seen = await self._background.overviews.call(Seat.overview)
        self.activity.faults.pop("reading", None)
        if self.state is None:
            await self._begin(seen)
        elif (before := self.state.overview) != seen:
            if before.damage != seen.damage or before.status.size > seen.status.size:
                self._display.forget()
            if before.damage and not seen.damage:
                # What the last round said of the damage should not stand until the next is due.
                self.round_now()
            self._show(seen, self.state.audit)
            # A running cell's progress changes the overview, and nothing that is audited.
            if (before.status.root, before.damage) != (seen.status.root, seen.damage):
                self._auditing.start()
        elif time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self._show(seen, self.state.audit)
            if "auditing" in self.activity.faults:
                self._auditing.start()
        self._display.show_activity()

    async def _begin(self, seen: StudyOverview) -> None:
        last_look = await self._background.reads.call(ScreenViews.last_look, seen)
        self.state = ScreenState(seen, last_look or look_at(seen, None), last_look is None)
        self.state.update(seen, None)
        self._drawn = time.monotonic()
        await self._display.begin(self.state)
        # Other processes start only once there is something to look at.
        self._node.call_after_refresh(self._auditing.start)
        self._node.call_after_refresh(self._watching.start)

    async def _audit(self) -> None:
        assert self.state
        audit = (
            None if self.state.overview.damage else await self._background.audits.call(Seat.audit, pull=False)
        )
        self.activity.faults.pop("auditing", None)
        self._show(self.state.overview, audit)

    async def _watch(self) -> None:
        activity, rounds = self.activity, self._background.rounds
        if not self._round_wanted:
            if activity.ended or time.monotonic() < self._not_before:
                return
            activity.seconds_to_round = await rounds.call(calls.seconds_to_round)
            self._display.show_activity()
            if activity.seconds_to_round:
                return
        activity.in_round, self._round_wanted = True, False
        self._display.show_activity()
        try:
            outcome = await rounds.call(calls.do_round)
            activity.seconds_to_round = await rounds.call(calls.seconds_to_round)
        finally:
            activity.in_round = False
        activity.ended = outcome.closed
        if outcome.integrity or outcome.fault:
            activity.faults["round"] = (outcome.integrity or outcome.fault, bool(outcome.integrity))
        else:
            activity.faults.pop("round", None)
            activity.last_round = outcome.time
        if outcome.filed:
            self._display.warn(f"The round filed {', '.join(f'#{index}' for index in outcome.filed[:10])}.")
        self._reading.start()
        # An artifact may have been altered, which moves no head.
        self._auditing.start()

    def _watcher_failed(self, error: SeatError) -> None:
        self._not_before, self.activity.seconds_to_round = time.monotonic() + _BACK_OFF_SECONDS, None
        self._failed("round", error)

    def _failed(self, what: str, error: SeatError) -> None:
        self.activity.faults[what] = (str(error), isinstance(error, IntegrityError))
        if self.state and what == "auditing":
            self._show(self.state.overview, None)
        self._display.show_activity()

    def _show(self, seen: StudyOverview, audit: Audit | None) -> None:
        assert self.state
        self.state.update(seen, audit)
        self._drawn = time.monotonic()
        self._display.show_state()
