"""The agents that worked on a plan: their programs, how each was confined, and what it used."""

from collections.abc import Iterator

from ...charter.results import Results
from ...charter.results.agents import AgentAccount, tokens_of
from ..model import Column, Line, Section
from .phrases import table

USE = [Column("Tokens", numeric=True), Column("Cost", numeric=True)]


def agents_section(results: Results) -> Iterator[Section]:
    def line(agent: AgentAccount) -> Line:
        is_landlocked = any(record.said.landlock for record in agent.records)
        sandbox = "none" if not agent.is_confined else "Landlock" if is_landlocked else "bubblewrap"
        return Line(
            [
                agent.seat,
                ", ".join(agent.programs),
                ", ".join(agent.models),
                sandbox,
                f"{len(agent.shifts):,}",
                f"{round(sum(shift.seconds for shift in agent.shifts) / 60):,}",
                *_use(agent.tokens, agent.dollars),
            ]
        )

    columns = [
        *map(Column, ("Seat", "Program", "Model", "Sandbox")),
        *(Column(title, numeric=True) for title in ("Shifts", "Minutes")),
        *USE,
    ]
    caption = (
        "A shift is one start of an agent's program. Models, tokens and costs are that program's own word. "
        "Every agent had the network."
    )
    costs = [shift.dollars for agent in results.agents for shift in agent.shifts]
    if 0 < (unpriced := costs.count(None)) < len(costs):
        caption += f" No cost was reported by {unpriced:,} of the {len(costs):,} shifts."
    if results.agents:
        yield Section("Agents", [*table(caption, columns, results.agents, line, name="agents")])


def use_by_candidate(results: Results) -> dict[int, tuple[str, str]]:
    """Give the cells of `USE` for each candidate that an agent proposed."""
    return {
        index: _use(tokens_of(shift), shift.dollars, len(shift.candidates))
        for agent in results.agents
        for shift in agent.shifts
        for index in shift.candidates
    }


def _use(tokens: int | None, dollars: float | None, among: int = 1) -> tuple[str, str]:
    return (
        "" if tokens is None else f"{round(tokens / among):,}",
        "" if dollars is None else f"${dollars / among:,.2f}",
    )
