"""Which predictions were made before the results, and what they are judged on.

A prediction is fixed by the revision in force at its stage's first claim, unseal or receipt, and so are its
seeds, cells, families, metric and `items`. No later revision can alter or remove it, even by a restart.
Only a free correction of how the metric is read counts as part of the revision that it corrects.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from ...charter.entries.payloads import Run
from ...charter.entries.values import digest, identity
from ...charter.plans.goals import metric_of
from ...charter.plans.matrix import Cell, Leg, Matrix, Picks
from ...charter.plans.plan import Match, Plan, Prediction
from ...charter.results import Results, Row
from ...charter.results.corrections import carried_over
from ...charter.state.records import RunRecord
from ...charter.state.state import leg_prefix
from .cells import ScoreOrigin, Summary, Task, grouped, numbers, summaries

_ORIGINS: tuple[ScoreOrigin, ...] = ("scores", "costs", "metrics")


class Registered(msgspec.Struct, frozen=True):
    prediction: Prediction
    # The revision whose seeds, cells and metric it is judged on.
    matrix: Matrix
    # The entry that fixed the stage's predictions; None until the stage begins.
    fixed_by: int | None
    # The revision that made it, if that came after the stage had begun.
    added_in: int | None = None
    # Of a late one, the place in the history of the fixed prediction that it repeats on other runs.
    repeats: int | None = None
    # Whether the current revision no longer lists it.
    removed: bool = False


class History(msgspec.Struct, frozen=True):
    # Those fixed in time come first.
    predictions: list[Registered]
    # How many others stood beside a prediction when it was fixed, and were dropped before their own stage.
    dropped: int


def history(results: Results) -> History:
    current, matrices = results.matrix, list(results.matrices().values())
    if not any(matrix.plan.predictions for matrix in matrices):
        return History([], 0)
    begun = _first_entries(results.runs)
    fixing = {
        stage.name: _fixing(results, begun[stage.name]) if stage.name in begun else current.revision
        for stage in current.plan.stages
    }
    listed = set(map(_meaning, current.plan.predictions))
    found = [
        Registered(
            prediction, matrix, begun.get(prediction.stage), removed=_meaning(prediction) not in listed
        )
        for matrix in matrices
        for prediction in matrix.plan.predictions
        if fixing[prediction.stage] == matrix.revision
    ]
    fixed = {_meaning(registered.prediction): at for at, registered in enumerate(found)}
    beside = {
        _meaning(prediction)
        for matrix in {registered.matrix for registered in found}
        for prediction in matrix.plan.predictions
    }
    late: dict[str, Registered] = {}
    for matrix in matrices:
        for prediction in (
            prediction for prediction in matrix.plan.predictions if matrix.revision > fixing[prediction.stage]
        ):
            repeats = fixed.get(key := _meaning(prediction))
            if repeats is None or _scope(matrix, prediction) != _scope(found[repeats].matrix, prediction):
                added = late[key].added_in if key in late else matrix.revision
                late[key] = Registered(
                    prediction, matrix, begun[prediction.stage], added, repeats, key not in listed
                )
    return History([*found, *late.values()], len(beside - fixed.keys() - late.keys()))


def _fixing(results: Results, first_entry: int) -> int:
    """The revision in force at that entry, as the free corrections that follow it have left it."""
    revisions = results.record.revisions
    number = sum(revision.index < first_entry for revision in revisions)
    while number < len(revisions) and revisions[number].corrects:
        number += 1
    return number


def _first_entries(runs: list[RunRecord]) -> dict[str, int]:
    first: dict[str, int] = {}
    for run in runs:
        if (index := run.first_entry) is not None:
            first[run.run.stage] = min(index, first.get(run.run.stage, index))
    return first


def _meaning(prediction: Prediction) -> str:
    return digest(replace(prediction, says=""))


def _scope(matrix: Matrix, prediction: Prediction) -> str:
    plan = matrix.plan
    metrics = [(override.when, override.metric) for override in plan.overrides if override.metric]
    stage = matrix.stage(prediction.stage)
    return digest([stage, plan.axes, plan.families, plan.metric, metrics, _pairing(plan)])


def _pairing(plan: Plan) -> tuple[str | None, bool] | None:
    """What could be chosen to suit the results. A slip in where the rows are, or in `id`, may be mended."""
    return (plan.items.cluster, plan.items.fixed) if plan.items else None


def evidence(results: Results, registered: Registered) -> list[Summary] | None:
    """The runs that it is judged on, in the cells of its own revision. None if a restart has dropped some."""
    matrix, name = registered.matrix, registered.prediction.stage
    was, now = matrix.stage(name), results.matrix.stage(name)
    if (was.selects, was.test) != (now.selects, now.test) or not set(was.seeds) <= set(now.seeds):
        return None
    if _pairing(matrix.plan) != _pairing(results.matrix.plan):
        return None
    cells = summaries(results, name)
    if matrix.revision != results.matrix.revision:
        then, seeds = {_place(cell): cell for cell in matrix.cells(was)}, set(was.seeds)
        cells = [
            replace(
                own,
                cell=cell,
                task=own.task._replace(metric=cell.metric),
                rows=[row for row in own.rows if row.run.seed in seeds],
            )
            for own in cells
            if (cell := then.get(_place(own.cell)))
        ]
        if len({own.cell.position for own in cells}) < len(then):
            return None
        if was.selects and seeds != set(now.seeds):
            cells = _selected_again(cells)
    cells = [own for own in cells if is_open_to(matrix, registered.prediction, own.cell)]
    return judged_by(matrix.plan, registered.prediction, cells)


def is_open_to(matrix: Matrix, prediction: Prediction, cell: Cell) -> bool:
    """A ladder's cells take part only in a prediction that names their family or size."""

    def names_it(match: Match) -> bool:
        place = {name: match[name] for name in ("family", matrix.size_axis) if name in match}
        return bool(place) and cell.matches(place)

    return not cell.ladder or any(
        map(
            names_it,
            (prediction.better, prediction.than, prediction.frontier, prediction.among, prediction.scales),
        )
    )


