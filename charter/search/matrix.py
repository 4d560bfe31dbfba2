"""A search in the shape of a plan, so that it has the same claims, receipts, unseals and replays.

Its one axis is the candidate, and a cell's position is the index of that candidate's entry. Its two stages
list no seeds, since the race draws them. Any `Matrix` can be asked for a run's values and files, so
only code that concerns the race needs a `SearchMatrix`.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ..entries.payloads import Candidate, Prereg, Run
from ..entries.values import Values
from ..plans.matrix import Cell, Matrix, Picks, Position
from ..plans.plan import Search, Stage
from .records import START, candidate_name

AXIS, RACE, CONFIRM = "candidate", "search", "confirm"


class _CandidateCell(Cell, frozen=True):
    def values(self, point: int) -> Values:
        """A run is not told which candidate it is."""
        return self.settings


class SearchMatrix(Matrix):
    """This knows only the `candidates` and `drawn` runs that it is given. See `State.matrix_for`."""

    def __init__(
        self,
        prereg: Prereg,
        revision: int = 1,
        candidates: Mapping[int, Candidate] = {},
        drawn: Sequence[Run] = (),
    ) -> None:
        plan = prereg.plan
        assert plan.search
        self.search: Search = plan.search
        self.prereg, self.candidates, self._drawn = prereg, candidates, drawn
        tests = plan.engine or bool(plan.test_command)
        stages = [Stage(name=RACE, seeds=[]), Stage(name=CONFIRM, seeds=[], test=tests)]
        axes = {AXIS: list(map(candidate_name, [START, *candidates]))}
        super().__init__(replace(prereg, plan=replace(plan, axes=axes, stages=stages)), revision)

    def at(self, prereg: Prereg, revision: int) -> "SearchMatrix":
        return SearchMatrix(prereg, revision, self.candidates)

    def has_position(self, position: Position) -> bool:
        return len(position) == 1

    def _expand(self, position: Position) -> Cell:
        (index,), plan = position, self.plan
        own = self.candidates[index].settings if index in self.candidates else {}
        return _CandidateCell(
            position, {AXIS: candidate_name(index)}, "", plan.settings | own, {}, plan.metric, gpus=plan.gpus
        )

    def cells(self, stage: Stage | None = None, family: str = "") -> Iterator[Cell]:
        return (self.cell((index,)) for index in (START, *self.candidates))

    def runs(self, stage: Stage, picks: Picks | None, family: str = "") -> Iterator[Run]:
        return (replace(run, revision=self.revision) for run in self._drawn if run.stage == stage.name)

    def run_of(self, stage: str, index: int, seed: int) -> Run:
        return Run(
            plan=self.plan.name, revision=self.revision, stage=stage, cell=(index,), point=0, seed=seed
        )

    def files(self, run: Run) -> dict[str, str]:
        return self.candidates[index].files if (index := candidate_of(run)) != START else {}

    def scoring_values(self, run: Run) -> Values:
        """The scorer and the test are told a candidate's own settings only where `space` limits them."""
        own = self.values(run)
        return self.plan.settings | {name: own[name] for name in self.search.space}

    @property
    def sign(self) -> int:
        """Multiplies a score into a merit, where more is better, and back."""
        return 1 if self.plan.metric.goal == "max" else -1


def matrix_of(prereg: Prereg, revision: int = 1) -> Matrix:
    return SearchMatrix(prereg, revision) if prereg.plan.search else Matrix(prereg, revision)


def candidate_of(run: Run) -> int:
    """Returns the index of the candidate that a search's run tries, or `START`."""
    return run.cell[0]


def is_raced(matrix: Matrix, run: Run) -> bool:
    return matrix.plan.search is not None and run.stage == RACE
