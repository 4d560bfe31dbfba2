"""The life of a run, from its claim to its receipt, and the selection between stages."""

from msgspec.structs import replace

from .. import Refused
from ..entries.payloads import (
    Claim,
    Receipt,
    Release,
    Renew,
    Retry,
    Run,
    RunPayload,
    Selection,
    Signed,
    Stop,
    Unseal,
)
from ..entries.rules import HOW_TO_UPGRADE
from ..entries.values import digest, nearest
from ..plans.matrix import Leg, Matrix
from ..search.matrix import is_raced
from ..state.records import (
    Attempt,
    Blocked,
    Drop,
    Effect,
    Gate,
    Lease,
    Outcome,
    PlanRecord,
    RunActivity,
    RunRecord,
    Seal,
    Stored,
    Touch,
)
from ..state.selection import select
from ..state.state import State, is_picked, picks_of, runs_left
from . import gates, looks
from .attempts import attempts_left, is_blocked, is_left_unread, ran_out_under_rules_1
from .plans import check_not_withdrawn, count_settled, test_sets


def claim(state: State, entry: Signed[Claim]) -> list[Effect]:
    claim = entry.payload
    plan, matrix, record = _registered(state, claim.run)
    if matrix.plan.mode == "reported":
        raise Refused("plan-mode", f"plan {plan.key} is reported by hand; submit a receipt with no claim")
    _check_due(state, plan, matrix, claim.run)
    if matrix.plan.needs_checks and not x0_passed(state, matrix):
        raise Refused("x0-first", "X0 has not passed on this plan's source; run `seat x0`")
    _check_open(matrix, record)
    looks.check_not_spared(plan, matrix, claim.run)
    if refusal := gates.held(state, plan) or gates.out_of_hours(state, entry.seat):
        raise refusal
    if refusal := gates.differing(state, plan, entry.seat, claim.device):
        raise refusal
    if (live := record.live) and not claim.supersedes:
        raise Refused("one-live-claim", f"{live.seat} holds {matrix.label(claim.run)} (#{live.claim})")
    if claim.attempt != len(record.attempts) + 1:
        raise Refused(
            "one-live-claim", f"this would be attempt {len(record.attempts) + 1}, not {claim.attempt}"
        )
    if not attempts_left(state, matrix, record):
        advice = "`seat retry` grants more" if state.rules.stops_are_free else "close the run as failed"
        raise Refused("attempt-limit", f"all {matrix.plan.attempts} attempts are used; {advice}")
    record = _end_live(record, "superseded", entry.index, cause="stop" if state.rules.stops_are_free else "")
    attempt = Attempt(
        entry.seat,
        entry.index,
        claim.device,
        entry.time,
        entry.time,
        claim.run.revision,
        claim.checkpoint,
        further_devices=claim.further_devices,
    )
    return _store(replace(record, attempts=[*record.attempts, attempt]), entry.index)


def renew(state: State, entry: Signed[Renew]) -> list[Effect]:
    _, _, record = _registered(state, entry.payload.run)
    live = _own_live(record, entry)
    attempt = replace(live, renewed=entry.time, progress=entry.payload.progress or live.progress)
    record = replace(record, attempts=[*record.attempts[:-1], attempt])
    return [
        record,
        Lease(record.key, record.run, len(record.attempts), attempt),
        gates.charged(state, live, entry.time, entry.seat),
    ]


def release(state: State, entry: Signed[Release]) -> list[Effect]:
    _, matrix, record = _registered(state, entry.payload.run)
    usage = gates.charged(state, _own_live(record, entry), entry.time, entry.seat)
    if not (state.rules.stops_are_free or attempts_left(state, matrix, record)):
        raise Refused(
            "attempt-limit",
            f"under rules 1 the last attempt ends in a receipt, if need be a `failed` one; {HOW_TO_UPGRADE}",
        )
    said = entry.payload
    record = _end_live(
        record,
        "release",
        entry.index,
        cause=said.cause,
        left=said.checkpoint,
        started=said.started,
        unread=said.is_unread,
    )
    blocked = [Blocked(record.key, record.run, entry.index)] if is_blocked(state, matrix, record) else []
    return [*_store(record, entry.index), usage, *blocked]


