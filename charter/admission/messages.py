"""Notes, and what all entries that speak to a seat or of another entry share."""

from .. import Refused
from ..entries.payloads import Candidate, Note, Signed
from ..state.records import Effect, Mailbox
from ..state.state import State

MAILBOX_SIZE = 10


def note(state: State, entry: Signed[Note]) -> list[Effect]:
    if entry.payload.to and not state.member(entry.payload.to):
        raise Refused("known-seat", f"{entry.payload.to} is not a seat of this study")
    boxes = set()
    for index in (locate(state, entry_id) for entry_id in entry.payload.about):
        if isinstance(said := state.admitted(index), Candidate):
            boxes |= {_lessons_box(said.plan), _lessons_box(index)}
    # A lesson is read with the status, so it neither wakes every seat nor crowds out their messages.
    if entry.payload.to or not boxes:
        boxes.add(entry.payload.to or "")
    return [delivered(state, box, entry.index) for box in sorted(boxes)]


def lessons(state: State, subject: str | int) -> list[Signed[Note]]:
    """The latest notes about a search's candidates, or about one of them, the newest first."""
    box = state.view.get(Mailbox, _lessons_box(subject).lower())
    return [state.signed(index, Note) for index in reversed(box.notes)] if box else []


def _lessons_box(subject: str | int) -> str:
    # No seat's name holds a space.
    return f"lessons #{subject}" if isinstance(subject, int) else f"lessons {subject}"


def delivered(state: State, seat: str, index: int) -> Mailbox:
    """A seat's mailbox with one more entry in it; for "", that of all seats."""
    box = state.view.get(Mailbox, seat.lower())
    return Mailbox(seat.lower(), [*(box.notes[1 - MAILBOX_SIZE :] if box else []), index])


def locate(state: State, entry_id: str) -> int:
    index = state.view.locate(entry_id)
    if index is None:
        raise Refused("known-entry", f"no earlier entry has the id {entry_id}")
    return index
