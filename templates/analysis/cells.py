"""A stage's runs, gathered over seeds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import msgspec

from ...charter.entries.payloads import Receipt
from ...charter.entries.values import Values, describe, spell
from ...charter.plans.matrix import Cell, Matrix, Position
from ...charter.plans.plan import Boundaries, Items, Metric, Stage
from ...charter.results import Results, Row, RowStatus
from ...charter.results.items import same_items
from ...charter.state.selection import finite
from ...charter.statistics.seeds import Estimate, mean, over_seeds
from .items import by_item, has_column, sums_of, unpaired
from .statistics import Rate

T = TypeVar("T")
K = TypeVar("K")

# Where a receipt holds a number: among those that its stage is judged on, its costs or its metrics.
ScoreOrigin = Literal["scores", "costs", "metrics"]

_WORST_FIRST: tuple[RowStatus, ...] = ("missing", "voided", "failed", "nonfinite", "timeout", "completed")
# The engine's examples are items too, of models that are trained.
_EXAMPLES = Items(id="example")


class Task(NamedTuple):
    """What makes two scores comparable."""

    metric: Metric
    data: tuple[str, ...]
    # Only a prediction's own metric can be anywhere but among the scores.
    origin: ScoreOrigin = "scores"

    @property
    def sign(self) -> int:
        """Multiplies a score into a merit, where more is better."""
        return 1 if self.metric.goal == "max" else -1

    @property
    def label(self) -> str:
        return self.metric.name + (f" on {', '.join(self.data)}" if self.data else "")


class Summary(msgspec.Struct, frozen=True, dict=True):
    """One cell at one grid point, over the seeds of a stage."""

    cell: Cell
    # None while the selection that decides it is missing.
    point: Values | None
    task: Task
    # A row for each seed, in registered order. A sequential stage's end where the cell stopped.
    rows: list[Row]
    # In the selecting stage, whether the selection in force chose this point.
    selected: bool = False
    # Runs that failed or were voided in the selection of its point, which may thus not be its best.
    lost_in_selection: int = 0
    # The plan's, if it is an evaluation, or the engine's examples, if its runs can be paired on them.
    items: Items | None = None
    # Other grid points of its cell stand beside it, so only its point tells it from them.
    has_siblings: bool = False
    # Its stage's, if that is sequential.
    boundaries: Boundaries | None = None

    def first(self, seeds: int) -> "Summary":
        return self if seeds >= len(self.rows) else msgspec.structs.replace(self, rows=self.rows[:seeds])

    def allowing_for_stops(self, found: Estimate | None) -> Estimate | None:
        """Widens an estimate that was made from these rows, if results decided how many there are."""
        if found is None or self.boundaries is None:
            return found
        from ...charter.sequential.boundaries import allowance

        return msgspec.structs.replace(found, allowance=allowance(self.boundaries, len(self.rows)))

    @property
    def label(self) -> str:
        return describe(self.cell.axes | (self.point or {}))

    @cached_property
    def endings(self) -> list[RowStatus]:
        """Each seed's status, where a run that completed with NaN or infinity for a score has diverged."""
        return [ending(row, self.task) for row in self.rows]

    @cached_property
    def status(self) -> RowStatus:
        """The worst among the seeds."""
        return min(self.endings, key=_WORST_FIRST.index)

    @property
    def settled(self) -> bool:
        """Every seed has a receipt."""
        return all(row.receipt for row in self.rows)

    @cached_property
    def reached(self) -> list[float | None]:
        """Each seed's own score. None where it diverged or failed, whatever stands for it in a mean."""
        # A cost that the time limit cut short is not the run's cost.
        sound = ("completed",) if self.task.origin == "costs" else ("completed", "timeout")
        return [
            finite(numbers(row, self.task.origin).get(self.task.metric.name)) if how in sound else None
            for row, how in zip(self.rows, self.endings, strict=True)
        ]

    @cached_property
    def scored(self) -> list[Row]:
        """The runs that have a score of their own."""
        return [row for row, score in zip(self.rows, self.reached, strict=True) if score is not None]

    @property
    def choices(self) -> list[int]:
        """Counts the values that each run's best score was chosen from. A test step never chooses."""
        if self.cell.metric.take != "best" or self.task.origin == "costs":
            return []
        receipts = (row.receipt.payload for row in self.scored if row.receipt and not row.stage.test)
        return [
            receipt.taken.values if receipt.taken else 1
            for receipt in receipts
            if receipt.taken or receipt.attested
        ]

    @property
    def column(self) -> str:
        """The column of the rows that its score is the mean of; "" if its receipts hold no such sums."""
        name = self.task.metric.name
        return name if self.items and self.task.origin == "scores" and has_column(self.scored, name) else ""

    @property
    def fixed(self) -> bool:
        """Whether its items can stand in for seeds."""
        return bool(self.items and (self.items.fixed or self.exact) and self.column)

    @property
    def exact(self) -> bool:
        """Whether the plan declares that the seed plays no part in its score."""
        own, judged = self.cell.metric, self.task.metric
        return judged.exact or (own.exact and own.name == judged.name)

    @property
    def needs_no_seeds(self) -> bool:
        return self.exact or self.fixed

    @property
    def is_inexact(self) -> bool:
        """Whether its repeats differ, although its score is declared exact."""
        return self.exact and len(set(self.reached) - {None}) > 1

    @cached_property
    def diverged(self) -> Rate:
        return Rate(self.endings.count("nonfinite"), len(self.rows))

    @cached_property
    def lost(self) -> int:
        """Runs with no score that did not diverge. They could have scored anything."""
        return self.reached.count(None) - self.diverged.count

    @cached_property
    def scores(self) -> list[float] | None:
        """The score that stands for each seed in tables and plots."""
        metric = self.task.metric
        if metric == scale_of(self.rows[0].cell.metric):
            return _whole(row.score for row in self.rows)
        return (
            _whole(metric.chance if score is None else score for score in self.reached)
            if self.settled
            else None
        )

    @cached_property
    def estimate(self) -> Estimate | None:
        """Estimates the score of a run that does not diverge. A lost run gives None: its score may be why."""
        sound = [score for score in self.reached if score is not None]
        if not sound or self.lost:
            return None
        if self.is_inexact or (self.items and unpaired(self.scored, self.column)):
            return Estimate(mean(sound), len(sound), None)
        if self.column:
            return self.allowing_for_stops(by_item(self.scored, [], self.column, fixed=self.fixed))
        return self.allowing_for_stops(over_seeds([sound], [self.exact]))

    @cached_property
    def mean(self) -> float | None:
        """There is no mean unless every seed has a score: those that survived never stand for the cell."""
        return mean(scores) if (scores := self.scores) else None

    def each(self, read: Callable[[Receipt], float | None]) -> list[float] | None:
        """A finite number from every seed's receipt, or None if any lacks it."""
        return _whole(finite(read(row.receipt.payload)) if row.receipt else None for row in self.rows)

    def costs(self, name: str) -> list[float] | None:
        return _whole(cost_of(row, name) for row in self.rows)


