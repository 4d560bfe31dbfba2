"""What a launcher of agents keeps beside the ledger, so that it can go on after it was killed."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec

from ...charter.audit.problem import count
from ...charter.entries.payloads import Agent
from ...ledger import disk
from .paths import Home
from .runners import Runner, is_running

AgentRole = Literal["researcher", "auditor"]


class BegunShift(msgspec.Struct):
    """A shift that has not been recorded yet."""

    entry: Agent
    # The size of the ledger when it began.
    since: int
    # What it may spend, if there is a cap.
    dollars: float | None
    seconds: int = 0


class AgentState(msgspec.Struct):
    seat: str
    role: AgentRole
    program: str
    doing: str = "waiting for work"
    # Why this launcher starts it no more.
    stopped: str = ""
    # It was stopped for having nothing more to give, and not because it broke.
    has_no_ideas: bool = False
    shifts: int = 0
    dollars: float = 0.0
    # It has been given people's messages up to this entry, and has had a whole shift for these tasks.
    told: int = 0
    offered: list[str] = []
    shift: BegunShift | None = None

    def in_words(self) -> str:
        used = f"{count(self.shifts, 'shift')}{f', ${self.dollars:,.2f}' * bool(self.dollars)}"
        return f"{self.doing}{self.stopped and ': '}{self.stopped} ({self.program}, {used})"


class Launch(msgspec.Struct):
    """The work of one `seat agents`, over all the times that it has been started."""

    process: Runner
    agents: list[AgentState] = []
    hours: float | None = None
    # How long it has run, and what its shifts have been charged.
    seconds: float = 0.0
    dollars: float = 0.0
    # Its hours or its money ran out, so the same command begins with both anew.
    is_spent: bool = False


class Launches:
    """Each agent's folder is here too, so the path is short."""

    def __init__(self, home: Home, study_id: str) -> None:
        self.folder = home.folder / "agents" / study_id[:12]

    def file(self, role: AgentRole, plan: str | None) -> Path:
        return self.folder / f"{role}-{sha256((plan or '').encode()).hexdigest()[:12]}.json"

    def load(self, file: Path) -> Launch | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(file.read_bytes(), type=Launch)
        return None

    def save(self, file: Path, launch: Launch) -> None:
        disk.replace(file, msgspec.json.encode(launch))

    def running(self, plan: str | None = None) -> list[Launch]:
        found = filter(None, map(self.load, sorted(self.folder.glob("*.json"))))
        return [
            launch for launch in found if plan in (None, launch.process.plan) and is_running(launch.process)
        ]
