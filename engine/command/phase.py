"""One phase of a command cell: all that is set up before its process starts, and read after it ends."""

import math
import os
import shutil
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.payloads import Evidence
from ...charter.entries.values import Number, digest, encode
from ...charter.results.dependencies import merged
from ..errors import OutputError, SetupError, reason, writing
from ..files import beside
from ..files.inputs import pinned_inputs, raw_data
from ..host.environment import inspect
from ..job import ENVIRONMENT, LOG, OUTPUT, Job, Result, checkpoint_files
from ..reading.formats import needs_no_pattern
from ..reading.numbers import Numbers
from .arguments import data_variable, fill, fill_variables, places
from .observing.dependencies import observe
from .observing.folders import Folders
from .observing.hub import hub_commits
from .output.advice import numbers_seen, rows_seen, wanted_account, wanted_files
from .output.kept import Kept
from .output.metrics import METRICS, Unsettled, UnusableRows, read_numbers, tracker_variables
from .output.origins import Part
from .output.witness import MOST_WATCHED, Witness
from .output.written import RunFiles, Written
from .view import View

_FOLLOWED_BYTES = 1 << 20
_IS_KEPT = (
    "The run's output is kept. Give the corrected plan to `seat revise`, without --keep: `seat run` then "
    "reads every run's output again, and trains none of them twice."
)
_NEEDS_UPGRADE = (
    "This plan follows rules 2, which have no `combine` or `where`, so the last value is taken and the audit "
    "says so. After `seat upgrade`, a revision can settle it with no new training."
)


