"""What it takes to run one revision's cells on this machine: its source, its data and an executor."""

import os
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from ...charter.entries.payloads import Charter, Receipt, Run, Signed
from ...charter.entries.values import Values
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Match
from ...charter.results.dependencies import Recorded, library_threads
from ...charter.search.matrix import candidate_of, is_raced
from ...charter.search.records import START
from ...engine.events import Advanced, Ended
from ...engine.executors import Executor, Slot, open_executor
from ...engine.host import threads
from ...engine.job import BaseJob, Job
from ...ledger.errors import InputError, Refused
from ..store.fetching import Fetcher
from ..study.artifacts import Artifacts
from ..study.study import Study
from .control import RacedPhases, control_run
from .dependencies import Shortener
from .guest import Guest
from .handover import take_over
from .listener import Cancelled, Listener
from .makers import CommandJobMaker, EngineJobMaker, JobMaker
from .phases import Phases
from .rereading import take_up
from .stage_variables import StageVariables

ExecutorName = Literal["local", "ray", "slurm"]


class Jobs:
    """Making one refuses drift of source or data, so that happens before anything is claimed.

    With `any_engine`, as for a replay, an engine plan runs on whatever engine is installed, and a command's
    tree is built afresh.
    """

    def __init__(
        self,
        study: Study,
        matrix: Matrix,
        *,
        any_engine: bool = False,
        listener: Listener | None = None,
        guest: Guest | None = None,
    ) -> None:
        if matrix.plan.mode == "reported":
            raise Refused(
                "plan-mode", f"plan {matrix.plan.name} runs elsewhere; report it with `seat submit receipt`"
            )
        self.matrix, self._study = matrix, study
        self.artifacts = Artifacts(study.folder)
        self.shortened = Shortener(study, matrix.plan.name).shortened
        self._scratch = study.home.cache()
        self._notice = (listener or Listener()).notice
        self._asked_threads = threads.counts_in(os.environ)
        for name in threads.VARIABLES:
            if os.environ.get(name) and name not in self._asked_threads:
                self._notice(f"{name} is not a positive whole number, so it is not passed on to cells")
        fetcher = guest.fetcher if guest else Fetcher(study, self._notice)
        self.store = fetcher.store
        self.maker: JobMaker = (
            EngineJobMaker(study, matrix, fetcher, any_engine=any_engine)
            if matrix.plan.engine
            else CommandJobMaker(study, matrix, fetcher, self._notice, builds_afresh=any_engine, guest=guest)
        )
        if guest:
            return
        if any_engine and matrix.pins.origins:
            # `seat clean` spares these weights only while their plan is unfinished, and a replay comes later.
            weakref.finalize(self, (stack := ExitStack()).close)
            stack.enter_context(self.artifacts.in_use())
        for origin in matrix.pins.origins:
            if not fetcher.file(origin.weights, f"the weights of receipt {origin.receipt[:12]}"):
                raise InputError(
                    f"the weights of receipt {origin.receipt[:12]} are not on this machine; "
                    f"copy artifacts/local/{origin.weights} from where it ran"
                )

    def warn(self, name: ExecutorName) -> None:
        """Say what may surprise the user about runs on this machine, before compute is spent on them."""
        if name == "local" and (warning := self.maker.warning()):
            self._notice(warning)

    def take_up(self, seat: str, run: Run, job: Job) -> None:
        """Give a claimed run the output that it has under an earlier `read` or on another machine, if any."""
        with self.artifacts.in_use():
            take_up(self._study, seat, self.matrix, run, job, self._notice)
            take_over(self._study, seat, self.matrix, run, job, self._notice)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """Make a folder for runs that fill no cell. Like any run's folder, it is hidden from other cells."""
        return tempfile.TemporaryDirectory(prefix="run-", dir=self._scratch, ignore_cleanup_errors=True)

    def executor(
        self,
        name: ExecutorName,
        charter: Charter,
        device: str | None,
        jobs: int | None,
        match: Match | None = None,
    ) -> Executor:
        """Open one that can run each of the cells that match."""
        plan = self.matrix.plan
        return open_executor(
            name,
            allowed=charter.authorizes,
            engine=self.maker.uses_trainer,
            policy=plan.device,
            device=device,
            jobs=jobs,
            gpus=self.matrix.gpu_counts(match or {})[-1],
        )

    def phases(
        self, run: Run, slot: Slot, folder: Path, time_limit: float | None, stage: StageVariables
    ) -> Phases:
        """Give the phases of a claimed run."""
        matrix, job = self._matrix_for(run), stage.given(run, self.job(run, slot, folder, time_limit))
        if not is_raced(matrix, run):
            return Phases(matrix, run, job)

        def control(folder: Path, of_start: bool) -> Phases | None:
            if (proven := self._study.read(lambda state: control_run(state, run, of_start=of_start))) is None:
                return None
            trial = stage.given(proven, self.job(proven, slot, folder, time_limit))
            return Phases(self._matrix_for(proven), proven, trial)

        is_unproven = not self._study.read(lambda state: state.candidate(run.plan, START).fresh)
        return RacedPhases(matrix, run, job, control, must_score=is_unproven)

    def _matrix_for(self, run: Run) -> Matrix:
        """Only a candidate's run needs the ledger, so a search can be tried before it is registered."""
        if not self.matrix.plan.search or (candidate_of(run), run.revision) == (START, self.matrix.revision):
            return self.matrix
        return self._study.read(lambda state: state.matrix_for(run))

    def job(self, run: Run, slot: Slot, folder: Path, time_limit: float | None) -> Job:
        matrix = self._matrix_for(run)
        values, origin = matrix.values(run), matrix.origin(matrix.cell(run.cell))
        count, by_library = self._threads(matrix.placeholders(run), slot)
        common = BaseJob(
            stage=run.stage,
            seed=run.seed,
            values=values,
            metric=matrix.cell(run.cell).metric,
            pins=matrix.pins,
            devices=slot.devices,
            gpus=matrix.cell(run.cell).gpus,
            threads=count,
            library_threads=by_library,
            folder=str(folder),
            origin=origin,
            origin_file=str(self.artifacts.find(origin.weights)) if origin else "",
            time_limit=time_limit,
        )
        return self.maker.job(common, matrix, run)

    def _threads(self, values: Values, slot: Slot) -> tuple[int, dict[str, int]]:
        asked, env = self._asked_threads, self.matrix.plan.env
        if registered := {name: env[name] for name in threads.VARIABLES if name in env}:
            from ...engine.command.arguments import fill_variables

            asked = asked | threads.counts_in(fill_variables(registered, values))
        return threads.settle(asked, slot.threads)

    def library_threads_of(self, receipt: Signed[Receipt]) -> dict[str, int]:
        """A replay repeats these counts of threads, whatever its own user has set."""
        return self._study.read(lambda state: library_threads(Recorded(state).of(receipt)))


def wait_for_slot(executor: Executor, listener: Listener, gpus: int = 1) -> Slot:
    while (slot := executor.acquire(gpus)) is None:
        _heed(listener)
        listener.waiting(executor.waiting_reason())
        executor.poll(2.0)
    return slot


def run_to_end(executor: Executor, slot: Slot, job: Job, listener: Listener) -> Ended:
    executor.start(slot, job)
    while True:
        _heed(listener)
        for _, event in executor.poll(1.0):
            if not isinstance(event, Advanced):
                return event
            listener.advanced(slot.number, int(event.done), event.total)


def _heed(listener: Listener) -> None:
    if listener.is_cancelled():
        raise Cancelled("cancelled; nothing was recorded")
