"""Smoke runs: every cell is started, to find what the plan lacks. They fill no cell, and show no metric."""

import itertools
import tempfile
from pathlib import Path

from msgspec.structs import replace

from ...charter.entries.payloads import Check, Run
from ...charter.plans.plan import Plan
from ...engine.events import Advanced, Ended, Finished
from ...engine.executors import Executor
from ...engine.job import Job, Phase
from .checks import FAILURES_LISTED
from .jobs import Jobs
from .listener import Listener

# A script cannot be told to hurry, so its smoke is cut off after this long.
SMOKE_SECONDS = 60.0
_MOST_NAMES = 20
_FIELDS: dict[Phase, str] = {"train": "command", "score": "score_command", "test": "test_command"}


class _Trial:
    """One cell's smoke: it trains, and then tries the plan's scorer and test command if it has them."""

    def __init__(self, plan: Plan, label: str, job: Job) -> None:
        self.label, self.job, self._plan = label, job, plan
        self.failure = ""
        # What it has not tried, in the words of the plan.
        self.untried: list[str] = []
        self._trained, self._was_cut_off = job, False
        # Whether a phase has given the metric, and one that owed it has not.
        self._has_metric = self._lacks_metric = False
        self._later: list[Phase] = [it for it in ("score", "test") if getattr(plan, _FIELDS[it])]

    def after(self, ended: Ended) -> tuple[Job | None, list[str]]:
        """The next job, if there is one, and what to tell the user."""
        following, said = self._after(ended)
        if following is None and not (self.failure or self._plan.engine):
            if f"`{_FIELDS['score']}`" in self.untried:
                self.failure = "the scorer was not tried"
            elif self._lacks_metric or not self._has_metric:
                within = f" within {SMOKE_SECONDS:g} s" if self._was_cut_off else ""
                self.failure = f"no {self.job.metric.name!r} was read{within}, so how it is read is untried"
        return following, said

    def _after(self, ended: Ended) -> tuple[Job | None, list[str]]:
        is_later, name = self.job.phase != "train", _FIELDS[self.job.phase]
        if not isinstance(ended, Finished):
            if is_later and self._was_cut_off:
                why = "training was cut off, and may have left no weights"
                self.untried += (f"`{_FIELDS[phase]}`" for phase in (self.job.phase, *self._later))
                return None, [f"not tried: all of `{name}`, since {why} ({ended.cause})", ended.local_detail]
            self.failure = f"{f'`{name}`: ' if is_later else ''}{ended.cause}"
            return None, [ended.local_detail]
        if self._plan.engine:
            return None, []
        result = ended.result
        names = sorted(result.metrics, key=lambda it: it != self.job.metric.name)[:_MOST_NAMES]
        said = [f"`{name}` gave {', '.join(names) or 'no number'}", result.advice]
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
            job, told = _later_job(self._plan, self._trained, phase := self._later.pop(0))
            said += told
            if job:
                self.job = job
                return job, said
            self.untried.append(f"`{_FIELDS[phase]}`")
        return None, said


def _later_job(plan: Plan, trained: Job, phase: Phase) -> tuple[Job | None, list[str]]:
    """In place of sealed data, it gets other data of the plan's that is of the same kind."""

    def kind(name: str) -> object:
        return (path := Path(trained.data[name])).is_dir() or path.suffix.lower()

    field, data, said = _FIELDS[phase], dict(trained.data), []
    command = getattr(plan, field)
    named = sorted(plan.sealed_for(command))
    for name in named:
        if (
            other := next((it for it in data if it not in plan.sealed and kind(it) == kind(name)), None)
        ) is None:
            like = "folder" if kind(name) is True else f"{kind(name)} file".strip()
            return None, [
                f"not tried: `{field}`, since no data of the same kind can stand in for {name!r}. To try it, "
                f"list an unsealed {like} in the plan's `data`, such as your validation data"
            ]
        data[name] = data[other]
        said.append(f"`{field}` gets the data {other!r} in place of the sealed {name!r}")
    pinned = {name: pin for name, pin in trained.pins.data.items() if name not in named}
    return replace(
        trained, phase=phase, command=command, data=data, pins=replace(trained.pins, data=pinned)
    ), said


def smoke(jobs: Jobs, runs: list[Run], executor: Executor, listener: Listener) -> Check:
    """Runs each cell briefly, on a seed that the plan does not use."""
    matrix = jobs.matrix
    used = {seed for stage in matrix.plan.stages for seed in stage.seeds}
    seed = next(seed for seed in itertools.count() if seed not in used)
    todo = [replace(run, stage="smoke", seed=seed) for run in reversed(runs)]
    checked, failures, told = len(todo), [], {""}
    trials: dict[int, _Trial] = {}
    untried: dict[str, None] = {}
    listener.planned(checked)
    with jobs.scratch() as scratch:
        while todo or trials:
            while todo and (slot := executor.acquire()):
                run, folder = todo.pop(), Path(tempfile.mkdtemp(dir=scratch))
                job = jobs.job(run, slot, folder, None if matrix.plan.engine else SMOKE_SECONDS)
                trials[slot.number] = trial = _Trial(matrix.plan, matrix.label(run), replace(job, smoke=True))
                listener.started(slot.number, trial.label)
                executor.start(slot, trial.job)
            if not trials:
                listener.waiting(executor.waiting_reason())
            for slot, event in executor.poll(1.0):
                if isinstance(event, Advanced):
                    listener.advanced(slot.number, int(event.done), event.total)
                    continue
                following, said = trials[slot.number].after(event)
                for text in (it for it in said if it not in told):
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
