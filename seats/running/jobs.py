"""What it takes to run one revision's cells on this machine: its source, its data and an executor."""

import os
import tempfile
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal

import platformdirs

from ...charter.entries.payloads import Charter, Receipt, Run, Signed
from ...charter.entries.values import Values, digest
from ...charter.plans.goals import wanted_numbers
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan
from ...charter.results.dependencies import Recorded, library_threads
from ...charter.results.items import rows_are_due
from ...charter.search.matrix import SearchMatrix, is_raced
from ...charter.search.records import START
from ...engine.builtin.extra import require_engine
from ...engine.events import Advanced, Ended
from ...engine.executors import Executor, Slot, open_executor
from ...engine.files import spares
from ...engine.host import threads
from ...engine.job import Copies, Job
from ...ledger.errors import InputError, Refused
from ..store.fetching import Fetcher
from ..study.artifacts import Artifacts
from ..study.candidate_code import packed_code
from ..study.sources import check_engine, find_source, matching_inputs, working_trees
from ..study.study import Study
from .control import RacedPhases, control_run
from .dependencies import Shortener
from .handover import take_over
from .listener import Cancelled, Listener
from .phases import Phases
from .rereading import take_up

ExecutorName = Literal["local", "ray", "slurm"]
_MOST_NAMED = 5


