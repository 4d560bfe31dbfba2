"""The steps from a task to a search that is registered."""

from pathlib import Path
from typing import Any

import tomli_w

from ...charter.admission import rehearse
from ...charter.entries.values import digest, plain
from ...charter.plans.goals import is_time, is_timed
from ...charter.plans.plan import Metric, Pins, Plan, Read
from ...charter.search.matrix import SearchMatrix
from ...charter.state.state import State
from ...engine.command.code.candidate import commit_named
from ...engine.command.code.source import repository_around
from ...ledger.errors import InputError
from ..agents.team import Team
from ..comparing.finding import AGREEING_RUNS, Smoked, find_goal, find_metric
from ..comparing.study import REVISED, asks_the_same, latest_named, open_study, scratch_study
from ..inputs.prereg import prereg, prereg_on
from ..operations import Caller
from ..running.jobs import Jobs
from ..seat import Seat
from .task import Pace, Task, check, plan_for
from .trying import StartTrials

_REPEATS_AGREE = (
    "nothing was registered, since repeats of {} agree exactly, and no gain could then be told from one "
    "seed's luck. If it draws anything at random, pass it {{seed}} and see that it uses that. If it draws "
    "nothing, add --exact"
)
_NOT_EXACT = "nothing was registered, since two runs of {} gave different scores; leave out --exact"


class Improver:
    def __init__(self, seat: Seat, task: Task, team: Team, asker: Caller) -> None:
        self._seat, self._task, self._team, self._asker = seat, task, team, asker
        self._stem = self._name = f"improve-{digest([task, str(Path.cwd().resolve())])[:8]}"

    def registered(self, *, again: bool) -> str | None:
        """Name the search that this command began before, if that is the one to go on with."""

        def latest(state: State) -> tuple[str, str, bool] | None:
            last, self._name, _ = latest_named(state, self._stem)
            if last is None or last.withdrawn is not None or again:
                return None
            if not asks_the_same(state, last):
                self._seat.listener.notice(REVISED.format(last.key))
                return None
            source = state.matrix(last).pins.source
            assert source
            is_over = state.race(last.key).ended is not None and last.settled == last.total
            return last.key, source.commit, is_over

        self._seat.pull()
        if (found := self._seat.ask(latest)) is None:
            return None
        name, start, is_over = found
        has_moved = start != commit_named(repository_around(Path.cwd()), "HEAD")
        if is_over and has_moved:
            return None
        began = f", which began at {start[:7]} and not at HEAD" * has_moved
        self._seat.listener.notice(f"going on with {name}{began}; --again would begin a new search")
        return name

    def written(self) -> tuple[Plan, Pins]:
        """Settle all that the task leaves open, by a smoke and by asking. Give the plan and what it pins."""
        task, seat = self._task, self._seat
        seat.ask(lambda state: seat.writer.require(state, "researcher"))
        for name, path in (task.data | task.sealed).items():
            seat.data.add(name, path, raw=True)
        metric, reads = Metric(name=task.metric, goal=task.goal or "max"), [*filter(None, [task.read])]
        draft = prereg(seat.study, self._plan(metric, reads, Pace()), [], Path.cwd())
        seat.ask(lambda state: rehearse(state, seat.name, draft))
        jobs = Jobs(seat.study, SearchMatrix(draft), listener=seat.listener)
        jobs.warn("local")
        with (
            jobs.executor("local", seat.charter(), self._team.device, self._team.jobs) as executor,
            jobs.scratch() as scratch,
        ):
            trials = StartTrials(jobs, executor, Path(scratch), seat.listener)
            first, name = trials.run(0), task.metric
            if not is_timed(draft.plan, name):
                name, reads = find_metric([first], name, task.read, self._asker.choose)
            metric = Metric(name=name, goal=task.goal or find_goal(name, self._asker.choose))
            if not is_time(name):
                self._check_repeats(trials, first, name, reads)
            if (tested := trials.test(first)) and not is_timed(draft.plan, name):
                tested.required_score(name, reads)
        return self._plan(metric, reads, trials.pace), draft.pins

    def _plan(self, metric: Metric, reads: list[Read], pace: Pace) -> Plan:
        return plan_for(self._task, metric, reads, self._name, pace, self._team.hours, self._team.jobs or 1)

    def _check_repeats(self, trials: StartTrials, first: Smoked, metric: str, reads: list[Read]) -> None:
        """The race would show this too, but only once nobody is there to answer."""
        score, seeds = (
            repr(first.required_score(metric, reads)),
            range(1, 2 if self._task.exact else AGREEING_RUNS),
        )
        agree = all(repr(trials.run(seed).required_score(metric, reads)) == score for seed in seeds)
        if agree != self._task.exact:
            raise InputError((_REPEATS_AGREE if agree else _NOT_EXACT).format(first.label))


def search_for(caller: Caller, task: Task, team: Team, *, again: bool) -> str:
    """Name the search that does this task, which is registered if it is new. It sets the caller's seat."""
    check(task)
    team.members()
    repository_around(Path.cwd())
    seat = caller.seat = caller.keep(open_study(caller.study, caller.name, caller.home, caller.listener))
    return register_search(seat, task, team, caller, again=again)


def register_search(seat: Seat, task: Task, team: Team, asker: Caller, *, again: bool) -> str:
    seat.allow(*task.allow)
    improver = Improver(seat, task, team, asker)
    if name := improver.registered(again=again):
        return name
    plan, pins = improver.written()
    seat.submit("prereg", prereg_on(seat.study, plan, pins))
    assert plan.search
    seat.listener.notice(
        f"registered {plan.name}: at most {plan.search.runs:,} runs, {plan.timeout:g} s for each command, "
        f"and {plan.search.confirm} seeds to confirm"
    )
    return plan.name


def written_plan(caller: Caller, task: Task, team: Team) -> tuple[dict[str, Any], str]:
    """Give the plan's fields, and the same as TOML."""
    check(task)
    with scratch_study(caller.listener) as seat:
        fields = plain(Improver(seat, task, team, caller).written()[0])
    return fields, tomli_w.dumps(fields)
