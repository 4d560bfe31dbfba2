"""How long a run may train. The runner and the audit share this rule."""

import math

from ..entries.payloads import Receipt, Run
from ..state.records import PlanRecord, RunRecord
from ..state.selection import finite
from ..state.state import State
from .matrix import Cell, Matrix


def limiting_cell(matrix: Matrix, run: Run) -> Cell | None:
    """Returns the baseline's cell, if its training time sets this run's limit."""
    cell = matrix.baseline(matrix.cell(run.cell)) if matrix.plan.timeout_multiple else None
    return cell if cell and cell.position != run.cell else None


def baseline_runs(state: State, plan: PlanRecord, run: Run) -> list[RunRecord]:
    """The runs whose training time sets this one's limit. They go first."""
    matrix = state.matrix(plan)
    if (cell := limiting_cell(matrix, run)) is None:
        return []
    stage = matrix.stage(run.stage)
    points = matrix.points(stage, cell, state.picks(plan))
    return [state.run(plan, matrix.run(stage, cell, point, run.seed)) for point in points]


def time_limit(state: State, plan: PlanRecord, run: Run, model: str, *, before: int) -> float | None:
    """The registered multiple of the baseline's time on this model of device, or else the fixed cap.

    It goes by the receipts that stood at the entry `before`, the run's claim.
    """
    rules = state.matrix(plan).plan
    indices = [
        outcome.receipt
        for record in baseline_runs(state, plan, run)
        for outcome in record.outcomes
        if outcome.receipt < before < (outcome.voided or math.inf)
    ]
    times = [
        finite(receipt.costs.get("wall_seconds")) or 0.0
        for receipt in (signed.payload for signed in state.all_signed(indices, Receipt).values())
        if receipt.status == "completed"
        and receipt.evidence.device
        and receipt.evidence.device.model == model
    ]
    if not rules.timeout_multiple or not any(times):
        return rules.timeout
    return max(rules.timeout_multiple * max(times), rules.timeout_floor)
