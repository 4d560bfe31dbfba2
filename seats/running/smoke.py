"""Smoke runs: every cell is started, to find what the plan lacks. They fill no cell, and show no metric."""

import itertools
import posixpath
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ...charter.audit.scorers import REMEMBERED, checkers, listed, read_as_text
from ...charter.entries.payloads import Check, Evidence, Run
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import NO_COMMAND, Plan
from ...charter.search.changes import is_editable
from ...charter.search.confirmation import NO_SEED, withholds_seed
from ...engine.events import Advanced, Ended, Finished
from ...engine.executors import Executor
from ...engine.job import COMMAND_FIELDS, CommandJob, Job, Phase
from .checks import FAILURES_LISTED
from .jobs import Jobs
from .listener import Listener
from .phases import phase_order

# A script cannot be told to hurry, so its smoke is cut off after this long.
SMOKE_SECONDS = 60.0
_MOST_NAMES = 20
_FILE_NAME = re.compile(r"[\w./-]+\.[A-Za-z]\w*")


class _Trial:
    """The smoke of one cell. The engine shortens its own, so one job that finishes is all that it takes."""

    def __init__(self, label: str, job: Job) -> None:
        self.label, self.job = label, job
        self.failure = ""
        # This lists what it has not tried, in the words of the plan.
        self.untried: list[str] = []

    def after(self, ended: Ended) -> tuple[Job | None, list[str]]:
        """Give the next job, if there is one, and what to tell the user."""
        if isinstance(ended, Finished):
            return None, []
        self.failure = ended.cause
        return None, [ended.local_detail]


class _CommandTrial(_Trial):
    """A command trains for a limited time, and then the plan's scorer and test command are tried."""

    job: CommandJob

    def __init__(self, label: str, job: CommandJob, plan: Plan) -> None:
        super().__init__(label, replace(job, time_limit=SMOKE_SECONDS))
        self._plan, self._trained, self._was_cut_off = plan, self.job, False
        # These say whether a phase has given the metric, and whether one that owed it has not.
        self._has_metric = self._lacks_metric = False
        _, *self._later = phase_order(plan, tests=bool(plan.test_command))

    def after(self, ended: Ended) -> tuple[Job | None, list[str]]:
        following, said = self._after(ended)
        if following is None and not self.failure:
            if f"`{COMMAND_FIELDS['score']}`" in self.untried:
                self.failure = "the scorer was not tried"
            elif self._lacks_metric or not self._has_metric:
                within = f" within {SMOKE_SECONDS:g} s" if self._was_cut_off else ""
                self.failure = f"no {self.job.metric.name!r} was read{within}, so how it is read is untried"
        return following, said

    def _after(self, ended: Ended) -> tuple[Job | None, list[str]]:
        is_later, name = self.job.phase != "train", COMMAND_FIELDS[self.job.phase]
        if not isinstance(ended, Finished):
            if is_later and self._was_cut_off:
                why = "training was cut off, and may have left no weights"
                self.untried += (f"`{COMMAND_FIELDS[phase]}`" for phase in (self.job.phase, *self._later))
                return None, [f"not tried: all of `{name}`, since {why} ({ended.cause})", ended.local_detail]
            self.failure = f"{f'`{name}`: ' if is_later else ''}{ended.cause}"
            return None, [ended.local_detail]
        result = ended.result
        names = sorted(result.metrics, key=lambda number: number != self.job.metric.name)[:_MOST_NAMES]
        is_idle = not is_later and self._plan.command == NO_COMMAND
        said = [] if is_idle else [f"`{name}` gave {', '.join(names) or 'no number'}", result.advice]
        said += of_calls(self._plan, result.evidence, name)
        # Only a scorer's numbers count in a search that has one.
        if is_later or not self._plan.score_command:
            self._has_metric |= self.job.metric.name in result.metrics
            is_owed = self.job.phase == "score" or (not is_later and self.job.owes != "nothing")
            self._lacks_metric |= is_owed and self.job.metric.name not in result.metrics
        if result.status == "timeout":
            self._was_cut_off = True
            self.untried.append(f"the end of `{name}`")
            said.append(f"not tried: what `{name}` does after its first {SMOKE_SECONDS:g} s")
        while self._later:
            job, told = later_job(self._plan, self._trained, phase := self._later.pop(0))
            said += told
            if job:
                self.job = job
                return job, said
            self.untried.append(f"`{COMMAND_FIELDS[phase]}`")
        return None, said