def scale_of(metric: Metric) -> Metric:
    """The metric as a task has it. A cell whose score is exact can be compared with one whose is not."""
    return msgspec.structs.replace(metric, exact=False) if metric.exact else metric


def numbers(row: Row, origin: ScoreOrigin) -> Mapping[str, float]:
    if row.receipt is None:
        return {}
    receipt = row.receipt.payload
    return receipt.scores(row.stage) if origin == "scores" else getattr(receipt, origin)


def cost_of(row: Row, name: str) -> float | None:
    """Any number that a run reports can be its cost."""
    for origin in ("costs", "scores", "metrics"):
        if name in (reported := numbers(row, origin)):
            return finite(reported[name])
    return _inference_macs(numbers(row, "costs")) if name == "inference_macs" else None


def _inference_macs(costs: Mapping[str, float]) -> float | None:
    """Returns the cost of predicting one example: so many passes, each as costly as a forward one."""
    passes, macs, forward = (
        finite(costs.get(name)) for name in ("inference_passes", "macs", "forward_equivalents")
    )
    if not (passes and macs and forward):
        return None
    # Rounded, so that rules which predict alike have one cost and not several a last digit apart.
    return finite(float(f"{passes * macs / forward:.12g}"))


def ending(row: Row, task: Task | None = None) -> RowStatus:
    if (status := row.status) != "completed":
        return status
    judged = [numbers(row, "scores").get(row.cell.metric.name)]
    judged += [numbers(row, task.origin).get(task.metric.name)] if task else []
    return "nonfinite" if any(score is not None and finite(score) is None for score in judged) else status


