"""Waits until a seat has something to do, or until a plan is done or stuck."""

import math
import shlex
import time
from collections.abc import Callable
from typing import Literal

import msgspec

from ...charter.admission import gates, samples
from ...charter.entries.payloads import Release
from ...charter.search.records import RaceRecord
from ...charter.state.records import Case, OpenRequest, PlanRecord, RunActivity
from ...charter.state.state import State, seconds_between
from ...ledger.disk import disk_errors
from ...ledger.entry import now
from ..home.runners import Runners
from ..study.snapshot import Snapshot
from ..study.study import Study
from ..writing.writer import Writer
from .inbox import Message, Task, how_to_unblock, inbox, task
from .space import USED_UP, is_used_up
from .status import plan_status, selection_due

# A look at the ledger's last file costs next to nothing.
_LOOK_SECONDS = 0.25
# Without a new entry, only a lease that runs out or a runner that ends can change the answer.
_ASK_AGAIN_SECONDS = 2.0
_FETCH_SECONDS = 5.0
# A seat that goes on after a crash claims again within this time.
_GOING_ON_SECONDS = 10.0


class Waited(msgspec.Struct):
    outcome: Literal["tasks", "closed", "done", "stuck", "timeout"]
    why: str = ""
    tasks: list[Task] = []
    # Those that no earlier wait has given.
    notes: list[Message] = []


class Waiting:
    def __init__(self, writer: Writer, fetch: Callable[[], object], is_cancelled: Callable[[], bool]) -> None:
        self._writer, self._study = writer, writer.study
        self._fetch, self._is_cancelled = fetch, is_cancelled

    def for_work(self, timeout: float | None) -> Waited:
        study, name, outbox = self._study, self._writer.name, self._writer.outbox
        marker = f"studies/{study.own_folder.name}/woken-{name}.json"
        with disk_errors():
            told = study.home.load(marker, int)

        def ask(state: Snapshot) -> Waited | None:
            box = inbox(study, state, name, outbox)
            notes = [it for it in box.notes if (it.new if told is None else it.index > told)]
            if box.tasks or notes:
                return Waited("tasks", "", box.tasks, notes)
            return Waited("closed", "the study is closed") if state.charter.closed else None

        waited = self._until(ask, timeout)
        with disk_errors():
            study.home.save(marker, max([told or 0, *(it.index for it in waited.notes)]))
        return waited

    def for_plan(self, name: str, timeout: float | None) -> Waited:
        return self._until(
            lambda state: _standing(self._study, state, state.plan(name), self._writer.name), timeout
        )

    def _until(self, ask: Callable[[Snapshot], Waited | None], timeout: float | None) -> Waited:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        size, asked, fetched = 0, -math.inf, -math.inf
        while True:
            if time.monotonic() - fetched >= _FETCH_SECONDS:
                self._fetch()
                fetched = time.monotonic()
            before, size = size, self._study.read(lambda state: state.size)
            if size != before or time.monotonic() - asked >= _ASK_AGAIN_SECONDS:
                if waited := self._study.read(ask):
                    return waited
                asked = time.monotonic()
            if (left := deadline - time.monotonic()) <= 0 or self._is_cancelled():
                return Waited("timeout", "nothing happened in that time")
            time.sleep(min(left, _LOOK_SECONDS))


def _standing(study: Study, state: State, plan: PlanRecord, seat: str) -> Waited | None:
    if plan.withdrawn is not None:
        return Waited("done", f"plan {plan.key} was withdrawn (#{plan.withdrawn})")
    if plan.settled == plan.total:
        if samples.replays_owed(state, plan):
            return None
        return Waited("done", f"plan {plan.key} is done", _after(state, plan, seat))
    runners = Runners(study.own_folder)
    if runners.running(plan.key) or any(not state.lapsed(it.attempt, now()) for it in state.leases(plan.key)):
        return None
    ended = runners.forget_ended(plan.key)
    why = _obstacle(state, plan) or (ended and f"its runner has ended; see {ended[-1].log}")
    return Waited("stuck", f"plan {plan.key} is stuck: {why}") if why else None


def _obstacle(state: State, plan: PlanRecord) -> str:
    """Why a plan that nobody is running will not go on by itself, or "" if it may."""
    if state.charter.closed:
        return "the study is closed"
    if (refusal := gates.held(state, plan)) and refusal.rule != "approved":
        return refusal.reason
    search = state.matrix(plan).plan.search
    if search and not search.editable and _is_idle(state.race(plan.key)) and is_used_up(state, plan.key):
        return f"{USED_UP}; its author or a steward ends it with `seat conclude {shlex.quote(plan.key)}`"
    stages = plan_status(state, plan, []).legs
    is_free = selection_due(state, plan) or any(
        it.done + it.blocked < it.total and not it.waiting for it in stages
    )
    if search and (draws := state.race(plan.key).draws):
        is_free = len(state.blocked(plan.key)) < len(draws)
    if not is_free:
        return how_to_unblock(state, plan.key)
    researchers = [it.name for it in state.members() if "researcher" in it.roles and it.revoked is None]
    if state.matrix(plan).plan.mode != "reported" and all(
        gates.out_of_hours(state, it) for it in researchers
    ):
        return "every researcher has spent its device hours"
    # Every lease that is left has run out.
    if leases := state.leases(plan.key):
        return f"{leases[0].attempt.seat} has fallen silent; `seat run {shlex.quote(plan.key)}` takes over"
    latest = state.view.get(RunActivity, plan.key)
    is_old = latest and seconds_between(state.entry(latest.index).body.time, now()) > _GOING_ON_SECONDS
    if latest and is_old and isinstance(last := state.admitted(latest.index), Release):
        return f"its last attempt gave no result ({last.reason}), and nobody has gone on"
    return ""


def _is_idle(race: RaceRecord) -> bool:
    return race.ended is None and not race.draws


def _after(state: State, plan: PlanRecord, seat: str) -> list[Task]:
    tasks = [task("audit", "see whether its results can be believed", "audit", ("plan", plan.key))]
    member = state.member(seat)
    is_settled = not state.view.scan(OpenRequest) and all(it.decision for it in state.view.scan(Case))
    is_over = all(it.withdrawn is not None or it.settled == it.total for it in state.plans())
    if member and "steward" in member.roles and is_settled and is_over and not state.charter.closed:
        tasks.append(
            task("close", "nothing else is open; if no more plans are to come, close the study", "close")
        )
    return tasks