class Jobs:
    """Making one refuses drift of source or data, so that happens before anything is claimed.

    With `any_engine`, as for a replay, an engine plan runs on whatever engine is installed.
    """

    def __init__(
        self, study: Study, matrix: Matrix, *, any_engine: bool = False, listener: Listener | None = None
    ) -> None:
        if matrix.plan.mode == "reported":
            raise Refused(
                "plan-mode", f"plan {matrix.plan.name} runs elsewhere; report it with `seat submit receipt`"
            )
        if matrix.plan.engine:
            require_engine(f"plan {matrix.plan.name}")
        self.matrix, self._study = matrix, study
        self.artifacts = Artifacts(study.folder)
        self.shortened = Shortener(study, matrix.plan.name).shortened
        self._any_engine = any_engine
        self._scratch = study.home.cache()
        if matrix.plan.engine and not any_engine:
            check_engine(matrix)
        self._notice = (listener or Listener()).notice
        self._asked_threads = threads.counts_in(os.environ)
        for name in threads.VARIABLES:
            if os.environ.get(name) and name not in self._asked_threads:
                self._notice(f"{name} is not a positive whole number, so it is not passed on to cells")
        fetcher = Fetcher(study, self._notice)
        self.store = fetcher.store
        # Before the data, which may be large and far away.
        repository = "" if matrix.plan.engine else find_source(study, matrix, fetcher.data)
        self._data = {
            name: str(fetcher.data(matrix.plan, name, it.digest)) for name, it in matrix.pins.data.items()
        }
        self._command = {} if matrix.plan.engine else self._for_commands(study, repository)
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

    def _for_commands(self, study: Study, repository: str) -> dict[str, Any]:
        """The fields that are the same in all of a command plan's jobs."""
        from ...engine.command.code import other_trees

        matrix, plan = self.matrix, self.matrix.plan
        inputs_root, inputs = matching_inputs(study, matrix, repository)
        # It can be hidden only if it is there. An outsider's study may be read-only.
        with suppress(OSError):
            (study.folder / "artifacts/local").mkdir(parents=True, exist_ok=True)
        # The usual home too, which may hold other seats' keys.
        homes = [study.home.folder, platformdirs.user_data_path("seatledger")]
        stored = self.store.to_hide() if self.store else []
        own = [tree.resolve() for tree in working_trees(study, matrix, repository)]
        others = sorted({tree for root in own for tree in other_trees.listed(root)}.difference(own))
        hidden = [*homes, *stored, self._scratch, study.folder / "artifacts/local"]
        # An earlier release may have published the sealed data with the source.
        hidden += [study.folder / "source"] if plan.sealed else []
        return {
            "command": plan.command,
            "env": plan.env,
            "read": plan.read,
            "wanted": wanted_numbers(plan),
            "refuses_conflicts": study.read(lambda state: state.rules_of(matrix)).conflicts_are_refused,
            "repository": repository,
            "spares": self._spares(study.own_folder / "spares"),
            "working_trees": list(map(str, own)),
            "other_trees": list(map(str, others)),
            "folder_notes": str(study.own_folder / "folders" / digest(plan.name)[:24]),
            "inputs": inputs,
            "inputs_root": str(inputs_root),
            "sealed": {name: self._data[name] for name in plan.sealed},
            "copies": self._copies(repository, inputs_root, inputs) if plan.sealed else {},
            "hidden": list(map(str, hidden)),
            "read_only": [str(study.folder)],
            "secret": _secret(study),
            "contained": bool(plan.score_command),
        }

    def _copies(self, repository: str, inputs_root: Path, inputs: dict[str, list[str]]) -> dict[str, Copies]:
        """They lie among pinned things, so they are found once for all runs."""
        from ...engine.command.code.sealed import find_copies
        from ...engine.command.code.source import tree_contents

        assert self.matrix.pins.source
        files = tree_contents(Path(repository), self.matrix.pins.source)
        found = find_copies(
            {name: Path(path) for name, path in self._data.items()},
            self.matrix.plan.sealed,
            {path: file.digest for path, file in files.items()},
            {path: inputs_root / path for paths in inputs.values() for path in paths},
        )
        for name, copies in found.items():
            inside = (
                f"{path} in the data {other!r}" for other, paths in copies.in_data.items() for path in paths
            )
            if places := [*copies.paths, *inside]:
                self._notice(
                    f"only a command that names the sealed data {name!r} sees its copies: {_some(places)}"
                )
        return found

    def _spares(self, parent: Path) -> str:
        """Beside the runs' folders, so that a copy moves between them in one step. It goes when this does."""
        spares.remove_abandoned(parent)
        weakref.finalize(self, spares.remove, folder := parent / os.urandom(8).hex())
        return str(folder)

    def warn_of_no_sandbox(self, name: ExecutorName, listener: Listener) -> None:
        """Before compute is spent on runs that the audit may then qualify."""
        if self.matrix.plan.command and name == "local":
            from ...engine.command.sandbox import obstacle

            if why := obstacle():
                sealed = "sealed data cannot be hidden, and " if self.matrix.plan.sealed else ""
                listener.notice(
                    f"{why}, so commands run in a private copy: {sealed}any change to the working tree "
                    "meanwhile qualifies the verdict"
                )
            elif others := self._command["other_trees"]:
                listener.notice(
                    f"commands find the pinned commit in the repository's other working trees too "
                    f"({_some(others)}), except at a path that the plan names"
                )

    def take_up(self, seat: str, run: Run, job: Job) -> None:
        """Give a claimed run the output that it has under an earlier `read` or on another machine, if any."""
        with self.artifacts.in_use():
            take_up(self._study, seat, self.matrix, run, job, self._notice)
            take_over(self._study, seat, self.matrix, run, job, self._notice)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """For runs that fill no cell. Like any run's folder, it is hidden from other cells."""
        return tempfile.TemporaryDirectory(prefix="run-", dir=self._scratch, ignore_cleanup_errors=True)

    def executor(
        self, name: ExecutorName, charter: Charter, device: str | None, jobs: int | None
    ) -> Executor:
        plan = self.matrix.plan
        return open_executor(
            name, allowed=charter.authorizes, engine=plan.engine, policy=plan.device, device=device, jobs=jobs
        )

    def phases(self, run: Run, slot: Slot, folder: Path, time_limit: float | None) -> Phases:
        """Of a claimed run."""
        matrix, job = self._matrix_for(run), self.job(run, slot, folder, time_limit)
        if not is_raced(matrix, run):
            return Phases(matrix, run, job)

        def control(folder: Path) -> Phases | None:
            if (proven := self._study.read(lambda state: control_run(state, run))) is None:
                return None
            return Phases(self._matrix_for(proven), proven, self.job(proven, slot, folder, time_limit))

        is_unproven = not self._study.read(lambda state: state.candidate(run.plan, START).fresh)
        return RacedPhases(matrix, run, job, control, must_score=is_unproven)

    def _matrix_for(self, run: Run) -> Matrix:
        return (
            self._study.read(lambda state: state.matrix_for(run)) if self.matrix.plan.search else self.matrix
        )

    def job(self, run: Run, slot: Slot, folder: Path, time_limit: float | None) -> Job:
        matrix = self._matrix_for(run)
        files = matrix.files(run) if isinstance(matrix, SearchMatrix) else {}
        cell, values = matrix.cell(run.cell), matrix.values(run)
        origin = matrix.origin(cell)
        count, by_library = self._threads(values | {"seed": run.seed, "stage": run.stage}, slot)
        return Job(
            stage=run.stage,
            seed=run.seed,
            values=values,
            metric=cell.metric,
            pins=matrix.pins,
            device=slot.device,
            threads=count,
            library_threads=by_library,
            folder=str(folder),
            data={
                name: path
                for name, path in self._data.items()
                if not matrix.plan.engine or name == values["data"]
            },
            time_limit=time_limit,
            origin=origin,
            origin_file=str(self.artifacts.find(origin.weights)) if origin else "",
            items=matrix.plan.items,
            owes=_owed(matrix.plan, run.stage),
            any_source=self._any_engine,
            changes=self._study.read(lambda it: packed_code(self._study, it, run.cell[0])) if files else b"",
            files=files,
            deterministic=matrix.plan.deterministic,
            **self._command,
        )

    def _threads(self, values: Values, slot: Slot) -> tuple[int, dict[str, int]]:
        asked, env = self._asked_threads, self.matrix.plan.env
        if registered := {name: env[name] for name in threads.VARIABLES if name in env}:
            from ...engine.command.arguments import fill_variables

            asked = asked | threads.counts_in(fill_variables(registered, values))
        return threads.settle(asked, slot.threads)

    def library_threads_of(self, receipt: Signed[Receipt]) -> dict[str, int]:
        """A replay repeats these, whatever its own user has set."""
        return self._study.read(lambda state: library_threads(Recorded(state).of(receipt)))


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _owed(plan: Plan, stage: str) -> Literal["rows", "metric", "nothing"]:
    """By `command`. A smoke run, whose stage is none of the plan's, stands for the first."""
    if plan.score_command:
        return "nothing"
    own = next((it for it in plan.stages if it.name == stage), plan.stages[0])
    return "metric" if not rows_are_due(plan, own) else "nothing" if own.test else "rows"


def _secret(study: Study) -> bytes:
    """This user's own for this study. It is a link's text, since a link is made in one step."""
    link = study.own_folder / "secret"
    with suppress(FileExistsError):
        link.symlink_to(os.urandom(32).hex())
    return bytes.fromhex(link.readlink().name)


def wait_for_slot(executor: Executor, listener: Listener) -> Slot:
    while (slot := executor.acquire()) is None:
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
