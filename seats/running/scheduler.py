"""Which run a seat should take next."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace

from ...charter.admission.attempts import attempts_left, is_blocked
from ...charter.admission.plans import check_not_withdrawn
from ...charter.admission.runs import waiting_for
from ...charter.entries.payloads import Claim, Device, Payload, Prereg, Run
from ...charter.entries.values import Value, nearest, spell
from ...charter.plans.limits import baseline_runs, limiting_cell
from ...charter.plans.matrix import Leg, Matrix
from ...charter.plans.plan import Match, Stage
from ...charter.state.records import Looked, PlanRecord, RunRecord
from ...charter.state.selection import select, selections_due
from ...charter.state.state import State, runs_left, seconds_between
from ...ledger.entry import now
from ...ledger.errors import InputError, Refused
from ..inputs.resolve import find_value
from ..views.inbox import how_to_unblock

Only = Mapping[str, Value | Sequence[Value]]
# With nothing else to do, a seat stays to see whether a lease that ends this soon is renewed.
_WORTH_WAITING_SECONDS = 60
# This is for asking what `next` would claim.
NO_DEVICE = Device(kind="cpu", model="", host="")


class Idle(msgspec.Struct):
    """Why nothing can be claimed now, and whether that may change with no one's help."""

    reason: str = ""
    wait: bool = False


def narrow(matrix: Matrix, only: Only) -> dict[str, list[Value]]:
    axes = matrix.plan.axes | ({"family": list(matrix.plan.families)} if matrix.plan.families else {})
    match: dict[str, list[Value]] = {}
    for name, given in only.items():
        if name not in axes:
            raise InputError(f"--only: plan {matrix.plan.name} has no axis {name!r}; {nearest(name, axes)}")
        match[name] = chosen = []
        for value in [given] if isinstance(given, str | int | float) else given:
            if (place := find_value(value, axes[name])) is None:
                raise InputError(f"--only: {name} has no value {spell(value)}; {nearest(value, axes[name])}")
            chosen.append(axes[name][place])
    return match


def shuffled_place(registration: str, run: Run) -> bytes:
    """Gives the key by which a run is sorted among those of its seed. `registration` is the id of the plan's
    first entry.

    A machine's speed drifts, so a cell that always ran before another would differ from it in time alone.
    """
    words = (registration, run.stage, run.seed, *run.cell, run.point)
    return hashlib.sha256(" ".join(map(str, words)).encode()).digest()


def _by_look(stage: Stage, looked: Looked, runs: Sequence[Run]) -> list[Sequence[Run]]:
    """The runs that the next look waits for, and then the rest."""
    waiting = (seeds for seeds, has_ended in zip(looked.seeds, looked.ended, strict=True) if not has_ended)
    due = set(stage.seeds[: min(waiting, default=0)])
    return [[run for run in runs if run.seed in due], [run for run in runs if run.seed not in due]]