def stop(state: State, entry: Signed[Stop]) -> list[Effect]:
    """Any seat may end a live attempt. Its holder sees that, and ends the cell."""
    _, matrix, record = _registered(state, entry.payload.run)
    if (live := record.live) is None or entry.payload.attempt != len(record.attempts):
        raise Refused(
            "live-claim", f"attempt {entry.payload.attempt} of {matrix.label(record.run)} is not running"
        )
    record = _end_live(record, "stop", entry.index, progress=entry.payload.progress or live.progress)
    usage = gates.charged(state, live, entry.time, entry.seat)
    return [*_store(record, entry.index), usage, Blocked(record.key, record.run, entry.index)]


def retry(state: State, entry: Signed[Retry]) -> list[Effect]:
    run = entry.payload.run
    plan, matrix, before = _registered(state, run)
    check_not_withdrawn(plan)
    if not state.is_current(plan, run):
        raise Refused("current-revision", f"{matrix.label(run)} has been superseded")
    # So that a retry which is sent twice grants no more than one that is sent once.
    if entry.payload.attempt != len(before.attempts):
        raise Refused("blocked-run", f"{matrix.label(run)} has had {len(before.attempts)} attempts")
    record = replace(before, retries=[*before.retries, entry.index], granted=len(before.attempts))
    if entry.payload.fresh:
        if before.unseals:
            raise Refused(
                "one-unseal",
                f"{matrix.label(run)} can test only the weights that it unsealed (#{before.unseals[0]}), "
                "so it cannot start afresh; retry it without --fresh, or leave it out with --stage or --only",
            )
        record = replace(record, fresh_starts=[*record.fresh_starts, entry.index])
    if before.counted and ran_out_under_rules_1(state, matrix, before):
        record = without_receipt(record, before.counted.receipt, entry.index)
        plan = reopened(state, plan, record)
        plan = looks.afresh(state, plan, state.matrix(plan), state.picks(plan), [record])
    elif not (is_blocked(state, matrix, before) or (entry.payload.fresh and is_left_unread(before))):
        raise Refused("blocked-run", f"{matrix.label(run)} has a result, or attempts left")
    return [plan, *_store(record, entry.index), Drop(Blocked, record.key)]


def unseal(state: State, entry: Signed[Unseal]) -> list[Effect]:
    run = entry.payload.run
    plan, matrix, record = _registered(state, run)
    check_not_withdrawn(plan)
    if not matrix.stage(run.stage).test:
        raise Refused("one-unseal", f"stage {run.stage} does not use the test split")
    if matrix.plan.mode != "reported":
        _own_live(record, entry)
    if not state.is_current(plan, run):
        raise Refused("current-revision", f"{matrix.label(run)} has been superseded")
    _check_order(plan, matrix, matrix.leg_of(run))
    _check_open(matrix, record)
    if record.weights and record.weights != entry.payload.weights:
        raise Refused("one-unseal", f"other weights of this run met the test split (#{record.unseals[0]})")
    seals = [] if record.unseals else _open_test(state, matrix, run)
    record = replace(record, unseals=[*record.unseals, entry.index], weights=entry.payload.weights)
    return [*_store(record, entry.index), *seals]


