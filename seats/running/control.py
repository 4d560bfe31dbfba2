"""Tells a candidate that is broken from an outage: when one crashes, the champion is tried in its place."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.payloads import Evidence, Run
from ...charter.entries.values import digest
from ...charter.plans.matrix import Matrix
from ...charter.search.records import START
from ...charter.state.state import State
from ...engine.events import Crashed, Ended, Finished, Interrupted
from ...engine.job import LOG, Job, Result
from .phases import Phases, Step

# The champion need only outlive the crash: by this multiple of its time, and these seconds more.
_OUTLIVE, _SPARE_SECONDS = 3.0, 5.0

# Gives the phases of `control_run` in a folder.
Control = Callable[[Path], Phases | None]


def control_run(state: State, run: Run) -> Run | None:
    """The latest champion that has scored as such, on a seed on which it did. None if `run` is its own."""
    champions = (state.candidate(run.plan, it) for it in reversed(state.race(run.plan).champions))
    proven = next(it for it in champions if it.fresh or it.index == START)
    if proven.index == run.cell[0]:
        return None
    return replace(run, cell=(proven.index,), seed=next(iter(proven.fresh), run.seed))


class RacedPhases(Phases):
    """A run in a search's race. The champion's trial in its place is neither charged nor recorded."""

    def __init__(self, matrix: Matrix, run: Run, job: Job, control: Control, *, must_score: bool) -> None:
        """`must_score` holds for the start until it has shown that the search can work at all."""
        super().__init__(matrix, run, job)
        self._make_control, self._must_score = control, must_score and run.cell[0] == START
        self._folder = Path(job.folder).with_name("control")
        self._began = time.monotonic()
        self._control: tuple[Phases, Crashed | Interrupted] | None = None

    @property
    def is_training(self) -> bool:
        return super().is_training and self._control is None

    def after(self, ended: Ended) -> Step:
        if self._control:
            return self._after_control(*self._control, ended)
        step = super().after(ended)
        if isinstance(step, Result) and step.status != "completed" and self._must_score:
            return Crashed(f"the start {'ran out of time' if step.status == 'timeout' else 'diverged'}")
        if not (isinstance(step, Crashed) or (isinstance(step, Interrupted) and step.needs_repair)):
            return step
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        if (control := self._make_control(self._folder)) is None:
            return step
        self._control = control, step
        if self.phase != "train":
            return control.job
        limit = _OUTLIVE * (time.monotonic() - self._began) + _SPARE_SECONDS
        return replace(control.job, time_limit=min(limit, control.job.time_limit or limit))

    def _after_control(self, control: Phases, crash: Crashed | Interrupted, ended: Ended) -> Step:
        step = control.after(ended)
        if isinstance(step, Crashed):
            cause = f"the champion crashes too ({step.cause}), which is an outage and decides nothing"
            logs = f"The candidate's output:\n{crash.local_detail}\nThe champion's:\n{step.local_detail}"
            if self.matrix.plan.search and self.matrix.plan.search.editable:
                logs += (
                    "\nIf it lacks the network, a variable or a file, `seat run --smoke` says what to allow."
                )
            return Interrupted(cause, logs, needs_repair=True)
        if not isinstance(ended, Finished) or isinstance(step, Interrupted):
            return step
        if isinstance(step, Job) and self.phase != "train":
            return step
        log = Path(self.job.folder, LOG)
        return Result(
            status="failed",
            evidence=Evidence(settings=digest(self.job.values)),
            files={"output": str(log)} if log.is_file() else {},
            detail=crash.cause
            if self.phase == "train"
            else f"the scorer could not use its output: {crash.cause}",
            advice=crash.local_detail,
        )
