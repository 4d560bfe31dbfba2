"""The launcher's runs, replays and rounds. They take turns in one thread, so that none slows another."""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress

from ...charter.admission import gates, samples
from ...charter.admission.searches import why_closed
from ...charter.entries.payloads import Receipt
from ...charter.plans.plan import Plan
from ...charter.search.matrix import AXIS, CONFIRM, RACE, candidate_of
from ...charter.search.records import START
from ...charter.state.records import Cadence
from ...charter.state.state import seconds_between
from ...ledger.entry import now
from ...ledger.errors import IntegrityError, SeatError
from ..running.listener import Cancelled, Listener
from ..running.replay import Replayed
from ..seat import Seat, SeatAddress
from ..study.snapshot import Reference, Snapshot
from ..views.space import is_used_up
from .team import Team

# A replay waits for at most so many runs in each slot.
_RUNS_IN_A_TURN = 8
# After so many turns in a row that fail and give no result, the night is over.
_MOST_FAILURES = 8
_RECEIPTS_TIMED = 12
# The confirmation also has a test step, and a candidate that is waiting may need several runs.
_SLOWER, _RUNS_TO_DECIDE = 1.5, 3


class _Quiet(Listener):
    """A night has too many runs for a line each, and their notices may quote a whole log."""

    def __init__(self, ending: threading.Event) -> None:
        self._ending = ending

    def is_cancelled(self) -> bool:
        return self._ending.is_set()