def receipt(state: State, entry: Signed[Receipt]) -> list[Effect]:
    receipt, run = entry.payload, entry.payload.run
    plan, matrix, before = _registered(state, run)
    by_proxy = False
    if matrix.plan.mode == "reported":
        if receipt.attempt:
            raise Refused("plan-mode", f"plan {plan.key} is reported by hand, so a receipt names no attempt")
        _check_due(state, plan, matrix, run)
        _check_open(matrix, before)
        if refusal := gates.unapproved(state, plan):
            raise refusal
    else:
        by_proxy = _check_attempt(state, matrix, before, entry)
    stage = matrix.stage(run.stage)
    tested = bool(receipt.test or (stage.test and receipt.scores(stage)))
    is_registered = receipt.attested and not by_proxy and receipt.failure in matrix.plan.failures
    is_registered |= not by_proxy and is_raced(matrix, run)
    by_hand = (
        receipt.status == "failed"
        and state.rules.stops_are_free
        and bool(receipt.attempt)
        and not is_registered
    )
    outcome = Outcome(entry.index, entry.seat, receipt.attempt, receipt.status, tested, by_proxy, by_hand)
    # A late receipt settles the run, so it ends a newer attempt too; that one may still report.
    ends = "receipt" if receipt.attempt == len(before.attempts) else "superseded"
    record = _end_live(replace(before, outcomes=[*before.outcomes, outcome]), ends, entry.index)

    plan = replace(plan, receipts=plan.receipts + 1)
    if not receipt.attempt or state.is_current(plan, run):
        leg = matrix.leg_of(run)
        if not before.settled:
            plan = replace(plan, settled=plan.settled | {leg.name: plan.settled[leg.name] + 1})
            plan = looks.after_receipt(state, plan, record, entry)
        elif record.counted is outcome and stage.selects and leg.family in plan.selections:
            chosen = picks_of(state.matrix(plan), select(state, plan, leg.family, [(record, receipt)]))
            stands = chosen.items() <= state.picks(plan).items()
            plan = plan if stands else without_selection(state, plan, leg.family)
        if before.settled and record.counted is outcome:
            plan = looks.afresh(state, plan, state.matrix(plan), state.picks(plan), [record], entry)
    effects = [plan, *_store(record, entry.index)]
    if before.live and ends == "receipt":
        effects.append(gates.charged(state, before.live, entry.time, entry.seat))
    if is_blocked(state, matrix, before):
        effects.append(Drop(Blocked, record.key))
    if tested and not before.unseals:
        effects += _open_test(state, matrix, run)
    for artifact in receipt.artifacts.values():
        key = f"{artifact.digest}/{plan.key}"
        if not (known := state.view.get(Stored, key)) or artifact.mirrored > known.artifact.mirrored:
            effects.append(Stored(key, artifact, plan.key, entry.index))
    return effects


def selection(state: State, entry: Signed[Selection]) -> list[Effect]:
    said = entry.payload
    plan = state.view.get(PlanRecord, said.plan)
    if plan is None or not (stage := state.matrix(plan).selecting):
        raise Refused("selection-rule", f"no plan named {said.plan} has a selecting stage")
    check_not_withdrawn(plan)
    matrix = state.matrix(plan)
    if (leg := Leg(stage, said.family)) not in (legs := matrix.legs(stage)):
        hint = nearest(leg.name, [it.name for it in legs])
        raise Refused("selection-rule", f"plan {plan.key} makes no selection from {leg.name}; {hint}")
    if leg.family in plan.selections:
        raise Refused("selection-rule", f"the selection has been made (#{plan.selections[leg.family]})")
    if missing := runs_left(plan, leg):
        raise Refused("stage-order", f"{missing} runs of stage {leg.name} have no result yet")
    if said != (expected := select(state, plan, leg.family)):
        raise Refused(
            "selection-rule", f"the receipts of revision {expected.revision} give {expected.points}"
        )
    own = [it.name for it in matrix.legs() if it.family == leg.family]
    settled = plan.settled | count_settled(state, plan, matrix, own, picks_of(matrix, said))
    selections = plan.selections | {leg.family: entry.index}
    plan = replace(plan, selections=selections, settled=settled)
    return [looks.afresh(state, plan, matrix, picks_of(matrix, said)), Touch(plan.key, entry.index)]


