"""The runs that a transfer is built on: its origin, the origin of that run, and so on."""

from collections.abc import Iterator

import msgspec

from ..entries.payloads import Receipt, Signed
from ..plans.matrix import Matrix
from ..plans.plan import Origin
from ..state.state import State


class Ancestor(msgspec.Struct, frozen=True):
    origin: Origin
    receipt: Signed[Receipt]
    # The revision that it ran under.
    matrix: Matrix
    is_voided: bool

    @property
    def label(self) -> str:
        return self.matrix.label(self.receipt.payload.run)


def ancestors(state: State, origin: Origin | None) -> Iterator[Ancestor]:
    """The nearest comes first. They end early at an origin that is not the weights of an admitted receipt."""
    while origin and (index := state.view.locate(origin.receipt)) is not None:
        if not isinstance(said := state.admitted(index), Receipt) or not (
            "weights" in said.artifacts and said.artifacts["weights"].digest == origin.weights
        ):
            return
        plan = state.plan(said.run.plan)
        outcomes = (outcome for outcome in state.run(plan, said.run).outcomes if outcome.receipt == index)
        matrix = state.matrix(plan, said.run.revision)
        yield Ancestor(origin, state.signed(index, Receipt), matrix, any(each.voided for each in outcomes))
        origin = matrix.origin(matrix.cell(said.run.cell))


def lineages(state: State, matrix: Matrix) -> dict[str, list[Ancestor]]:
    """The ancestors of each of a plan's origins, by the id of its receipt."""
    distinct = {origin.receipt: origin for origin in matrix.pins.origins}
    return {receipt: list(ancestors(state, origin)) for receipt, origin in distinct.items()}
