"""Checks that a ledger extends a head: one that this user has seen, or one that a checkpoint gives."""

from contextlib import suppress
from pathlib import Path

from ...charter.state.state import State
from ...ledger.checkpoint import Head, open_note, read_head
from ...ledger.errors import IntegrityError
from ...ledger.keys import key_bytes
from ...ledger.store import segment_name
from ..home.seen_heads import Seen
from .snapshot import Snapshot


class LostHead(IntegrityError):
    """The ledger is sound in itself, but is not the one that was seen before."""

    def __init__(self, message: str, size: int, root: str) -> None:
        super().__init__(message)
        self.size, self.root = size, root


def seat_keys(state: State) -> list[tuple[str, bytes]]:
    """Retired keys too: what they signed in their time still stands."""
    return [(member.name, key_bytes(key)) for member in state.members() for key in member.keys]


def last_recover(state: State) -> str:
    recovers = state.founding.recovers
    return state.entry(recovers[-1]).id if recovers else ""


def check_seen(state: Snapshot, seen: Seen, folder: Path) -> None:
    # A steward has since declared a head lost, in a ledger that keeps the declarations seen then.
    if last_recover(state) != seen.recover and (not seen.recover or state.view.locate(seen.recover)):
        return
    where = "here" if seen.where == str(folder) else f"in {seen.where}"
    _check_extends(state, seen.size, seen.root, f"the head that you saw {where}")


def read_checkpoint(folder: Path) -> str | None:
    with suppress(FileNotFoundError), (folder / "checkpoint").open("rb") as file:
        return file.read(65536).decode(errors="replace")
    return None


def check_checkpoint(state: Snapshot, note: str, whose: str, *, signature: bool = True) -> Head:
    try:
        head = read_head(note)
        if head.origin != state.founding.id:
            raise ValueError(
                f"it is of study {head.origin[:12]}, and entry #0 founds {state.founding.id[:12]}"
            )
        _check_extends(state, head.size, head.root, whose)
        if signature:
            open_note(note, seat_keys(state))
    except ValueError as error:
        raise IntegrityError(f"{whose} is bad: {error}") from None
    return head


def _check_extends(state: Snapshot, size: int, root: str, whose: str) -> None:
    if size > state.size:
        raise LostHead(
            f"entry #{state.size} ({segment_name(state.tip.segment)}, line {state.tip.line}) is missing: "
            f"the ledger ends after {state.size} entries, and {whose} has {size}",
            size,
            root,
        )
    if (found := state.root_at(size)) != root:
        raise LostHead(
            f"history was rewritten at or before entry #{size - 1} ({state.where(max(size - 1, 0))}): "
            f"the first {size} entries have root {found}, and {whose} has {root}",
            size,
            root,
        )
