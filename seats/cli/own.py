"""The commands that belong to the command line itself, and are nothing that a seat does."""

from typing import Annotated, Literal

import click

from ...ledger.errors import InputError
from ..operations import Answer, Caller, Param, is_in_sandbox, operation
from ..operations.clients import client_configuration, skill


@operation("mcp --study study --as agent-1", "mcp --as agent-1 --config claude")
def mcp(
    caller: Caller,
    *,
    config: Annotated[
        Literal["claude", "codex", "opencode"] | None,
        Param("Print this client's configuration for the server. Most others take Claude's."),
    ] = None,
) -> Answer:
    """Serve this seat to an agent, over MCP on stdio."""
    from importlib.util import find_spec

    if find_spec("mcp") is None:
        raise InputError("this needs the MCP SDK: install Seatledger with its `mcp` extra")
    if config:
        return client_configuration(caller, config)
    from ..mcp import serve

    serve(None if is_in_sandbox() else caller.seat)
    # Standard output carried the protocol, and may be closed by now.
    raise click.exceptions.Exit


@operation("completion bash >> ~/.bashrc")
def completion(caller: Caller, shell: Literal["bash", "zsh", "fish"]) -> Answer:
    """Print the script that makes a shell complete `seat`."""
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    script = kind(click.get_current_context().find_root().command, {}, "seat", "_SEAT_COMPLETE").source()
    return Answer({"script": script}, script.splitlines())


OWN_COMMANDS = {"mcp": mcp, "skill": skill, "completion": completion}
