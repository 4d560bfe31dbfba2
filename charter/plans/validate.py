"""Whether a plan makes sense by itself. Each message names the field and the fix."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from .. import InputError
from ..entries.payloads import Prereg
from ..entries.rules import HOW_TO_UPGRADE, PlanLimits, Rules
from ..entries.values import LARGEST_EXACT, NAME, Scalar, Value, describe, identity, nearest, spell
from ..search.validate import check_search
from ..sequential.comparisons import check_sequential
from .addresses import check_addresses
from .claims import check_exact, check_form
from .matrix import Matrix
from .plan import COMMIT_AXIS, Grid, Match, Metric, Plan, alternatives

# Columns of an export, placeholders of a command, and the pseudo-axis of `when`.
RESERVED = ("plan", "stage", "seed", "status", "receipt", "family")


def validate(prereg: Prereg, rules: Rules) -> None:
    plan, matrix, limits = prereg.plan, Matrix(prereg), rules.limits
    _check_values(plan, limits)
    _check_takes(plan)
    check_exact(plan)
    check_addresses(plan)
    if plan.transfer and (plan.search or not plan.engine) and not rules.any_plan_transfers:
        raise _bad("transfer", f"only an engine plan with stages has one, until {HOW_TO_UPGRADE}")
    if plan.search:
        check_search(plan, plan.search, rules.race)
        _check_options(
            "search.space",
            {name: options for name, options in plan.search.space.items() if isinstance(options, list)},
        )
        _check_mode(plan)
        _check_items(plan)
        return
    for field in ("axes", "stages"):
        if not getattr(plan, field):
            raise _bad(field, "a plan needs at least one, unless it is a [search]")
    if plan.score_command:
        raise _bad("score_command", "only a [search] has one")
    _check_comparison(matrix)
    _check_mode(plan)
    _check_items(plan)
    _check_stages(plan)
    for number, override in enumerate(plan.overrides):
        check_match(plan, f"overrides[{number}].when", override.when)
    _check_exclusions(matrix)
    _check_apart(matrix)
    _check_predictions(matrix)
    _check_targets(matrix)
    if any(cell.points > limits.runs for cell in islice(matrix.cells(), None if plan.overrides else 1)):
        raise _bad("grid", f"the limit is {limits.runs:,} points; make it smaller")
    if (runs := sum(matrix.total(stage) for stage in plan.stages)) > limits.runs:
        raise _bad("stages", f"this plan has {runs:,} runs and the limit is {limits.runs:,}; split it")
    _check_shared_grids(matrix)
    check_sequential(matrix)


def _bad(field: str, problem: str) -> InputError:
    return InputError(f"{field}: {problem}")


def _check_distinct(field: str, values: Iterable[Value]) -> None:
    seen = set()
    for value in values:
        if identity(value) in seen:
            raise _bad(field, f"{spell(value)} is listed twice; list it once")
        seen.add(identity(value))


def _check_options(field: str, options: Grid) -> None:
    for name, values in options.items():
        if name in RESERVED or not name:
            raise _bad(f"{field}.{name}", f"{name!r} is reserved; choose another name")
        if not values:
            raise _bad(f"{field}.{name}", "needs at least one value")
        _check_distinct(f"{field}.{name}", values)
        for value in _scalars(values):
            # As strings in the ledger, these could not be told from text.
            if not isinstance(value, str) and not (
                math.isfinite(value) if isinstance(value, float) else abs(value) <= LARGEST_EXACT
            ):
                raise _bad(
                    f"{field}.{name}", f"{value} cannot be stored exactly as a number; put it in quotes"
                )


def _scalars(values: Iterable[Any]) -> Iterator[Scalar]:
    for value in values:
        if isinstance(value, list | dict):
            yield from _scalars(value.values() if isinstance(value, dict) else value)
        else:
            yield value


def _check_values(plan: Plan, limits: PlanLimits) -> None:
    if len(plan.axes) > limits.axes:
        raise _bad("axes", f"a plan has at most {limits.axes} axes")
    _check_options("axes", plan.axes)
    if (cells := math.prod(map(len, plan.axes.values()))) > limits.cells:
        raise _bad("axes", f"these make {cells:,} cells and the limit is {limits.cells:,}; split the plan")
    parts = [("", plan.settings, plan.grid)]
    parts += [
        (f"overrides[{number}].", override.settings, override.grid)
        for number, override in enumerate(plan.overrides)
    ]
    for where, settings, grid in parts:
        _check_options(f"{where}grid", grid)
        _check_options(f"{where}settings", {name: [value] for name, value in settings.items()})
        for name in [*settings, *grid]:
            if name in plan.axes or (name in settings and name in grid):
                raise _bad(f"{where}{name}", "give it in only one of axes, settings and grid")
        for name, values in (plan.axes | grid | {name: [it] for name, it in settings.items()}).items():
            if plan.engine and any(isinstance(value, list | dict) for value in values):
                raise _bad(f"{where}{name}", "the engine takes no list or table as a value")


def _check_comparison(matrix: Matrix) -> None:
    plan = matrix.plan
    if matrix.method_axis not in plan.axes:
        raise _bad("method", f"no axis is named {plan.method!r}; {nearest(plan.method, plan.axes)}")
    if plan.baseline is not None:
        check_match(plan, "baseline", {matrix.method_axis: [plan.baseline]})
    elif plan.timeout_multiple:
        raise _bad("timeout_multiple", "multiplies the baseline's time, so the plan needs a `baseline`")
    if plan.families:
        _check_distinct("families", (size for sizes in plan.families.values() for size in sizes))
        if not matrix.size_axis or not all(plan.families.values()):
            raise _bad("families", "together they must list every value of one axis, other than the methods'")


def _check_mode(plan: Plan) -> None:
    if plan.engine and (plan.command or plan.score_command or plan.test_command):
        raise _bad("command", "a plan runs either in the engine or as a command; remove one")
    for field in ("score_command", "test_command"):
        if getattr(plan, field) and not plan.command:
            raise _bad(field, "needs a `command` that trains first")
    if plan.command and not plan.test_command and any(stage.test for stage in plan.stages):
        raise _bad("test_command", "a stage with `test = true` needs one")
    if plan.engine and max([plan.gpus, *(override.gpus or 1 for override in plan.overrides)]) > 1:
        raise _bad("gpus", "the engine trains on one GPU; only a `command` can take several")
    _check_distinct("data", plan.data)
    if plan.read and plan.engine:
        raise _bad("read", "the engine reports its own numbers; remove it")
    _check_command(plan)


def _check_command(plan: Plan) -> None:
    for field in ("env", "inputs", "sealed", "commits", "build"):
        if getattr(plan, field) and not plan.command:
            raise _bad(field, "needs a `command`")
    if plan.search and (plan.commits or plan.build):
        raise _bad("commits" if plan.commits else "build", "a search has none; it starts from HEAD")
    if plan.commits and plan.axes.get(COMMIT_AXIS) != plan.commits:
        raise _bad(f"axes.{COMMIT_AXIS}", "`commits` gives this axis; remove it")
    _check_distinct("inputs", plan.inputs)
    _check_distinct("sealed", plan.sealed)
    for name in plan.sealed:
        if name not in plan.data:
            raise _bad("sealed", f"{name!r} is not in `data`; {nearest(name, plan.data)}")
        for field, texts in (("command", plan.command), ("env", map(spell, plan.env.values()))):
            if any(f"{{data.{name}}}" in text for text in texts):
                allowed = f"{'`score_command` or ' * bool(plan.search)}`test_command`"
                raise _bad(field, f"data {name!r} is sealed, so only {allowed} may name it")
    named = plan.sealed_for(plan.test_command)
    if named and named <= plan.sealed_for(plan.score_command):
        raise _bad(
            "test_command", "the scorer sees all its sealed data, so nothing is held out; seal a test set"
        )
    if plan.sealed and plan.test_command and not named:
        example = f'["env", "TEST_DATA={{data.{plan.sealed[0]}}}", …]'
        raise _bad("test_command", f"it sees only the sealed data that it names, if need be as in {example}")
    for name, value in plan.env.items():
        if not re.fullmatch(r"[^=\0]+", name):
            raise _bad("env", f"{name!r} cannot name a variable")
        if name == "CUDA_VISIBLE_DEVICES":
            raise _bad(f"env.{name}", "`seat run` sets this for each cell; for several GPUs, give `gpus = N`")
        if name.startswith("SEAT_"):
            raise _bad(f"env.{name}", "`seat run` sets this for each cell; remove it")
        _check_options("env", {f"${name}": [value]})


def _check_takes(plan: Plan) -> None:
    """How values become a score. Only rules 3 have these fields."""
    own = {"metric": plan.metric} | {
        f"overrides[{at}].metric": override.metric for at, override in enumerate(plan.overrides)
    }
    for field, metric in own.items():
        if metric is None or (metric.take == "last" and metric.last is None):
            continue
        if metric.take == "last":
            raise _bad(
                f"{field}.last", 'needs take = "mean" or take = "best", to say what to do with those values'
            )
        if plan.engine:
            raise _bad(f"{field}.take", "the engine scores its own runs; use its setting `endpoint`")
        if plan.items:
            raise _bad(f"{field}.take", "with `items` the score is the mean of the rows; remove it")
    for at, prediction in enumerate(plan.predictions):
        if isinstance(other := prediction.metric, Metric) and (other.take != "last" or other.last):
            raise _bad(f"predictions[{at}].metric", "only the plan's own metric may have `take` or `last`")
    for at, read in enumerate(plan.read):
        if read.phase == "test" and read.combine == plan.metric.goal:
            raise _bad(f"read[{at}].combine", "a test step never takes the best of several values")


def _check_items(plan: Plan) -> None:
    if (items := plan.items) is None:
        return
    if plan.engine:
        raise _bad("items", "the engine reports no rows; remove it")
    if plan.command and not items.source:
        raise _bad("items.from", 'say where the command writes its rows, as in "{output}/rows.jsonl"')
    if items.cluster is True:
        raise _bad("items.cluster", "give the name of a column, or false")
    if plan.metric.name in (items.cluster, *([items.id] if isinstance(items.id, str) else items.id)):
        raise _bad("items", f"{plan.metric.name!r} is the metric, so it cannot also name items or clusters")


def _check_stages(plan: Plan) -> None:
    _check_distinct("stages.name", (stage.name for stage in plan.stages))
    if sum(stage.selects for stage in plan.stages) > 1:
        raise _bad("stages.selects", "only one stage may select")
    for number, stage in enumerate(plan.stages):
        field = f"stages[{number}]"
        _check_distinct(f"{field}.seeds", stage.seeds)
        if not all(0 <= seed < 2**64 for seed in stage.seeds):
            raise _bad(f"{field}.seeds", "a seed is a whole number from 0 to 2^64 - 1")
        if stage.smallest_only and not (stage.selects and plan.families):
            raise _bad(f"{field}.smallest_only", "needs `selects = true` and a table of `families`")
        if stage.selects and any(earlier.test for earlier in plan.stages[: number + 1]):
            raise _bad(f"{field}.selects", "selection must end before any stage opens the test split")
        others = {seed for other in plan.stages if other is not stage for seed in other.seeds}
        if stage.test and (reused := others.intersection(stage.seeds)):
            raise _bad(
                f"{field}.seeds", f"seed {min(reused)} is in another stage; a test stage needs its own"
            )


def _check_apart(matrix: Matrix) -> None:
    plan = matrix.plan
    if plan.apart and not plan.families:
        raise _bad("apart", "needs a table of `families`")
    if plan.ladders and not plan.apart:
        raise _bad("ladders", "needs `apart = true`, so that the primary cells never wait for a ladder")
    for name in plan.families if plan.apart else ():
        if not re.match(NAME, name):
            raise _bad("families", f"to run apart, {name!r} needs a name of letters, digits, spaces and ._-")
    _check_distinct("ladders", plan.ladders)
    check_match(plan, "ladders", {"family": [*plan.ladders]} if plan.ladders else {})
    if plan.ladders and len(plan.ladders) == len(plan.families):
        raise _bad("ladders", "lists every family; leave out those of the primary cells")
    for cell in (cell for cell in matrix.cells() if cell.ladder) if plan.ladders and plan.exclude else ():
        methods = (matrix.moved(cell, matrix.method_axis, method) for method in plan.axes[matrix.method_axis])
        if gap := next((peer for peer in methods if not matrix.includes(None, peer)), None):
            raise _bad("exclude", f"a ladder holds every method, so it needs the cell {describe(gap.axes)}")
    legs = {name: None for leg in matrix.legs() for name in (leg.stage.name, leg.name)}
    for name in plan.restarts:
        if name not in legs:
            raise _bad("restarts", f"no stage is named {name!r}; {nearest(name, legs)}")


def _check_stage_name(plan: Plan, field: str, name: str) -> None:
    if name not in (names := [stage.name for stage in plan.stages]):
        raise _bad(field, f"no stage is named {name!r}; {nearest(name, names)}")


def check_match(plan: Plan, field: str, match: Match) -> None:
    axes = plan.axes | ({"family": list(plan.families)} if plan.families else {})
    for name, wanted in match.items():
        if name not in axes:
            raise _bad(field, f"no axis is named {name!r}; {nearest(name, axes)}")
        known = set(map(identity, axes[name]))
        for value in alternatives(wanted):
            if identity(value) not in known:
                raise _bad(field, f"{name} has no value {value!r}; {nearest(value, axes[name])}")


def _check_exclusions(matrix: Matrix) -> None:
    plan = matrix.plan
    if not plan.exclude:
        return
    for number, match in enumerate(plan.exclude):
        if gridded := match.keys() & plan.grid.keys():
            raise _bad(f"exclude[{number}]", f"{min(gridded)} is in the grid; narrow it with `overrides`")
        check_match(plan, f"exclude[{number}]", match)
    cells = list(matrix.cells())
    for at, (name, values) in enumerate(plan.axes.items()):
        if unused := set(range(len(values))) - {cell.position[at] for cell in cells}:
            value = spell(values[min(unused)])
            raise _bad("exclude", f"it leaves no cell with {name} = {value}; take that value off its axis")
    for cell in cells:
        if matrix.size_axis and any(
            prediction.scales and cell.matches(prediction.scales) for prediction in plan.predictions
        ):
            sizes = (matrix.moved(cell, matrix.size_axis, size) for size in plan.families[cell.family])
            if gap := next((peer for peer in sizes if not matrix.includes(None, peer)), None):
                raise _bad("exclude", f"a prediction that `scales` needs the cell {describe(gap.axes)}")
        if not matrix.includes(None, selector := matrix.selector(cell)):
            raise _bad("exclude", f"{describe(cell.axes)} takes its selection from {describe(selector.axes)}")


def _check_predictions(matrix: Matrix) -> None:
    for number, prediction in enumerate(matrix.plan.predictions):
        field = f"predictions[{number}]"
        _check_stage_name(matrix.plan, f"{field}.stage", prediction.stage)
        for name, match in prediction.matches.items():
            check_match(matrix.plan, f"{field}.{name}", match)
            if matrix.plan.exclude and not any(cell.matches(match) for cell in matrix.cells()):
                raise _bad(f"{field}.{name}", "`exclude` leaves out every cell that this names")
        check_form(matrix, field, prediction)


def _check_targets(matrix: Matrix) -> None:
    for number, target in enumerate(matrix.plan.targets):
        _check_stage_name(matrix.plan, f"targets[{number}].stage", target.stage)
        for at, figure in enumerate(target.figures):
            check_match(matrix.plan, field := f"targets[{number}].figures[{at}].when", figure.when)
            cells = sum(cell.matches(figure.when) for cell in matrix.cells(matrix.stage(target.stage)))
            if cells != 1:
                raise _bad(field, f"a figure is for one cell of its stage, and this names {cells:,}")


def _check_shared_grids(matrix: Matrix) -> None:
    if matrix.selecting and matrix.selecting.smallest_only:
        for cell in matrix.cells():
            if list(cell.grid.items()) != list(matrix.selector(cell).grid.items()):
                raise _bad(
                    "overrides",
                    f"every size of family {cell.family} needs the same grid, to share a selection",
                )
