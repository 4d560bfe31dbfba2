"""Admission: may this seat say this here?

A rule reads only earlier entries, never a clock, and either raises `Refused` or returns the records that
the entry changes. `submit` and `verify` both come through `admit`. The rules, by the name that a refusal
gives:

    well-formed       the payload is of its kind's type, in the charter's version of the rules
    current-key       the seat is admitted, not revoked, and signs with its current key
    role              the seat holds the role in `RULES`
    open-study        a closed study takes no more plans or results, but from attempts that are still live
    governance.py     rules-version, unique-name, unique-key, sound-key, known-seat, last-steward
    plans.py          valid-plan, pinned, revision-reason, keep-cells, restart-changed, fresh-seeds,
                      keep-all, open-plan
    runs.py           registered-run, current-revision, plan-mode, stage-order, selected-point,
                      selection-rule, x0-first, one-result, one-live-claim, attempt-limit,
                      own-claim, one-unseal, blocked-run, live-claim
    looks.py          spared-run, keep-looks
    searches.py       open-search, editable, new-candidate, one-conclusion, keep-search
    ownership.py      own-search
    gates.py          approved, no-blocking-finding, device-hours, sound-device
    requests.py       addressee, one-taker, one-response
    review.py         known-entry, one-ruling, not-own-entry
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Raw

from ...ledger.entry import MAX_BYTES, Entry, NewerFormat, too_large
from .. import Refused
from ..entries.payloads import (
    Approve,
    Candidate,
    Charter,
    Conclude,
    Finding,
    Payload,
    Prereg,
    Receipt,
    Role,
    Signed,
    Unseal,
    Withdraw,
)
from ..entries.rules import HOW_TO_UPGRADE, LATEST
from ..entries.values import encode
from ..entries.versions import decoder
from ..search.records import RaceRecord
from ..state.records import Effect, Founding, PlanRecord, Refusal, SeatActivity, Touch, ordinal
from ..state.state import State, as_signed
from . import (
    agents,
    gates,
    governance,
    messages,
    ownership,
    plans,
    requests,
    review,
    runs,
    samples,
    searches,
    stamps,
)
from .concerns import touches

AdmissionRule = Callable[[State, Signed[Any]], list[Effect]]

RULES: dict[str, tuple[Role | None, AdmissionRule]] = {
    "charter": ("steward", governance.charter),
    "seat": (None, governance.seat),
    "recover": ("steward", governance.recover),
    "prereg": ("researcher", searches.prereg),
    "withdraw": ("researcher", plans.withdraw),
    "approve": (None, gates.approve),
    "check": ("researcher", gates.check),
    "claim": ("researcher", searches.claim),
    "renew": ("researcher", runs.renew),
    "release": ("researcher", runs.release),
    "stop": (None, runs.stop),
    "retry": ("researcher", runs.retry),
    "selection": ("researcher", runs.selection),
    "unseal": ("researcher", runs.unseal),
    "receipt": ("researcher", searches.receipt),
    "candidate": ("researcher", searches.candidate),
    "conclude": ("researcher", searches.conclude),
    "share": (None, searches.share),
    "finding": ("auditor", review.finding),
    "ruling": ("auditor", searches.ruling),
    "response": (None, review.response),
    "request": (None, requests.request),
    "take": (None, requests.take),
    "note": (None, messages.note),
    "sample": ("auditor", samples.sample),
    "replay": ("auditor", review.replay),
    "round": ("auditor", review.watch_round),
    "stamp": (None, stamps.stamp),
    "agent": (None, agents.agent),
}
ENDED_BY_CLOSING = frozenset(
    (
        "prereg",
        "withdraw",
        "approve",
        "check",
        "claim",
        "retry",
        "selection",
        "unseal",
        "receipt",
        "candidate",
        "conclude",
    )
)


def admit(state: State, entry: Entry) -> list[Effect]:
    body = entry.body
    signed = as_signed(entry, _well_formed(body.kind, body.payload, _rules_for(state, entry)))
    if body.index == 0:
        if not isinstance(signed.payload, Charter):
            raise Refused("well-formed", "the first entry must be a charter")
        effects = governance.found(Signed(0, signed.id, signed.seat, signed.time, signed.payload), body.key)
    else:
        role, rule = RULES[body.kind]
        is_steering = state.rules.searches_are_owned and ownership.steered_search(state, signed.payload)
        needed = "steward" if is_steering and ownership.is_steward(state, body.seat) else role
        authorize(state, body.seat, body.key, needed)
        if is_steering:
            ownership.require_owner(state, body.seat, signed.payload)
        _check_open(state, signed.payload)
        effects = rule(state, signed)
    activity = state.view.get(SeatActivity, body.seat)
    kinds = dict(activity.kinds) if activity else {}
    kinds[body.kind] = kinds.get(body.kind, 0) + 1
    effects.append(SeatActivity(body.seat, kinds, body.index, body.time))
    return effects + touches(state, signed)


def rehearse(state: State, seat: str, prereg: Prereg) -> PlanRecord:
    """The plan as it would stand if this were registered next. Nothing is signed, so no key is needed."""
    if plans.repeated(state, seat, prereg) is not None:
        return state.plan(prereg.plan.name)
    if len(text := encode(prereg)) > MAX_BYTES:
        raise too_large(prereg.kind, len(text))
    _well_formed(prereg.kind, Raw(text), state.rules.version)
    _check_open(state, prereg)
    # A reader who holds no seat may still check a plan.
    if state.member(seat):
        ownership.require_owner(state, seat, prereg)
    plan, *_ = searches.prereg(state, Signed(state.view.size, "", seat, "", prereg))
    assert isinstance(plan, PlanRecord)
    return plan


def _check_open(state: State, payload: Payload) -> None:
    if payload.kind not in ENDED_BY_CLOSING or not state.charter.closed:
        return
    # The run of a live attempt has no result, so its receipt can replace none that has been cited.
    if (
        state.rules.attempts_outlast_closing
        and isinstance(payload, Unseal | Receipt)
        and runs.is_live(state, payload)
    ):
        return
    raise Refused("open-study", f"the study is closed and takes no more {payload.kind} entries")


def _rules_for(state: State, entry: Entry) -> int:
    """The version that judges an entry. A charter's own is read before the rest, which may be new to us."""
    body = entry.body
    named = governance.named_rules(body.payload) if body.kind == "charter" else 1
    if named > LATEST.version and (body.index == 0 or _is_steward(state, body.seat, body.key)):
        # Not a refusal: a release that knows those rules would admit it, and verdicts may not differ.
        raise NewerFormat("rules", named, LATEST.version)
    return state.rules.version if body.index else max(named, 1)


