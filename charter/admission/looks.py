"""What a plan's entries do to its sequential stages, and what registering one takes.

No entry says that a comparison has stopped. That follows from the receipts that count, so `verify` works it
out again, and a ruling that voids a receipt can reopen a comparison. A leg's `total` leaves out the runs that
are spared, unless they have a result.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from .. import Refused
from ..entries.payloads import Receipt, Run, Signed
from ..entries.values import digest
from ..plans.matrix import Cell, Matrix, Picks
from ..plans.plan import Boundaries, Stage
from ..sequential.comparisons import FIRST_LOOK, comparisons
from ..state.records import Looked, PlanRecord, RunRecord, cell_key
from ..state.state import State, is_picked
from ..statistics.seeds import ALPHA


class _Runs:
    """A plan's runs, as they stand once the entry that is being admitted has taken effect."""

    def __init__(
        self,
        state: State,
        plan: PlanRecord,
        matrix: Matrix,
        picks: Picks,
        updated: Iterable[RunRecord],
        entry: Signed[Receipt] | None,
    ) -> None:
        self.state, self.plan, self.matrix, self.picks = state, plan, matrix, picks
        self._updated = {record.key: record for record in updated}
        self._receipts = {entry.index: entry.payload} if entry else {}

    def receipts(self, stage: Stage, cell: Cell, seeds: Sequence[int]) -> list[Receipt | None] | None:
        if self.matrix.is_undecided(stage, cell, self.picks):
            return None
        (point,), indices = self.matrix.points(stage, cell, self.picks), []
        # The last seed is the likeliest to be due.
        for seed in reversed(seeds):
            record = self.state.run(self.plan, self.matrix.run(stage, cell, point, seed))
            if not (record := self._updated.get(record.key, record)).settled:
                return None
            indices.append(record.counted.receipt if record.counted else None)
        unread = (index for index in indices if index is not None and index not in self._receipts)
        self._receipts |= {at: it.payload for at, it in self.state.all_signed(unread, Receipt).items()}
        return [None if index is None else self._receipts[index] for index in reversed(indices)]

    def settled(self, stage: Stage) -> list[Run]:
        records = {record.key: record for record in self.state.leg_runs(self.plan, stage.name)}
        for record in self._updated.values():
            if record.run.plan == self.plan.key and record.run.stage == stage.name:
                since = self.plan.revisions[record.run.revision - 1].since[stage.name]
                records |= {record.key: record} if since == self.plan.revisions[-1].since[stage.name] else {}
        runs = (record.run for record in records.values() if record.settled)
        return [run for run in runs if is_picked(self.matrix, run, self.picks)]


def after_receipt(state: State, plan: PlanRecord, record: RunRecord, entry: Signed[Receipt]) -> PlanRecord:
    """The plan, once an open run has its result. `plan.settled` counts that already."""
    matrix, run = state.matrix(plan), entry.payload.run
    if not (stage := matrix.stage(run.stage)).sequential:
        return plan
    if plan.spares(stage, run):
        return replace(plan, total=plan.total | {stage.name: plan.total[stage.name] + 1})
    return _look(_Runs(state, plan, matrix, state.picks(plan), [record], entry), plan, stage, run)


def afresh(
    state: State,
    plan: PlanRecord,
    matrix: Matrix,
    picks: Picks,
    updated: Iterable[RunRecord] = (),
    entry: Signed[Receipt] | None = None,
) -> PlanRecord:
    """The plan with every look taken again, after any other change to what counts."""
    runs = _Runs(state, plan, matrix, picks, updated, entry)
    for stage in (stage for stage in matrix.plan.stages if stage.sequential):
        plan = _look(runs, plan, stage, None)
    return plan


