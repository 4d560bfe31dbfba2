"""The steps from a question to a plan that has been run."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

import tomli_w
from msgspec.structs import replace

from ...charter.admission import rehearse
from ...charter.entries.values import digest, plain
from ...charter.plans.goals import is_time, is_timed
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import COMMIT_AXIS, Metric, Plan
from ...charter.state.state import State
from ...engine.command.code.source import repository_around
from ...engine.command.code.working_tree import could_run, uncommitted
from ...ledger.errors import InputError
from ..inputs.prereg import prereg, prereg_on
from ..operations import Caller
from ..running.jobs import Jobs
from ..seat import Seat
from ..views.comparison import Compared, compared
from .finding import AGREEING_RUNS, Smoked, find_goal, find_metric
from .question import FIRST_LOOK, Question, check, has_seed, plan_for, subjects_of
from .study import REVISED, asks_the_same, latest_named, open_study, scratch_study
from .trying import Broken, Trials

_MOST_NAMED = 5
REPEATS_AGREE = (
    "repeats of {} agree exactly, and one seed's luck is not a fact about the change. If the command draws "
    "anything at random, pass it {{seed}} and see that it uses that. If it draws nothing, add --exact"
)


class Comparer:
    """Making one pins the trees, and refuses all that can be known before anything runs."""

    def __init__(
        self, seat: Seat, question: Question, asker: Caller, device: str | None, jobs: int | None
    ) -> None:
        self._seat, self._question, self._asker = seat, question, asker
        self._device, self._jobs, self._notice = device, jobs, seat.listener.notice
        root = repository_around(Path.cwd())
        self._subjects = subjects_of(question, root)
        if changed := uncommitted(root):
            self._subjects = replace(self._subjects, commits=self._subjects.commits or ["HEAD"])
        self._metric = Metric(name=question.metric, goal=question.goal or "max")
        self._reads = list(filter(None, [question.read]))
        self._name, self._again = "compare-draft", 0
        self._pinned = prereg(seat.study, self._plan(), [], Path.cwd())
        sources = self._pinned.pins.sources
        if changed := could_run(root, changed, sources[0].aside):
            more = f" and {len(changed) - _MOST_NAMED:,} more" * (len(changed) > _MOST_NAMED)
            self._notice(f"uncommitted changes are not compared: {', '.join(changed[:_MOST_NAMED])}{more}")
        if sources[1:] and len({source.digest for source in sources}) == 1:
            raise InputError(
                f"{' and '.join(self._subjects.commits[:_MOST_NAMED])} hold the same files, so there is "
                f"nothing to compare{'; commit your change first' * bool(changed)}"
            )
        asked = [question, [(source.digest, source.folder) for source in sources], self._pinned.pins.inputs]
        self._stem = f"compare-{digest(asked)[:8]}"

    def _plan(self) -> Plan:
        return plan_for(self._question, self._subjects, self._metric, self._reads, self._name, self._again)

    def registered(self, *, again: bool) -> Plan | None:
        """Give the latest plan that asks this. With `again`, one that has been answered will not do."""

        def latest(state: State) -> Plan | None:
            last, self._name, self._again = latest_named(state, self._stem)
            if last is None or last.withdrawn is not None or (again and last.settled == last.total):
                return None
            if not asks_the_same(state, last):
                self._notice(REVISED.format(last.key))
                return None
            return state.matrix(last).plan

        self._seat.pull()
        return self._seat.ask(latest)

    def written(self, *, agreed: bool, will_run: bool = True) -> Plan:
        """Settle all that the question leaves open, by a smoke and by asking, and give the plan."""
        question = self._question
        draft = replace(self._pinned, plan=replace(self._pinned.plan, name=self._name))
        if will_run:
            self._seat.ask(lambda state: self._seat.writer.require(state, "researcher"))
            self._seat.ask(lambda state: rehearse(state, self._seat.name, draft))
        if question.is_range and will_run and not agreed:
            self._asker.agree(f"This compares {len(draft.plan.commits)} commits in {self._runs(draft.plan)}.")
        is_found = question.read is not None or is_timed(draft.plan, question.metric)
        if will_run or not is_found:
            self._smoke(Matrix(draft), is_found=is_found, will_run=will_run)
        goal = question.goal or find_goal(self._metric.name, self._asker.choose)
        self._metric = replace(self._metric, goal=goal)
        return self._plan()

    def _runs(self, plan: Plan, seconds: float = 0.0) -> str:
        stage, cells = plan.stages[0], len(self._subjects.commits) - len(self._subjects.broken)
        counts = dict.fromkeys(cells * min(len(stage.seeds), most) for most in (FIRST_LOOK, len(stage.seeds)))
        times = (str(timedelta(seconds=round(runs * seconds / (self._jobs or 1)))) for runs in counts)
        return f"{' to '.join(f'{runs:,}' for runs in counts)} runs" + f", or {' to '.join(times)}" * bool(
            seconds
        )

    def _smoke(self, matrix: Matrix, *, is_found: bool, will_run: bool) -> None:
        """A script may give its score only at its end, so the runs in which it is sought are not cut off."""
        question, listener = self._question, self._seat.listener
        jobs, cells, ended = (
            Jobs(self._seat.study, matrix, listener=listener),
            list(matrix.cells()),
            list[Smoked](),
        )
        is_timing = is_timed(matrix.plan, question.metric)
        listener.planned(len(cells))
        with (
            jobs.executor("local", self._seat.charter(), self._device, self._jobs) as executor,
            jobs.scratch() as scratch,
        ):
            trials = Trials(jobs, executor, Path(scratch), listener)
            for at, cell in enumerate(cells):
                is_step = question.is_range and 0 < at < len(cells) - 1
                try:
                    ended += filter(None, [trials.run(cell, to_the_end=not (is_found or is_step))])
                except Broken as broken:
                    if not is_step:
                        raise
                    self._leave_out(str(cell.axes[COMMIT_AXIS]), broken.cause)
                if not at and question.is_range and trials.seconds and will_run:
                    self._notice(f"it should take about {self._runs(matrix.plan, median(trials.seconds))}")
            if is_timing or not ended:
                return
            name, self._reads = find_metric(ended, question.metric, question.read, self._asker.choose)
            self._metric = replace(self._metric, name=name)
            if not (has_seed(question) or question.exact or is_time(name)):
                first = repr(ended[0].score(name, self._reads))
                repeats = (trials.run(cells[0], to_the_end=True) for _ in range(AGREEING_RUNS - 1))
                if all(run and repr(run.score(name, self._reads)) == first for run in repeats):
                    raise InputError(REPEATS_AGREE.format(ended[0].label))

    def _leave_out(self, commit: str, cause: str) -> None:
        self._notice(f"commit {commit} is left out, since its smoke failed: {cause}")
        broken = self._subjects.broken | {commit: f"its smoke failed ({cause})"}
        self._subjects = replace(self._subjects, broken=broken)

    def register(self, plan: Plan) -> None:
        """The trees are those that were smoked, even if a branch has moved since."""
        self._seat.submit("prereg", prereg_on(self._seat.study, plan, self._pinned.pins))


def answer(
    caller: Caller, question: Question, device: str | None, jobs: int | None, *, again: bool, agreed: bool
) -> tuple[Seat, Compared]:
    check(question)
    repository_around(Path.cwd())
    seat = caller.keep(open_study(caller.study, caller.name, caller.home, caller.listener))
    comparer, notice = Comparer(seat, question, caller, device, jobs), caller.listener.notice
    if (plan := comparer.registered(again=again)) is None:
        comparer.register(plan := comparer.written(agreed=agreed))
    elif seat.ask(lambda state: (record := state.plan(plan.name)).settled == record.total):
        notice(f"this was answered before, by {plan.name}; --again runs it anew")
    else:
        notice(f"going on with {plan.name}")
    if (ran := seat.run(plan.name, jobs=jobs, device=device)).remaining:
        notice(ran.left_because)
    found = compared(seat.study, plan.name)
    _require_spread(question, found, notice)
    return seat, found


def _require_spread(question: Question, found: Compared, notice: Callable[[str], None]) -> None:
    """One side alone may have a perfect score on every seed. With no {seed}, it may have a lucky one."""
    steady = [cell for cell in found.cells if cell.deviation == 0]
    if question.exact or not steady:
        return
    names = " and ".join(cell.name for cell in steady[:_MOST_NAMED])
    if len(steady) == len(found.cells) or not has_seed(question):
        raise InputError(REPEATS_AGREE.format(names))
    found.caveats.append(
        f"Every seed gave {names} the same score. If it ignores its seed, that is one seed's luck"
    )


def written_plan(caller: Caller, question: Question, device: str | None) -> tuple[dict[str, Any], str]:
    """Give the plan's fields, and the same as TOML."""
    check(question)
    with scratch_study(caller.listener) as seat:
        comparer = Comparer(seat, question, caller, device, None)
        comparer.registered(again=False)
        fields = plain(comparer.written(agreed=True, will_run=False))
    return fields, tomli_w.dumps(fields)
