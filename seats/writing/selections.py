"""Signs what a plan's selection rule picks, for `seat select`."""

from ...charter.entries.payloads import Payload
from ...charter.state.selection import select, selections_due, unselected
from ...charter.state.state import State
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from .writer import Writer


def sign_selections(writer: Writer, plan: str) -> Entry:
    """One for each family that is ready. Gives the last, or the plan's latest if all were signed before."""
    made: Entry | None = None

    def compose(state: State) -> Payload | None:
        record = state.plan(plan)
        if not state.matrix(record).selecting:
            raise InputError(f"plan {plan} has no stage with `selects = true`")
        # With none ready, admission says what the first still lacks.
        legs = selections_due(state, record) or ([] if made else unselected(state, record))
        return select(state, record, legs[0].family) if legs else None

    while entry := writer.compose(compose):
        made = entry
    return made or writer.study.read(lambda state: state.entry(max(state.plan(plan).selections.values())))