def _selected_again(cells: list[Summary]) -> list[Summary]:
    """The selection rule on these seeds alone, so that added seeds cannot move a cell to another point."""

    def merit(summary: Summary) -> float:
        return (
            -math.inf if summary.mean is None or None in summary.reached else summary.mean * summary.task.sign
        )

    best = {
        at: max(own, key=merit) for at, own in grouped(cells, lambda summary: summary.cell.position).items()
    }
    return [replace(summary, selected=summary is best[summary.cell.position]) for summary in cells]


def judged_by(plan: Plan, prediction: Prediction, cells: list[Summary]) -> list[Summary]:
    """The cells, scored by the prediction's own metric if it has one."""
    if (metric := metric_of(plan, prediction)) is None:
        return cells
    rows = [row for summary in cells for row in summary.rows]
    holding = [at for at in _ORIGINS if any(metric.name in numbers(row, at) for row in rows)]
    origin = holding[0] if holding else "scores"

    def task(scored_on: Task) -> Task:
        # Naming a cell's own metric again does not take its `chance` away.
        same = (scored_on.metric.name, scored_on.metric.goal) == (metric.name, metric.goal)
        restated = metric.chance is None or isinstance(prediction.metric, str)
        return scored_on if same and restated else Task(metric, scored_on.data, origin)

    return [replace(summary, task=task(summary.task)) for summary in cells]


def _place(cell: Cell) -> tuple[object, ...]:
    """Identifies a cell by something that, unlike its position, lasts when a restart reorders an axis."""
    return tuple(map(identity, cell.axes.values()))


def earlier_starts(results: Results, stage: str) -> Iterator[tuple[list[str], Results]]:
    """Each restart that replaced completed runs of the stage: their families, and the results that it found.

    A family that it left alone is taken with all its runs, so that the earlier verdict is a whole one.
    """
    legs = results.matrix.legs(results.matrix.stage(stage))
    drafts, carried = results.record.drafts, carried_over(results)
    for number, (before, after) in enumerate(pairwise(results.record.revisions[drafts:]), drafts + 1):
        old = (leg for leg in legs if leg.name in before.since)
        if families := [leg.family for leg in old if after.since[leg.name] != before.since[leg.name]]:
            then = _as_of(results, number, families)
            done = {
                then.matrix.leg_of(row.run).family
                for row in then.rows
                if row.stage.name == stage and row.status == "completed"
                if row.receipt and row.receipt.index not in carried
            }
            if replaced := [family for family in families if family in done]:
                yield replaced, then


