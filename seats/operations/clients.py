"""Sets up an agent that the user already has open. The command line offers these, and no tool does."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .caller import Caller
from .definition import Answer, Param, operation

if TYPE_CHECKING:
    from ..agents.clients import Client


@operation("skill", "skill .claude/skills")
def skill(
    caller: Caller,
    folder: Annotated[str | None, Param("A folder of skills.", "DIR", is_path=True)] = None,
) -> Answer:
    """Teach your own agent to compare, improve and write a scorer.

    It installs a skill where Claude Code, Codex and OpenCode look for yours, or in DIR.
    """
    from ..agents.clients import install_skill

    files = [str(file) for file in install_skill(Path(folder) if folder else None)]
    return Answer({"files": files}, [f"wrote {file}" for file in files])


def client_configuration(caller: Caller, client: "Client") -> Answer:
    import tomli_w

    from ..agents.clients import mcp_configuration

    settings = mcp_configuration(client, caller.seat.address)
    text = tomli_w.dumps(settings) if client == "codex" else json.dumps(settings, indent=2)
    return Answer(settings, text.splitlines())
