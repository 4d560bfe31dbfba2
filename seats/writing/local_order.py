"""Appending in local order, where the lock in the study's folder decides what comes next."""

from collections.abc import Callable

from ...charter.state.state import State
from ...ledger.errors import Refused
from ..study.study import Study
from ..study.transaction import Transaction


def require_original(study: Study, state: State) -> None:
    if state.charter.order == "local" and study.marker.is_clone(state):
        raise Refused("local-order", f"only the original can be written. {study.marker.why_read_only(state)}")


def append(study: Study, fill: Callable[[Transaction], None]) -> Transaction | None:
    """None, with nothing written, if the charter orders by its remote, or these entries make it do so."""
    with study.transaction() as made:
        if made.state.charter.order == "local":
            require_original(study, made.state)
            study.marker.note_move()
            fill(made)
        if made.state.charter.order == "local":
            made.commit()
    return made if made.is_committed else None
