"""A registered plan, expanded: its cells, their settings and grids, and the runs of each stage."""

import itertools
import math
from collections.abc import Hashable, Iterator
from functools import cached_property

import msgspec

from .. import InputError
from ..entries.payloads import Prereg, Run
from ..entries.values import Value, Values, describe, identity, nearest
from .plan import Grid, Match, Metric, Origin, Stage, alternatives

Position = tuple[int, ...]
# The grid point chosen for each cell of the selecting stage that a selection in force covers.
Picks = dict[Position, int]


class Leg(msgspec.Struct, frozen=True):
    """The runs that are frozen, counted and started again together: a stage, or one family's part of it."""

    stage: Stage
    # "" unless the plan runs its families apart.
    family: str

    @property
    def name(self) -> str:
        return f"{self.stage.name}/{self.family}" if self.family else self.stage.name


class Cell(msgspec.Struct, frozen=True):
    position: Position
    axes: Values
    # "" in a plan that has no families.
    family: str
    settings: Values
    grid: Grid
    metric: Metric
    # Its family, if that is one of the plan's `ladders`; "" for a primary cell.
    ladder: str = ""
    gpus: int = 1

    @property
    def points(self) -> int:
        return math.prod(map(len, self.grid.values()))

    def point(self, number: int) -> Values:
        """Grid points count in registered order, with the last setting varying fastest."""
        chosen: Values = {}
        for name, options in reversed(self.grid.items()):
            number, place = divmod(number, len(options))
            chosen[name] = options[place]
        return dict(reversed(chosen.items()))

    def values(self, point: int) -> Values:
        """Everything that a run of this cell is told."""
        return self.settings | self.axes | self.point(point)

    @property
    def match(self) -> Match:
        """What picks this cell alone."""
        return {name: [value] for name, value in self.axes.items()}

    def matches(self, match: Match | Values) -> bool:
        for name, wanted in match.items():
            have = identity(self.axes.get(name, self.family))
            if have not in map(identity, alternatives(wanted)):
                return False
        return True