def without_receipt(record: RunRecord, receipt: int, by: int) -> RunRecord:
    outcomes = [
        replace(it, voided=it.voided or by) if it.receipt == receipt else it for it in record.outcomes
    ]
    return replace(record, outcomes=outcomes)


def reopened(state: State, plan: PlanRecord, record: RunRecord) -> PlanRecord:
    """The plan, once this run has lost the receipt that counted. A selection made from it goes too."""
    leg = state.matrix(plan).leg_of(record.run)
    if not record.settled:
        plan = replace(plan, settled=plan.settled | {leg.name: plan.settled[leg.name] - 1})
    return without_selection(state, plan, leg.family) if leg.stage.selects else plan


def without_selection(state: State, plan: PlanRecord, family: str) -> PlanRecord:
    if family not in plan.selections:
        return plan
    matrix, selections = state.matrix(plan), dict(plan.selections)
    later = {it.name: 0 for it in matrix.legs() if it.family == family and matrix.follows_selection(it.stage)}
    former = [*plan.former_selections, selections.pop(family)]
    return replace(plan, selections=selections, former_selections=former, settled=plan.settled | later)


def repeated(state: State, seat: str, payload: Receipt) -> int | None:
    _, _, record = _registered(state, payload.run)
    for outcome in record.outcomes:
        if outcome.seat == seat and outcome.voided is None:
            first = state.signed(outcome.receipt, Receipt).payload
            if digest(replace(first, run=payload.run)) == digest(payload):
                return outcome.receipt
    return None


def is_live(state: State, payload: RunPayload) -> bool:
    """Whether the attempt that an entry names is its run's live one."""
    _, _, record = _registered(state, payload.run)
    return record.live is not None and payload.attempt == len(record.attempts)


def x0_passed(state: State, matrix: Matrix) -> bool:
    gate = matrix.pins.source and state.view.get(Gate, matrix.pins.source.digest)
    return bool(gate and gate.passed)


def waiting_for(plan: PlanRecord, matrix: Matrix, leg: Leg) -> str:
    """Why a leg cannot start yet, or "" if it can."""
    for before in matrix.before(leg):
        if missing := runs_left(plan, before):
            return f"stage {before.name} comes first, and {missing} of its runs have no result"
        if before.stage.selects and before.family not in plan.selections:
            return f"the selection from stage {before.name} comes first; `seat select {plan.key}` makes it"
    return ""


def _registered(state: State, run: Run) -> tuple[PlanRecord, Matrix, RunRecord]:
    plan = state.view.get(PlanRecord, run.plan)
    if plan is None or not 1 <= run.revision <= len(plan.revisions):
        raise Refused("registered-run", f"plan {run.plan} has no revision {run.revision} registered")
    if run.revision <= plan.drafts:
        raise Refused("current-revision", f"plan {plan.key} is at revision {len(plan.revisions)}")
    matrix = state.matrix(plan, run.revision)
    if all(run.stage != it.name for it in matrix.plan.stages):
        raise Refused("registered-run", f"plan {run.plan} has no stage {run.stage}")
    stage = matrix.stage(run.stage)
    if not matrix.has_position(run.cell):
        raise Refused("registered-run", f"plan {run.plan} has no cell at {list(run.cell)}")
    cell = matrix.cell(run.cell)
    if run.point >= cell.points or not matrix.includes(stage, cell):
        raise Refused("registered-run", f"stage {run.stage} does not run that cell at grid point {run.point}")
    if matrix.plan.search:
        if not state.view.get(RunRecord, state.run_key(plan, run)):
            raise Refused("registered-run", f"the race has not drawn {matrix.label(run)}")
    elif run.seed not in stage.seeds:
        raise Refused(
            "registered-run", f"stage {run.stage} registers the seeds {stage.seeds}, not {run.seed}"
        )
    return plan, matrix, state.run(plan, run)


def _check_order(plan: PlanRecord, matrix: Matrix, leg: Leg) -> None:
    if reason := waiting_for(plan, matrix, leg):
        raise Refused("stage-order", reason)


