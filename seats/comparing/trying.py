"""The smoke of `seat compare`. It comes before registering, so a slip leaves nothing in the study."""

import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.values import describe
from ...charter.plans.matrix import Cell
from ...engine.events import Finished
from ...engine.executors import Executor, Slot
from ...engine.job import CommandJob, Job, Result
from ...ledger.errors import InputError
from ..running.jobs import Jobs, run_to_end, wait_for_slot
from ..running.listener import Listener
from ..running.smoke import SMOKE_SECONDS
from .finding import Smoked

# The plans of `seat compare` use the seeds from 1 on.
_SEED = 0


class Broken(InputError):
    """A cell could not be built or run."""

    def __init__(self, label: str, cause: str, detail: str) -> None:
        detail = detail.removeprefix(f"{cause}: ")
        super().__init__(f"nothing was registered, since {label} does not run: {cause}\n{detail}".strip())
        self.cause = cause


def as_trial(job: Job) -> CommandJob:
    """A trial owes no number, since it is not yet known where the metric is."""
    assert isinstance(job, CommandJob)
    return replace(job, smoke=True, owes="nothing", wanted=[], has_flags=True)


def finish_trial(executor: Executor, slot: Slot, job: CommandJob, label: str, listener: Listener) -> Result:
    listener.started(slot.number, f"smoke of {label}")
    ended = run_to_end(executor, slot, job, listener)
    listener.ended(slot.number, label, "runs" if isinstance(ended, Finished) else ended.cause, settled=True)
    if not isinstance(ended, Finished):
        raise Broken(label, ended.cause, ended.local_detail)
    return ended.result


class Trials:
    def __init__(self, jobs: Jobs, executor: Executor, scratch: Path, listener: Listener) -> None:
        self._jobs, self._executor, self._scratch, self._listener = jobs, executor, scratch, listener
        # How long each run took that went to its end, with the making and clearing of its folder.
        self.seconds: list[float] = []

    def run(self, cell: Cell, *, to_the_end: bool) -> Smoked | None:
        """Give the run if it ended, or None if it was cut off. It raises `Broken` if it failed."""
        matrix, listener, label = self._jobs.matrix, self._listener, describe(cell.axes)
        slot = wait_for_slot(self._executor, listener)
        run = replace(matrix.run(matrix.plan.stages[0], cell, 0, _SEED), stage="smoke")
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        job = as_trial(self._jobs.job(run, slot, folder, None if to_the_end else SMOKE_SECONDS))
        began = time.monotonic()
        try:
            result = finish_trial(self._executor, slot, job, label, listener)
        finally:
            self._executor.release(slot)
        if result.status == "timeout":
            return None
        self.seconds.append(time.monotonic() - began)
        return Smoked(label, job)
