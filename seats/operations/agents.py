"""Operations that start a team of agents."""

import shlex
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal

from .caller import Caller
from .common import AnyPlanArgument, DetachOption, DeviceOption, JobsOption, how_to_browse
from .definition import Answer, Param, operation

if TYPE_CHECKING:
    from ..agents.team import Team
    from ..home.launches import Launch

AgentOption = Annotated[
    list[str] | None, Param("claude, codex, opencode, or a command with {prompt}; may repeat.", "AGENT")
]
CountOption = Annotated[int, Param("How many of each. By default, one.", "N", least=1, most=64)]
AuditorOption = Annotated[str, Param("One more agent, which audits the others.", "AGENT")]
ModelOption = Annotated[str, Param("The model that the agents' program should use.", "NAME")]
HoursOption = Annotated[float | None, Param("End within this time, with the confirmation.", "H")]
DollarsOption = Annotated[float | None, Param("The most that all agents' models may cost.", "D")]
PatienceOption = Annotated[
    float, Param("Start an agent anew after this much silence. By default, 15.", "MINUTES")
]
GrantOption = Annotated[
    list[str] | None, Param("Give agents the gpu, a VARIABLE or a path to read; may repeat.", "WHAT")
]
AllowOption = Annotated[
    list[str] | None,
    Param("Give candidates the network, a VARIABLE or a path, or start with no-sandbox; may repeat.", "WHAT"),
]


@operation(
    "agents faster --agent codex --count 2 --hours 8",
    "agents faster --agent claude --count 3 --auditor claude --dollars 50 --detach",
    "agents --role auditor --agent 'my-agent --prompt {prompt}'",
    why_no_tool="it starts programs with this user's logins, and spends their money",
)
def agents(
    caller: Caller,
    plan: AnyPlanArgument = None,
    *,
    agent: AgentOption = None,
    count: CountOption = 1,
    role: Annotated[Literal["researcher", "auditor"], Param("By default, researcher.")] = "researcher",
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
) -> Answer:
    """Start agents, each with a seat, a clone and a sandbox, and keep them at work.

    Researchers work on the search PLAN, and take requests. At the end it concludes, confirms, audits, writes
    the report and makes a branch, and it exits 0 only if a gain is confirmed. If it is interrupted, the same
    command goes on.
    """
    from ..agents.team import Team

    team = Team(
        agents=agent or [],
        count=count,
        role=role,
        auditor=auditor,
        model=model,
        hours=hours,
        dollars=dollars,
        patience=patience,
        grants=grant or [],
        device=device,
        jobs=jobs,
    )
    if allow:
        caller.seat.allow(*allow)
    return launched(caller, plan, team, detach=detach)


def launched(caller: Caller, plan: str | None, team: "Team", *, detach: bool) -> Answer:
    """Run a team to its end, or leave it running, and answer as `seat agents` does."""
    caller.listener.notice(how_to_browse(caller, plan))
    if detach:
        runner = caller.seat.detach_agents(plan, team)
        name = f" {shlex.quote(plan)}" if plan else ""
        lines = [
            f"the launcher is process {runner.pid}; its log, which will end with the result, is {runner.log}",
            f"next: seat status{name}, or seat stop --agents",
        ]
        return Answer(runner, lines)
    morning = caller.seat.agents(plan, team)
    return Answer(morning, morning.lines, int(not morning.passes))


def launch_lines(launches: "list[Launch]") -> Iterator[str]:
    for launch in launches:
        process, spent = launch.process, timedelta(seconds=round(launch.seconds))
        hours = f" of {timedelta(seconds=round(launch.hours * 3600))}" if launch.hours else ""
        on = f" on {process.plan}" * bool(process.plan)
        yield f"launcher {process.pid}{on}, for {spent}{hours}{f'; log {process.log}' * bool(process.log)}"
        yield from (f"  {agent.seat}: {agent.in_words()}" for agent in launch.agents)
