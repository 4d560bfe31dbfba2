"""What passes between an agent's `seat` and the launcher: one line of JSON each way, on a Unix socket."""

from typing import Any

import msgspec

from ...charter.search.changes import File
from ..home.launches import AgentRole

# A candidate's files may take 8 MiB, and JSON spells them in base64.
MOST_BYTES = 16 << 20


class Pass(msgspec.Struct, frozen=True):
    """A file that only one agent can read. Its token is good for one shift."""

    socket: str
    token: str
    role: AgentRole


class Work(msgspec.Struct, frozen=True):
    """What git says of an agent's clone. It is only the agent's word, and names nothing to open."""

    commit: str = ""
    # What each changed path now holds, or None if it was removed.
    files: dict[str, File | None] = {}
    # These are the parts of an `inputs.parent.Trail`.
    ancestors: list[tuple[str, str, str]] = []
    moves: list[tuple[str, str, str]] = []
    listings: dict[str, dict[str, str] | None] = {}


class Request(msgspec.Struct, frozen=True):
    token: str
    operation: str
    arguments: dict[str, Any] = {}
    # A tool gets the answer's brief form alone.
    is_tool: bool = False
    work: Work = Work()


class Reply(msgspec.Struct):
    value: Any = None
    text: str = ""
    exit_code: int = 0
    notices: list[str] = []
    # If the operation failed: why, and for a refusal the rule.
    error: str = ""
    rule: str = ""
