"""Questions about a study, answered from a read-only view of its entries and records."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Protocol, TypeVar

from ...ledger.entry import Entry
from .. import InputError
from ..entries.payloads import Candidate, Charter, Payload, Prereg, Run, Selection, Signed
from ..entries.rules import VERSIONS, Rules
from ..entries.values import nearest
from ..entries.versions import decoder
from ..plans.matrix import Leg, Matrix, Picks
from ..search.matrix import SearchMatrix, candidate_of, matrix_of
from ..search.records import START, CandidateRecord, RaceRecord, candidate_key
from .records import (
    Attempt,
    Blocked,
    Founding,
    Lease,
    Member,
    PlanRecord,
    Record,
    Refusal,
    RunActivity,
    RunRecord,
    Touch,
    ordinal,
)

R = TypeVar("R", bound=Record)
P = TypeVar("P", bound=Payload)

_CLOCKS_APART_SECONDS = 900


class View(Protocol):
    @property
    def size(self) -> int: ...

    def get(self, table: type[R], key: str = "") -> R | None: ...

    def scan(self, table: type[R], prefix: str = "") -> list[R]: ...

    def entries(self, indices: Iterable[int]) -> Iterator[Entry]:
        """Yields the entries at these indices, in ledger order."""

    def locate(self, entry_id: str) -> int | None: ...


def decode(entry: Entry) -> Payload:
    """Raises KeyError for an unknown kind and ValueError for a payload that is not of its kind."""
    payload: Payload = decoder(entry.body.kind).decode(entry.body.payload)
    return payload


def as_signed(entry: Entry, payload: P) -> Signed[P]:
    return Signed(entry.body.index, entry.id, entry.body.seat, entry.body.time, payload)


def seconds_between(earlier: str, later: str) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def leg_prefix(plan: str, since: int, leg: str) -> str:
    return f"{plan}/{since}/{leg}/"


class State:
    def __init__(self, view: View) -> None:
        self.view = view
        # By entry index, so whoever rewinds the view makes a new State.
        self._matrices: dict[int, Matrix] = {}
        self._picks: dict[tuple[int, ...], Picks] = {}

    def entry(self, index: int) -> Entry:
        (entry,) = self.view.entries([index])
        return entry

    def admitted(self, index: int) -> Payload | None:
        """Returns an entry's payload, or None if the entry broke a rule."""
        return None if self.view.get(Refusal, ordinal(index)) else decode(self.entry(index))

    def signed(self, index: int, kind: type[P]) -> Signed[P]:
        return self.all_signed([index], kind)[index]

    def all_signed(self, indices: Iterable[int], kind: type[P]) -> dict[int, Signed[P]]:
        """Admitted entries, known to be of this kind."""
        found = {}
        for entry in self.view.entries(indices):
            payload = decode(entry)
            assert isinstance(payload, kind)
            found[entry.body.index] = as_signed(entry, payload)
        return found

    @property
    def founding(self) -> Founding:
        founding = self.view.get(Founding)
        assert founding, "a study is not opened without its charter"
        return founding

    @property
    def charter(self) -> Charter:
        return self.founding.charters[-1][1]

    def charter_at(self, index: int) -> Charter:
        return next(charter for since, charter in reversed(self.founding.charters) if since <= index)

    @property
    def rules(self) -> Rules:
        return VERSIONS[self.charter.rules]

    def rules_at(self, index: int) -> Rules:
        return VERSIONS[self.charter_at(index).rules]

    def rules_of(self, matrix: Matrix) -> Rules:
        """The rules that were in force when this revision of a plan was registered, or that it would get."""
        if (plan := self.view.get(PlanRecord, matrix.plan.name)) is None:
            return self.rules
        return self.rules_at(plan.revisions[matrix.revision - 1].index)

    def lapsed(self, attempt: Attempt, time: str, index: int | None = None) -> bool:
        return self.lease_lapsed(attempt.seat, attempt.renewed, time, index)

    def lease_lapsed(self, seat: str, renewed: str, time: str, index: int | None = None) -> bool:
        """Whether an entry signed at this time, and at this index or else next, may take a lease over.

        A lease dated far ahead has lapsed too, or it could last for ever.
        """
        index = self.view.size if index is None else index
        holder = self.member(seat)
        if holder and holder.revoked is not None and holder.revoked < index:
            return True
        ahead, lease = seconds_between(time, renewed), self.charter_at(index).lease_minutes * 60
        return -ahead > lease or ahead > max(lease, _CLOCKS_APART_SECONDS)

    def leases(self, plan: str | None = None) -> list[Lease]:
        """Live claims on runs that still count."""
        return [
            lease for lease in self.view.scan(Lease, f"{plan}/" if plan else "") if self._is_wanted(lease.run)
        ]

    def blocked(self, plan: str | None = None) -> list[Blocked]:
        """Runs that still count, and have no attempt left."""
        return [
            blocked
            for blocked in self.view.scan(Blocked, f"{plan}/" if plan else "")
            if self._is_wanted(blocked.run) and not self._is_spared(blocked.run)
        ]

    def _is_spared(self, run: Run) -> bool:
        plan = self.plan(run.plan)
        return bool(plan.looked) and plan.spares(self.matrix(plan).stage(run.stage), run)

    def _is_wanted(self, run: Run) -> bool:
        plan = self.plan(run.plan)
        return plan.withdrawn is None and self.is_current(plan, run)

    def member(self, name: str) -> Member | None:
        return self.view.get(Member, name.lower())

    def members(self) -> list[Member]:
        return sorted(self.view.scan(Member), key=lambda member: member.admitted)

    def plans(self) -> list[PlanRecord]:
        return sorted(self.view.scan(PlanRecord), key=lambda plan: plan.revisions[0].index)

    def plan(self, name: str) -> PlanRecord:
        if plan := self.view.get(PlanRecord, name):
            return plan
        raise InputError(f"no plan is named {name!r}; {nearest(name, (plan.key for plan in self.plans()))}")

    def stamp(self, plan: str) -> str:
        """Changes with each entry that could change the plan's results, or what its checks find."""
        latest = self.view.get(RunActivity, plan), self.view.get(Touch, plan), self.view.get(Touch, "")
        return " ".join(str(record and record.index) for record in latest)

    def has_begun(self, plan: str) -> bool:
        """Whether any run of any revision has a claim, an unseal or a receipt."""
        return self.view.get(RunActivity, plan) is not None

    def is_draft(self, plan: str) -> bool:
        """Whether a plan has had no claim, candidate or result yet. A smoke is none of those."""
        race = self.view.get(RaceRecord, plan)
        return not (self.has_begun(plan) or (race and race.proposed))

    def matrix(self, plan: PlanRecord, revision: int | None = None) -> Matrix:
        revision = revision or len(plan.revisions)
        index = plan.revisions[revision - 1].index
        if index not in self._matrices:
            if len(self._matrices) >= 16:
                del self._matrices[next(iter(self._matrices))]
            self._matrices[index] = matrix_of(self.signed(index, Prereg).payload, revision)
        return self._matrices[index]

    def matrix_for(self, run: Run) -> Matrix:
        """The run's revision. In a search, it knows the settings and files of the run's candidate."""
        matrix = self.matrix(self.plan(run.plan), run.revision)
        if isinstance(matrix, SearchMatrix) and (index := candidate_of(run)) != START:
            return SearchMatrix(matrix.prereg, run.revision, {index: self.signed(index, Candidate).payload})
        return matrix

    def search(self, name: str) -> SearchMatrix:
        if isinstance(matrix := self.matrix(self.plan(name)), SearchMatrix):
            return matrix
        raise InputError(f"plan {name} is no search; `seat new search` prints one to register")

    def race(self, search: str) -> RaceRecord:
        race = self.view.get(RaceRecord, search)
        assert race, "registering a search opens its race"
        return race

    def candidate(self, search: str, index: int) -> CandidateRecord:
        if found := self.view.get(CandidateRecord, candidate_key(search, index)):
            return found
        raise InputError(f"entry #{index} is no candidate of search {search}")

    def picks(self, plan: PlanRecord) -> Picks:
        """What the selections in force chose."""
        if (made := tuple(plan.selections.values())) not in self._picks:
            signed = self.all_signed(made, Selection).values()
            self._picks[made] = picks_of(self.matrix(plan), *(selection.payload for selection in signed))
        return self._picks[made]

    def leg_name(self, plan: PlanRecord, run: Run) -> str:
        is_whole = run.stage in plan.revisions[run.revision - 1].since
        return run.stage if is_whole else self.matrix(plan, run.revision).leg_of(run).name

    def run_key(self, plan: PlanRecord, run: Run) -> str:
        """The same in every revision that carries the run's leg over."""
        leg = self.leg_name(plan, run)
        prefix = leg_prefix(run.plan, plan.revisions[run.revision - 1].since[leg], leg)
        return f"{prefix}{'.'.join(map(str, run.cell))}/{run.point}/{run.seed}"

    def run(self, plan: PlanRecord, run: Run) -> RunRecord:
        key = self.run_key(plan, run)
        return self.view.get(RunRecord, key) or RunRecord(key, run)

    def leg_runs(self, plan: PlanRecord, leg: str) -> list[RunRecord]:
        """Returns the records of a leg's runs under the current revision. An untouched run has no record."""
        return self.view.scan(RunRecord, leg_prefix(plan.key, plan.revisions[-1].since[leg], leg))

    def stage_runs(self, plan: PlanRecord, stage: str) -> list[RunRecord]:
        matrix = self.matrix(plan)
        return [
            record for leg in matrix.legs(matrix.stage(stage)) for record in self.leg_runs(plan, leg.name)
        ]

    def is_current(self, plan: PlanRecord, run: Run) -> bool:
        """A run stops being current once a revision restarts its leg, or the selection drops its point."""
        leg = self.leg_name(plan, run)
        if plan.revisions[run.revision - 1].since[leg] != plan.revisions[-1].since[leg]:
            return False
        return is_picked(self.matrix(plan), run, self.picks(plan))


def picks_of(matrix: Matrix, *selections: Selection) -> Picks:
    return {
        cell.position: point
        for selection in selections
        for cell, point in zip(
            matrix.cells(matrix.selecting, selection.family), selection.points, strict=True
        )
    }


def is_picked(matrix: Matrix, run: Run, picks: Picks) -> bool:
    stage, cell = matrix.stage(run.stage), matrix.cell(run.cell)
    return not matrix.is_undecided(stage, cell, picks) and run.point in matrix.points(stage, cell, picks)


def runs_left(plan: PlanRecord, *legs: Leg) -> int:
    return sum(plan.total[leg.name] - plan.settled[leg.name] for leg in legs)
