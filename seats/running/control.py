"""Tells a candidate that is broken from an outage: when one crashes, the champion is tried in its place."""

import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.payloads import Evidence, Run
from ...charter.entries.values import digest
from ...charter.plans.matrix import Matrix
from ...charter.search.records import START
from ...charter.search.withholding import SCORER_FAILED
from ...charter.state.state import State
from ...engine.events import Crashed, Ended, Finished, Interrupted
from ...engine.job import Job, Result, log_files
from .phases import Phases, Step

# The champion need only outlive the crash: by this multiple of its time, and these seconds more.
_OUTLIVE, _SPARE_SECONDS = 3.0, 5.0
# These signals end a process at a limit of memory, time or file size. A shell gives them as 128 and more.
_LIMITS = (signal.SIGKILL, signal.SIGXCPU, signal.SIGXFSZ, signal.SIGALRM)
_TIMEOUT_STATUS = 124
_NEAR_A_LIMIT = (
    "The champion crashed here too ({cause}), but the machine works. It may be close to a limit, for which "
    "`search.at_most` leaves room."
)

# Gives the phases of `control_run` in a folder, and is told whether that is to be the start's.
Control = Callable[[Path, bool], Phases | None]


def control_run(state: State, run: Run, *, of_start: bool) -> Run | None:
    """The latest champion that has scored as such, on a seed on which it did. None if `run` is its own."""
    champions = (state.candidate(run.plan, it) for it in reversed(state.race(run.plan).champions))
    proven = next(it for it in champions if it.fresh or it.index == START)
    if proven.index == run.cell[0]:
        return None
    proven = state.candidate(run.plan, START) if of_start else proven
    return replace(run, cell=(proven.index,), seed=next(iter(proven.fresh), run.seed))


def _met_a_limit(crash: Crashed) -> bool:
    statuses = ("out-of-memory", _TIMEOUT_STATUS, *(128 + number for number in _LIMITS))
    return crash.kind in statuses or crash.cause.endswith(
        ("out of time", *(number.name for number in _LIMITS))
    )


class RacedPhases(Phases):
    """A run in a search's race. The trials in its place are neither charged nor recorded.

    A champion that is close to a limit crashes now and then on a sound machine. So one that crashes is tried
    again, and if it then meets a limit, the start is tried. Any other crash could be this machine's lack of
    something that the start does not need. If one of those later trials works, the trouble may have passed,
    so the candidate gets one more try, which decides.
    """

    def __init__(self, matrix: Matrix, run: Run, job: Job, control: Control, *, must_score: bool) -> None:
        """`must_score` holds for the start until it has shown that the search can work at all."""
        super().__init__(matrix, run, job)
        self._make_control, self._must_score = control, must_score and run.cell[0] == START
        self._folder = Path(job.folder).with_name("control")
        self._began, self._limit = time.monotonic(), 0.0
        self._control: tuple[Phases, Crashed | Interrupted] | None = None
        self._control_crashes: list[Crashed] = []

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
        if self._control_crashes:
            return self._failed(step, _NEAR_A_LIMIT.format(cause=self._control_crashes[0].cause))
        self._limit = _OUTLIVE * (time.monotonic() - self._began) + _SPARE_SECONDS
        return self._start_control(step, of_start=False)

    def _start_control(self, crash: Crashed | Interrupted, *, of_start: bool) -> Step:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        if (control := self._make_control(self._folder, of_start)) is None:
            return crash
        self._control = control, crash
        if self.phase != "train":
            return control.job
        return replace(control.job, time_limit=min(self._limit, control.job.time_limit or self._limit))

    def _after_control(self, control: Phases, crash: Crashed | Interrupted, ended: Ended) -> Step:
        step = control.after(ended)
        if isinstance(step, Crashed):
            self._control_crashes.append(step)
            tries = len(self._control_crashes)
            if tries == 1 or (tries == 2 and _met_a_limit(step)):
                return self._start_control(crash, of_start=tries == 2)
            return self._outage(crash, self._control_crashes[0])
        if not isinstance(ended, Finished) or isinstance(step, Interrupted):
            return step
        if isinstance(step, Job) and self.phase != "train":
            return step
        if not self._control_crashes:
            return self._failed(crash)
        # As in a new attempt, a phase that has ended is only read again.
        self._control = None
        super().__init__(self.matrix, self._run, self.job)
        return self.job

    def _outage(self, crash: Crashed | Interrupted, champion: Crashed) -> Interrupted:
        cause = f"the champion crashes too ({champion.cause}), which is an outage and decides nothing"
        logs = f"The candidate's output:\n{crash.local_detail}\nThe champion's:\n{champion.local_detail}"
        if self.matrix.plan.search and self.matrix.plan.search.editable:
            logs += "\nIf it lacks the network, a variable or a file, `seat run --smoke` says what to allow."
        return Interrupted(cause, logs, needs_repair=True)

    def _failed(self, crash: Crashed | Interrupted, advice: str = "") -> Result:
        return Result(
            status="failed",
            evidence=Evidence(settings=digest(self.job.values)),
            files=log_files(Path(self.job.folder)),
            detail=crash.cause if self.phase == "train" else f"{SCORER_FAILED}: {crash.cause}",
            advice="\n".join(filter(None, [crash.local_detail, advice])),
        )
