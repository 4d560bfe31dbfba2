"""How large a difference a stage's seeds and items can detect. Of SciPy it imports only `special`."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from statistics import median

import msgspec

from ...charter.audit.problem import count
from ...charter.plans.goals import metric_of
from ...charter.plans.matrix import Cell, Matrix
from ...charter.plans.plan import Items, Prediction, Stage
from ...charter.results import Results
from ...charter.state.state import runs_left
from ..numbers import number
from .cells import Summary, Task, by_cell, grouped, summaries
from .clustered import ItemEstimate
from .contrasts import contrast
from .history import Registered, history, is_open_to, judged_by
from .statistics import ALPHA, detectable_lead, pooled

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

    @property
    def sentence(self) -> str:
        if self.deviations is None and not (self.items and self.items.fixed):
            hint = " If nothing is trained, `fixed = true` under `[items]` lets one do." * bool(self.items)
            return f"Stage {self.stage} has one seed, which can support no prediction.{hint}"
        if self.leads:
            leads = (f"{number(it.size)} in {it.task.label}, going by stage {it.stage}" for it in self.leads)
            said = "; ".join(islice(leads, _MAX_TASKS))
            what = "its items and seeds" if self.seeds > 1 else "its items"
            return f"Stage {self.stage}: nine times in ten, {what} can detect a difference of {said}."
        if self.deviations is None or (self.items and self.items.fixed):
            return (
                f"Stage {self.stage} has fixed models, so its items decide what difference it can detect. "
                "That shows once two cells have answered the same items, and not all alike."
            )
        seen = [
            f"{number(it.deviation * self.deviations)} in {it.task.label}, going by stage {it.stage}"
            if it.deviation
            else f"unknown in {it.task.label}, as the seeds of stage {it.stage} differ only by rounding"
            for it in self.spreads[:_MAX_TASKS]
        ]
        return (
            f"Stage {self.stage}: nine times in ten, {count(self.seeds, 'seed')} can detect a difference of "
            f"{self.deviations:,.1f} standard deviations between seeds."
            f"{' That is ' * bool(seen)}{'; '.join(seen)}{'.' * bool(seen)}"
        ) + " Variation between items adds to that." * bool(self.items)


def detectable(plan: Matrix | Results) -> list[Power]:
    """For each stage that has predictions; in a plan with none, for its last stage.

    From results it counts the seeds that the predictions are fixed on, and adds the spread seen so far.
    """
    matrix, results = (plan, None) if isinstance(plan, Matrix) else (plan.matrix, plan)
    if results:
        fixed = [it for it in history(results).predictions if not it.added_in]
    else:
        fixed = [Registered(it, matrix, None) for it in matrix.plan.predictions]
    # The level that Holm's correction sets when no other prediction passes.
    level = ALPHA / max(1, len(fixed))
    by_stage = grouped(fixed, lambda it: it.prediction.stage) or {matrix.plan.stages[-1].name: []}
    found = []
    for name, own in by_stage.items():
        then = own[0].matrix if own else matrix
        seeds = len(then.stage(name).seeds)
        predictions = [it.prediction for it in own] or [Prediction(stage=name)]
        spreads: dict[str, Spread] = {}
        leads: dict[str, Lead] = {}
        for alike in grouped(predictions, partial(metric_of, then.plan)).values():
            for stage, task, cells in _seen(results, then, alike) if results else ():
                scores = ([score for score in it.reached if score is not None] for it in cells)
                if (deviation := pooled(scores)) is not None:
                    spreads.setdefault(task.label, Spread(task, stage, deviation))
                if len(cells[0].rows) == seeds and (size := _lead(cells, level)):
                    leads.setdefault(task.label, Lead(task, stage, size))
        deviations = detectable_lead(seeds, level, POWER) if seeds > 1 else None
        found.append(
            Power(name, seeds, deviations, list(spreads.values()), then.plan.items, list(leads.values()))
        )
    return found


def _seen(
    results: Results, then: Matrix, predictions: list[Prediction]
) -> Iterator[tuple[str, Task, list[Summary]]]:
    """They share a stage and a metric. That stage comes first, then earlier ones from the latest back."""
    own = results.matrix.stage(predictions[0].stage)
    for stage in (own, *reversed(results.matrix.earlier(own))):
        if (len(stage.seeds) == 1 and not then.plan.items) or _is_sealed(results, stage):
            continue
        cells = [
            it
            for it in summaries(results, stage.name)
            if any(_concerns(then, p, it.cell) for p in predictions)
        ]
        cells = judged_by(then.plan, predictions[0], cells)
        standing = (it for group in by_cell(cells).values() for it in group)
        for task, members in grouped(standing, lambda it: it.task).items():
            yield stage.name, task, members


def _lead(cells: list[Summary], level: float) -> float | None:
    """The median over pairs of neighbouring cells, which stand for those that the predictions compare."""
    answered = (it for it in cells if it.column and it.settled)
    found = (contrast(*pair).difference for pair in islice(pairwise(answered), _MAX_PAIRS))
    sizes = [it.detectable(level, POWER) for it in found if isinstance(it, ItemEstimate) and it.error]
    return median(sizes) if sizes else None


def _concerns(matrix: Matrix, it: Prediction, cell: Cell) -> bool:
    matches = (it.better, it.than) if it.better else (it.frontier, it.among) if it.frontier else (it.scales,)
    return is_open_to(matrix, it, cell) and any(map(cell.matches, matches))


def _is_sealed(results: Results, stage: Stage) -> bool:
    """Test scores guide no decision while their stage is still running."""
    return stage.test and runs_left(results.record, *results.matrix.legs(stage)) > 0
