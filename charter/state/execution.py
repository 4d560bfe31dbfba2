"""The execution ledger: for each leg of a plan, when it was frozen and how it stands."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from ..admission import gates
from ..admission.runs import waiting_for
from ..plans.matrix import Leg
from .records import Lease, PlanRecord
from .state import State

LegStanding = Literal["complete", "active", "waiting", "withdrawn"]


class LegStatus(msgspec.Struct, frozen=True):
    name: str
    stage: str
    # "" unless the plan runs its families apart.
    family: str
    is_ladder: bool
    # The revision that last started it, its entry and its time, and whether results could have been seen.
    revision: int
    frozen_in: int
    frozen: str
    after_results: bool
    total: int
    done: int
    running: int
    # Runs that are out of attempts.
    blocked: int
    # Why the order of stages keeps it from starting.
    waiting: str
    standing: LegStanding
    # Its selection, where it is running, or what it waits for.
    detail: str
    # The runs that no comparison needs, and that `total` leaves out. None unless the stage is sequential.
    spared: int | None = None


def execution(state: State, plan: PlanRecord, leases: Sequence[Lease]) -> list[LegStatus]:
    """Returns the status of each leg, family by family. `leases` are the claims that count as running."""
    matrix, since = state.matrix(plan), plan.revisions[-1].since
    running = [(state.leg_name(plan, lease.run), lease) for lease in leases if lease.run.plan == plan.key]
    blocked = [state.leg_name(plan, blocked.run) for blocked in state.blocked(plan.key)]
    entries = state.view.entries({plan.revisions[number - 1].index for number in since.values()})
    frozen = {entry.body.index: entry.body.time for entry in entries}
    found = []
    for leg in matrix.legs():
        revision = plan.revisions[since[leg.name] - 1]
        own = [lease for name, lease in running if name == leg.name]
        found.append(
            LegStatus(
                leg.name,
                leg.stage.name,
                leg.family,
                leg.family in matrix.plan.ladders,
                since[leg.name],
                revision.index,
                frozen[revision.index],
                revision.informed,
                plan.total[leg.name],
                plan.settled[leg.name],
                len(own),
                blocked.count(leg.name),
                waiting_for(plan, matrix, leg),
                *_standing(state, plan, leg, own, blocked.count(leg.name)),
                matrix.total(leg.stage) - plan.total[leg.name] if leg.stage.sequential else None,
            )
        )
    families = list(dict.fromkeys(line.family for line in found))
    return sorted(found, key=lambda line: families.index(line.family))


def _standing(
    state: State, plan: PlanRecord, leg: Leg, running: list[Lease], blocked: int
) -> tuple[LegStanding, str]:
    matrix, left = state.matrix(plan), plan.total[leg.name] - plan.settled[leg.name]
    if not left and not leg.stage.selects:
        return "complete", ""
    if not left and leg.family in plan.selections:
        return "complete", f"selected in #{plan.selections[leg.family]}"
    if plan.withdrawn is not None:
        return "withdrawn", ""
    if not left:
        return "waiting", "a researcher has yet to sign its selection"
    if running:
        places = (
            f"{lease.attempt.seat} on {lease.attempt.device.uuid or lease.attempt.device.model}"
            for lease in running
        )
        return "active", ", ".join(dict.fromkeys(places))
    if reason := waiting_for(plan, matrix, leg):
        return "waiting", reason
    if refusal := gates.held(state, plan):
        return "waiting", refusal.reason
    if blocked == left:
        return "waiting", "what is left is out of attempts, until `seat retry` or `seat fail`"
    if matrix.plan.mode == "reported":
        return "waiting", "its results have yet to be reported"
    return "waiting", f"no seat is running it{' on an authorized GPU' * (matrix.plan.device == 'gpu')}"
