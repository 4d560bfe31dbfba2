"""The end of a night: the audit, the report, the branch, and five lines that say what came of it."""

import re
import shlex
from datetime import timedelta
from pathlib import Path

import msgspec

from ...charter.audit.agents import CONFINED_AGENTS, UNCONFINED_AGENTS
from ...charter.audit.problem import Problem, count
from ...charter.audit.searches import DOUBTED_CHAMPION
from ...charter.entries.payloads import Verdict
from ...charter.results.agents import accounts, total
from ...charter.search.records import START
from ...charter.state.records import ShiftRecord
from ...ledger.errors import SeatError
from ..home.launches import Launch
from ..seat import Seat
from ..views.search import Gain, SearchStatus
from .duties import reading_task

OUT_OF_TIME, OUT_OF_MONEY = "the time was up", "the money was spent"
OUT_OF_IDEAS = "the agents had no more ideas"


class Morning(msgspec.Struct, kw_only=True):
    plan: str | None
    # Why the agents' work ended.
    ended: str
    # It is None unless the race of a search has ended.
    confirmed: Gain | None
    audit: Verdict
    problems: list[Problem]
    branch: str | None
    report: str
    tokens: int | None
    dollars: float | None
    # For each agent that the launcher gave up on, the reason and its last words.
    stopped: dict[str, str]
    # Whether all went well: a gain is confirmed and not in doubt, and the audit is clean or qualified.
    passes: bool
    lines: list[str]


def morning(seat: Seat, plan: str | None, launch: Launch, why: str, repository: Path | None) -> Morning:
    """The branch is made in `repository`, if one is given."""
    search = seat.status(plan).plans[0].search if plan else None
    found, page = seat.audit(plan), seat.report().page
    verdict = found.plans[plan] if plan else found.verdict
    agents = accounts(seat.ask(lambda state: state.view.scan(ShiftRecord, f"{plan}/")) if plan else [])
    tokens = total(agent.tokens for agent in agents)
    dollars = total(agent.dollars for agent in agents) if plan else launch.dollars or None
    branch, where = _branch(seat, search, repository) if search and repository else (None, "")
    stopped = {state.seat: state.stopped for state in launch.agents if state.stopped}
    broken = [state.seat for state in launch.agents if state.stopped and not state.has_no_ideas]
    is_unpriced = any(shift.dollars is None for agent in agents for shift in agent.shifts)
    shifts = (
        sum(len(agent.shifts) for agent in agents) if plan else sum(state.shifts for state in launch.agents)
    )

    work = [f"{count(len(agents) or len(launch.agents), 'agent')} worked {count(shifts, 'shift')}"]
    work[0] += f" in {timedelta(seconds=round(launch.seconds))}"
    if search:
        promoted = seat.ask(lambda state: len(state.race(search.plan).champions) - 1)
        work.append(f"{count(search.candidates, 'candidate')}, {promoted:,} promoted")
    work += [f"{tokens or 0:,} tokens"] * bool(tokens) + [
        f"{'at least ' * is_unpriced}${dollars or 0:,.2f}"
    ] * (dollars is not None)
    own = (CONFINED_AGENTS.name, UNCONFINED_AGENTS.name)
    # There is room for one, and a doubt about the winner matters most.
    problems = sorted(
        found.problems, key=lambda one: (one.level != verdict, one.check != DOUBTED_CHAMPION.name)
    )
    faults = [problem.message for problem in problems if problem.level != "noted"]
    rests = [problem.message for problem in found.problems if problem.check in own]
    gain = search.confirmed if search else None
    lines = [
        _result(search) if search else f"The agents' work {f'on {plan} ' * bool(plan)}has ended.",
        f"{'; '.join(work)}.{f' It ended because {why}.' * bool(why)}"
        + f" The launcher had to stop {', '.join(broken)}." * bool(broken),
        f"The audit is {verdict}{''.join(f': {fault}' for fault in faults[:1])}"
        + f" (and {len(faults) - 1} more, which `seat audit` lists)" * (len(faults) > 1)
        + f".{_unread(seat, plan, launch) if search and plan else ''}",
        f"What it rests on: {'; '.join(dict.fromkeys(rests)) or 'no agent has worked on a plan'}.",
        f"The report is {page}{where}",
    ]
    is_supported = bool(gain and gain.verdict == "supported" and verdict != "incomplete")
    is_supported &= all(problem.check != DOUBTED_CHAMPION.name for problem in found.problems)
    is_broken = bool(stopped) and len(stopped) == len(launch.agents)
    return Morning(
        plan=plan,
        ended=why,
        confirmed=gain,
        audit=verdict,
        problems=found.problems,
        branch=branch,
        report=page,
        tokens=tokens,
        dollars=dollars,
        stopped=stopped,
        passes=verdict != "rejected" and (is_supported if repository or gain else not is_broken),
        lines=lines,
    )


def _result(search: SearchStatus) -> str:
    gain = search.confirmed
    if gain is None:
        conclude = f"`seat conclude {shlex.quote(search.plan)}`"
        return f"Search {search.plan} is still open. The same command goes on, and {conclude} ends it."
    if gain.verdict == "incomplete":
        return f"The confirmation of {search.plan} is unfinished. The same command finishes it."
    return f"That the champion of {search.plan} has a {search.better} {search.metric} is {gain.in_words()}."


def _unread(seat: Seat, plan: str, launch: Launch) -> str:
    """A user who asked for an auditor would otherwise take its silence for approval."""
    auditors = [state for state in launch.agents if state.role == "auditor"]
    read = {command for state in auditors for command in state.offered}
    promoted = seat.ask(lambda state: state.race(plan).champions[1:])
    unread = [f"#{index}" for index in promoted if reading_task(plan, index).command not in read]
    return f" The auditor did not finish reading {', '.join(unread[-5:])}." * bool(auditors and unread)


def _branch(seat: Seat, search: SearchStatus, repository: Path) -> tuple[str | None, str]:
    if search.champion.index == START:
        return None, ""
    name = "seat/" + re.sub(r"[^\w-]+", "-", search.plan)
    try:
        seat.checkout(search.plan, folder=repository, branch=name)
    except SeatError as error:
        return None, f" (no branch was made: {error})"
    return name, f", and the code is on the branch {name}"