class Scheduler:
    """The runs of one revision that are in scope. It keeps its place, so a long plan costs O(1) a claim."""

    def __init__(self, matrix: Matrix, stage: str | None, only: Only, seat: str = "") -> None:
        self.matrix, self._seat = matrix, seat
        self.stages = [matrix.stage(stage)] if stage else matrix.plan.stages
        self.match = self._narrow(only)
        self._match: Match = {**self.match}
        self._legs = [
            leg
            for leg in matrix.legs()
            if leg.stage in self.stages
            and (not leg.family or any(it.matches(self._match) for it in matrix.cells(None, leg.family)))
        ]
        # For each leg, the selection and the stops that its queue was made under, and the queue.
        self._queues: dict[str, tuple[object, deque[Run]]] = {}
        self._postponed: list[Run] = []
        self._needed: list[dict[str, int]] = []
        self.idle = Idle()
        # A seat that claims by hand may rely on getting the baseline and then the cells as they are listed.
        self.shuffles = True

    def _narrow(self, only: Only) -> dict[str, list[Value]]:
        return narrow(self.matrix, only)

    def what_next(self, state: State) -> str:
        """With no run left, what would bring more."""
        return ""

    def plan(self, state: State) -> PlanRecord:
        plan = state.plan(self.matrix.plan.name)
        check_not_withdrawn(plan)
        if len(plan.revisions) != self.matrix.revision:
            raise Refused(
                "current-revision", f"plan {plan.key} has been revised; start again to run the revision"
            )
        return plan

    def waits_for(self, plan: PlanRecord) -> str:
        """Why the first stage in scope can start in no family, or "" if it can."""
        reasons = [waiting_for(plan, self.matrix, it) for it in self._legs if it.stage == self.stages[0]]
        return reasons[0] if reasons and all(reasons) else ""

    def records(self, state: State, stage: Stage, family: str = "") -> Iterator[RunRecord]:
        """Every run in scope that is not spared, in registered order."""
        plan, matrix = self.plan(state), self.matrix
        known = {it.key: it for it in state.stage_runs(plan, stage.name) if state.is_current(plan, it.run)}
        for run in matrix.runs(stage, state.picks(plan), family):
            if matrix.cell(run.cell).matches(self._match) and not plan.spares(stage, run):
                key = state.run_key(plan, run)
                yield replace(known[key], run=run) if key in known else RunRecord(key, run)

    def remaining(self, state: State, stage: Stage, family: str = "") -> list[Run]:
        """Lists the runs in scope that have no result, in the order in which to take them.

        Interrupted runs go first, and those of a cell that has crashed go last. The rest go seed by seed,
        and each seed's are shuffled, except that a baseline goes before the runs whose time limit it sets.
        """
        plan, matrix = self.plan(state), self.matrix
        if not runs_left(plan, *matrix.legs(stage)):
            return []
        left = [it for it in self.records(state, stage, family) if not it.settled]
        spent = {
            it.key: matrix.plan.attempts - attempts_left(state, matrix, it) for it in left if it.attempts
        }
        crashing = {(it.run.cell, it.run.point) for it in left if spent.get(it.key)}
        # A revision keeps the order, so that a corrected `read` is tried on the one run that has ended.
        registration = state.signed(plan.revisions[0].index, Prereg).id
        seed_places = {seed: place for place, seed in enumerate(stage.seeds)}

        def rank(record: RunRecord) -> tuple[int, bool, int, int, bool, bytes]:
            run, cell = record.run, matrix.cell(record.run.cell)
            # A look waits for every cell, so putting one off would only make the others run on.
            setbacks = (
                (False, 0)
                if stage.sequential
                else ((run.cell, run.point) in crashing, spent.get(record.key, 0))
            )
            return (
                self._urgency(record),
                *setbacks,
                seed_places[run.seed],
                limiting_cell(matrix, run) is not None if self.shuffles else matrix.baseline(cell) != cell,
                shuffled_place(registration, run) if self.shuffles else b"",
            )

        return [it.run for it in sorted(left, key=rank)]

    def _urgency(self, record: RunRecord) -> int:
        """An interrupted run goes first, unless its checkpoint is with another seat: then it goes last."""
        last = record.attempts[-1] if record.attempts else None
        if last is None or (last.end and last.cause != "stop"):
            return 1
        return 0 if last.seat == self._seat or (last.end and not last.left) else 2

    def covers(self, run: Run) -> bool:
        return any(it.name == run.stage for it in self.stages) and self.matrix.cell(run.cell).matches(
            self._match
        )

    def count_left(self, state: State) -> tuple[int, int]:
        """The runs in scope that have no result, and how many of them are blocked."""
        blocked = sum(self.covers(it.run) for it in state.blocked(self.matrix.plan.name))
        return sum(len(self.remaining(state, it)) for it in self.stages), blocked

    def newly_left(self, state: State) -> int | None:
        """The runs in scope that are still to end, if sequential stages need others than when last asked."""
        plan = state.plan(self.matrix.plan.name)
        before, self._needed = self._needed, [looked.needed for looked in plan.looked.values()]
        if (
            before == self._needed
            or plan.withdrawn is not None
            or len(plan.revisions) != self.matrix.revision
        ):
            return None
        left, blocked = self.count_left(state)
        running = (lease.run for lease in state.leases(plan.key) if self.covers(lease.run))
        return left - blocked + sum(plan.spares(self.matrix.stage(run.stage), run) for run in running)

    def spared(self, state: State) -> int:
        """How many runs of the stages in scope no comparison needs."""
        total = state.plan(self.matrix.plan.name).total
        return sum(self.matrix.total(stage) - total[stage.name] for stage in self.stages if stage.sequential)

    def how_to_unblock(self, state: State) -> str:
        return how_to_unblock(state, self.matrix.plan.name, self.covers)

    def one_per_cell(self) -> list[Run]:
        stage = self.stages[0]
        return [
            self.matrix.run(stage, cell, 0, stage.seeds[0])
            for cell in self.matrix.cells()
            if cell.matches(self._match)
        ]

    def postpone(self, run: Run) -> None:
        """Others go first after a crash, so a broken machine shows before a run has used its attempts."""
        self._postponed = [*(other for other in self._postponed if other != run), run]

    @cached_property
    def gpu_counts(self) -> list[int]:
        return self.matrix.gpu_counts(self._match)

    def gpus_next(self, state: State, may_take: Callable[[RunRecord, bool], bool]) -> int:
        """How many GPUs the next run takes. Smaller ones wait behind it, or it might never have its turn."""
        due = self.next(state, NO_DEVICE, may_take) if self.gpu_counts[1:] else None
        return self.matrix.cell(due.run.cell).gpus if isinstance(due, Claim) else self.gpu_counts[0]

    def next(
        self, state: State, device: Device, may_take: Callable[[RunRecord, bool], bool]
    ) -> Payload | None:
        """A claim, or the selection that has to come first. If None, see `idle`.

        `may_take` is asked about each candidate, and told whether it is free or its lease has run out.
        """
        plan = self.plan(state)
        if due := selections_due(state, plan):
            return select(state, plan, due[0].family)
        self.idle, idle = Idle(), list[Idle]()
        for leg in (it for it in self._legs if runs_left(plan, it)):
            reason = waiting_for(plan, self.matrix, leg)
            found = Idle(reason) if reason else self._next_in(state, plan, leg, device, may_take)
            if isinstance(found, Claim):
                return found
            idle.append(found)
        self.idle = max(idle, key=lambda it: (it.wait, bool(it.reason)), default=Idle())
        return None

    def _next_in(
        self,
        state: State,
        plan: PlanRecord,
        leg: Leg,
        device: Device,
        may_take: Callable[[RunRecord, bool], bool],
    ) -> Claim | Idle:
        time, held, waits = now(), [], False
        for record in self._candidates(state, plan, leg):
            run, live = record.run, record.live
            baselines = [
                it
                for it in baseline_runs(state, plan, run)
                if not it.settled and (it.live or self.matrix.cell(it.run.cell).matches(self._match))
            ]
            if baselines:
                # One that is blocked will not end by itself.
                waits |= not any(is_blocked(state, self.matrix, it) for it in baselines)
            elif attempts_left(state, self.matrix, record) and may_take(
                record, live is None or state.lapsed(live, time)
            ):
                return Claim(
                    run=run, attempt=len(record.attempts) + 1, device=device, supersedes=live is not None
                )
            elif live:
                held.append(live)
        is_awaited = any(leg in self.matrix.before(it) for it in self._legs)
        if held or waits:
            lease = state.charter.lease_minutes * 60
            soon = any(lease - seconds_between(it.renewed, time) < _WORTH_WAITING_SECONDS for it in held)
            seats = ", ".join(sorted({it.seat for it in held})) or "another seat"
            is_whole = self._match.keys() <= ({"family"} if leg.family else set())
            return Idle(
                f"what is left of stage {leg.name} is held by, or waits for, {seats}",
                soon or waits or (is_awaited and is_whole),
            )
        return Idle(f"later stages wait for the rest of stage {leg.name}" if is_awaited else "")

    def _candidates(self, state: State, plan: PlanRecord, leg: Leg) -> Iterator[RunRecord]:
        looked = plan.looked.get(leg.stage.name)
        selection = plan.selections.get(leg.family), looked and looked.needed
        made_under, queue = self._queues.get(leg.name, (None, deque()))
        while queue and state.run(plan, queue[0]).settled:
            queue.popleft()
        # If all in it are over, a finding may have reopened a run that it had passed.
        if made_under != selection or all(self._is_over(state, plan, run) for run in queue):
            queue = deque(self.remaining(state, leg.stage, leg.family))
            self._queues[leg.name] = selection, queue
        late = [run for run in self._postponed if run in queue]
        suspects = {(run.cell, run.point) for run in late}
        for part in _by_look(leg.stage, looked, queue) if late and looked else [queue]:
            for runs in (
                (run for run in part if (run.cell, run.point) not in suspects),
                (run for run in part if (run.cell, run.point) in suspects and run not in late),
                (run for run in late if run in part),
            ):
                for run in runs:
                    if not (record := state.run(plan, run)).settled:
                        yield replace(record, run=run)

    def _is_over(self, state: State, plan: PlanRecord, run: Run) -> bool:
        record = state.run(plan, run)
        return record.settled or is_blocked(state, self.matrix, record)
