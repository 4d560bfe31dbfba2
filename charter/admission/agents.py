"""What a launcher says of the agents that it runs."""

from msgspec.structs import replace

from .. import Refused
from ..entries.payloads import Agent, Signed
from ..state.records import AgentSeat, Effect, PlanRecord, ShiftRecord, Touch, ordinal
from ..state.state import State
from .ownership import is_steward


def agent(state: State, entry: Signed[Agent]) -> list[Effect]:
    """No seat can vouch for its own sandbox, or cast doubt on a seat that it has nothing to do with."""
    said = entry.payload
    member = state.member(said.seat)
    if member is None or member.name != said.seat:
        raise Refused("known-seat", f"{said.seat} is not a seat of this study")
    if member.name == entry.seat or not (member.admitted_by == entry.seat or is_steward(state, entry.seat)):
        raise Refused("role", f"only a steward, or whoever admitted {said.seat}, may run it as an agent")
    if unknown := [name for name in said.plans if not state.view.get(PlanRecord, name)]:
        raise Refused("known-entry", f"no plan is named {unknown[0]}")
    effects: list[Effect] = [AgentSeat(member.name)]
    for plan in said.plans:
        record = ShiftRecord(f"{plan}/{ordinal(entry.index)}", entry.index, replace(said, plans=[]))
        effects += [record, Touch(plan, entry.index)]
    return effects


def agent_seats(state: State) -> set[str]:
    return {record.key for record in state.view.scan(AgentSeat)}
