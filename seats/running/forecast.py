"""What is left of a plan, and how long it should take."""

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from ...charter.entries.payloads import Run
from ...charter.entries.values import spell
from ...charter.plans.matrix import Matrix
from ...charter.results import results
from ...charter.state.selection import finite
from ...charter.state.state import State
from ...engine.builtin import pins
from ...engine.host import devices
from .scheduler import Scheduler

# Multiply-accumulates a second, for a plan with no receipts yet. Orders of magnitude, not measurements.
_GUESS_PER_CORE, _GUESS_PER_GPU = 2.5e10, 5e12


class StageForecast(msgspec.Struct):
    name: str
    total: int
    left: int
    # With one run at a time; None where nothing is known to go by.
    seconds: float | None
    runs: list[str]


class ForecastShare(msgspec.Struct):
    """What is left of one method or family."""

    name: str
    left: int = 0
    seconds: float | None = None


class Forecast(msgspec.Struct):
    plan: str
    stages: list[StageForecast]
    left: int
    seconds: float | None
    basis: str
    # Under the name of the methods' axis, and under "family" if the plan has families. The longest is first.
    by: dict[str, list[ForecastShare]] = {}
    # Each run's time, multiplied by its number of GPUs.
    device_seconds: float | None = None


class _Paces:
    """Seconds for a unit of work, from the receipts that are most like a run."""

    def __init__(self, matrix: Matrix, timed: Iterable[tuple[Run, float, float]]) -> None:
        self._matrix = matrix
        self._sums: dict[object, tuple[float, float]] = {}
        for run, seconds, work in timed:
            for kin in self._kin(run):
                before = self._sums.get(kin, (0.0, 0.0))
                self._sums[kin] = before[0] + seconds, before[1] + work

    def _kin(self, run: Run) -> list[object]:
        """The nearest first: its cell, its method in its family, its family, and the plan."""
        cell = self._matrix.cell(run.cell)
        return [run.cell, (_method(self._matrix, run), cell.family), cell.family, None]

    def of(self, run: Run) -> float:
        seconds, work = next(self._sums[kin] for kin in self._kin(run) if kin in self._sums)
        return seconds / work


def forecast(state: State, scheduler: Scheduler, data: dict[str, str]) -> Forecast:
    matrix, plan = scheduler.matrix, scheduler.plan(state)
    paths, works = {name: Path(path) for name, path in data.items()}, dict[object, float]()

    def work(run: Run) -> float:
        if (key := (run.cell, run.point)) not in works:
            works[key] = pins.work(matrix.plan, matrix.pins, matrix.values(run), paths) or 1.0
        return works[key]

    timed = [
        (row.run, seconds + (finite(costs.get("eval_seconds")) or 0), work(row.run))
        for row in results(state, plan.key).rows
        if row.receipt and row.status == "completed"
        if (seconds := finite((costs := row.receipt.payload.costs).get("wall_seconds")))
    ]
    paces, guess = _Paces(matrix, timed), 0.0
    if timed:
        basis = f"the times of {len(timed)} receipts"
    elif matrix.plan.engine:
        on_gpu = matrix.plan.device == "gpu" or (matrix.plan.device == "any" and devices.visible_gpus())
        guess = 1 / (_GUESS_PER_GPU if on_gpu else _GUESS_PER_CORE * devices.usable_cores())
        basis = f"a rough guess from operation counts, for {'one GPU' if on_gpu else 'this CPU'}"
    else:
        basis = "no run has finished yet, so there is no time to go by"

    def time_of(runs: list[Run]) -> float | None:
        return sum((guess or paces.of(it)) * work(it) for it in runs) if timed or guess else None

    stages, every = [], []
    for stage in scheduler.stages:
        every += (left := scheduler.remaining(state, stage))
        total = sum(plan.total[it.name] for it in matrix.legs(stage))
        stages.append(
            StageForecast(stage.name, total, len(left), time_of(left), list(map(matrix.label, left)))
        )

    def shares(name_of: Callable[[Run], str]) -> list[ForecastShare]:
        groups: dict[str, list[Run]] = {}
        for run in every:
            groups.setdefault(name_of(run), []).append(run)
        found = (ForecastShare(name, len(runs), time_of(runs)) for name, runs in groups.items())
        return sorted(found, key=lambda it: -(it.seconds or 0))

    by = {matrix.method_axis: shares(lambda run: _method(matrix, run))}
    if matrix.plan.families:
        by["family"] = shares(lambda run: matrix.cell(run.cell).family)
    if any(stage.sequential for stage in scheduler.stages) and every:
        basis += "; at most, since a sequential stage may stop early"
    on_devices = time_of([run for run in every for _ in range(matrix.cell(run.cell).gpus)])
    return Forecast(plan.key, stages, len(every), time_of(every), basis, by, on_devices)


def _method(matrix: Matrix, run: Run) -> str:
    return spell(matrix.cell(run.cell).axes[matrix.method_axis])
