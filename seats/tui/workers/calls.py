"""The calls that workers make, besides those of a plain method of `Seat` or its views.

A call passes to another process by name. What it needs is imported there, and not by the screen.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ....ledger.errors import InputError
from ...seat import Seat

if TYPE_CHECKING:
    from ...running.replay import Replayed
    from ...watcher import RoundReport, Watcher


def itself(seat: Seat) -> Seat:
    return seat


def seconds_to_round(watcher: Watcher) -> float:
    return watcher.seconds_to_next()


def do_round(watcher: Watcher) -> RoundReport:
    return watcher.round()


def sign(seat: Seat, kind: str, fields: dict[str, Any]) -> int:
    return seat.submit(kind, fields).body.index


def stop(seat: Seat, claim: int, reason: str) -> int:
    return seat.stop(claim, reason).entries[0]


def replay(seat: Seat, receipt: int, record: bool, approved: str) -> Replayed | str:
    """If it would run any commands but the `approved` ones, it runs nothing and returns them."""
    unapproved = ""

    def confirm(commands: str) -> bool:
        nonlocal unapproved
        unapproved = "" if commands == approved else commands
        return not unapproved

    try:
        return seat.replay(receipt, record=record, confirm=confirm)
    except InputError:
        if unapproved:
            return unapproved
        raise
