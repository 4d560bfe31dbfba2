"""The life of one phase of a command cell: it is set up and started, and what it leaves is packed."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.payloads import Evidence
from ...charter.entries.values import digest
from ...charter.plans.plan import CANDIDATE_SECONDS
from ...charter.results.dependencies import LEFT_IN_MEMORY, merged
from ...charter.results.uses import foreseen
from ..errors import SetupError, reason, writing
from ..files import beside
from ..files.inputs import pinned_inputs, raw_data
from ..host.environment import inspect
from ..job import ENVIRONMENT, SETUP, CommandJob, Result, checkpoint_files
from ..reading.numbers import Numbers
from .calling.record import Calls
from .calling.sandbox import CalledCandidate
from .invocation import invocation
from .observing.dependencies import observe
from .observing.folders import Folders
from .observing.hub import hub_commits
from .observing.imports import require_own_packages
from .observing.packages_used import ImportWatch
from .observing.setup import record_setup
from .output.advice import wanted_account, wanted_files, wanted_grants, wanted_network
from .output.code_like import code_in
from .output.kept import Kept
from .output.metrics import tracker_variables
from .output.witness import Witness
from .output.written import Written
from .result import read_so_far, with_numbers
from .spent import Spent
from .view import foreign, open_view
from .watched import watch_files


class CommandPhase:
    """Make one, `start` it, and call `put_away` when its processes have ended, however they did."""

    def __init__(self, job: CommandJob) -> None:
        if job.pins.source is None:
            raise SetupError("the plan pins no source for its command")
        self._job, self._folder = job, Path(job.folder).resolve()
        self._kept = kept = Kept(job)
        # Attempts and phases follow one another in the same file.
        self.log, self.offset = self._folder / job.log, 0
        pinned = Evidence(
            source=job.pins.source.digest,
            data=raw_data(job),
            inputs=pinned_inputs(job),
            origin=job.origin.receipt if job.origin else "",
            settings=digest(job.values),
            time_limit=job.time_limit,
            device=job.device,
            further_devices=job.devices[1:],
            threads=job.threads,
        )
        with writing():
            if job.phase != "train":
                kept.restore_weights()
            elif job.starts_over:
                kept.discard()
            # Earlier attempts count only if they left something to resume from.
            resumes = job.phase == "train" and bool(checkpoint_files(self._folder))
            self._origins = kept.begin(resumes=resumes)
        self._witness: Witness | None = None
        self._spent = self._earlier = Spent.load(self._folder) if resumes else Spent()
        self.time_left = None if job.time_limit is None else job.time_limit - self._earlier.wall_seconds

        self._view = view = open_view(job, job.pins.source)
        self.arguments, self._variables = invocation(job, view, told := foreign.told(job, kept.written))
        self._called = (
            CalledCandidate(job, view, kept.written, told.output)
            if job.called and job.phase != "train"
            else None
        )
        self._calls: Calls | None = None
        view.finish(self.arguments[0], self._variables)
        ours = tracker_variables(job, view.cwd)
        given = {name: value for name, value in self._variables.items() if name not in ours}
        self._variables = view.adapt(self._variables)
        prefix, outer = foreign.entrance(job, view.isolation.prefix(view.cwd), self._variables)
        self._software = inspect(self.arguments, view.cwd, self._variables, prefix, view.outside, outer)
        if len(job.pins.commits) > 1 and not job.foreign:
            require_own_packages(view, self._software, self.arguments)
        observed = replace(
            pinned,
            isolation=view.isolation.name,
            changes=view.changes,
            tree_differed=view.may_have_run_other_code(),
            # Nothing is signed of a stranger's run, and the paths that it names are not ours to read.
            dependencies={} if job.foreign else observe(job, given, view, self._software),
        )
        with writing():
            self._evidence = kept.observed(observed, resumes=resumes)
        self._folders = None if job.foreign else Folders(job, view.named.words, self._variables, view)
        self._setup = b"" if job.foreign else record_setup(job, view, self._software)
        self._variables |= view.import_path(self._software, self._variables)
        self._imports = ImportWatch(job, view, self._software)
        self._variables |= self._imports.variables(self._variables)
        # A receipt also has the scorer's variables, most of which a candidate never gets.
        usual = {
            name: mark
            for name, mark in job.usual.items()
            if name in observed.dependencies or not (job.grants and name.startswith("variable "))
        }
        self.warning = foreseen(usual, observed.dependencies) if job.phase == "train" else ""
        if self._called:
            self._variables |= self._called.scorer_variables(self._variables)

    def start(self) -> int:
        """Start the command, and give the id of its process, which leads a group of its own."""
        view = self._view
        if self._called:
            self._called.start()
        with writing(), self.log.open("ab") as log:
            self.offset = log.tell()
            if self._job.grants:
                # A script may open its log again, as /dev/stderr.
                view.isolation.access.show(self.log, self.log, writable=True)
            self._witness = watch_files(self._job, self._kept, self._origins, view.copy, self._live())
            if self._job.foreign:
                foreign.hand_output_over(self._folder)
            try:
                return view.isolation.start(self.arguments, view.cwd, self._variables, log)
            except OSError as error:
                raise SetupError(f"the command cannot be started ({reason(error)})", str(error)) from None

    @property
    def started_at(self) -> float:
        return self._view.isolation.started_at

    def _live(self) -> Written:
        """Say where the command's writing is while it runs."""
        view = self._view
        return self._kept.written._replace(beside=view.copy / view.cwd.relative_to(view.root))

    def record(self, spent: Spent) -> None:
        """Note how long the process has run so far, so that it counts however the attempt ends."""
        self._spent = self._earlier + spent
        if self._job.phase == "train":
            with writing():
                self._spent.save(self._folder)

    def has_source(self) -> bool:
        """Say whether the copy is still there. Some systems sweep old files out of scratch space."""
        return self._view.copy.is_dir()

    def numbers_so_far(self) -> Numbers:
        """Read what training has reported so far. Nothing is read of a later step before it has ended."""
        if self._job.phase != "train" or self._job.foreign:
            return Numbers()
        return read_so_far(self._job, self._kept, self._live(), self.offset)

    @property
    def logs(self) -> list[tuple[Path, int]]:
        """Where a called candidate has printed, and where the command has, each from its offset."""
        return [*([(self._called.log, 0)] if self._called else []), (self.log, self.offset)]

    def take_calls(self) -> str:
        """Once all processes have ended, say why the calls to the candidate make this a crash, if they do."""
        self._calls = self._called.calls() if self._called else None
        return self._calls.fault if self._calls else ""

    def close(self) -> None:
        if self._called:
            self._called.close()

    def lacking(self, output: str) -> str:
        """Say what the plan lacks, if that explains a crash. Call this before `put_away`."""
        job, view = self._job, self._view
        if job.foreign:
            return wanted_network(job, output)
        said = [wanted_account(job, output), wanted_files(job, view, self.arguments, output)]
        said += [self._called.lacking(output)] if self._called else []
        return next(filter(None, said), "") or wanted_grants(job, view, self._variables, output)

    def put_away(self) -> None:
        """Keep what the attempt printed, and what it wrote beside the code."""
        with writing():
            if self._job.foreign:
                foreign.take_output_back(self._folder)
            if self._job.grants:
                self._kept.drop_links()
            with self.log.open("rb") as log, self._kept.written.printed.open("wb") as printed:
                log.seek(self.offset)
                shutil.copyfileobj(log, printed)
            # Only now, so that no number is read from what the candidate printed.
            if self._called:
                self._called.prepend_output(self.log, self.offset)
            early, late = self._evidence.dependencies, {}
            if self._folders:
                late = self._folders.marks() | hub_commits(
                    self._view.named.words, self._variables, self._view
                )
            late |= self._imports.marks(early) if early else {}
            if self._job.in_search and self._view.isolation.left_shared_memory():
                late[LEFT_IN_MEMORY] = "yes"
            self._evidence = self._kept.observed(
                replace(self._evidence, dependencies=merged(early, early | late)), resumes=False
            )
            self._view.isolation.close()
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
        costs = self._spent.costs()
        if peak_bytes:
            costs["peak_allocated_bytes"] = peak_bytes
        caches = view.files_beside_data()
        self.put_away()
        notes = [f"files left beside the data, and not kept: {caches}" if caches else ""]
        if job.contained and job.phase == "train":
            with writing():
                notes.append(kept.contain())
        is_scored = job.grants and job.phase == "train" and not job.is_self_scored
        evidence = replace(
            self._evidence,
            source=view.source,
            shared=shared,
            called=self._calls.names if self._calls else [],
            output_code=code_in(kept.written.output) if is_scored else [],
        )
        ending = Result(
            status="timeout" if timed_out else "completed",
            costs=costs,
            metrics={CANDIDATE_SECONDS: self._calls.seconds} if self._calls else {},
            evidence=evidence,
            detail="; ".join(filter(None, notes)),
        )
        with writing():
            if job.phase == "train" or not (self._folder / ENVIRONMENT).exists():
                (self._folder / ENVIRONMENT).write_bytes(self._software.listing(job.device))
            if self._setup:
                (self._folder / SETUP).write_bytes(self._setup)
            ending = kept.pack(ending)
        try:
            return with_numbers(job, kept, ending)
        finally:
            kept.finish_packing()
