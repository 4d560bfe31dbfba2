"""What `seat improve` is asked, and the search that asks it."""

import math
from typing import NamedTuple

import msgspec

from ...charter.plans.goals import is_time
from ...charter.plans.plan import Metric, Plan, Read, Search
from ...engine.command.arguments import names_in
from ...ledger.errors import InputError
from ..comparing.question import Goal
from ..comparing.words import command_and_variables, words_of
from ..running.allowing import NETWORK, check_allowed, paths_among, variables_among

# With no deadline, this is the budget. With one, the budget is what the time has room for.
_USUAL_RUNS, _FEWEST_RUNS, _MOST_RUNS = 100, 20, 100_000
# The confirmation gets more seeds than the fewest if they fit in this share of the time.
_FEWEST_SEEDS, _MOST_SEEDS, _CONFIRMING_SHARE = 5, 20, 0.05
# A candidate may take twice as long as the start did. A short run needs more than that on a busy machine.
_TIME_MULTIPLE, _SPARE_SECONDS = 2, 30


class Task(msgspec.Struct, frozen=True, kw_only=True):
    """Two tasks that are equal, in one folder, are one search."""

    command: list[str]
    metric: str
    goal: Goal | None = None
    read: Read | None = None
    # What agents are told to aim for, and to keep to.
    aim: str = ""
    edit: list[str] = []
    calls: list[str] = []
    scorer: str = ""
    test: str = ""
    # Paths, by the names that commands use for them.
    data: dict[str, str] = {}
    sealed: dict[str, str] = {}
    inputs: list[str] = []
    allow: list[str] = []
    exact: bool = False
    runs: int | None = None
    confirm: int | None = None
    timeout: float | None = None


class Pace(NamedTuple):
    """How long the smoke took: a whole run, and the longest of its commands."""

    run_seconds: float = 1.0
    command_seconds: float = 1.0

    @property
    def time_limit(self) -> int:
        return math.ceil(max(self.command_seconds * _TIME_MULTIPLE, self.command_seconds + _SPARE_SECONDS))


def check(task: Task) -> None:
    if not (task.command or task.scorer):
        raise InputError("give the command after --, as in: seat improve … -- python train.py")
    if not (task.edit or task.calls):
        raise InputError("say which files may change, as in --edit train.py")
    if not task.metric:
        raise InputError("name the number to improve, as in --metric val_loss")
    if task.timeout is not None and not 0 < task.timeout < 1e9:
        raise InputError("--timeout takes seconds, above 0")
    for name in task.data.keys() & task.sealed.keys():
        raise InputError(f"{name} is given to both --data and --sealed; choose one")
    check_allowed(task.allow)
    plan = plan_for(task, Metric(name=task.metric, goal="max"), [], "draft", Pace(), None, 1)
    for name in task.sealed:
        if f"data.{name}" in names_in(plan.command):
            raise InputError(
                f"--sealed {name}: candidates run the command after --, so it cannot be given sealed data. "
                "Name that in --scorer or --test, or give it with --data"
            )


def plan_for(
    task: Task, metric: Metric, reads: list[Read], name: str, pace: Pace, hours: float | None, jobs: int
) -> Plan:
    command, variables = command_and_variables(task.command)
    scorer = words_of(task.scorer)
    if task.calls and not scorer:
        command, scorer = [], command
    room = (hours or 1) * 3600 * jobs / pace.run_seconds
    fitting = _within(_FEWEST_SEEDS, room * _CONFIRMING_SHARE / 2, _MOST_SEEDS)
    seeds = task.confirm or (_FEWEST_SEEDS if task.exact else fitting)
    editable = list(dict.fromkeys([*task.edit, *task.calls]))
    wanted = "higher" if metric.goal == "max" else "lower"
    return Plan(
        name=name,
        hypothesis=task.aim or f"A change to {', '.join(editable)} can give a {wanted} {metric.name}.",
        metric=msgspec.structs.replace(metric, exact=task.exact),
        command=command,
        score_command=scorer,
        test_command=words_of(task.test),
        env=variables,
        read=reads,
        inputs=task.inputs,
        data=[*task.data, *task.sealed],
        sealed=list(task.sealed),
        timeout=task.timeout or pace.time_limit,
        deterministic=task.exact or ("seed" in names_in([*command, *scorer]) and not is_time(metric.name)),
        search=Search(
            editable=editable,
            calls=task.calls,
            runs=task.runs or (_within(_FEWEST_RUNS, room - 2 * seeds, _MOST_RUNS) if hours else _USUAL_RUNS),
            confirm=seeds,
            network=NETWORK in task.allow,
            pass_env=variables_among(task.allow),
            visible=paths_among(task.allow),
        ),
    )


def _within(least: int, number: float, most: int) -> int:
    return max(least, min(int(number), most))
