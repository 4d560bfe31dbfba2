"""Findings and what follows from them, replays and rounds."""

from collections import Counter

from msgspec.structs import replace

from .. import Refused
from ..entries.payloads import (
    Approve,
    Candidate,
    Check,
    Conclude,
    Finding,
    Payload,
    Prereg,
    Receipt,
    Replay,
    Response,
    Round,
    Ruling,
    RunPayload,
    Selection,
    Signed,
    Withdraw,
)
from ..entries.values import digest
from ..search.matrix import is_raced
from ..state.records import (
    Cadence,
    Case,
    Drop,
    Effect,
    Filed,
    Hold,
    OpenRequest,
    PlanRecord,
    ReplayRecord,
    RoundDay,
    RoundRecord,
    RunRecord,
    SeatActivity,
    Touch,
    ordinal,
)
from ..state.state import State, seconds_between
from . import looks, requests
from .messages import locate
from .runs import reopened, without_receipt, without_selection


def finding(state: State, entry: Signed[Finding]) -> list[Effect]:
    said = entry.payload
    about = sorted({locate(state, entry_id) for entry_id in said.about})
    # Whoever signed a receipt is party to a finding about its replay.
    replays = (payload for payload in map(state.admitted, about) if isinstance(payload, Replay))
    parties = [*about, *(locate(state, replayed.receipt) for replayed in replays)]
    authors = sorted(
        {
            party.body.seat
            for party in state.view.entries(parties)
            if _is_own(state, party.body.seat, party.body.key)
        }
    )
    plans = {_plan_of(state, state.admitted(index)) for index in about}
    names = [] if None in plans else sorted(name for name in plans if name)
    key = ordinal(entry.index)
    return [
        Case(
            key,
            entry.index,
            entry.id,
            entry.seat,
            said.severity,
            said.title,
            said.check,
            about,
            authors,
            names,
        ),
        Filed(digest([entry.seat, said]), entry.index),
        Filed(digest([said.check, about]), entry.index),
        *([Hold(key, entry.index, names)] if said.severity == "blocking" else []),
    ]


def repeated(state: State, seat: str, payload: Finding) -> int | None:
    filed = state.view.get(Filed, digest([seat, payload]))
    return filed.index if filed else None


def is_filed(state: State, check: str, about: list[int]) -> bool:
    """Whether any seat has filed this check's finding about these entries."""
    return state.view.get(Filed, digest([check, sorted(about)])) is not None


def response(state: State, entry: Signed[Response]) -> list[Effect]:
    finding, request = entry.payload.finding, entry.payload.request
    if request and not finding:
        return requests.answer(state, entry, request)
    if request or not finding:
        raise Refused("well-formed", "a response names either a finding or a request")
    case = _case(state, finding)
    return [
        replace(case, responses=[*case.responses, entry.index], answered=sorted({*case.answered, entry.seat}))
    ]


def ruling(state: State, entry: Signed[Ruling]) -> list[Effect]:
    case = _case(state, entry.payload.finding)
    if case.decision:
        raise Refused("one-ruling", f"finding #{case.index} was {case.decision} by entry #{case.ruling}")
    if entry.seat in case.authors:
        raise Refused(
            "not-own-entry", f"finding #{case.index} is about an entry by {entry.seat}; another must rule"
        )
    voids = _void(state, case.about, entry.index) if entry.payload.decision == "upheld" else []
    return [replace(case, decision=entry.payload.decision, ruling=entry.index), Drop(Hold, case.key), *voids]


