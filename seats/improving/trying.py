"""The smoke of `seat improve`: whole runs of the start, before anything is registered."""

import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from ...charter.search.matrix import RACE, SearchMatrix
from ...charter.search.records import START
from ...engine.executors import Executor
from ...engine.job import COMMAND_FIELDS, CommandJob
from ..comparing.finding import Smoked
from ..comparing.trying import as_trial, finish_trial
from ..running.jobs import Jobs, wait_for_slot
from ..running.listener import Listener
from ..running.smoke import frozen_files, later_job, of_calls
from .task import Pace

_LABELS = {"train": "the command", "score": "the scorer", "test": "the test command"}


class StartTrials:
    """The scorer meets its own data, as it will in every run. The test's data stays sealed."""

    def __init__(self, jobs: Jobs, executor: Executor, scratch: Path, listener: Listener) -> None:
        self._jobs, self._executor, self._scratch, self._listener = jobs, executor, scratch, listener
        plan, self._slot = jobs.matrix.plan, wait_for_slot(executor, listener)
        self._opened = plan.sealed_for(plan.score_command)
        self._plan = replace(plan, sealed=[name for name in plan.sealed if name not in self._opened])
        self._run_seconds, self._command_seconds, self._told = list[float](), list[float](), set[str]()
        self._tell(*frozen_files(jobs.matrix))

    @property
    def pace(self) -> Pace:
        """The first run may have filled a cache, which the limit allows for and the budget does not."""
        return Pace(min(self._run_seconds), max(self._command_seconds))

    def run(self, seed: int) -> Smoked:
        """Give the phase whose numbers count."""
        matrix, began = self._jobs.matrix, time.monotonic()
        assert isinstance(matrix, SearchMatrix)
        run = replace(matrix.run_of(RACE, START, seed), stage="smoke")
        job = as_trial(self._jobs.job(run, self._slot, Path(tempfile.mkdtemp(dir=self._scratch)), None))
        self._finish(job)
        if self._plan.score_command:
            scorer, _ = later_job(self._plan, self._with_opened(job), "score")
            assert scorer
            self._finish(job := scorer)
        self._run_seconds.append(time.monotonic() - began)
        return Smoked(_LABELS[job.phase], job)

    def test(self, scored: Smoked) -> Smoked | None:
        """Try the test command on what that run left, with other data in place of its own."""
        if not self._plan.test_command:
            return None
        job, said = later_job(self._plan, self._with_opened(scored.job), "test")
        self._tell(*said)
        if job is None:
            return None
        self._finish(job)
        return Smoked(_LABELS["test"], job)

    def _with_opened(self, job: CommandJob) -> CommandJob:
        # The first data of its kind stands in for the test's, and the scorer's is most like that.
        data = dict(sorted(job.data.items(), key=lambda pair: pair[0] not in self._opened))
        sealed = {name: path for name, path in job.sealed.items() if name not in self._opened}
        copies = {name: found for name, found in job.copies.items() if name in sealed}
        return replace(job, data=data, sealed=sealed, copies=copies)

    def _finish(self, job: CommandJob) -> None:
        result = finish_trial(self._executor, self._slot, job, _LABELS[job.phase], self._listener)
        self._command_seconds.append(result.costs["wall_seconds"])
        self._tell(*of_calls(self._plan, result.evidence, COMMAND_FIELDS[job.phase]))

    def _tell(self, *lines: str) -> None:
        for line in (line for line in lines if line not in self._told):
            self._told.add(line)
            self._listener.notice(line)
