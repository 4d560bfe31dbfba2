"""`scales`: a part for each family, at each value of the other axes."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from ....charter.plans.matrix import Cell, Matrix
from ....charter.plans.plan import Prediction
from ...numbers import number
from ..cells import Summary, by_cell
from ..contrasts import pairs
from ..statistics import Estimate
from .parts import ClaimPart, cannot_judge, handicap, lead, mishaps


def scales(matrix: Matrix, prediction: Prediction, cells: list[Summary]) -> Iterator[ClaimPart]:
    axis, standing = matrix.size_axis, by_cell(cells)
    assert axis, "a plan with no families cannot register this form"

    def ladder(cell: Cell) -> list[Cell]:
        return [matrix.moved(cell, axis, size) for size in matrix.plan.families[cell.family]]

    def smallest(cell: Cell) -> list[Cell]:
        sizes = ladder(cell) if cell.matches(prediction.scales) else []
        return sizes[:1] if sizes and sizes[-1].position == cell.position else []

    for large, small in pairs(cells, smallest):
        sizes = [small]
        for cell in ladder(large.cell)[1:-1]:
            tried = standing[cell.position]
            sizes += [summary for summary in tried if summary.point == large.point] or tried
        sizes.append(large)
        # A point that both ends share favours neither, however it was chosen.
        shared = matrix.selector(large.cell).position == matrix.selector(small.cell).position
        margin = prediction.margin_of(large.task.metric)
        yield cannot_judge(sizes) or _holds_up(sizes, margin, "" if shared else handicap(small))


def _holds_up(sizes: list[Summary], margin: float, unfair: str) -> ClaimPart:
    small, large = sizes[0], sizes[-1]
    if broken := next((summary for summary in sizes if summary.status != "completed" or summary.lost), None):
        why = mishaps(broken) or f"a run of {broken.label} timed out"
        return ClaimPart(False, f"{why}, and every size must complete", [broken], p_against=0.0)
    if unfair:
        return ClaimPart(False, unfair, [small])
    kept_up = lead(large, small, -margin)
    if kept_up.p is None:
        return kept_up
    tests = [kept_up, *_above_chance(sizes)]
    p_against = min(
        1.0, len(tests) * min(1.0 if test.p_against is None else test.p_against for test in tests)
    )
    weakest = max(tests, key=lambda test: test.p or 0.0)
    also = "" if weakest is kept_up else f"; {weakest.reason}"
    return ClaimPart(False, kept_up.reason + also, sizes, weakest.p, p_against, kept_up.effect)


def _above_chance(sizes: list[Summary]) -> Iterator[ClaimPart]:
    task = sizes[0].task
    if (chance := task.metric.chance) is None:
        return
    found = [(summary, estimate) for summary in sizes if (estimate := summary.estimate)]
    # A size with no spread counts as one run, with the widest spread of the others.
    widest = max((estimate.error or 0.0) * math.sqrt(estimate.seeds) for _, estimate in found)
    for summary, estimate in found:
        above = replace(estimate, mean=(estimate.mean - chance) * task.sign)
        if above.p_above(0) is None:
            above = Estimate(above.mean, above.seeds, widest)
        reason = f"{summary.label} scores {number(estimate.mean)}, where chance is {number(chance)}"
        yield ClaimPart(False, reason, [summary], above.p_above(0), above.p_below(0))