class CommandPhase:
    """Make one, `start` it, and `put_away` when its processes have ended, however they did."""

    def __init__(self, job: Job) -> None:
        if job.pins.source is None:
            raise SetupError("the plan pins no source for its command")
        self._job, self._folder = job, Path(job.folder).resolve()
        self._clock = self._folder / "seconds"
        self._kept = kept = Kept(job)
        # Attempts and phases follow one another in the same file.
        self.log, self.offset = self._folder / LOG, 0
        pinned = Evidence(
            source=job.pins.source.digest,
            data=raw_data(job),
            inputs=pinned_inputs(job),
            settings=digest(job.values),
            time_limit=job.time_limit,
            device=job.device,
            threads=job.threads,
        )
        with writing():
            if job.phase != "train":
                kept.restore_weights()
            # Earlier attempts count only if they left something to resume from.
            resumes = job.phase == "train" and bool(checkpoint_files(self._folder))
            self._origins = kept.begin(resumes=resumes)
        self._witness: Witness | None = None
        self._earlier = 0.0
        # A machine that lost power may have left the file empty.
        with suppress(FileNotFoundError, ValueError):
            self._earlier = float(self._clock.read_text()) if resumes else 0.0
        self._seconds = self._earlier
        self.time_left = None if job.time_limit is None else job.time_limit - self._earlier

        self._view = view = View(job, job.pins.source)
        data = {name: str(path) for name, path in view.data.items()}
        values = places(str(kept.written.output), str(kept.written.metrics), data)
        values |= job.values | {"seed": job.seed, "stage": job.stage}
        self.arguments = fill(job.command, values)
        if not self.arguments:
            raise SetupError("the command is empty, once its lists have been spread")
        self._variables = {name: it for name, it in os.environ.items() if not name.startswith("SEAT_")}
        for name, value in tracker_variables(job, view.cwd).items():
            self._variables.pop(name, None)
            self._variables |= {name: value} if value else {}
        self._variables |= {data_variable(name): path for name, path in data.items()}
        self._variables |= {
            "SEAT_METRICS": str(kept.written.metrics),
            "SEAT_OUTPUT": str(kept.written.output),
        }
        # Unbuffered, so that a script which is killed has still said what it printed.
        self._variables |= {"PWD": str(view.cwd), "PYTHONUNBUFFERED": "1"} | fill_variables(job.env, values)
        with writing():
            view.lend_program(self.arguments[0])
        if job.contained:
            self._variables |= view.catch_writes(self.arguments[0], self._variables)
        view.finish()
        prefix = view.sandbox.prefix(view.cwd) if view.sandbox else []
        self._software = inspect(self.arguments, view.cwd, self._variables, prefix, view.outside)
        observed = replace(
            pinned,
            isolation="sandbox" if view.sandbox else "copy",
            changes=view.changes,
            tree_differed=view.may_have_run_other_code(),
            dependencies=observe(
                job, _without(self._variables, tracker_variables(job, view.cwd)), view, self._software
            ),
        )
        with writing():
            self._evidence = kept.observed(observed, resumes=resumes)
        self._folders = Folders(job, view.named.words, self._variables, view)
        if not view.sandbox:
            self._import_from_copy()

    def _import_from_copy(self) -> None:
        """With no sandbox, an editable install or PYTHONPATH would reach the working tree."""
        python, view = self._software.python, self._view
        folders = [Path(each).resolve() for each in python.folders] if python else []
        live = [
            it.relative_to(root) for it in folders for root in view.working_trees if it.is_relative_to(root)
        ]
        copied = [view.copy / it for it in live]
        if pinned := [str(it) for it in copied if it.is_dir() and it.resolve().is_relative_to(view.copy)]:
            paths = [*pinned, self._variables.get("PYTHONPATH")]
            self._variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def start(self) -> int:
        """Gives the id of the command's process, which leads a group of its own."""
        view, variables = self._view, self._variables
        with writing(), self.log.open("ab") as log:
            self.offset = log.tell()
            self._watch_files()
            try:
                if view.sandbox:
                    return view.sandbox.start(self.arguments, view.cwd, variables, log)
                # Held, since the object would reap its process when it is collected.
                self._process = subprocess.Popen(
                    self.arguments, cwd=view.cwd, env=variables, stdout=log, stderr=log, process_group=0
                )
                return self._process.pid
            except OSError as error:
                raise SetupError(f"the command cannot be started ({reason(error)})", str(error)) from None

    def _watch_files(self) -> None:
        """Those that hold something already: training's, and pinned ones that the plan reads."""
        job, copy = self._job, self._view.copy
        sources = [
            *(read.source for read in job.read if read.source != METRICS),
            *([job.items.source] if job.items else []),
        ]
        with self._kept.run_files(self._live()) as run_files:
            named = [source.file for pattern in sources for source in run_files.matching(pattern)]
        # The copy holds, while the command runs, what is kept as written beside the code.
        places = {beside.BESIDE: copy, OUTPUT: self._kept.written.output}
        paths = [
            f"{name}/{it.relative_to(root)}"
            for it in named
            for name, root in places.items()
            if it.is_relative_to(root)
        ]
        # A corrected `read` may name any of these.
        paths += (
            it for it in self._kept.trained_files if needs_no_pattern(it) or it.endswith((".log", ".txt"))
        )
        watched: dict[str, tuple[Path, Part]] = {}
        for path in dict.fromkeys(paths):
            name, _, inner = path.partition("/")
            file = places[name] / inner
            is_new = os.fsencode(path) not in self._origins.parts
            if is_new and len(watched) < MOST_WATCHED and file.is_file() and not file.is_symlink():
                watched[path] = file, self._origins.note_foreign(path, file)
        self._kept.keep_origins(self._origins)
        self._witness = Witness(self._folder, watched)

    def _live(self) -> Written:
        """Where the command's writing is while it runs."""
        view = self._view
        return self._kept.written._replace(beside=view.copy / view.cwd.relative_to(view.root))

    def record(self, seconds: float) -> None:
        """Note how long the process has run so far, so that it counts however the attempt ends."""
        self._seconds = self._earlier + seconds
        if self._job.phase == "train":
            partial = self._clock.with_suffix(".partial")
            with writing():
                partial.write_text(repr(self._seconds))
                partial.replace(self._clock)

    def has_source(self) -> bool:
        """Whether the copy is still there. Some systems sweep old files out of scratch space."""
        return self._view.copy.is_dir()

    def numbers_so_far(self) -> Numbers:
        """While it trains. Nothing is read of a later step before it has ended."""
        if self._job.phase != "train":
            return Numbers()
        printed = self._folder / "printed.so-far"
        with self.log.open("rb") as log:
            log.seek(max(self.offset, self.log.stat().st_size - _FOLLOWED_BYTES))
            printed.write_bytes(log.read(_FOLLOWED_BYTES).rpartition(b"\n")[0])
        metric = replace(self._job.metric, take="last", last=None)
        job = replace(self._job, items=None, metric=metric, refuses_conflicts=False)
        with self._kept.run_files(self._live()._replace(printed=printed)) as run_files:
            return read_numbers(job, run_files, cut_off=True)

    def lacking(self, output: str) -> str:
        """After a crash, and before `put_away`: what the plan lacks, if that is what it was."""
        return wanted_account(self._job, output) or wanted_files(
            self._job, self._view, self.arguments, output
        )

    def put_away(self) -> None:
        """Keep what the attempt printed, and what it wrote beside the code."""
        with writing():
            with self.log.open("rb") as log, self._kept.written.printed.open("wb") as printed:
                log.seek(self.offset)
                shutil.copyfileobj(log, printed)
            early = self._evidence.dependencies
            late = self._folders.marks() | hub_commits(self._view.named.words, self._variables, self._view)
            self._evidence = self._kept.observed(
                replace(self._evidence, dependencies=merged(early, early | late)), resumes=False
            )
            beside.move_out(self._folder, self._job.spares)
            self._origins.settle(self._folder, self._witness.rewritten() if self._witness else {})
            self._origins.pinned = beside.replaced_files(self._folder)
            self._kept.keep_origins(self._origins)
            if self._view.may_have_run_other_code():
                self._evidence = self._kept.observed(
                    replace(self._evidence, tree_differed=True), resumes=False
                )

    def result(self, *, timed_out: bool, peak_bytes: int, shared: bool) -> Result:
        """All is packed before anything is read, so that a mistake in `read` costs no training."""
        job, view, kept = self._job, self._view, self._kept
        costs: dict[str, Number] = {"wall_seconds": self._seconds}
        if peak_bytes:
            costs["peak_allocated_bytes"] = peak_bytes
        caches = view.files_beside_data()
        self.put_away()
        notes = [f"files left beside the data, and not kept: {caches}" if caches else ""]
        if job.contained and job.phase == "train":
            with writing():
                notes.append(kept.contain())
        ending = Result(
            status="timeout" if timed_out else "completed",
            costs=costs,
            evidence=replace(self._evidence, source=view.source, shared=shared),
            detail="; ".join(filter(None, notes)),
        )
        with writing():
            if job.phase == "train" or not (self._folder / ENVIRONMENT).exists():
                (self._folder / ENVIRONMENT).write_bytes(self._software.listing(job.device))
            ending = kept.pack(ending)
        try:
            return _with_numbers(job, kept, ending)
        finally:
            kept.finish_packing()


