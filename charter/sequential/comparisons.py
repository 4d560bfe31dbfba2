"""What a sequential stage compares, and the plans in which one cannot stop fairly."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from .. import InputError
from ..entries.values import describe, identity
from ..plans.claims import rivals_of
from ..plans.goals import metric_of
from ..plans.matrix import Cell, Matrix
from ..plans.plan import Metric, Prediction, Stage

FIRST_LOOK, MOST_SEEDS = 4, 1000
# Of cells, and of comparisons. A plan's record holds the standing of each.
_MOST = 1000
_OR_REMOVE = "or remove `sequential`"


class Comparison(NamedTuple):
    """One part of a prediction. It is decided, and stops, by itself."""

    prediction: Prediction
    # One cell, or those that `across` averages.
    own: tuple[Cell, ...]
    # In the same order. It is empty where the prediction compares with a number.
    rival: tuple[Cell, ...]
    metric: Metric

    @property
    def cells(self) -> tuple[Cell, ...]:
        return self.own + self.rival

    def is_exact(self, cell: Cell) -> bool:
        """Whether the plan declares that the seed plays no part in this cell's score."""
        named = self.prediction.metric
        return (isinstance(named, Metric) and named.exact) or (
            cell.metric.exact and cell.metric.name == self.metric.name
        )


@lru_cache(maxsize=16)
def comparisons(matrix: Matrix, stage: str) -> list[Comparison]:
    """Lists a stage's comparisons, in the order of its predictions."""
    predictions = (prediction for prediction in matrix.plan.predictions if prediction.stage == stage)
    return [comparison for prediction in predictions for comparison in comparisons_of(matrix, prediction)]


def comparisons_of(matrix: Matrix, prediction: Prediction) -> Iterator[Comparison]:
    groups: dict[object, list[tuple[Cell, ...]]] = defaultdict(list)
    for cell in (cell for cell in matrix.cells() if cell.matches(prediction.subject)):
        rivals = (
            (cell, rival)
            for rival in rivals_of(matrix, prediction, cell)
            if rival.position != cell.position and matrix.includes(None, rival)
        )
        for pair in rivals if prediction.level is None else [(cell,)]:
            apart = ({k: v for k, v in side.axes.items() if k not in prediction.across} for side in pair)
            groups[tuple(map(identity, apart))].append(pair)
    for pairs in groups.values():
        own, rival = (tuple(pair[at] for pair in pairs if at < len(pair)) for at in (0, 1))
        yield Comparison(prediction, own, rival, metric_of(matrix.plan, prediction) or own[0].metric)


def check_sequential(matrix: Matrix) -> None:
    """The rest of the plan must have been checked already."""
    for number, stage in enumerate(matrix.plan.stages):
        if stage.sequential:
            _check_stage(matrix, f"stages[{number}]", stage)
            _check_predictions(matrix, f"stages[{number}]", stage)


def _check_stage(matrix: Matrix, field: str, stage: Stage) -> None:
    plan = matrix.plan
    if not FIRST_LOOK <= len(stage.seeds) <= MOST_SEEDS:
        raise InputError(
            f"{field}.seeds: a sequential stage has from {FIRST_LOOK} to {MOST_SEEDS:,} seeds, and this has "
            f"{len(stage.seeds):,}; change them, {_OR_REMOVE}"
        )
    problem = ""
    if stage.selects:
        problem = "a selection needs every seed of every grid point; make a later stage sequential instead"
    elif plan.items and plan.items.fixed:
        problem = "a `fixed` evaluation is decided by its items, and not by more seeds; remove `sequential`"
    elif plan.apart:
        problem = f"families that run `apart` share no looks; remove `apart`, {_OR_REMOVE}"
    elif any(target.stage == stage.name for target in plan.targets):
        problem = f"stopping biases the means that `targets` judge; aim them at another stage, {_OR_REMOVE}"
    elif next(islice(matrix.cells(), _MOST, None), None):
        problem = f"a sequential stage has at most {_MOST:,} cells; split the plan, {_OR_REMOVE}"
    elif not matrix.follows_selection(stage) and any(cell.points > 1 for cell in matrix.cells()):
        problem = "it compares one grid point of each cell; add an earlier stage with `selects = true`"
    if problem:
        raise InputError(f"{field}.sequential: {problem}")


def _check_predictions(matrix: Matrix, field: str, stage: Stage) -> None:
    plan, found = matrix.plan, 0
    for at, prediction in enumerate(plan.predictions):
        if prediction.stage != stage.name:
            continue
        elsewhere = f"predict it of a stage that is not sequential, {_OR_REMOVE}"
        if not (prediction.better or prediction.equivalent):
            raise InputError(f"predictions[{at}]: only `better` and `equivalent` can stop early; {elsewhere}")
        if prediction.across and (plan.items or plan.engine):
            raise InputError(f"predictions[{at}].across: a mean over items cannot stop early; {elsewhere}")
        if not (own := list(comparisons_of(matrix, prediction))):
            raise InputError(f"predictions[{at}]: it names no two cells to compare; mend it, or remove it")
        for comparison in own:
            if all(map(comparison.is_exact, comparison.cells)):
                raise InputError(
                    f"predictions[{at}]: {comparison.metric.name} is declared exact, so one seed decides; "
                    "give the stage one seed, and remove `sequential`"
                )
            scales = {(cell.metric.name, cell.metric.goal) for cell in comparison.cells}
            if len(scales) > 1 and not prediction.metric:
                pair = " and ".join(describe(side[0].axes) for side in (comparison.own, comparison.rival))
                raise InputError(
                    f"predictions[{at}]: {pair} differ in metric; give the prediction a `metric`"
                )
        if (found := found + len(own)) > _MOST:
            raise InputError(f"{field}.sequential: it may have {_MOST:,} comparisons at most; split the plan")
    if not found:
        raise InputError(
            f"{field}.sequential: it stops when its predictions are decided, and it has none; "
            f"add one, {_OR_REMOVE}"
        )