class Matrix:
    """One revision of a plan. Cells are worked out on demand, so a huge plan costs nothing to open."""

    def __init__(self, prereg: Prereg, revision: int = 1) -> None:
        self.plan = prereg.plan
        self.pins = prereg.pins
        self.revision = revision
        self._stages = {stage.name: stage for stage in self.plan.stages}
        self._after_selection = {
            stage.name
            for stage in self.plan.stages
            if any(earlier.selects for earlier in self.earlier(stage))
        }
        self._cells: dict[Position, Cell] = {}
        self._family = {identity(size): name for name, sizes in self.plan.families.items() for size in sizes}

    def at(self, prereg: Prereg, revision: int) -> "Matrix":
        """Another revision of the same plan."""
        return Matrix(prereg, revision)

    @property
    def code(self) -> tuple[str, str] | None:
        """What identifies the pinned source: its digest, and the folder that commands start in."""
        return (source.digest, source.folder) if (source := self.pins.source) else None

    @cached_property
    def method_axis(self) -> str:
        axes = self.plan.axes
        return self.plan.method or ("rule" if "rule" in axes else next(iter(axes), ""))

    @cached_property
    def size_axis(self) -> str | None:
        """The axis whose values the families share out; None without families."""
        others = (name for name in self.plan.axes if name != self.method_axis)
        return next((name for name in others if self._places[name].keys() == self._family.keys()), None)

    @cached_property
    def selecting(self) -> Stage | None:
        return next((stage for stage in self.plan.stages if stage.selects), None)

    @cached_property
    def _places(self) -> dict[str, dict[Hashable, int]]:
        return {
            name: {identity(value): place for place, value in enumerate(values)}
            for name, values in self.plan.axes.items()
        }

    def stage(self, name: str) -> Stage:
        if stage := self._stages.get(name):
            return stage
        raise InputError(f"plan {self.plan.name} has no stage {name!r}; {nearest(name, self._stages)}")

    def place(self, axis: str, value: Value) -> int | None:
        return self._places[axis].get(identity(value))

    def earlier(self, stage: Stage) -> list[Stage]:
        return self.plan.stages[: self.plan.stages.index(stage)]

    def follows_selection(self, stage: Stage) -> bool:
        return stage.name in self._after_selection

    def legs(self, stage: Stage | None = None) -> list[Leg]:
        """Returns all legs, or one stage's. Each follows those it waits for, by family, with ladders last."""
        return [leg for leg in self._legs if stage is None or leg.stage.name == stage.name]

    @cached_property
    def _legs(self) -> list[Leg]:
        plan = self.plan
        families = list(plan.families) if plan.apart else [""]
        legs = [Leg(stage, family) for family in families for stage in plan.stages]
        return sorted(legs, key=lambda leg: (leg.family in plan.ladders, leg.stage not in self._exploring))

    @cached_property
    def _exploring(self) -> list[Stage]:
        """The stages before the first that opens the test split."""
        return list(itertools.takewhile(lambda stage: not stage.test, self.plan.stages))

    def ladder(self, family: str) -> str:
        return family if family in self.plan.ladders else ""

    def leg(self, stage: Stage, cell: Cell) -> Leg:
        return Leg(stage, cell.family if self.plan.apart else "")

    def leg_of(self, run: Run) -> Leg:
        return self.leg(self.stage(run.stage), self.cell(run.cell))

    def before(self, leg: Leg) -> list[Leg]:
        """The legs that must be complete first.

        Families may share test data, so no test score exists while a primary one is still exploring.
        """
        own = [Leg(stage, leg.family) for stage in self.earlier(leg.stage)]
        if not (leg.stage.test and leg.family):
            return own
        others = (other for other in self._legs if other.family not in (leg.family, *self.plan.ladders))
        return own + [other for other in others if other.stage in self._exploring]

    def has_position(self, position: Position) -> bool:
        axes = self.plan.axes.values()
        return len(position) == len(axes) and all(
            at < len(values) for at, values in zip(position, axes, strict=True)
        )

    def cell(self, position: Position) -> Cell:
        if (cell := self._cells.get(position)) is None:
            cell = self._cells[position] = self._expand(position)
        return cell

    def _expand(self, position: Position) -> Cell:
        plan = self.plan
        axes = {name: values[at] for (name, values), at in zip(plan.axes.items(), position, strict=True)}
        family = self._family[identity(axes[self.size_axis])] if self.size_axis else ""
        ladder = self.ladder(family)
        cell = Cell(position, axes, family, plan.settings, plan.grid, plan.metric, ladder, plan.gpus)
        for override in plan.overrides:
            if cell.matches(override.when):
                # A fixed setting takes the place of an earlier grid over it.
                grid = {name: options for name, options in cell.grid.items() if name not in override.settings}
                settings, metric = cell.settings | override.settings, override.metric or cell.metric
                grid, gpus = grid | override.grid, override.gpus or cell.gpus
                cell = Cell(position, axes, family, settings, grid, metric, ladder, gpus)
        return cell

    def cells(self, stage: Stage | None = None, family: str = "") -> Iterator[Cell]:
        """Yields the cells in registered order. A `stage` or a `family` narrows them to its own."""
        for position in itertools.product(*(range(len(values)) for values in self.plan.axes.values())):
            cell = self.cell(position)
            if family in ("", cell.family) and self.includes(stage, cell):
                yield cell

    def includes(self, stage: Stage | None, cell: Cell) -> bool:
        """Whether the stage runs this cell; with no stage, whether the plan has it at all."""
        if self.plan.exclude and any(map(cell.matches, self.plan.exclude)):
            return False
        return not (stage and stage.smallest_only) or self.selector(cell).position == cell.position

    def moved(self, cell: Cell, axis: str, value: Value) -> Cell:
        """The cell that differs from this one only in having that value on that axis."""
        position = list(cell.position)
        position[list(self.plan.axes).index(axis)] = self._places[axis][identity(value)]
        return self.cell(tuple(position))

    def selector(self, cell: Cell) -> Cell:
        """The cell whose selection this one uses."""
        if self.selecting and self.selecting.smallest_only and self.size_axis:
            return self.moved(cell, self.size_axis, self.plan.families[cell.family][0])
        return cell

    def baseline(self, cell: Cell) -> Cell | None:
        """The baseline's cell beside this one, which may be this one."""
        if self.plan.baseline is None:
            return None
        beside = self.moved(cell, self.method_axis, self.plan.baseline)
        return beside if self.includes(None, beside) else None

    def points(self, stage: Stage, cell: Cell, picks: Picks | None) -> range:
        """The grid points that a stage runs in a cell. While a needed selection is missing, 0 stands in."""
        if not self.follows_selection(stage):
            return range(cell.points)
        picked = picks.get(self.selector(cell).position, 0) if picks else 0
        return range(picked, picked + 1)

    def is_undecided(self, stage: Stage, cell: Cell, picks: Picks) -> bool:
        """Whether the selection that gives this cell its grid point in this stage is missing."""
        return self.follows_selection(stage) and self.selector(cell).position not in picks

    def run(self, stage: Stage, cell: Cell, point: int, seed: int) -> Run:
        return Run(
            plan=self.plan.name,
            revision=self.revision,
            stage=stage.name,
            cell=cell.position,
            point=point,
            seed=seed,
        )

    def runs(self, stage: Stage, picks: Picks | None, family: str = "") -> Iterator[Run]:
        for cell in self.cells(stage, family):
            for point in self.points(stage, cell, picks):
                for seed in stage.seeds:
                    yield self.run(stage, cell, point, seed)

    def total(self, stage: Stage, family: str = "") -> int:
        if self.plan.overrides or self.plan.families or self.plan.exclude:
            points = sum(len(self.points(stage, cell, None)) for cell in self.cells(stage, family))
        else:
            cells = math.prod(map(len, self.plan.axes.values()))
            points = cells * len(self.points(stage, next(self.cells()), None))
        return points * len(stage.seeds)

    def values(self, run: Run) -> Values:
        return self.cell(run.cell).values(run.point)

    def scoring_values(self, run: Run) -> Values:
        """Returns what the steps after training are told, where a plan has a scorer."""
        return self.values(run)

    def files(self, run: Run) -> dict[str, str]:
        """Returns the files in which a run's code differs from the pinned source. Only a search has any."""
        return {}

    def placeholders(self, run: Run) -> Values:
        """What is filled into a command."""
        return {"gpus": self.cell(run.cell).gpus, **self.values(run), "seed": run.seed, "stage": run.stage}

    def label(self, run: Run) -> str:
        cell = self.cell(run.cell)
        return f"{run.plan} {run.stage} {describe(cell.axes | cell.point(run.point))} seed={run.seed}"

    def gpu_counts(self, match: Match) -> list[int]:
        """The numbers of GPUs that the cells which match take, from the least up."""
        if not any(override.gpus for override in self.plan.overrides):
            return [self.plan.gpus]
        return sorted({cell.gpus for cell in self.cells() if cell.matches(match)}) or [1]

    def origin(self, cell: Cell) -> Origin | None:
        return next((origin for origin in self.pins.origins if cell.matches(origin.when)), None)