def _without(variables: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in names}


def read_again(job: Job) -> Result | None:
    """The result of a command that has already run to its end, as the job's `read` now finds it."""
    kept = Kept(job)
    if (ending := kept.ending()) is None:
        return None
    with writing():
        kept.restore_weights()
        kept.restore_step()
    return _with_numbers(job, kept, ending)


def _with_numbers(job: Job, kept: Kept, ending: Result) -> Result:
    """Raises `OutputError` if the metric is not found."""
    earlier = kept.earlier if job.phase == "train" else None
    with kept.run_files() as run_files:
        try:
            numbers = read_numbers(job, run_files, cut_off=ending.status == "timeout", earlier=earlier)
        except OutputError as error:
            advise = rows_seen if isinstance(error, UnusableRows) else numbers_seen
            seen = "" if isinstance(error, Unsettled) else advise(job, run_files)
            said = [str(error), seen, "" if job.smoke or job.contained else _IS_KEPT]
            raise OutputError(error.cause, "\n\n".join(filter(None, said))) from None
        advice = _advice(job, numbers, run_files)
    files = kept.files()
    metrics, status = numbers.results([job.metric.name, *job.wanted]), ending.status
    if job.phase == "train" and (curve := numbers.curve()):
        files["curve"] = str(Path(job.folder).resolve() / "curve.json")
        with writing():
            Path(files["curve"]).write_bytes(encode(curve))
    if status == "completed" and not abs(metrics.get(job.metric.name, 0)) < math.inf:
        status = "nonfinite"
    return replace(
        ending,
        status=status,
        metrics=metrics,
        items=numbers.items,
        taken=numbers.taken,
        files=files,
        detail="; ".join(filter(None, [ending.detail, *numbers.notes])),
        advice=advice,
    )


def _advice(job: Job, numbers: Numbers, files: RunFiles) -> str:
    """For a phase that has a result, if its reading is in doubt or gave no score."""
    if conflict := numbers.conflict:
        return f"{conflict.problem}:{conflict.explanation(hides_values=job.smoke)}\n{_NEEDS_UPGRADE}"
    if job.metric.name in numbers.values or (job.phase == "train" and job.owes == "nothing"):
        return ""
    if error := numbers.unsettled.get(job.metric.name):
        return f"{error.problem}: {error.explanation(hides_values=job.smoke)}"
    return "\n\n".join([*numbers.hints, numbers_seen(job, files)])
