"""Draws receipts to be replayed, by a hash that nobody knew when they were signed."""

import math
from collections.abc import Iterable
from hashlib import sha256

from .. import Refused
from ..entries.payloads import Sample, Signed
from ..state.records import Drawn, Effect, PlanRecord, ReplayRecord, Touch, ordinal
from ..state.state import State


def sample(state: State, entry: Signed[Sample]) -> list[Effect]:
    """The entry's id covers the whole ledger before it, and the auditor's nonce."""
    name = entry.payload.plan
    plans = [plan for plan in state.plans() if name in (None, plan.key)]
    pool = {index: plan.key for plan in plans for index in undrawn(state, plan)}
    if not pool:
        raise Refused("known-entry", f"no receipt {f'of plan {name} ' if name else ''}is left to draw")
    drawn = shuffled(pool, entry.id)[: entry.payload.count]
    return [
        *(Drawn(f"{pool[index]}/{ordinal(index)}", index) for index in drawn),
        *(Touch(plan, entry.index) for plan in {pool[index] for index in drawn}),
    ]


def shuffled(receipts: Iterable[int], ledger_hash: str) -> list[int]:
    return sorted(receipts, key=lambda index: sha256(f"{ledger_hash} {index}".encode()).digest())


def replayable(state: State, plan: PlanRecord) -> set[int]:
    """The receipts that count and that running again can test."""
    rules = state.matrix(plan).plan
    if rules.mode == "reported":
        return set()
    statuses = rules.replayable_statuses
    runs = (it for leg in plan.total for it in state.leg_runs(plan, leg) if state.is_current(plan, it.run))
    return {record.counted.receipt for record in runs if record.counted and record.counted.status in statuses}


def undrawn(state: State, plan: PlanRecord) -> set[int]:
    return replayable(state, plan) - {draw.receipt for draw in state.view.scan(Drawn, f"{plan.key}/")}


def awaiting_replay(state: State, plan: PlanRecord) -> list[int]:
    """Returns the drawn receipts with no replay. They come first, so nobody can draw until a sample suits."""
    drawn = {draw.receipt for draw in state.view.scan(Drawn, f"{plan.key}/")}
    left = drawn - {replay.receipt for replay in state.view.scan(ReplayRecord, f"{plan.key}/")}
    return sorted(left & replayable(state, plan)) if left else []


def replays_owed(state: State, plan: PlanRecord) -> int:
    """How many more drawn receipts the charter wants replayed. It asks once the plan's runs are all done."""
    if not state.charter.replay_share or plan.withdrawn is not None or plan.settled != plan.total:
        return 0
    pool = replayable(state, plan)
    replayed = {replay.receipt for replay in state.view.scan(ReplayRecord, f"{plan.key}/")}
    done = pool & replayed & {draw.receipt for draw in state.view.scan(Drawn, f"{plan.key}/")}
    # Rounded first, since 0.1 times 30 is a little over 3.
    return max(0, math.ceil(round(state.charter.replay_share * len(pool), 9)) - len(done))
