"""Tests of a claim about wall time, where other work on the machine lengthened some of the times.

Such a run's true time lies between its `least_seconds` and what was measured. The claim is tested with each
side in turn at its least, and keeps the weaker evidence, both for it and against it.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ...charter.entries.values import identity
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Prediction
from ...charter.results import Row
from ...charter.results.contention import least_seconds
from .cells import Summary
from .forms import form_of
from .forms.parts import ClaimPart
from .forms.stopped import stopped

WALL = "wall_seconds"


def contended_runs(cells: Iterable[Summary]) -> int:
    return sum(_least(row) is not None for summary in cells for row in summary.rows)


def rests_on_time(prediction: Prediction, cells: list[Summary]) -> bool:
    is_cost = bool(prediction.frontier) and prediction.cost == WALL
    return is_cost or any(summary.task.metric.name == WALL for summary in cells)


def parts_of(matrix: Matrix, prediction: Prediction, cells: list[Summary]) -> list[ClaimPart]:
    if matrix.stage(prediction.stage).sequential:
        # Its looks have allowed for the waits.
        return list(stopped(matrix, prediction, cells))

    def is_own(summary: Summary) -> bool:
        if prediction.scales and matrix.size_axis:
            largest = matrix.plan.families[summary.cell.family][-1]
            return identity(summary.cell.axes[matrix.size_axis]) == identity(largest)
        return summary.cell.matches(prediction.subject)

    def tested(relieves: Callable[[Summary], bool]) -> list[ClaimPart]:
        quiet = [
            replace(summary, rows=list(map(_quiet, summary.rows))) if relieves(summary) else summary
            for summary in cells
        ]
        return list(form_of(prediction)(matrix, prediction, quiet))

    if not (rests_on_time(prediction, cells) and contended_runs(cells)):
        return tested(lambda _: False)
    return [
        _weaker(*pair)
        for pair in zip(tested(lambda summary: not is_own(summary)), tested(is_own), strict=True)
    ]


def _least(row: Row) -> float | None:
    return least_seconds(row.receipt.payload) if row.receipt else None


def _quiet(row: Row) -> Row:
    if row.receipt is None or (least := _least(row)) is None:
        return row
    receipt = row.receipt.payload
    # Where the plan's metric is the command's time, the receipt gives it as a score too.
    scored = {WALL: least} if receipt.metrics.get(WALL) == receipt.costs[WALL] else {}
    receipt = replace(receipt, costs=receipt.costs | {WALL: least}, metrics=receipt.metrics | scored)
    return replace(row, receipt=replace(row.receipt, payload=receipt))


def _weaker(*parts: ClaimPart) -> ClaimPart:
    against = [part.p_against for part in parts if part.p_against is not None]
    weakest = max(parts, key=lambda part: 2.0 if part.p is None else part.p)
    return replace(weakest, p_against=max(against) if len(against) == len(parts) else None)
