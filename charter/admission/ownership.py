"""Who may revise, conclude or withdraw a search. Other seats spend its budget, and none sets it."""

from .. import Refused
from ..entries.payloads import Conclude, Payload, Prereg, Withdraw
from ..state.records import PlanRecord
from ..state.state import State


def steered_search(state: State, payload: Payload) -> PlanRecord | None:
    """The search that a payload would revise, conclude or withdraw."""
    if not isinstance(payload, Prereg | Conclude | Withdraw):
        return None
    plan = state.view.get(PlanRecord, payload.plan.name if isinstance(payload, Prereg) else payload.plan)
    return plan if plan and state.matrix(plan).plan.search else None


def search_author(state: State, plan: PlanRecord) -> str:
    """The seat that first registered it as a search. A steward's revision does not change that."""
    revisions = (state.signed(revision.index, Prereg) for revision in plan.revisions)
    return next(entry.seat for entry in revisions if entry.payload.plan.search)


def is_steward(state: State, seat: str) -> bool:
    return bool((member := state.member(seat)) and "steward" in member.roles)


def may_steer(state: State, plan: PlanRecord, seat: str) -> bool:
    return seat == search_author(state, plan) or is_steward(state, seat)


def require_owner(state: State, seat: str, payload: Payload) -> None:
    """Rules 3 admit no other. Under earlier rules, a seat still declines to sign one."""
    if (plan := steered_search(state, payload)) and not may_steer(state, plan, seat):
        author = search_author(state, plan)
        raise Refused(
            "own-search",
            f"only {author}, who registered search {plan.key}, or a steward may revise, conclude or withdraw "
            f"it; ask with `seat submit request --to {author} --title WHAT`",
        )