def _check_due(state: State, plan: PlanRecord, matrix: Matrix, run: Run) -> None:
    check_not_withdrawn(plan)
    if run.revision != len(plan.revisions):
        raise Refused("current-revision", f"plan {plan.key} is at revision {len(plan.revisions)}")
    _check_order(plan, matrix, leg := matrix.leg_of(run))
    if not is_picked(matrix, run, state.picks(plan)):
        made = plan.selections[leg.family]
        raise Refused("selected-point", f"{matrix.label(run)} is not what selection #{made} picked")


def _check_open(matrix: Matrix, record: RunRecord) -> None:
    if record.spent:
        raise Refused(
            "one-result", f"{matrix.label(record.run)} met the test split, so it cannot be run again"
        )
    if counted := record.counted:
        raise Refused(
            "one-result",
            f"{matrix.label(record.run)} has a result (#{counted.receipt}); an upheld finding can reopen it",
        )


def _own_live(record: RunRecord, entry: Signed[RunPayload]) -> Attempt:
    live = record.live
    if live is None or live.seat != entry.seat or entry.payload.attempt != len(record.attempts):
        raise Refused("own-claim", f"{entry.seat} does not hold a live claim on that attempt")
    return live


def _check_attempt(state: State, matrix: Matrix, record: RunRecord, entry: Signed[Receipt]) -> bool:
    """Returns whether the receipt closes a run that is out of attempts, which any researcher may do."""
    receipt = entry.payload
    if not 1 <= receipt.attempt <= len(record.attempts):
        raise Refused(
            "plan-mode", f"plan {matrix.plan.name} is not reported by hand; use `seat run` or `seat claim`"
        )
    attempt = record.attempts[receipt.attempt - 1]
    closes = receipt.status == "failed" and not (receipt.metrics or receipt.test)
    if closes and attempt is record.attempts[-1] and not attempts_left(state, matrix, record):
        # Under rules 1 that attempt is still live, and its seat has fallen silent.
        is_silent = not state.rules.stops_are_free and attempt is record.live and attempt.seat != entry.seat
        if is_silent or is_blocked(state, matrix, record):
            return True
    if attempt.seat != entry.seat:
        raise Refused("own-claim", f"attempt {receipt.attempt} belongs to {attempt.seat}")
    # Else a seat could see a result, release, try again, and report whichever attempt was better.
    if attempt.end in ("release", "stop") or receipt.attempt <= record.forgiven or record.spent:
        raise Refused("own-claim", f"attempt {receipt.attempt} was given up (#{attempt.ended})")
    if earlier := [it for it in record.outcomes if it.attempt == receipt.attempt and not it.by_proxy]:
        raise Refused("one-result", f"attempt {receipt.attempt} has a receipt (#{earlier[0].receipt})")
    return False


def _end_live(record: RunRecord, end: str, index: int, **how: object) -> RunRecord:
    if (live := record.live) is None:
        return record
    return replace(record, attempts=[*record.attempts[:-1], replace(live, end=end, ended=index, **how)])


def _store(record: RunRecord, index: int) -> list[Effect]:
    effects: list[Effect] = [record, RunActivity(record.run.plan, index)]
    if live := record.live:
        effects.append(Lease(record.key, record.run, len(record.attempts), live))
    elif record.attempts:
        effects.append(Drop(Lease, record.key))
    return effects


def _open_test(state: State, matrix: Matrix, run: Run) -> list[Effect]:
    pin = matrix.pins.data.get(str(matrix.values(run).get("data"))) if matrix.plan.engine else None
    effects: list[Effect] = []
    for test in [pin.test] if pin else sorted(test_sets(matrix)):
        plans = seal.plans if (seal := state.view.get(Seal, test)) else {}
        effects.append(Seal(test, plans | {run.plan: plans.get(run.plan, 0) + 1}))
    return effects
