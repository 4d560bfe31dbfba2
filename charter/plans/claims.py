"""Whether a plan's predictions can be tested as written. Each message names the field and the fix."""

from collections.abc import Iterator
from itertools import product

from .. import InputError
from ..entries.values import describe, nearest
from .goals import is_time, metric_of
from .matrix import Cell, Matrix
from .plan import Match, Metric, Plan, Prediction, alternatives


def check_form(matrix: Matrix, field: str, prediction: Prediction) -> None:
    """The prediction's matches must have been checked already."""
    forms = (prediction.better, prediction.equivalent, prediction.frontier, prediction.scales)
    if (
        sum(map(bool, forms)) != 1
        or bool(prediction.better) != (prediction.than != {})
        or bool(prediction.equivalent) != bool(prediction.to)
    ):
        raise InputError(
            f"{field}: give exactly one of: `better` with `than`, `equivalent` with `to`, "
            "`frontier`, or `scales`"
        )
    if prediction.rival and (
        prediction.subject.keys() != prediction.rival.keys() or "family" in prediction.rival
    ):
        words = "`better` and `than`" if prediction.better else "`equivalent` and `to`"
        raise InputError(f"{field}: {words} must name the same axes")
    if prediction.scales and not matrix.size_axis:
        raise InputError(f"{field}.scales: needs a table of `families`")
    if prediction.within_timeout and not (matrix.plan.timeout or matrix.plan.timeout_multiple):
        raise InputError(f"{field}.within_timeout: the plan has no `timeout`; give it one")
    if isinstance(prediction.metric, str) and metric_of(matrix.plan, prediction) is None:
        raise InputError(
            f"{field}.metric: say whether more or less {prediction.metric!r} is better, "
            f'as in metric = {{ name = "{prediction.metric}", goal = "min" }}'
        )
    _check_margin(matrix, field, prediction)
    _check_floor(matrix, field, prediction)
    _check_across(matrix, field, prediction)
    if prediction.level is not None and len(_metrics(matrix, prediction, prediction.better)) > 1:
        raise InputError(f"{field}.than: these cells differ in their metric; name those of one in `better`")


def _metrics(matrix: Matrix, prediction: Prediction, *matches: Match) -> set[tuple[str, str]]:
    """The name and goal of each metric that the prediction judges the matching cells by."""
    own = metric_of(matrix.plan, prediction)
    cells = (cell for cell in matrix.cells() if any(map(cell.matches, matches)))
    return {(metric.name, metric.goal) for metric in ([own] if own else (cell.metric for cell in cells))}


def _check_margin(matrix: Matrix, field: str, prediction: Prediction) -> None:
    sizes = [*prediction.margin.values()] if isinstance(prediction.margin, dict) else [prediction.margin]
    if isinstance(prediction.margin, dict):
        names = {name for name, _ in _metrics(matrix, prediction, {})}
        if prediction.margin.keys() != names:
            raise InputError(f"{field}.margin: give one for each of {', '.join(sorted(names))}, and no other")
    if prediction.equivalent and min(sizes) <= 0:
        raise InputError(
            f"{field}.margin: say how large a difference still counts as none, as a number above 0"
        )
    if not prediction.better and min(sizes) < 0:
        raise InputError(f"{field}.margin: only `better` takes one below 0")


def _check_floor(matrix: Matrix, field: str, prediction: Prediction) -> None:
    if prediction.floor is None:
        return
    if not (prediction.frontier or prediction.scales):
        raise InputError(f"{field}.floor: only `frontier` and `scales` take one; use `better` with a number")
    names = {name for name, _ in _metrics(matrix, prediction, {})}
    if isinstance(prediction.floor, dict):
        for name in prediction.floor.keys() - names:
            raise InputError(f"{field}.floor: no cell is judged by {name!r}; {nearest(name, names)}")
    elif len(names) > 1:
        raise InputError(
            f"{field}.floor: give it by the metric's name, as in floor = {{ {min(names)} = 0.5 }}"
        )


