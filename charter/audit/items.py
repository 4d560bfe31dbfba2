"""Checks of an evaluation: each run's rows against its receipt, and against the runs beside it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..entries.payloads import Receipt, Signed
from ..plans.matrix import Matrix
from ..results import Results, Row
from ..results.items import mismatch, rows_are_due, same_items
from ..state.state import State
from .problem import AuditCheck, Problem, count


def item_means(state: State, results: Results, row: Row, receipt: Receipt) -> Iterator[str]:
    name, sums = row.cell.metric.name, receipt.items.sums if receipt.items else {}
    if receipt.status == "completed" and name not in sums and rows_are_due(results.matrix.plan, row.stage):
        yield f"it completed but gives no rows of {name}"
    yield from filter(None, (mismatch(receipt, row.stage, column) for column in sums))


ITEM_SETS = AuditCheck("item-sets", "qualified", "The runs did not all answer the same questions")


def item_sets(state: State, results: Results) -> Iterator[Problem]:
    """Runs that are compared answer the same items. Any other axis, such as a benchmark, may choose them."""
    if results.matrix.plan.items is None:
        return
    compared = _compared_axes(results.matrix)
    groups: dict[object, list[Signed[Receipt]]] = defaultdict(list)
    for row in results.rows:
        if row.receipt and (row.status == "completed" or row.receipt.payload.items):
            place = zip(row.cell.axes, row.run.cell, strict=True)
            groups[row.run.stage, *(at for name, at in place if name not in compared)].append(row.receipt)
    for group in groups.values():
        usual = Counter(same_items(receipt.payload.items) for receipt in group).most_common(1)[0][0]
        model = next(receipt for receipt in group if same_items(receipt.payload.items) == usual)
        if odd := [receipt for receipt in group if same_items(receipt.payload.items) != usual]:
            message = (
                f"{count(len(odd), 'run')} answered other items than #{model.index} ({_size(model)}), "
                f"starting at {results.matrix.label(odd[0].payload.run)} ({_size(odd[0])}); "
                "runs with different items are not compared"
            )
            yield ITEM_SETS.problem(message, [receipt.index for receipt in odd])


def _compared_axes(matrix: Matrix) -> set[str | None]:
    plan = matrix.plan
    named: set[str | None] = {
        name for prediction in plan.predictions for name in (*prediction.better, *prediction.frontier)
    }
    if plan.method or plan.baseline is not None or not named:
        named.add(matrix.method_axis)
    return (named | {matrix.size_axis}) - {"data", "dataset"}


def _size(receipt: Signed[Receipt]) -> str:
    sums = receipt.payload.items
    return f"{count(sum(sums.sizes), 'item')}, set {sums.digest[:8]}" if sums else "no rows"