def split_cores(plan: Plan | None) -> tuple[list[int], list[int]]:
    """Give the cores for runs and those for agents. Both are empty, for all, unless time is being judged."""
    judged = [plan.metric.name, *plan.search.at_most] if plan and plan.search else []
    if sys.platform != "linux" or not any("second" in name or "time" in name for name in judged):
        return [], []
    cores = sorted(os.sched_getaffinity(0))
    kept = max(1, len(cores) // 8)
    return (cores[:-kept], cores[-kept:]) if cores[1:] else ([], [])


class Runs:
    def __init__(self, seat: Seat, plan: str | None, team: Team, cores: list[int]) -> None:
        self._seat, self.plan, self._team = seat, plan, team
        self.seat_name, self.listener = seat.name, seat.listener
        self._ending = threading.Event()
        self._thread = ThreadPoolExecutor(1)
        if cores and sys.platform == "linux":
            # This binds that one thread, and the processes that it starts.
            self._thread.submit(os.sched_setaffinity, 0, cores)
        self._turn: Future[None] | None = None
        self._next_turn = self._next_round = 0.0
        self._failures = 0
        self._has_replayed = False
        self._retried: set[str] = set()
        # Why runs cannot go on for now, and why they never will without a person.
        self.trouble = self.stuck = ""

    def close(self) -> None:
        """A run that is under way is interrupted, which costs it no attempt."""
        self._ending.set()
        self._thread.shutdown(cancel_futures=True)

    @property
    def is_busy(self) -> bool:
        if (turn := self._turn) and turn.done():
            self._turn = None
            turn.result()
        return self._turn is not None

    def _open(self, address: SeatAddress) -> Seat:
        return address.open(_Quiet(self._ending))

    def replay(self, auditor: SeatAddress, receipt: Reference) -> Replayed:
        def work() -> Replayed:
            with self._open(auditor) as seat:
                return seat.replay(receipt, device=self._team.device, confirm=lambda _: True)

        try:
            return self._thread.submit(work).result()
        except (CancelledError, RuntimeError):
            raise Cancelled("the launcher is stopping") from None

    def finish_replays(self, auditor: SeatAddress) -> bool:
        """Receipts that were drawn and not replayed would qualify the verdict. Say whether any began."""

        def owed(state: Snapshot) -> int:
            plan = state.plan(self.plan or "")
            return max(samples.replays_owed(state, plan), len(samples.awaiting_replay(state, plan)))

        def work(seat: Seat) -> None:
            seat.replay_sample(number, self.plan, device=self._team.device, confirm=lambda _: True)

        if not self.plan or self._has_replayed or not (number := self._seat.ask(owed)):
            return False
        self._has_replayed = True
        self._begin(auditor, work)
        return True

    def watch(self, auditor: SeatAddress) -> None:
        """Make the watcher's round if one is due. That needs no model."""
        if self.is_busy or time.monotonic() < self._next_round:
            return
        last, charter = self._seat.ask(lambda state: (state.view.get(Cadence), state.charter))
        wait = charter.cadence_minutes * 60 - seconds_between(last.time, now()) if last else 0
        self._next_round = time.monotonic() + (wait if wait > 0 else charter.cadence_minutes * 60)
        if wait <= 0:
            self._begin(auditor, lambda seat: seat.watcher().round())

    def _begin(self, address: SeatAddress, work: Callable[[Seat], object]) -> None:
        def turn() -> None:
            try:
                with suppress(Cancelled), self._open(address) as seat:
                    work(seat)
            except SeatError as error:
                self.listener.notice(str(error))

        self._turn = self._thread.submit(turn)

    def race(self) -> None:
        """Start the next runs of the search, if any are waiting."""
        if not (self.is_busy or self.stuck) and time.monotonic() >= self._next_turn:
            if self._seat.ask(self._is_due):
                self._begin(self._seat.address, self._run)
            elif self._failures:
                self._failures, self.trouble = 0, ""

    def _is_due(self, state: Snapshot) -> bool:
        plan = state.plan(self.plan or "")
        if plan.withdrawn is not None:
            return False
        if refusal := gates.held(state, plan) or gates.out_of_hours(state, self.seat_name):
            if self.trouble != refusal.reason:
                self.listener.notice(refusal.reason)
            self.trouble = refusal.reason
            return False
        self.trouble = self.trouble if self._failures else ""
        race = state.race(plan.key)
        if race.ended is not None:
            return plan.settled[CONFIRM] < plan.total[CONFIRM]
        search = state.search(plan.key).search
        may_sample = search.space and not (why_closed(race, search.runs) or is_used_up(state, plan.key))
        return bool(race.draws or may_sample)

    def _run(self, seat: Seat) -> None:
        assert self.plan
        team, size = self._team, seat.ask(self._settled)
        most = _RUNS_IN_A_TURN * (team.jobs or 1)
        try:
            self._unblock(seat)
            if not self.stuck:
                ran = seat.run(self.plan, jobs=team.jobs, device=team.device, max_cells=most)
                # Another seat may hold what is left.
                self._next_turn = 0 if ran.receipts else time.monotonic() + 2
            self._failures, self.trouble = 0, self.stuck
        except Cancelled:
            raise
        except SeatError as error:
            self._failures = 1 + self._failures * (seat.ask(self._settled) == size)
            # The later lines may quote a log, and agents are told of this.
            self.trouble = str(error).partition("\n")[0]
            self._next_turn = time.monotonic() + min(2**self._failures, 90) * team.patience / 3
            self.listener.notice(f"runs are held up: {error}")
            if self._failures >= _MOST_FAILURES or isinstance(error, IntegrityError):
                self.stuck = self.trouble

    def _settled(self, state: Snapshot) -> int:
        return sum(state.plan(self.plan or "").settled.values())

    def _unblock(self, seat: Seat) -> None:
        """A run that is out of attempts gets more, once. In the race, it is then signed as failed."""
        assert self.plan
        for blocked in seat.ask(lambda state: state.blocked(self.plan)):
            run, candidate = blocked.run, candidate_of(blocked.run)
            only = {AXIS: [str(candidate) if candidate != START else "start"]}
            if seat.show(blocked.index)["kind"] == "stop":
                self.stuck = f"a run was stopped by #{blocked.index}; `seat retry` or `seat fail` settles it"
            elif repr(run) not in self._retried:
                self._retried.add(repr(run))
                seat.retry(self.plan, "the launcher gave it more attempts", stage=run.stage, only=only)
            elif run.stage == RACE and candidate != START:
                seat.fail(self.plan, "it kept crashing", stage=RACE, only=only)
            else:
                self.stuck = f"a run keeps crashing (#{blocked.index}); `seat inbox` says what to do"

    def seconds_to_finish(self, state: Snapshot) -> float:
        """How long it may take to decide what is waiting and to confirm, by the slowest recent run."""
        plan, slowest = state.plan(self.plan or ""), 0.0
        for index in state.select(kind="receipt", seat=None, start=0, stop=state.size, last=_RECEIPTS_TIMED):
            said = state.admitted(index)
            if isinstance(said, Receipt) and said.run.plan == plan.key and said.status == "completed":
                claim = state.run(plan, said.run).attempts[said.attempt - 1].claim
                times = (state.entry(each).body.time for each in (claim, index))
                slowest = max(slowest, seconds_between(*times))
        race = state.race(plan.key)
        left = 2 * state.search(plan.key).search.confirm + _RUNS_TO_DECIDE * len(race.pending)
        return (left / (self._team.jobs or 1) + 1) * slowest * _SLOWER
