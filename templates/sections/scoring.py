"""How a run's values become its score, in plain words."""

from collections.abc import Iterator

from ...charter.entries.values import spell
from ...charter.plans.plan import Combine, Items, Metric, Plan, Read, Stage
from ...charter.results.items import rows_are_due
from .phrases import listed, where

_COMBINED: dict[Combine, str] = {
    "last": "the last of them",
    "mean": "their mean",
    "sum": "their sum",
    "min": "the lowest of them",
    "max": "the highest of them",
}
_MAX_LISTED = 8


def scoring(plan: Plan, stage: Stage | None = None) -> Iterator[str]:
    """Sentences on one stage, or on the whole plan."""
    stages = [stage] if stage else plan.stages
    # Where rows are due, the score is their mean and no curve decides it.
    splits = {own.test for own in stages if not rows_are_due(plan, own)}
    metrics = [("", plan.metric)]
    metrics += [(where(own.when), own.metric) for own in plan.overrides if own.metric][:_MAX_LISTED]
    for cells, metric in metrics:
        # The engine has one final value, and a result that is typed in has whichever its author chose.
        if splits and (plan.command or metric.take != "last"):
            for rule in _taking(metric, trains=False in splits, tests=True in splits):
                yield f"{cells}, {rule}." if cells else f"{rule[0].upper()}{rule[1:]}."
    for read in plan.read:
        place = f"In {read.source}" + (f" of the {read.phase} step" if read.phase else "")
        yield from _choosing(read, place)
        if read.combine:
            yield f"{place}, several values at one step count as {_COMBINED[read.combine]}."
    if plan.items and any(rows_are_due(plan, own) for own in stages):
        yield from _choosing(plan.items, "Among the items")
        if plan.items.combine:
            yield "Rows with the same id are samples of one item, which counts as their mean."


def _taking(metric: Metric, *, trains: bool, tests: bool) -> Iterator[str]:
    values = f"the last {metric.last:,} values" if metric.last else "all the values"
    values += f" of {metric.name} that it reported"
    last = f"the last value of {metric.name} that it reported"
    if metric.take == "last" or metric.last == 1:
        yield f"a run's score is {last}"
    elif metric.take == "mean":
        yield f"a run's score is the mean of {values}"
    else:
        best = f"the {'highest' if metric.goal == 'max' else 'lowest'} of {values}"
        if trains:
            yield f"a run's validation score is {best}, and its other numbers come from that step"
        if tests:
            yield f"a test step never takes the best: its score is {last}"


def _choosing(table: Read | Items, place: str) -> Iterator[str]:
    if table.where:
        wanted = listed([f"{column} is {spell(value)}" for column, value in table.where.items()])
        yield f"{place}, only rows in which {wanted} are read."
    if table.values:
        grades = [f"{word} counts as {number:g}" for word, number in table.values.items()]
        more = [f"{len(grades) - _MAX_LISTED:,} more words have numbers"] if grades[_MAX_LISTED:] else []
        yield f"{place}, {listed([*grades[:_MAX_LISTED], *more])}."
