"""The selection rule: in each cell, the grid point with the best mean validation metric over the seeds."""

import math
from collections.abc import Iterable

from ..entries.payloads import Receipt, Selection
from ..plans.matrix import Cell, Leg, Matrix
from .records import PlanRecord, RunRecord
from .state import State, runs_left


def select(
    state: State, plan: PlanRecord, family: str = "", updated: Iterable[tuple[RunRecord, Receipt]] = ()
) -> Selection:
    """Needs a complete selecting leg: that of `family`. `updated` are receipts about to take effect."""
    matrix = state.matrix(plan)
    stage = matrix.selecting
    assert stage
    records = state.leg_runs(plan, Leg(stage, family).name)
    counted = {run.key: run.counted.receipt for run in records if run.counted}
    signed = state.all_signed(counted.values(), Receipt)
    receipts = {key: signed[index].payload for key, index in counted.items()}
    receipts |= {run.key: receipt for run, receipt in updated}

    def merit(cell: Cell, point: int) -> float:
        runs = (matrix.run(stage, cell, point, seed) for seed in stage.seeds)
        values = [_value(matrix, receipts.get(state.run_key(plan, run))) for run in runs]
        return math.fsum(value / len(values) for value in values)

    # `max` keeps the first of equals, so ties go to registered order.
    cells = matrix.cells(stage, family)
    points = [max(range(cell.points), key=lambda point: merit(cell, point)) for cell in cells]
    return Selection(plan=plan.key, revision=matrix.revision, stage=stage.name, points=points, family=family)


def unselected(state: State, plan: PlanRecord) -> list[Leg]:
    """The selecting legs that have no selection in force."""
    return [
        leg for leg in state.matrix(plan).legs() if leg.stage.selects and leg.family not in plan.selections
    ]


def selections_due(state: State, plan: PlanRecord) -> list[Leg]:
    return [leg for leg in unselected(state, plan) if not runs_left(plan, leg)]


def _value(matrix: Matrix, receipt: Receipt | None) -> float:
    """Higher is better. A point that diverged or failed on any seed comes last."""
    if receipt is None or receipt.status in ("nonfinite", "failed"):
        return -math.inf
    metric = matrix.cell(receipt.run.cell).metric
    value = finite(receipt.metrics.get(metric.name))
    return -math.inf if value is None else value if metric.goal == "max" else -value


def finite(value: float | None) -> float | None:
    # The comparison is false for NaN too, and unlike `isfinite` it takes integers of any size.
    return float(value) if value is not None and abs(value) <= 1.7e308 else None