def _is_steward(state: State, seat: str, key: str) -> bool:
    with suppress(Refused):
        authorize(state, seat, key, "steward")
        return True
    return False


def _well_formed(kind: str, text: Raw, rules: int) -> Payload:
    try:
        payload: Payload = decoder(kind).decode(text)
    except KeyError:
        raise Refused("well-formed", f"{kind!r} is not a kind of entry") from None
    except ValueError as error:
        raise Refused("well-formed", f"the payload is not a valid {kind}: {error}") from None
    try:
        if rules < LATEST.version:
            decoder(kind, rules).decode(text)
    except (KeyError, ValueError) as error:
        problem = "they have no such kind" if isinstance(error, KeyError) else error
        raise Refused(
            "well-formed", f"this is not a valid {kind} under rules {rules} ({problem}); {HOW_TO_UPGRADE}"
        ) from None
    return payload


def authorize(state: State, seat: str, key: str, role: Role | None) -> None:
    member = state.member(seat)
    if member is None or member.name != seat:
        raise Refused("current-key", f"{seat!r} is not a seat of this study; ask a steward to admit it")
    if member.revoked is not None:
        raise Refused("current-key", f"seat {seat} was revoked by entry #{member.revoked}")
    if member.keys[-1] != key:
        raise Refused("current-key", f"this is not the current key of seat {seat}")
    if role and role not in member.roles:
        raise Refused("role", f"this needs the {role} role, and {seat} is {' and '.join(member.roles)}")


def judge(state: State, entry: Entry) -> list[Effect]:
    """The effects of an entry that is already in the ledger. One that breaks a rule is only recorded."""
    try:
        return admit(state, entry)
    except Refused as refusal:
        if state.view.get(Founding) is None:
            raise
        index = entry.body.index
        return [Refusal(ordinal(index), index, refusal.rule, refusal.reason), Touch("", index)]


def repeated(state: State, seat: str, payload: Payload) -> int | None:
    """The entry in which this seat has already said this, so that an agent may retry blindly."""
    if isinstance(payload, Prereg):
        return plans.repeated(state, seat, payload)
    if isinstance(payload, Withdraw):
        plan = state.view.get(PlanRecord, payload.plan)
        return plan.withdrawn if plan else None
    if isinstance(payload, Approve) and (plan := state.view.get(PlanRecord, payload.plan)):
        return plan.revisions[-1].approvals.get(seat) if payload.revision == len(plan.revisions) else None
    if isinstance(payload, Receipt):
        return runs.repeated(state, seat, payload)
    if isinstance(payload, Candidate):
        return searches.repeated(state, payload)
    if isinstance(payload, Conclude) and (race := state.view.get(RaceRecord, payload.plan)):
        is_own = race.concluded is not None and state.entry(race.concluded).body.seat == seat
        return race.concluded if is_own else None
    if isinstance(payload, Finding):
        return review.repeated(state, seat, payload)
    return None
