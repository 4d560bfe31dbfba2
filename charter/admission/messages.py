"""Notes, and what all entries that speak to a seat or of another entry share."""

from .. import Refused
from ..entries.payloads import Note, Signed
from ..state.records import Effect, Mailbox
from ..state.state import State

MAILBOX_SIZE = 10


def note(state: State, entry: Signed[Note]) -> list[Effect]:
    if entry.payload.to and not state.member(entry.payload.to):
        raise Refused("known-seat", f"{entry.payload.to} is not a seat of this study")
    return [delivered(state, entry.payload.to or "", entry.index)]


def delivered(state: State, seat: str, index: int) -> Mailbox:
    """A seat's mailbox with one more entry in it; for "", that of all seats."""
    box = state.view.get(Mailbox, seat.lower())
    return Mailbox(seat.lower(), [*(box.notes[1 - MAILBOX_SIZE :] if box else []), index])


def locate(state: State, entry_id: str) -> int:
    index = state.view.locate(entry_id)
    if index is None:
        raise Refused("known-entry", f"no earlier entry has the id {entry_id}")
    return index
