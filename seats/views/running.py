"""Runs that are blocked, and the curves that a running one is compared with."""

import msgspec

from ...charter.entries.payloads import Receipt, RunPayload
from ...charter.entries.values import Number
from ...charter.state.records import RunRecord
from ...charter.state.state import State
from ..study.artifacts import Artifacts
from ..study.study import Study
from .inbox import blocked_because
from .live import Tail, receipt_curve, tail

_MOST_CURVES = 5


class BlockedRun(msgspec.Struct, frozen=True):
    # The claim of its last attempt, and the entry that ended it.
    index: int
    ended: int
    seat: str
    run: str
    cause: str


def blocked_runs(study: Study) -> list[BlockedRun]:
    """The latest first."""

    def look(state: State) -> list[BlockedRun]:
        found = []
        for it in sorted(state.blocked(), key=lambda it: -it.index):
            plan = state.plan(it.run.plan)
            last, label = state.run(plan, it.run).attempts[-1], state.matrix(plan, it.run.revision).label
            found.append(
                BlockedRun(last.claim, it.index, last.seat, label(it.run), blocked_because(state, it))
            )
        return found

    return study.peek(look)


def attempt_view(study: Study, claim: int, lines: int) -> Tail:
    return study.peek(lambda state: tail(study, state, claim, lines=lines))


def finished_curves(study: Study, claim: int) -> list[list[tuple[Number, Number]]]:
    """Give the curves of the same cell's latest runs, in any stage, with the same grid point first."""

    def look(state: State) -> list[list[tuple[Number, Number]]]:
        run = state.signed(claim, RunPayload).payload.run
        plan = state.plan(run.plan)
        matrix = state.matrix(plan, run.revision)
        cell = matrix.cell(run.cell)

        def is_like(other: RunRecord) -> bool:
            # Another revision may hold the same cell at another position.
            return state.matrix(plan, other.run.revision).cell(other.run.cell).axes == cell.axes

        records = (
            it for stage in state.matrix(plan).plan.stages for it in state.stage_runs(plan, stage.name)
        )
        done = [
            (it.run.point == run.point, it.counted.receipt) for it in records if it.counted and is_like(it)
        ]
        receipts = (state.signed(index, Receipt).payload for _, index in sorted(done)[-_MOST_CURVES:])
        curves = (receipt_curve(Artifacts(study.folder), it, cell.metric.name) for it in receipts)
        return [it for it in curves if it]

    return study.peek(look)
