"""Where a study stands. It comes from stored counts, so it is quick at any size."""

import msgspec

from ...charter.admission import gates
from ...charter.entries.payloads import Charter, Device, Progress, Role
from ...charter.entries.values import Values
from ...charter.plans.plan import Mode
from ...charter.results.overview import witnessed
from ...charter.results.tries import footings, other_tries
from ...charter.state.execution import LegStatus, execution
from ...charter.state.records import Cadence, Case, Lease, OpenRequest, PlanRecord, SeatActivity
from ...charter.state.selection import selections_due, unselected
from ...charter.state.state import State
from ...ledger.entry import now
from ..home.launches import Launch, Launches
from ..home.runners import Runner, Runners
from ..study.snapshot import Snapshot
from ..study.study import Study
from .predictions import PredictionView, predictions_view
from .search import SearchStatus, search_status

MOST_RUNS_LISTED = 2000


class StageStatus(msgspec.Struct):
    name: str
    total: int
    done: int
    running: int
    # Why it cannot start yet.
    waiting: str
    # Runs that are out of attempts.
    blocked: int = 0
    # Of a sequential stage, whose `total` is the most that it may still come to: the runs that it has spared.
    spared: int | None = None


class RunStatus(msgspec.Struct):
    stage: str
    cell: Values
    seed: int
    # That of its receipt; or missing, running, blocked, spared or voided.
    status: str
    metric: str
    score: float | None
    receipt: int | None
    # Whether the score is on test data.
    test: bool = False


class PlanStatus(msgspec.Struct):
    name: str
    revision: int
    mode: Mode
    hypothesis: str
    stages: list[StageStatus]
    # The latest, once every family has its own.
    selection: int | None
    # The entry that ended it.
    withdrawn: int | None = None
    # If one plan was asked about: what its seeds can detect, and selections at the edge of their grid.
    advice: list[str] = []
    predictions: list[PredictionView] = []
    # And its runs, unless it has too many: `export` has them all.
    runs: list[RunStatus] = []
    # Why no run of it may be claimed now.
    held: str = ""
    # The execution ledger: each stage, or where families run apart each family's part of it.
    legs: list[LegStatus] = []
    is_search: bool = False
    # If a search was asked about. It takes the place of `advice`, `predictions` and `runs`.
    search: SearchStatus | None = None


class ClaimStatus(msgspec.Struct):
    index: int
    seat: str
    plan: str
    run: str
    attempt: int
    device: Device
    since: str
    renewed: str
    lapsed: bool
    metric: str
    progress: Progress | None


class SeatStatus(msgspec.Struct):
    name: str
    roles: list[Role]
    key: str
    admitted_by: str
    revoked: bool
    entries: dict[str, int]
    last_seen: str | None
    hours_used: float = 0.0
    # None if the charter sets it no cap.
    hours_left: float | None = None


class Status(msgspec.Struct):
    study: str
    path: str
    size: int
    root: str
    witnessed: int
    charter: Charter
    plans: list[PlanStatus]
    seats: list[SeatStatus]
    claims: list[ClaimStatus]
    open_findings: list[int]
    last_round: str | None
    open_requests: list[int] = []
    # This user's, on this machine.
    runners: list[Runner] = []
    launches: list[Launch] = []


def status(study: Study, state: Snapshot, only: str | None) -> Status:
    head, last = state.head, state.view.get(Cadence)
    leases = state.leases(only)
    seats = []
    for member in state.members():
        did = state.view.get(SeatActivity, member.name)
        entries, seen = (did.kinds, did.time) if did else ({}, None)
        revoked = member.revoked is not None
        seats.append(
            SeatStatus(
                member.name,
                member.roles,
                member.keys[-1],
                member.admitted_by,
                revoked,
                entries,
                seen,
                round(gates.hours_used(state, member.name), 4),
                gates.hours_left(state, member.name),
            )
        )
    plans = [plan_status(state, plan, leases) for plan in ([state.plan(only)] if only else state.plans())]
    if only:
        _add_detail(plans[0], state, state.plan(only))
    return Status(
        head.origin,
        str(study.folder),
        head.size,
        head.root,
        witnessed(state),
        state.charter,
        plans,
        seats,
        [claim_status(study, state, lease) for lease in leases],
        [case.index for case in state.view.scan(Case) if not case.decision],
        last.time if last else None,
        [it.index for it in state.view.scan(OpenRequest)],
        Runners(study.own_folder).running(only),
        Launches(study.home, head.origin).running(only),
    )


def plan_status(state: State, plan: PlanRecord, leases: list[Lease]) -> PlanStatus:
    matrix = state.matrix(plan)
    legs = execution(state, plan, leases)
    stages = [
        _stage_status(it.name, [leg for leg in legs if leg.stage == it.name]) for it in matrix.plan.stages
    ]
    return PlanStatus(
        plan.key,
        matrix.revision,
        matrix.plan.mode,
        matrix.plan.hypothesis,
        stages,
        None if unselected(state, plan) else max(plan.selections.values(), default=None),
        plan.withdrawn,
        held=refusal.reason if (refusal := gates.held(state, plan)) else "",
        legs=legs,
        is_search=matrix.plan.search is not None,
    )


def _stage_status(name: str, legs: list[LegStatus]) -> StageStatus:
    reasons = [it.waiting for it in legs if it.done < it.total] or [legs[0].waiting]
    return StageStatus(
        name,
        sum(it.total for it in legs),
        sum(it.done for it in legs),
        sum(it.running for it in legs),
        reasons[0] if all(reasons) else "",
        sum(it.blocked for it in legs),
        legs[0].spared,
    )


def _add_detail(to: PlanStatus, state: State, plan: PlanRecord) -> None:
    if state.matrix(plan).plan.search:
        to.search = search_status(state, plan.key)
        return
    from .advice import advice, results_if_few

    found = results_if_few(state, plan)
    to.advice = advice(state.matrix(plan), found)
    if found and plan.receipts:
        to.predictions = predictions_view(found, other_tries(footings(state), plan.key))
    blocked = {it.key for it in state.blocked(plan.key)}
    to.runs = [
        RunStatus(
            row.stage.name,
            row.cell.axes | (row.point or {}),
            row.run.seed,
            "running" if row.record.live else "blocked" if row.record.key in blocked else row.status,
            row.cell.metric.name,
            row.score,
            row.receipt.index if row.receipt else None,
            row.stage.test,
        )
        for row in (found.rows if found and len(found.rows) <= MOST_RUNS_LISTED else [])
    ]


def claim_status(study: Study, state: State, lease: Lease) -> ClaimStatus:
    from .live import progress_of

    run, held, plan = lease.run, lease.attempt, state.plan(lease.run.plan)
    matrix = state.matrix(plan, run.revision)
    return ClaimStatus(
        held.claim,
        held.seat,
        run.plan,
        matrix.label(run),
        lease.number,
        held.device,
        held.since,
        held.renewed,
        state.lapsed(held, now()),
        matrix.cell(run.cell).metric.name,
        progress_of(study, state.run(plan, run), lease.number),
    )


def selection_due(state: State, plan: PlanRecord) -> bool:
    return bool(selections_due(state, plan))