def _check_across(matrix: Matrix, field: str, prediction: Prediction) -> None:
    axes, across = matrix.plan.axes, prediction.across
    if prediction.generalise and not across:
        raise InputError(f"{field}.generalise: needs `across`, to say which axes are a sample")
    if not across:
        return
    if prediction.frontier or prediction.scales:
        raise InputError(f"{field}.across: only `better` and `equivalent` take it")
    for at, name in enumerate(across):
        if name not in axes:
            raise InputError(f"{field}.across: no axis is named {name!r}; {nearest(name, axes)}")
        if name in prediction.subject or name in across[:at]:
            raise InputError(f"{field}.across: {name} is named twice; an axis is compared or averaged over")
    if prediction.generalise and len(across) > 1:
        raise InputError(
            f"{field}.generalise: the combinations of several axes are no independent sample; "
            "name only the axis whose values are one"
        )
    if prediction.generalise and len(axes[across[0]]) == 1:
        raise InputError(f"{field}.generalise: a sample needs more than one value")
    if matrix.plan.ladders and matrix.size_axis in across:
        raise InputError(
            f"{field}.across: a ladder's sizes stay apart, so {matrix.size_axis} has no one mean"
        )
    matches = [prediction.subject, *filter(None, [prediction.rival])]
    for cell in (cell for cell in matrix.cells() if any(map(cell.matches, matches))):
        # Any gap or difference shows between two cells that differ on one of these axes.
        for other in (matrix.moved(cell, name, value) for name in across for value in axes[name]):
            if not matrix.includes(None, other):
                raise InputError(f"{field}.across: its mean needs the cell {describe(other.axes)}")
            if not prediction.metric and (cell.metric.name, cell.metric.goal) != (
                other.metric.name,
                other.metric.goal,
            ):
                raise InputError(
                    f"{field}.across: {describe(cell.axes)} and {describe(other.axes)} differ in metric, "
                    "so they have no mean"
                )
        if not (matrix.plan.overrides or matrix.plan.exclude):
            return


def rivals_of(matrix: Matrix, prediction: Prediction, cell: Cell) -> Iterator[Cell]:
    """The cells that `better` or `equivalent` compares this one with."""
    options = [alternatives(wanted) for wanted in prediction.rival.values()]
    for values in product(*options) if cell.matches(prediction.subject) else ():
        rival = cell
        for axis, value in zip(prediction.rival, values, strict=True):
            rival = matrix.moved(rival, axis, value)
        yield rival


def check_exact(plan: Plan) -> None:
    own = {"metric": plan.metric} | {
        f"overrides[{at}].metric": override.metric for at, override in enumerate(plan.overrides)
    }
    others = {
        f"predictions[{at}].metric": prediction.metric for at, prediction in enumerate(plan.predictions)
    }
    for field, metric in (own | others).items():
        if isinstance(metric, Metric) and metric.exact:
            if is_time(metric.name):
                raise InputError(
                    f"{field}.exact: {metric.name} is a time or a speed, which varies; remove it"
                )
            if plan.engine and metric.name in ("accuracy", "nll", "perplexity"):
                raise InputError(f"{field}.exact: the seed plays a part in what the engine learns; remove it")


def check_new(plan: Plan, before: Plan | None) -> None:
    """Refuses what earlier rules admitted, and what would mislead. A revision may keep what it had."""
    selecting = {stage.name for stage in plan.stages if stage.selects}
    for at, prediction in enumerate(plan.predictions):
        if prediction.stage in selecting and not (before and prediction in before.predictions):
            raise InputError(
                f"predictions[{at}].stage: the runs of {prediction.stage} make the selection, which flatters "
                "them, so they can support nothing. Add a later stage with other seeds, and predict that"
            )
    if (
        plan.items
        and plan.items.is_unclustered
        and not (before and before.items and before.items.is_unclustered)
    ):
        raise InputError(
            "items.cluster: rows that share a part of their id may succeed or fail together. Name that "
            f'column, as in cluster = "{plan.items.id[0]}", or add cluster = false if all are independent'
        )