def informed_changes(results: Results, stage: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each revision that froze some families' part of the stage anew when others had results in it.

    It gives the revision, those families and the others. Ladders are frozen late by their nature.
    """
    matrices, revisions = results.matrices(), results.record.revisions
    firsts: dict[str, int] = {}
    for record in (record for record in results.runs if record.run.stage == stage and record.outcomes):
        family = matrices[record.run.revision].leg_of(record.run).family
        firsts[family] = min(firsts.get(family, record.outcomes[0].receipt), record.outcomes[0].receipt)
    legs = [leg for leg in results.matrix.legs(results.matrix.stage(stage)) if leg.family]
    for number, revision in enumerate(revisions[1:], 2):
        frozen = [leg.family for leg in legs if revision.since.get(leg.name) == number]
        seen = [leg.family for leg in legs if firsts.get(leg.family, math.inf) < revision.index]
        changed = [family for family in frozen if family not in results.matrix.plan.ladders]
        if revision.informed and changed and (others := [family for family in seen if family not in frozen]):
            yield number, changed, others


def reselected(results: Results, stage: str) -> bool:
    """Whether runs of the stage completed at grid points that a later selection has replaced."""
    if not results.record.former_selections:
        return False
    plan, since = results.record.key, results.record.revisions[-1].since
    legs = (
        leg for leg in results.matrix.legs(results.matrix.stage(stage)) if leg.family in results.selections
    )
    prefixes = tuple(leg_prefix(plan, since[leg.name], leg.name) for leg in legs)
    standing = {row.record.key for row in results.rows}
    former = (
        record for record in results.runs if record.key.startswith(prefixes) and record.key not in standing
    )
    return any(outcome.status == "completed" for record in former for outcome in record.outcomes)


def _as_of(results: Results, revision: int, families: list[str]) -> Results:
    """Returns the results as of a revision. Only `families`, which the next one restarted, are cut back."""
    matrix = Matrix(results.revisions[revision - 1].payload, revision)
    since = results.record.revisions[revision - 1].since
    prefixes = {leg_prefix(results.record.key, since[leg.name], leg.name): leg for leg in matrix.legs()}
    records = [
        record
        for record in results.runs
        for prefix, leg in prefixes.items()
        if record.key.startswith(prefix)
        and (
            record.run.revision <= revision
            or (leg.family not in families and _is_in(matrix, leg, record.run))
        )
    ]
    receipts = {row.receipt.index: row.receipt for row in results.rows if row.receipt}
    receipts |= {displaced.receipt.index: displaced.receipt for displaced in results.displaced}
    # A former selection is not among the results, but the runs that followed it show what it chose.
    picks: Picks = dict.fromkeys((cell.position for cell in matrix.cells()), 0)
    for record in sorted(records, key=lambda record: record.first_entry or 0):
        if matrix.follows_selection(matrix.stage(record.run.stage)):
            picks[matrix.selector(matrix.cell(record.run.cell)).position] = record.run.point
    filed = {
        (record.run.stage, record.run.cell, record.run.point, record.run.seed): record for record in records
    }
    rows = []
    for stage in matrix.plan.stages:
        for run in matrix.runs(stage, picks):
            record = filed.get((run.stage, run.cell, run.point, run.seed)) or RunRecord("", run)
            receipt = receipts[counted.receipt] if (counted := record.counted) else None
            cell = matrix.cell(run.cell)
            rows.append(Row(run, stage, cell, cell.point(run.point), record, receipt))
    selections = {
        family: selection
        for family, selection in results.selections.items()
        if selection.payload.revision <= revision
        or (
            family not in families
            and len(selection.payload.points) == len([*matrix.cells(matrix.selecting, family)])
        )
    }
    return replace(results, matrix=matrix, rows=rows, selections=selections)


def _is_in(matrix: Matrix, leg: Leg, run: Run) -> bool:
    """Whether a later revision's run is of a cell that this one had in that leg."""
    return matrix.has_position(run.cell) and matrix.leg_of(run) == leg