def of_calls(plan: Plan, evidence: Evidence, name: str) -> Iterator[str]:
    """Say what the audit will say of the scorer, while the plan can still be changed."""
    if used := [called for called in evidence.called if called != REMEMBERED]:
        yield f"`{name}` used the candidate's {listed(used)}"
    if read := read_as_text(evidence.called):
        yield (
            f"warning: the scorer read {listed(read)} as text, and found only a stand-in. That will qualify "
            "the verdict. To judge the source, have `command` copy it to {output}, and read it there"
        )
    if checks := checkers(evidence.called):
        yield (
            f"warning: a candidate can rewrite {listed(checks)}, and so pass its own check. That will "
            "qualify the verdict. Have the scorer check with code that is not editable"
        )
    if evidence.output_code and plan.search and plan.search.scorer_loads_code:
        yield (
            f"warning: {{output}} holds {' and '.join(evidence.output_code)}, through which a candidate "
            "could run with the scorer's rights. That will qualify the verdict. Leave plain data, use "
            "`search.calls`, or declare `search.scorer_loads_code = false` if the scorer runs none of it"
        )
    if plan.is_self_scored:
        yield "warning: with no `score_command`, candidates score themselves. That will qualify the verdict"
    if withholds_seed(plan) and not (plan.metric.exact or (plan.items and plan.items.fixed)):
        yield f"warning: {NO_SEED}. The verdict will say so"


def frozen_files(matrix: Matrix) -> Iterator[str]:
    """A scorer that reads `prompt.txt` from its own tree would give every candidate the start's score."""
    plan, source = matrix.plan, matrix.pins.source
    if not (plan.search and source) or matrix.pins.calls_candidate:
        return
    for word in dict.fromkeys(word.rpartition("=")[2] for word in (*plan.score_command, *plan.test_command)):
        path = posixpath.normpath(posixpath.join(source.folder, word))
        if _FILE_NAME.fullmatch(word) and is_editable(plan, source, path):
            yield (
                f"warning: the scorer gets the registered {word}, whatever a candidate makes of it. To score "
                f"the candidate's, have `command` copy it to {{output}}, and give the scorer that path"
            )


def later_job(plan: Plan, trained: CommandJob, phase: Phase) -> tuple[CommandJob | None, list[str]]:
    """In place of sealed data, a later phase gets other data of the plan's that is of the same kind."""

    def kind(name: str) -> object:
        return (path := Path(trained.data[name])).is_dir() or path.suffix.lower()

    field, data, said = COMMAND_FIELDS[phase], dict(trained.data), []
    job = trained.in_phase(phase, plan)
    named = sorted(plan.sealed_for(job.command))
    for name in named:
        alike = (other for other in data if other not in plan.sealed and kind(other) == kind(name))
        if (other := next(alike, None)) is None:
            like = "folder" if kind(name) is True else f"{kind(name)} file".strip()
            return None, [
                f"not tried: `{field}`, since no data of the same kind can stand in for {name!r}. To try it, "
                f"list an unsealed {like} in the plan's `data`, such as your validation data"
            ]
        data[name] = data[other]
        said.append(f"`{field}` gets the data {other!r} in place of the sealed {name!r}")
    pinned = {name: pin for name, pin in trained.pins.data.items() if name not in named}
    return replace(job, data=data, pins=replace(trained.pins, data=pinned)), said


def smoke(jobs: Jobs, runs: list[Run], executor: Executor, listener: Listener) -> Check:
    """Run each cell briefly, on a seed that the plan does not use."""
    matrix = jobs.matrix
    used = {seed for stage in matrix.plan.stages for seed in stage.seeds}
    seed = next(seed for seed in itertools.count() if seed not in used)
    todo = [replace(run, stage="smoke", seed=seed) for run in reversed(runs)]
    checked, failures, told = len(todo), [], {""}
    trials: dict[int, _Trial] = {}
    untried: dict[str, None] = {}
    for warning in frozen_files(matrix):
        listener.notice(warning)
    listener.planned(checked)
    with jobs.scratch() as scratch:
        while todo or trials:
            while todo and (slot := executor.acquire(matrix.cell(todo[-1].cell).gpus)):
                run, folder = todo.pop(), Path(tempfile.mkdtemp(dir=scratch))
                label, job = matrix.label(run), replace(jobs.job(run, slot, folder, None), smoke=True)
                trial = (
                    _CommandTrial(label, job, matrix.plan)
                    if isinstance(job, CommandJob)
                    else _Trial(label, job)
                )
                trials[slot.number] = trial
                listener.started(slot.number, trial.label)
                executor.start(slot, trial.job)
            if not trials:
                listener.waiting(executor.waiting_reason())
            for slot, event in executor.poll(1.0):
                if isinstance(event, Advanced):
                    listener.advanced(slot.number, int(event.done), event.total)
                    continue
                following, said = trials[slot.number].after(event)
                for text in (text for text in said if text not in told):
                    told.add(text)
                    listener.notice(text)
                if following:
                    executor.start(slot, following)
                    continue
                if (trial := trials.pop(slot.number)).failure:
                    failures.append(f"{trial.label}: {trial.failure}"[:500])
                untried |= dict.fromkeys(trial.untried)
                listener.ended(slot.number, trial.label, trial.failure or "runs", settled=True)
                executor.release(slot)
    assert matrix.pins.source
    return Check(
        name="smoke",
        source=matrix.pins.source.digest,
        plan=matrix.plan.name,
        passed=not failures,
        checked=checked,
        failures=failures[:FAILURES_LISTED],
        untried=list(untried),
    )
