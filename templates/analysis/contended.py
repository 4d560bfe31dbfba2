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
from .forms.parts import Part

WALL = "wall_seconds"


def contended_runs(cells: Iterable[Summary]) -> int:
    return sum(_least(row) is not None for it in cells for row in it.rows)


def rests_on_time(prediction: Prediction, cells: list[Summary]) -> bool:
    is_cost = bool(prediction.frontier) and prediction.cost == WALL
    return is_cost or any(it.task.metric.name == WALL for it in cells)


def parts_of(matrix: Matrix, prediction: Prediction, cells: list[Summary]) -> list[Part]:
    def is_own(it: Summary) -> bool:
        if prediction.scales and matrix.size_axis:
            largest = matrix.plan.families[it.cell.family][-1]
            return identity(it.cell.axes[matrix.size_axis]) == identity(largest)
        return it.cell.matches(prediction.better or prediction.frontier)

    def tested(relieves: Callable[[Summary], bool]) -> list[Part]:
        quiet = [replace(it, rows=list(map(_quiet, it.rows))) if relieves(it) else it for it in cells]
        return list(form_of(prediction)(matrix, prediction, quiet))

    if not (rests_on_time(prediction, cells) and contended_runs(cells)):
        return tested(lambda _: False)
    return [_weaker(*it) for it in zip(tested(lambda it: not is_own(it)), tested(is_own), strict=True)]


def _least(row: Row) -> float | None:
    return least_seconds(row.receipt.payload) if row.receipt else None


def _quiet(row: Row) -> Row:
    if row.receipt is None or (least := _least(row)) is None:
        return row
    receipt = replace(row.receipt.payload, costs=row.receipt.payload.costs | {WALL: least})
    return replace(row, receipt=replace(row.receipt, payload=receipt))


def _weaker(*parts: Part) -> Part:
    against = [it.p_against for it in parts if it.p_against is not None]
    weakest = max(parts, key=lambda it: 2.0 if it.p is None else it.p)
    return replace(weakest, p_against=max(against) if len(against) == len(parts) else None)
