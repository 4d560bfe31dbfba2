"""The operation that goes from a command line to a team of agents at work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ...ledger.errors import InputError
from .agents import (
    AgentOption,
    AllowOption,
    AuditorOption,
    CountOption,
    DollarsOption,
    GrantOption,
    HoursOption,
    ModelOption,
    PatienceOption,
    launched,
)
from .answers import CommandArgument, ExactOption, FromOption, GoalOption, InputOption, PatternOption
from .caller import Caller
from .common import DetachOption, DeviceOption, JobsOption
from .definition import Answer, Param, operation


def _parse_data(pairs: Sequence[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not (name and path) or name in paths:
            raise InputError(f"--data and --sealed take NAME=PATH, with each name once, not {pair!r}")
        paths[name] = str(Path(path).expanduser().absolute())
    return paths


@operation(
    "improve --edit train.py --metric val_bpb --agent claude --hours 8 -- python train.py --seed {seed}",
    "improve --calls solve.py --metric score --goal max --exact --agent codex -- python evaluate.py",
    why_no_tool="it starts programs with this user's logins, and spends their money",
)
def improve(
    caller: Caller,
    command: CommandArgument = None,
    *,
    edit: Annotated[list[str] | None, Param("What agents may change; may repeat.", "PATH")] = None,
    metric: Annotated[str, Param("The number to improve.", "NAME")] = "",
    goal: GoalOption = None,
    aim: Annotated[str, Param("What agents should aim for, and keep to.", "TEXT")] = "",
    scorer: Annotated[str, Param("It scores {output}, and cannot be changed.", "COMMAND")] = "",
    calls: Annotated[
        list[str] | None,
        Param("A file that the scorer imports. With no --scorer, the command is the scorer.", "PATH"),
    ] = None,
    test: Annotated[str, Param("It scores the winner at the end, on other data.", "COMMAND")] = "",
    data: Annotated[
        dict[str, str] | None, Param("Data for {data.NAME}; may repeat.", "NAME=PATH", parse=_parse_data)
    ] = None,
    sealed: Annotated[
        dict[str, str] | None,
        Param("The same, hidden from agents and candidates.", "NAME=PATH", parse=_parse_data),
    ] = None,
    inputs: InputOption = None,
    source: FromOption = "",
    pattern: PatternOption = "",
    exact: ExactOption = False,
    runs: Annotated[
        int | None, Param("The budget. By default, what fits in --hours, or 100.", "N", least=1)
    ] = None,
    confirm: Annotated[
        int | None, Param("Seeds for the confirmation. By default, 5 to 20, as time allows.", "N", least=2)
    ] = None,
    timeout: Annotated[
        float | None, Param("For each command. By default, from the smoke.", "SECONDS")
    ] = None,
    agent: AgentOption = None,
    count: CountOption = 1,
    auditor: AuditorOption = "",
    model: ModelOption = "",
    hours: HoursOption = None,
    dollars: DollarsOption = None,
    patience: PatienceOption = 15.0,
    grant: GrantOption = None,
    allow: AllowOption = None,
    device: DeviceOption = None,
    jobs: JobsOption = None,
    detach: DetachOption = False,
    again: Annotated[bool, Param("Begin a new search. The verdict counts the tries.")] = False,
    dry_run: Annotated[bool, Param("Smoke, print the plan, and register nothing.")] = False,
) -> Answer:
    """Have agents improve a program, and confirm the gain.

    It smokes the command, registers a search, and starts the agents, each in a sandbox. At the end it
    measures the best change on new seeds, and puts it on a branch. It exits 0 only if a gain is confirmed.
    If it is interrupted, the same command goes on.
    """
    from ...charter.plans.plan import Read
    from ..agents.team import Team
    from ..improving.improver import search_for, written_plan
    from ..improving.task import Task

    task = Task(
        command=command or [],
        metric=metric,
        goal=goal,
        read=Read(source=source or "stdout", pattern=pattern) if source or pattern else None,
        aim=aim,
        edit=edit or [],
        calls=calls or [],
        scorer=scorer,
        test=test,
        data=data or {},
        sealed=sealed or {},
        inputs=inputs or [],
        allow=allow or [],
        exact=exact,
        runs=runs,
        confirm=confirm,
        timeout=timeout,
    )
    team = Team(
        agents=agent or [],
        count=count,
        auditor=auditor,
        model=model,
        hours=hours,
        dollars=dollars,
        patience=patience,
        grants=grant or [],
        device=device,
        jobs=jobs,
    )
    with caller.progress(quiet=True):
        if dry_run:
            fields, text = written_plan(caller, task, team)
            return Answer(fields, text=[text])
        plan = search_for(caller, task, team, again=again)
    return launched(caller, plan, team, detach=detach)
