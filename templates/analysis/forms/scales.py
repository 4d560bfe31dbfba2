"""`scales`: a part for each family, at each value of the other axes."""

from collections.abc import Iterator

from ....charter.plans.matrix import Cell, Matrix
from ....charter.plans.plan import Prediction
from ..cells import Summary, by_cell
from ..contrasts import pairs
from .parts import ClaimPart, above_floor, cannot_judge, handicap, lead, mishaps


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
        yield cannot_judge(sizes) or _holds_up(prediction, sizes, "" if shared else handicap(small))


def _holds_up(prediction: Prediction, sizes: list[Summary], unfair: str) -> ClaimPart:
    small, margin = sizes[0], prediction.margin_of(sizes[0].task.metric)
    if broken := next((summary for summary in sizes if summary.status != "completed" or summary.lost), None):
        why = mishaps(broken) or f"a run of {broken.label} timed out"
        return ClaimPart(False, f"{why}, and every size must complete", [broken], p_against=0.0)
    if unfair:
        return ClaimPart(False, unfair, [small])
    leads = [lead(size, small, -margin, within_timeout=False) for size in sizes[:0:-1]]
    kept_up = max(leads, key=lambda test: 2.0 if test.p is None else test.p)
    if kept_up.p is None:
        return kept_up
    tests = [*leads, *above_floor(prediction, sizes)]
    p_against = min(
        1.0, len(tests) * min(1.0 if test.p_against is None else test.p_against for test in tests)
    )
    weakest = max(tests, key=lambda test: test.p or 0.0)
    also = "" if weakest is kept_up else f"; {weakest.reason}"
    return ClaimPart(False, kept_up.reason + also, sizes, weakest.p, p_against, kept_up.effect)