def _look(runs: _Runs, plan: PlanRecord, stage: Stage, run: Run | None) -> PlanRecord:
    """With a `run`, only the comparisons that were waiting for it are looked at."""
    # Its module imports `results`, which imports this package.
    from ..sequential.stopping import seeds_needed, standing

    matrix, before = runs.matrix, plan.looked[stage.name] if run else None
    compared, boundaries = comparisons(matrix, stage.name), matrix.pins.boundaries[stage.name]
    seeds = list(before.seeds) if before else [0] * len(compared)
    ended = list(before.ended) if before else [False] * len(compared)
    place = stage.seeds.index(run.seed) if run else -1
    for at, comparison in enumerate(compared):
        if run and (
            ended[at] or place >= seeds[at] or all(it.position != run.cell for it in comparison.cells)
        ):
            continue
        found = standing(
            matrix, comparison, boundaries, lambda cell, first: runs.receipts(stage, cell, first), seeds[at]
        )
        seeds[at], ended[at] = found.look.seeds, found.ending is not None
    if before and ended == before.ended:
        return replace(plan, looked=plan.looked | {stage.name: replace(before, seeds=seeds)})
    needs = (used if is_over else len(stage.seeds) for used, is_over in zip(seeds, ended, strict=True))
    needed = seeds_needed(matrix, zip(compared, needs, strict=True))
    looked = Looked(seeds, ended, {cell_key(position): number for position, number in needed.items()})
    plan, settled = replace(plan, looked=plan.looked | {stage.name: looked}), runs.settled(stage)
    total = sum(needed.values()) + sum(plan.spares(stage, done) for done in settled)
    return replace(
        plan, total=plan.total | {stage.name: total}, settled=plan.settled | {stage.name: len(settled)}
    )


def check_not_spared(plan: PlanRecord, matrix: Matrix, run: Run) -> None:
    if plan.spares(matrix.stage(run.stage), run):
        raise Refused("spared-run", f"{matrix.label(run)} is not needed: its comparisons have stopped")


def _has_begun(state: State, plan: PlanRecord, stage: str) -> bool:
    return any(record.run.stage == stage for record in state.view.scan(RunRecord, f"{plan.key}/"))


def check_kept(state: State, before: PlanRecord, new: Matrix) -> None:
    """Whoever has seen a look could else choose more seeds, or other comparisons, to suit it."""
    old = state.matrix(before)

    def design(matrix: Matrix, stage: Stage) -> str:
        own = (prediction for prediction in matrix.plan.predictions if prediction.stage == stage.name)
        return digest([stage, matrix.plan.axes, matrix.plan.exclude, [replace(it, says="") for it in own]])

    for was in old.plan.stages:
        now = next((stage for stage in new.plan.stages if stage.name == was.name), was)
        is_changed = (was.sequential or now.sequential) and design(old, was) != design(new, now)
        if is_changed and _has_begun(state, before, was.name):
            what = "its seeds, cells and predictions" if was.sequential else "its fixed number of seeds"
            raise Refused(
                "keep-looks",
                f"stage {was.name} has begun, and when to stop is settled before any result, so it keeps "
                f"{what}; add a later stage with other seeds, or register another plan",
            )


def check_boundaries(matrix: Matrix, kept: dict[str, Boundaries]) -> None:
    """`kept` has those of the stages whose results carry over. The audit works out the error rate."""
    stages, signed = [stage for stage in matrix.plan.stages if stage.sequential], matrix.pins.boundaries
    if signed.keys() != {stage.name for stage in stages}:
        raise Refused("pinned", "a plan pins the boundaries of each sequential stage, and of no other")
    for stage in stages:
        boundaries = signed[stage.name]
        points = [FIRST_LOOK - 1, *(look.seeds for look in boundaries.looks)]
        if stage.name in kept:
            if boundaries != kept[stage.name]:
                raise Refused("keep-looks", f"stage {stage.name} has begun, so it keeps its boundaries")
        elif points[-1] != len(stage.seeds) or any(first >= second for first, second in pairwise(points)):
            raise Refused(
                "pinned", f"the looks of stage {stage.name} must rise from {FIRST_LOOK} seeds to all"
            )
        elif boundaries.level > ALPHA / len(matrix.plan.predictions):
            raise Refused("pinned", f"the level of stage {stage.name} is above its predictions' share of 5%")


def kept_boundaries(state: State, before: PlanRecord, carried: Iterable[str]) -> dict[str, Boundaries]:
    """The boundaries of the stages that are carried over with runs."""
    signed = state.matrix(before).pins.boundaries
    return {name: signed[name] for name in carried if name in signed and state.leg_runs(before, name)}