def _whole(values: Iterable[float | None]) -> list[float] | None:
    found = []
    for value in values:
        if value is None:
            return None
        found.append(value)
    return found


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Groups in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def summaries(results: Results, stage: str) -> list[Summary]:
    """Summarises each cell of a stage in registered order, whether or not it has results."""
    matrix = results.matrix
    picks = results.picks() if matrix.stage(stage).selects else {}
    rows = (row for row in results.rows if row.stage.name == stage and not row.is_spared)
    lost = _lost_in_selection(results, matrix.stage(stage))
    found = grouped(rows, lambda row: (row.run.cell, row.run.point))
    points = Counter(position for position, _ in found)
    cells = [
        Summary(
            own[0].cell,
            own[0].point,
            _task(matrix, own[0]),
            own,
            picks.get(position) == point,
            lost[matrix.selector(own[0].cell).position] if lost else 0,
            matrix.plan.items,
            points[position] > 1 and position not in picks,
            matrix.pins.boundaries.get(stage),
        )
        for (position, point), own in found.items()
    ]
    return _with_examples(cells) if matrix.plan.engine else cells


def _with_examples(cells: list[Summary]) -> list[Summary]:
    """Pairs the engine's runs by example in each task where all of them have sums of the same examples.

    Otherwise, as when some receipts are older or `split_seed` is an axis, tests are across seeds alone.
    """
    sets: dict[Task, set[object]] = defaultdict(set)
    for summary in cells:
        sets[summary.task].update(same_items(sums_of(row)) for row in summary.scored)
    paired = {task for task, met in sets.items() if len(met) == 1 and None not in met}
    return [
        msgspec.structs.replace(summary, items=_EXAMPLES) if summary.task in paired else summary
        for summary in cells
    ]


def _lost_in_selection(results: Results, stage: Stage) -> Counter[Position]:
    if not (stage.selects or results.matrix.follows_selection(stage)):
        return Counter()
    return Counter(
        row.run.cell
        for row in results.rows
        if row.stage.selects
        and row.cell.points > 1
        and (how := ending(row)) not in ("missing", "nonfinite")
        and (how == "failed" or finite(numbers(row, "metrics").get(row.cell.metric.name)) is None)
    )


def _task(matrix: Matrix, row: Row) -> Task:
    """A cell's data is what its values name, or else the plan's only data set. Several are its splits."""
    pinned = matrix.pins.data
    named = [
        spell(value)
        for name, value in row.cell.values(row.run.point).items()
        if name in ("data", "dataset")
        or (isinstance(value, str) and value in pinned and not matrix.plan.engine)
    ]
    return Task(
        scale_of(row.cell.metric), tuple(dict.fromkeys(named or (pinned if len(pinned) == 1 else ())))
    )


def by_cell(cells: Iterable[Summary]) -> dict[Position, list[Summary]]:
    """Once a selection is made, a cell of the selecting stage stands at its selected point alone."""
    groups = grouped(cells, lambda summary: summary.cell.position)
    return {
        position: [summary for summary in own if summary.selected] or own for position, own in groups.items()
    }


def device_model(row: Row) -> str:
    """Returns the model of device that the counted receipt ran on, or "" if nobody said."""
    if row.receipt is None:
        return ""
    receipt = row.receipt.payload
    device = row.record.attempts[receipt.attempt - 1].device if receipt.attempt else receipt.evidence.device
    return device.model if device else ""
