"""Appending in local order, where the lock in the study's folder decides what comes next."""

from collections.abc import Callable

from ...ledger.errors import Refused
from ..study.study import Study
from ..study.transaction import Transaction


def append(study: Study, fill: Callable[[Transaction], None]) -> Transaction | None:
    """None, with nothing written, if the charter orders by its remote, or these entries make it do so."""
    with study.transaction() as made:
        if made.state.charter.order == "local":
            if study.marker.is_clone(made.state):
                raise Refused(
                    "local-order",
                    f"only the original can be written. {study.marker.why_read_only(made.state)}",
                )
            study.marker.note_move()
            fill(made)
        if made.state.charter.order == "local":
            made.commit()
    return made if made.is_committed else None
