"""How large a difference a stage's seeds and items can detect. Of SciPy it imports only `special`."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from statistics import median

import msgspec

from ...charter.audit.problem import count
from ...charter.entries.values import identity
from ...charter.plans.goals import metric_of
from ...charter.plans.matrix import Cell, Matrix
from ...charter.plans.plan import Items, Prediction, Stage
from ...charter.results import Results
from ...charter.state.state import runs_left
from ...charter.statistics.items import ItemEstimate
from ...charter.statistics.seeds import ALPHA
from ..numbers import number
from .cells import Summary, Task, by_cell, grouped, summaries
from .contrasts import contrast
from .history import Registered, history, is_open_to, judged_by
from .statistics import detectable_lead, pooled

POWER = 0.9
_MAX_TASKS = 4
_MAX_PAIRS = 20


class Spread(msgspec.Struct, frozen=True):
    """The standard deviation between seeds, pooled over the cells that the predictions concern."""

    task: Task
    # Where it was seen.
    stage: str
    # 0 if the runs differ by no more than rounding.
    deviation: float


class Lead(msgspec.Struct, frozen=True):
    """What a comparison across items finds nine times in ten, going by those that can be made so far."""

    task: Task
    stage: str
    size: float


class Power(msgspec.Struct, frozen=True):
    stage: str
    seeds: int
    # The lead, beyond any margin, that one comparison finds nine times in ten, in standard deviations between
    # seeds. None with one seed.
    deviations: float | None
    # Empty until two seeds of some cell have a score.
    spreads: list[Spread]
    # The plan's, if it is an evaluation. `leads` is empty until two cells have answered the same items.
    items: Items | None = None
    leads: list[Lead] = []
    # The stage has other predictions too, such as exact ones, of which this says nothing.
    has_others: bool = False
    # `seeds` are the most that it may use.
    is_sequential: bool = False

    @property
    def sentence(self) -> str:
        if self.deviations is None and not (self.items and self.items.fixed):
            hint = " If nothing is trained, `fixed = true` under `[items]` lets one do." * bool(self.items)
            which = " on a score that varies" * self.has_others
            return f"Stage {self.stage} has one seed, which can support no prediction{which}.{hint}"
        if self.leads:
            leads = (
                f"{number(lead.size)} in {lead.task.label}, going by stage {lead.stage}"
                for lead in self.leads
            )
            said = "; ".join(islice(leads, _MAX_TASKS))
            what = "its items and seeds" if self.seeds > 1 else "its items"
            return f"Stage {self.stage}: nine times in ten, {what} can detect a difference of {said}."
        if self.deviations is None or (self.items and self.items.fixed):
            return (
                f"Stage {self.stage} has fixed models, so its items decide what difference it can detect. "
                "That shows once two cells have answered the same items, and not all alike."
            )
        seen = [
            f"{number(spread.deviation * self.deviations)} in {spread.task.label}, "
            f"going by stage {spread.stage}"
            if spread.deviation
            else f"unknown in {spread.task.label}, "
            f"as the seeds of stage {spread.stage} differ only by rounding"
            for spread in self.spreads[:_MAX_TASKS]
        ]
        return (
            f"Stage {self.stage}: nine times in ten, {'up to ' * self.is_sequential}"
            f"{count(self.seeds, 'seed')} can detect a difference of "
            f"{self.deviations:,.1f} standard deviations between seeds."
            f"{' That is ' * bool(seen)}{'; '.join(seen)}{'.' * bool(seen)}"
        ) + " Variation between items adds to that." * bool(self.items)


def detectable(plan: Matrix | Results) -> list[Power]:
    """Works out the power of each stage that has predictions, or of the last stage if the plan has none.

    From results it counts the seeds that the predictions are fixed on, and adds the spread seen so far.
    """
    matrix, results = (plan, None) if isinstance(plan, Matrix) else (plan.matrix, plan)
    if results:
        fixed = [registered for registered in history(results).predictions if not registered.added_in]
    else:
        fixed = [Registered(prediction, matrix, None) for prediction in matrix.plan.predictions]
    # The level that Holm's correction sets when no other prediction passes.
    share = ALPHA / max(1, len(fixed))
    by_stage = grouped(fixed, lambda registered: registered.prediction.stage) or {
        matrix.plan.stages[-1].name: []
    }
    found = []
    for name, own in by_stage.items():
        then = own[0].matrix if own else matrix
        seeds = len(then.stage(name).seeds)
        level = _last_level(matrix, name) or share
        every = [registered.prediction for registered in own] or [Prediction(stage=name)]
        if not (predictions := [prediction for prediction in every if _is_of_one_pair(then, prediction)]):
            continue
        spreads: dict[str, Spread] = {}
        leads: dict[str, Lead] = {}
        for alike in grouped(predictions, partial(metric_of, then.plan)).values():
            for stage, task, cells in _seen(results, then, alike) if results else ():
                scores = ([score for score in summary.reached if score is not None] for summary in cells)
                if (deviation := pooled(scores)) is not None:
                    spreads.setdefault(task.label, Spread(task, stage, deviation))
                if len(cells[0].rows) == seeds and (size := _lead(cells, alike, level)):
                    leads.setdefault(task.label, Lead(task, stage, size))
        deviations = detectable_lead(seeds, level, POWER) if seeds > 1 else None
        found.append(
            Power(
                name,
                seeds,
                deviations,
                list(spreads.values()),
                then.plan.items,
                list(leads.values()),
                predictions != every,
                then.stage(name).sequential,
            )
        )
    return found


def _last_level(matrix: Matrix, stage: str) -> float | None:
    """A sequential stage has about the power of its last look alone. Earlier passes make up for giving up."""
    if (boundaries := matrix.pins.boundaries.get(stage)) is None:
        return None
    from ...charter.sequential.boundaries import allowance

    return allowance(boundaries, boundaries.looks[-1].seeds).tail


def _is_of_one_pair(matrix: Matrix, prediction: Prediction) -> bool:
    """Whether it tests the noisy difference of two cells. No figure is given for any other."""
    own = [matrix.plan.metric, *filter(None, (override.metric for override in matrix.plan.overrides))]
    named = metric_of(matrix.plan, prediction)
    is_exact = not matrix.plan.items and (named.exact if named else all(metric.exact for metric in own))
    return not (is_exact or prediction.across or prediction.level is not None)


def _seen(
    results: Results, then: Matrix, predictions: list[Prediction]
) -> Iterator[tuple[str, Task, list[Summary]]]:
    """The predictions share a stage and a metric. That stage comes first, then earlier ones, latest first."""
    own = results.matrix.stage(predictions[0].stage)
    for stage in (own, *reversed(results.matrix.earlier(own))):
        if (len(stage.seeds) == 1 and not then.plan.items) or _is_sealed(results, stage):
            continue
        cells = [
            summary
            for summary in summaries(results, stage.name)
            if any(_concerns(then, p, summary.cell) for p in predictions)
        ]
        cells = judged_by(then.plan, predictions[0], cells)
        standing = (summary for group in by_cell(cells).values() for summary in group)
        for task, members in grouped(standing, lambda summary: summary.task).items():
            yield stage.name, task, members


def _lead(cells: list[Summary], predictions: list[Prediction], level: float) -> float | None:
    """The median over pairs of cells that the predictions compare."""
    answered = [summary for summary in cells if summary.column and summary.settled]
    pairs = (pair for prediction in predictions for pair in _compared(prediction, answered))
    found = (contrast(*pair).difference for pair in islice(pairs, _MAX_PAIRS))
    sizes = [
        estimate.detectable(level, POWER)
        for estimate in found
        if isinstance(estimate, ItemEstimate) and estimate.error
    ]
    return median(sizes) if sizes else None


def _compared(prediction: Prediction, cells: list[Summary]) -> Iterator[tuple[Summary, Summary]]:
    """Where a prediction names no pairs, neighbouring cells stand for them."""
    if not prediction.rival:
        yield from pairwise(cells)
        return

    def place(summary: Summary) -> object:
        return identity(
            {name: value for name, value in summary.cell.axes.items() if name not in prediction.rival}
        )

    for alike in grouped(cells, place).values():
        for own in (summary for summary in alike if summary.cell.matches(prediction.subject)):
            yield from (
                (own, other) for other in alike if other is not own and other.cell.matches(prediction.rival)
            )


def _concerns(matrix: Matrix, prediction: Prediction, cell: Cell) -> bool:
    matches = (
        prediction.subject,
        prediction.among if prediction.frontier else prediction.rival or prediction.subject,
    )
    return is_open_to(matrix, prediction, cell) and any(map(cell.matches, matches))


def _is_sealed(results: Results, stage: Stage) -> bool:
    """Test scores guide no decision while their stage is still running."""
    return stage.test and runs_left(results.record, *results.matrix.legs(stage)) > 0
