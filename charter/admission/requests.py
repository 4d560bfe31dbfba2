"""Requests between seats: asking, taking one that is addressed to a role, and answering."""

from msgspec.structs import replace

from .. import Refused
from ..entries.payloads import ROLES, Request, Response, Signed, Take
from ..state.records import Drop, Effect, Member, OpenRequest, ordinal
from ..state.state import State
from .messages import delivered, locate


def request(state: State, entry: Signed[Request]) -> list[Effect]:
    said = entry.payload
    about = [locate(state, entry_id) for entry_id in said.about]
    # A role's name means the role, even where a seat has that name too.
    member = None if said.to.lower() in ROLES else state.member(said.to)
    if said.to.lower() not in ROLES and (member is None or member.revoked is not None):
        raise Refused("known-seat", f"{said.to} is neither a current seat nor one of {', '.join(ROLES)}")
    to = member.name if member else said.to.lower()
    return [OpenRequest(ordinal(entry.index), entry.index, entry.seat, entry.time, to, said.title, about)]


def take(state: State, entry: Signed[Take]) -> list[Effect]:
    """A seat that takes a request again renews its lease."""
    asked = _open(state, entry.payload.request)
    _check_free(state, asked, entry.seat, entry.time)
    return [replace(asked, taker=entry.seat, taken=entry.time)]


def answer(state: State, entry: Signed[Response], request_id: str) -> list[Effect]:
    """Whoever asked may close their own request."""
    asked = _open(state, request_id)
    if entry.seat != asked.seat:
        _check_free(state, asked, entry.seat, entry.time)
    return [Drop(OpenRequest, asked.key), delivered(state, asked.seat, entry.index)]


def is_for(asked: OpenRequest, member: Member) -> bool:
    return asked.to in member.roles if asked.to in ROLES else asked.to == member.name


def holder(state: State, asked: OpenRequest, time: str) -> str:
    """The seat whose lease on a request stands at that time, or ""."""
    return "" if not asked.taker or state.lease_lapsed(asked.taker, asked.taken, time) else asked.taker


def _check_free(state: State, asked: OpenRequest, seat: str, time: str) -> None:
    member = state.member(seat)
    if not (member and is_for(asked, member)):
        raise Refused("addressee", f"request #{asked.index} is for {asked.to}, not for {seat}")
    if (other := holder(state, asked, time)) not in ("", seat):
        raise Refused("one-taker", f"{other} has taken request #{asked.index}")


def _open(state: State, entry_id: str) -> OpenRequest:
    index = locate(state, entry_id)
    if asked := state.view.get(OpenRequest, ordinal(index)):
        return asked
    if isinstance(state.admitted(index), Request):
        raise Refused("one-response", f"request #{index} has been answered")
    raise Refused("known-entry", f"entry #{index} is not an admitted request")
