"""Which run of a search a seat should take next, or which settings it should propose."""

from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec.structs import replace

from ...charter.admission.searches import why_closed
from ...charter.entries.payloads import Candidate, Device, Payload, Run
from ...charter.entries.values import Value
from ...charter.plans.matrix import Leg, Matrix
from ...charter.plans.plan import Stage
from ...charter.search.matrix import AXIS, RACE, SearchMatrix
from ...charter.search.records import START, candidate_name
from ...charter.state.records import PlanRecord, RunRecord
from ...charter.state.state import State
from ...engine.sandbox import obstacle
from ...ledger.errors import InputError, Unavailable
from ..study.candidate_code import packed_code
from ..study.study import Study
from ..views.space import USED_UP, is_used_up
from .allowing import NO_SANDBOX, allowed
from .sampler import Sampler
from .scheduler import Idle, Only, Scheduler

# With so many scored and waiting for the champion's runs, more settings would only be picked blindly.
_MOST_UNDECIDED = 4


def scheduler_for(study: Study, matrix: Matrix, stage: str | None, only: Only, seat: str = "") -> Scheduler:
    if isinstance(matrix, SearchMatrix):
        return RaceScheduler(study, matrix, stage, only, seat)
    return Scheduler(matrix, stage, only, seat)


class RaceScheduler(Scheduler):
    """If `only` names candidates, it also runs the champion while they are pending, since they need that."""

    def __init__(self, study: Study, matrix: SearchMatrix, stage: str | None, only: Only, seat: str) -> None:
        super().__init__(matrix, stage, only, seat)
        self._study, self._search = study, matrix
        self._own = [int(str(it)[1:]) if it != "start" else START for it in self.match.get(AXIS, [])]
        self._unreadable = ""

    def _narrow(self, only: Only) -> dict[str, list[Value]]:
        if stray := only.keys() - {AXIS}:
            raise InputError(
                f"--only: a search has no axis {min(stray)!r}; name a candidate, as in {AXIS}=12"
            )
        names: list[Value] = []
        for given in only.values():
            for value in [given] if isinstance(given, str | int | float) else given:
                text = str(value).removeprefix("#")
                if not (text == "start" or (text.isascii() and text.isdigit() and len(text) < 16)):
                    raise InputError(
                        f"--only: {value!r} names no candidate; give the index of its entry, or start"
                    )
                names.append(text if text == "start" else candidate_name(int(text)))
        return {AXIS: names} if names else {}

    def records(self, state: State, stage: Stage, family: str = "") -> Iterator[RunRecord]:
        """List the open runs. The champion's and a close call's come before a new candidate's first."""
        plan = self.plan(state)
        race = state.race(plan.key)
        own = {state.candidate(plan.key, it).index for it in self._own}
        if stage.name == RACE:
            own |= {race.champion} if own.intersection(race.pending) else set()
            draws = sorted(
                race.draws,
                key=lambda it: (
                    it.candidate in race.pending and not state.candidate(plan.key, it.candidate).runs
                ),
            )
            runs = [self._search.run_of(RACE, it.candidate, it.seed) for it in draws]
        else:
            runs = [
                self._search.run_of(stage.name, it, seed)
                for seed in race.seeds
                for it in (race.champion, START)
            ]
        for run in runs:
            if (not own or run.cell[0] in own) and not (record := state.run(plan, run)).settled:
                yield replace(record, run=run)

    def remaining(self, state: State, stage: Stage, family: str = "") -> list[Run]:
        return [it.run for it in self.records(state, stage)]

    def count_left(self, state: State) -> tuple[int, int]:
        left, blocked = super().count_left(state)
        if self._samples(state):
            race = state.race(self.matrix.plan.name)
            left += self._search.search.runs - race.spent - sum(not it.has_begun for it in race.draws)
        return left, blocked

    def what_next(self, state: State) -> str:
        if self._own or state.race(self.matrix.plan.name).ended is not None:
            return ""
        if is_used_up(state, self.matrix.plan.name):
            return f"{USED_UP}; `seat conclude` ends the search"
        return "no candidate is waiting: `seat propose` adds one, and `seat conclude` ends the search"

    def one_per_cell(self) -> list[Run]:
        return [self._search.run_of(RACE, START, 0)]

    def next(
        self, state: State, device: Device, may_take: Callable[[RunRecord, bool], bool]
    ) -> Payload | None:
        self._unreadable = ""
        if due := super().next(state, device, may_take):
            return due
        race = state.race(self.matrix.plan.name)
        if self._unreadable:
            self.idle = Idle(self._unreadable)
        elif self._samples(state) and not state.blocked(race.key):
            if len(race.pending) - len(race.draws) < _MOST_UNDECIDED and (said := self._sampler.next(state)):
                return said
            if not race.draws:
                self.idle = Idle(f"{USED_UP}; `seat conclude` ends the search")
        elif set(self._own).intersection(race.pending) and (held := state.leases(race.key)):
            self.idle = Idle(f"its decision waits for a run that {held[0].attempt.seat} holds", wait=True)
        return None

    def _candidates(self, state: State, plan: PlanRecord, leg: Leg) -> Iterator[RunRecord]:
        for record in sorted(
            self.records(state, leg.stage), key=lambda it: (it.run in self._postponed, self._urgency(it))
        ):
            try:
                packed_code(self._study, state, record.run.cell[0])
            except Unavailable as error:
                self._unreadable = str(error)
            else:
                if self._may_run(state, record.run.cell[0]):
                    yield record

    def _may_run(self, state: State, index: int) -> bool:
        """With no sandbox, another seat's code would have all that this user has."""
        entry = state.signed(index, Candidate) if index != START else None
        # A sampler's proposal has the champion's code, whoever wrote that.
        is_foreign = entry and entry.payload.files and (entry.seat != self._seat or entry.payload.sampled)
        if is_foreign and self._no_sandbox:
            self._unreadable = (
                f"{self._no_sandbox}, so candidate #{index} could reach all that you can. "
                f"Read it with `seat show`, and add --allow {NO_SANDBOX} to run other seats' code"
            )
        return not (is_foreign and self._no_sandbox)

    @cached_property
    def _no_sandbox(self) -> str:
        return "" if NO_SANDBOX in allowed() else obstacle()

    def _samples(self, state: State) -> bool:
        search = self._search.search
        is_open = not why_closed(state.race(self.matrix.plan.name), search.runs)
        may_sample = bool(search.space) and is_open and not self._own and self.stages[0].name == RACE
        return may_sample and not is_used_up(state, self.matrix.plan.name)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self._search)
