"""One seat as an MCP server. Each tool calls a method of `Seat`, and the agent reads its docstring."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio.to_thread
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from ...charter.entries.values import encode
from ...ledger.errors import SeatError
from ..seat import Seat
from .reading import reading_tools
from .writing import writing_tools


def serve(seat: Seat) -> None:
    guide = (Path(__file__).parents[1] / "guides" / "AGENTS.md").read_text("utf-8")
    server = MCPServer("seatledger", instructions=guide, log_level="WARNING")
    for tools, read_only in ((reading_tools(seat), True), (writing_tools(seat), False)):
        for tool in tools:
            hints = ToolAnnotations(read_only_hint=read_only, destructive_hint=False)
            server.add_tool(_as_json(tool), annotations=hints, structured_output=False)
    server.run()


def _as_json(tool: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(tool)
    async def call(**arguments: object) -> str:
        try:
            if inspect.iscoroutinefunction(tool):
                return encode(await tool(**arguments)).decode()
            return encode(await anyio.to_thread.run_sync(functools.partial(tool, **arguments))).decode()
        except SeatError as error:
            raise ToolError(f"{error} (exit code {error.exit_code})") from None

    return call
