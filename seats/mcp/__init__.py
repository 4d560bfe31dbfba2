"""One seat as an MCP server. Its tools are made from `seats.operations`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from ..operations import Operation, Parameter, all_operations
from ..seat import Seat, SeatAddress
from .calls import ToolCall, answer_call

_IN_SANDBOX = "These tools do what the `seat` commands in your prompt do, under the same names."


def serve(seat: Seat | None) -> None:
    server_for(seat).run()


def server_for(seat: Seat | None) -> MCPServer[Any]:
    """In an agent's sandbox there is no seat to open, since the launcher acts for it."""
    address = seat.address if seat else SeatAddress("", "", Path())
    # Claude Code cuts these at 2,048 characters, so the whole guide is a resource.
    instructions = Path(__file__).with_name("instructions.md").read_text("utf-8") if seat else _IN_SANDBOX
    server: MCPServer[Any] = MCPServer("seatledger", instructions=instructions, log_level="WARNING")

    @server.resource("seatledger://guide", description="How to work in a study", mime_type="text/markdown")
    def guide() -> str:
        return (Path(__file__).parents[1] / "guides" / "AGENTS.md").read_text("utf-8")

    for name, operation in all_operations().items():
        if not operation.why_no_tool:
            server.add_tool(
                _tool(operation, address),
                name,
                description=f"{operation.help}\n\n{operation.for_agents}".strip(),
                annotations=ToolAnnotations(
                    read_only_hint=operation.effect == "reads", destructive_hint=operation.effect == "removes"
                ),
                structured_output=False,
            )
    return server


def _tool(operation: Operation, address: SeatAddress) -> Callable[..., Any]:
    """Make a function with the operation's signature, because the SDK reads a tool's schema from that."""

    async def tool(call: ToolCall, **arguments: object) -> list[str]:
        return await answer_call(call, operation, address, arguments)

    keyword = inspect.Parameter.KEYWORD_ONLY
    declared = [
        inspect.Parameter(
            parameter.name, keyword, default=parameter.tool_default, annotation=_type(parameter)
        )
        for parameter in operation.parameters
        if parameter.in_tool
    ]
    tool.__name__ = operation.name
    tool.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("call", keyword, annotation=ToolCall), *declared]
    )
    return tool


def _type(parameter: Parameter) -> Any:
    kind, marks = parameter.type, parameter.marks
    if get_origin(parameter.value_type) is list:
        # One item may stand for a list of one.
        kind = get_args(parameter.value_type)[0] | kind
    # A table is given whole, where the command line repeats an option.
    description = marks.help.replace("; may repeat", "") or None
    return Annotated[kind, Field(description=description, ge=marks.least, le=marks.most)]
