"""All that differs, for a seat, between running cells in the engine and running them as commands."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

import platformdirs
from msgspec.structs import asdict, replace

from ...charter.entries.payloads import Run
from ...charter.entries.values import digest
from ...charter.plans.goals import is_timed, is_timed_search, wanted_numbers
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import NO_COMMAND, Plan, Source
from ...charter.results.items import rows_are_due
from ...engine import sandbox
from ...engine.builtin.extra import require_engine
from ...engine.files import spares
from ...engine.job import BaseJob, Called, CommandJob, Copies, EngineJob, Grants, Job
from ..home.workspace import Workspace
from ..store.fetching import Fetcher
from ..study.candidate_code import packed_code
from ..study.sources import check_engine, find_source, matching_inputs, working_trees
from ..study.study import Study
from .allowing import grants_of
from .guest import Guest
from .progress import Follower

_MOST_NAMED = 5


class JobMaker(ABC):
    """Making one finds the code and the data that a revision pins, and refuses any that has changed."""

    # This says whether an executor must load the built-in trainer.
    uses_trainer: ClassVar[bool]

    @abstractmethod
    def job(self, common: BaseJob, matrix: Matrix, run: Run) -> Job:
        """Give the job that trains a run. In a search, `matrix` is the one that holds the run's candidate."""

    @abstractmethod
    def has_begun(self, follower: Follower, workspace: Workspace) -> bool:
        """Say whether an attempt got far enough to count as started."""

    def warning(self) -> str:
        """Say what the user should know before cells run on this machine, if anything."""
        return ""


class EngineJobMaker(JobMaker):
    uses_trainer = True

    def __init__(self, study: Study, matrix: Matrix, fetcher: Fetcher, *, any_engine: bool) -> None:
        require_engine(f"plan {matrix.plan.name}")
        if not any_engine:
            check_engine(matrix)
        self._any_engine = any_engine
        self._reports_items = study.read(lambda state: state.rules_of(matrix)).engine_reports_items
        self._data = _fetch_data(matrix, fetcher)

    def job(self, common: BaseJob, matrix: Matrix, run: Run) -> EngineJob:
        data = {name: path for name, path in self._data.items() if name == common.values["data"]}
        return EngineJob(
            **asdict(replace(common, data=data)),
            any_source=self._any_engine,
            deterministic=matrix.plan.deterministic,
            reports_items=self._reports_items,
        )

    def has_begun(self, follower: Follower, workspace: Workspace) -> bool:
        return follower.has_stepped


