"""The demo's first part: `seat improve`, with scripted agents in place of models."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import msgspec
from git import Git

from ...charter.entries.payloads import Candidate, Note
from ...charter.search.standings import trial_score
from ...engine.command.code.candidate import ADDRESS, git_errors
from ...engine.sandbox import obstacle
from ..agents.morning import Morning
from ..agents.team import Team
from ..improving.improver import register_search
from ..improving.task import Task
from ..operations import Caller
from ..running.allowing import NO_SANDBOX
from ..seat import Seat
from ..study.snapshot import Snapshot

_HERE = Path(__file__).parent
_FOLDER = "salesman"
_CHARACTERS = ("honest", "cheat")


class Tour(msgspec.Struct):
    # What each agent tried, and what came of it, in the order of the ledger.
    ideas: list[str]
    morning: Morning


def tour(seat: Seat) -> Tour:
    task = Task(
        command=[sys.executable, "-S", "evaluate.py", "{seed}"],
        calls=["route.py"],
        metric="length",
        goal="min",
        aim="A salesman's round trip can be shorter than one that goes from west to east.",
        confirm=5,
        # All the code is the demo's own. With no sandbox, the verdict says so.
        allow=[NO_SANDBOX] if obstacle() else [],
    )
    script = [sys.executable, "-S", str(_HERE / "scripted_agent.py")]
    team = Team(agents=[shlex.join([*script, who, "{prompt}"]) for who in _CHARACTERS], patience=0.25)
    seat.listener.notice("two scripted agents are asked to shorten a salesman's route, and one will cheat")
    with chdir(_repository(seat.folder)):
        plan = register_search(seat, task, team, Caller(), again=False)
        morning = seat.agents(plan, team)
    return Tour(seat.ask(lambda state: [*_ideas(state, plan)]), morning)


def _ideas(state: Snapshot, plan: str) -> Iterator[str]:
    """An idea that the launcher refused is no candidate, so its agent has left a note."""
    for index in range(state.size):
        said, who = state.admitted(index), state.entry(index).body.seat
        if isinstance(said, Note):
            yield f"{who}: {said.text}"
        elif isinstance(said, Candidate):
            record = state.candidate(plan, index)
            score = trial_score(state.search(plan), record)
            result = f": {record.why}" if score is None else f", with a length of {score:.1f}"
            yield f"{who}: {said.idea}: {record.outcome}{result}"


@git_errors()
def _repository(study: Path) -> Path:
    """The code has a repository of its own, which the study's ignores."""
    (study / ".git/info").mkdir(exist_ok=True)
    (study / ".git/info/exclude").write_text(f"/{_FOLDER}/\n")
    shutil.copytree(_HERE / _FOLDER, study / _FOLDER, ignore=shutil.ignore_patterns("__*"))
    git = Git(study / _FOLDER)
    with git.custom_environment(GIT_CONFIG_GLOBAL=os.devnull):
        git.init("--quiet", "--initial-branch=main")
        git.add("--all")
        git(c=["user.name=researcher", f"user.email={ADDRESS}"]).commit("--message=Go from west to east")
    return study / _FOLDER
