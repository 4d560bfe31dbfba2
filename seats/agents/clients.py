"""What an agent that the user already has open needs: the skill, and a configuration for the MCP server."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from ...engine.command.view.confined import passed_variables
from ...engine.job import Grants
from ...ledger import disk
from ...ledger.errors import InputError
from ..seat import SeatAddress

Client = Literal["claude", "codex", "opencode"]

_SETTINGS = ("SEAT_CACHE", "SEAT_LOCK_SECONDS", "SEAT_GIT_SECONDS", "SEAT_TRUST", "SEAT_GPU_LOCKS")
# `compare` lasts as long as its runs do, and some clients give up after a minute.
_TOOL_SECONDS = 24 * 3600
# The last line of an installed skill has the digest of the rest, which tells whether the user has edited it.
_INSTALLED = re.compile(rb"(.*)<!-- seat skill (\w+) -->\n", re.DOTALL)


def _seat_command() -> list[str]:
    return [sys.executable, "-P", "-m", "seatledger.seats"]


def mcp_configuration(client: Client, address: SeatAddress) -> dict[str, Any]:
    """It names all that the server needs, since a client passes on few of the shell's variables.

    Such files are often committed, so it takes only the variables that are known to hold no secret.
    """
    program, *arguments = [*_seat_command(), "mcp", f"--study={address.study}", f"--as={address.name}"]
    variables = passed_variables(os.environ, Grants(network=True, variables=list(_SETTINGS)))
    variables = dict(sorted(variables.items())) | {"SEAT_HOME": str(address.home)}
    if client == "opencode":
        local = {"type": "local", "command": [program, *arguments], "environment": variables}
        return {"mcp": {"seatledger": local | {"timeout": _TOOL_SECONDS * 1000}}}
    server: Mapping[str, object] = {"command": program, "args": arguments, "env": variables}
    if client == "codex":
        return {"mcp_servers": {"seatledger": {**server, "tool_timeout_sec": _TOOL_SECONDS}}}
    return {"mcpServers": {"seatledger": server}}


def install_skill(folder: Path | None) -> list[Path]:
    """Write the skill into a folder of skills, or with None into the user's own. Give the files written."""
    text = Path(__file__).with_name("SKILL.md").read_text("utf-8")
    if folder:
        folders = [folder]
    else:
        # Claude Code reads the first, Codex the second, and OpenCode both.
        claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        folders = [claude / "skills", Path.home() / ".agents/skills"]
        command = shutil.which("seat", path=Path(sys.executable).parent) or shlex.join(_seat_command())
        text += f"\nIf `seat` is not on your PATH, run it as `{command}`.\n"
    files = [skills / "seatledger/SKILL.md" for skills in folders]
    for file in filter(Path.exists, files):
        installed = _INSTALLED.fullmatch(file.read_bytes())
        if not installed or installed[2] != _digest(installed[1]):
            raise InputError(f"{file} has edits of your own; move it away to install the skill anew")
    content = f"{text}\n".encode()
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        disk.replace(file, content + b"<!-- seat skill %s -->\n" % _digest(content))
    return files


def _digest(content: bytes) -> bytes:
    return sha256(content).hexdigest()[:16].encode()