def _void(state: State, about: list[int], ruling: int) -> list[Effect]:
    """Void receipts and any selection made from them. Their runs reopen, unless unsealed or raced."""
    plans: dict[str, PlanRecord] = {}
    runs: dict[str, RunRecord] = {}
    for index in about:
        payload = state.admitted(index)
        if isinstance(payload, Selection):
            plan = plans.get(payload.plan) or state.plan(payload.plan)
            stands = plan.selections.get(payload.family) == index
            plans[plan.key] = without_selection(state, plan, payload.family) if stands else plan
        if not isinstance(payload, Receipt):
            continue
        run = payload.run
        plan = plans.get(run.plan) or state.plan(run.plan)
        before = runs.get(state.run_key(plan, run)) or state.run(plan, run)
        record = without_receipt(before, index, ruling)
        if before.counted and before.counted.receipt == index:
            if before.counted.tested or before.unseals or is_raced(state.matrix(plan), run):
                record = replace(record, spent=True)
            elif record.counted is None:
                record = replace(record, forgiven=len(record.attempts))
            if state.is_current(plan, run):
                plan = reopened(state, plan, record)
        plans[plan.key], runs[record.key] = plan, record
    looked = (
        looks.afresh(state, plan, state.matrix(plan), state.picks(plan), runs.values())
        for plan in plans.values()
    )
    return [*looked, *runs.values()]


def replay(state: State, entry: Signed[Replay]) -> list[Effect]:
    index = locate(state, entry.payload.receipt)
    if not isinstance(receipt := state.admitted(index), Receipt):
        raise Refused("known-entry", f"entry #{index} is not an admitted receipt")
    plan = receipt.run.plan
    return [ReplayRecord(f"{plan}/{ordinal(entry.index)}", entry.index, index), Touch(plan, entry.index)]


def watch_round(state: State, entry: Signed[Round]) -> list[Effect]:
    last = state.view.get(Cadence)
    seats = {activity.key: activity.kinds for activity in state.view.scan(SeatActivity)}
    kinds = sum(map(Counter, seats.values()), Counter[str]())
    new = dict(sorted((kinds - Counter(last.kinds if last else {})).items()))
    new.pop("round", None)
    missed = missed_rounds(state, last.time, entry.time) if last else 0
    open_cases = [(case.index, case.owing) for case in state.view.scan(Case) if not case.decision]
    day = state.view.get(RoundDay, entry.time[:10]) or RoundDay(entry.time[:10], 0)
    key = day.round_key(day.rounds)
    rounds, missed_before = (last.rounds, last.missed) if last else (0, 0)
    return [
        Cadence("", entry.index, entry.time, rounds + 1, missed_before + missed, dict(kinds)),
        replace(day, rounds=day.rounds + 1),
        RoundRecord(
            key,
            entry.index,
            entry.seat,
            entry.time,
            entry.payload.verdict,
            missed,
            new,
            open_cases,
            seats,
            unanswered(state, entry.time),
        ),
    ]


def unanswered(state: State, time: str) -> list[OpenRequest]:
    """Returns the requests that have waited a whole cadence."""
    cadence = state.charter.cadence_minutes * 60
    return [
        request for request in state.view.scan(OpenRequest) if seconds_between(request.time, time) >= cadence
    ]


def missed_rounds(state: State, last: str, time: str) -> int:
    """Counts the rounds that fell due between two times. One under half a cadence late is on time."""
    if state.charter.closed:
        return 0
    return max(0, int(seconds_between(last, time) / max(state.charter.cadence_minutes * 60, 1e-3) - 0.5))


def _case(state: State, entry_id: str) -> Case:
    index = locate(state, entry_id)
    if case := state.view.get(Case, ordinal(index)):
        return case
    raise Refused("known-entry", f"entry #{index} is not an admitted finding")


def _is_own(state: State, seat: str, key: str) -> bool:
    """A forgery in a seat's name is not that seat's entry."""
    member = state.member(seat)
    return member is not None and member.name == seat and key in member.keys


def _plan_of(state: State, payload: Payload | None) -> str | None:
    if isinstance(payload, Replay):
        payload = state.admitted(locate(state, payload.receipt))
    if isinstance(payload, RunPayload):
        return payload.run.plan
    if isinstance(payload, Prereg):
        return payload.plan.name
    return (
        payload.plan
        if isinstance(payload, Selection | Check | Withdraw | Approve | Candidate | Conclude)
        else None
    )