class CommandJobMaker(JobMaker):
    uses_trainer = False

    def __init__(
        self,
        study: Study,
        matrix: Matrix,
        fetcher: Fetcher,
        notice: Callable[[str], None],
        *,
        builds_afresh: bool = False,
        guest: Guest | None = None,
    ) -> None:
        # GitPython needs git, which an engine plan does not.
        from ...engine.command.code import other_trees

        self._study, self._matrix, self._notice, plan = study, matrix, notice, matrix.plan
        # The source is looked for before the data, which may be large and far away.
        self._repositories = (
            guest.repositories
            if guest
            else {
                source.digest: find_source(study, matrix, fetcher.data, source)
                for source in matrix.pins.sources
            }
        )
        assert matrix.pins.source
        repository = self._repositories[matrix.pins.source.digest]
        self._data = _fetch_data(matrix, fetcher)
        inputs_root, inputs = guest.inputs if guest else matching_inputs(study, matrix, repository)
        own = [tree.resolve() for tree in working_trees(study, matrix, repository)]
        others = {tree for root in own for tree in other_trees.listed(root)}.difference(own)
        self._other_trees = list(map(str, sorted(others)))
        self._copies = {
            source.digest: self._find_copies(source, inputs_root, inputs) if plan.sealed else {}
            for source in matrix.pins.sources
        }
        self._rules = study.read(lambda state: state.rules_of(matrix))
        spare = self._spares(study.own_folder / "spares")
        self._job = partial(
            CommandJob,
            command=plan.command,
            build=plan.build,
            builds=spare if builds_afresh else str(study.own_folder / "builds" / digest(plan.name)[:24]),
            env=plan.env,
            items=plan.items,
            read=plan.read,
            wanted=wanted_numbers(plan),
            refuses_conflicts=self._rules.conflicts_are_refused,
            spares=spare,
            origins=f"{spare}/origins",
            working_trees=list(map(str, own)),
            other_trees=self._other_trees,
            folder_notes=str(study.own_folder / "folders" / digest(plan.name)[:24]),
            inputs=inputs,
            inputs_root=str(inputs_root),
            sealed={name: self._data[name] for name in plan.sealed},
            hidden=self._hidden(fetcher),
            read_only=[str(study.folder)],
            secret=_secret(study),
            contained=bool(plan.score_command) or plan.is_self_scored,
            is_self_scored=plan.is_self_scored,
            runs_alone=is_timed_search(plan),
            in_search=bool(plan.search),
            grants=grants_of(plan),
        )
        if guest:
            self._job = partial(
                self._job,
                hidden=[*self._hidden(fetcher), *guest.hidden],
                contained=True,
                is_self_scored=not plan.score_command,
                grants=guest.grants,
                foreign=guest.foreign,
            )

    def job(self, common: BaseJob, matrix: Matrix, run: Run) -> CommandJob:
        study, files = self._study, matrix.files(run)
        source, timed = matrix.pins.source_of(common.values), is_timed(matrix.plan, common.metric.name)
        assert source
        job = self._job(
            **asdict(replace(common, data=self._data, pins=replace(common.pins, source=source))),
            repository=self._repositories[source.digest],
            copies=self._copies[source.digest],
            is_timed=timed,
            starts_over=timed and self._rules.timed_runs_start_over and not matrix.plan.score_command,
            owes="nothing" if timed else _owed(matrix.plan, run.stage),
            changes=study.read(lambda state: packed_code(study, state, run.cell[0])) if files else b"",
            files=files,
        )
        if not (matrix.plan.search and matrix.pins.calls_candidate):
            return job
        modules, is_required = matrix.plan.search.calls, matrix.plan.command == NO_COMMAND
        return replace(
            job, called=Called(modules, job.values, job.changes, files, job.grants or Grants(), is_required)
        )

    def has_begun(self, follower: Follower, workspace: Workspace) -> bool:
        return workspace.log.exists()

    def warning(self) -> str:
        if why := sandbox.obstacle():
            sealed = "sealed data cannot be hidden, and " if self._matrix.plan.sealed else ""
            return (
                f"{why}, so commands run in a private copy: {sealed}any change to the working tree "
                "meanwhile qualifies the verdict"
            )
        if self._other_trees:
            return (
                f"commands find the pinned commit in the repository's other working trees too "
                f"({_some(self._other_trees)}), except at a path that the plan names"
            )
        return ""

    def _hidden(self, fetcher: Fetcher) -> list[str]:
        study = self._study
        # The folder can be hidden only if it is there. An outsider's study may be read-only.
        with suppress(OSError):
            (study.folder / "artifacts/local").mkdir(parents=True, exist_ok=True)
        # The usual home is hidden too, since it may hold other seats' keys.
        homes = [study.home.folder, platformdirs.user_data_path("seatledger")]
        stored = fetcher.store.to_hide() if fetcher.store else []
        hidden = [*homes, *stored, study.home.cache(), study.folder / "artifacts/local"]
        # An earlier release may have published the sealed data with the source.
        hidden += [study.folder / "source"] if self._matrix.plan.sealed else []
        return list(map(str, hidden))

    def _find_copies(
        self, source: Source, inputs_root: Path, inputs: dict[str, list[str]]
    ) -> dict[str, Copies]:
        """Copies of sealed data lie among pinned things, so they are found once for all runs."""
        from ...engine.command.code.sealed import find_copies
        from ...engine.command.code.source import tree_contents

        files = tree_contents(Path(self._repositories[source.digest]), source)
        found = find_copies(
            {name: Path(path) for name, path in self._data.items()},
            self._matrix.plan.sealed,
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
        """The folder is beside those of runs, so that a copy moves in one step. It goes with the maker."""
        spares.remove_abandoned(parent)
        weakref.finalize(self, spares.remove, folder := parent / os.urandom(8).hex())
        return str(folder)


def _fetch_data(matrix: Matrix, fetcher: Fetcher) -> dict[str, str]:
    return {name: str(fetcher.data(matrix.plan, name, pin.digest)) for name, pin in matrix.pins.data.items()}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _owed(plan: Plan, name: str) -> Literal["rows", "metric", "nothing"]:
    """Say what `command` must report. A smoke, whose stage is none of the plan's, stands for the first."""
    if plan.score_command:
        return "nothing"
    own = next((stage for stage in plan.stages if stage.name == name), plan.stages[0])
    return "metric" if not rows_are_due(plan, own) else "nothing" if own.test else "rows"


def _secret(study: Study) -> bytes:
    """Give this user's secret for this study. It is a link's text, since a link is made in one step."""
    link = study.own_folder / "secret"
    with suppress(FileExistsError):
        link.symlink_to(os.urandom(32).hex())
    return bytes.fromhex(link.readlink().name)
