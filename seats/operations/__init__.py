"""Each thing that a seat can do, defined once. The `seat` command and the MCP tools are made from this.

A module is imported only when one of its operations is asked for, so that a quick command stays quick.
"""

import os
from collections.abc import Iterator
from importlib import import_module

from .caller import Caller
from .definition import REQUIRED, Answer, Operation, OperationGroup, Param, Parameter, operation

__all__ = ["REQUIRED", "Answer", "Caller", "Operation", "OperationGroup", "Param", "Parameter", "operation"]

# For each module, its heading in `seat --help` and its commands in the order in which they are listed there.
SECTIONS = {
    "answers": ("Start here", "compare"),
    "improving": ("Start here", "improve"),
    "reproducing": ("Start here", "reproduce"),
    "browsing": ("Start here", "serve"),
    "studies": ("Studies and seats", "init clone use keygen admit revoke rotate spare charter upgrade close"),
    "entries": ("Entries", "new submit revise withdraw status log show get"),
    "team": ("Working together", "inbox wait take approve tail stop"),
    "work": ("Running", "data run retry fail claim renew release select x0"),
    "storage": ("Large files", "store clean"),
    "search": ("Searches", "propose checkout conclude"),
    "agents": ("Searches", "agents"),
    "checks": ("Checking", "verify audit replay prove stamp watch doctor repair recover"),
    "publishing": ("Publishing and more", "report export mirror demo"),
}
# In an agent's sandbox, this names the file that says how to reach the launcher.
PASS_VARIABLE = "SEAT_AGENT_PASS"
_MODULES = {name: module for module, (_, names) in SECTIONS.items() for name in names.split()}


def is_in_sandbox() -> bool:
    """Say whether this is an agent's `seat`, which passes each operation to its launcher."""
    return PASS_VARIABLE in os.environ


def listed_commands() -> dict[str, list[str]]:
    """Give the names of the commands that can be used here, under their headings."""
    if is_in_sandbox():
        from ..agents.inside import offered_names

        return {"Commands": offered_names()}
    listed: dict[str, list[str]] = {}
    for title, names in SECTIONS.values():
        listed.setdefault(title, []).extend(names.split())
    return listed


def command_named(name: str) -> Operation | OperationGroup:
    """Find what `seat NAME` does. The name must be one that `listed_commands` gives."""
    if is_in_sandbox():
        from ..agents.inside import offered

        return offered(name)
    return defined_command(name)


def defined_command(name: str) -> Operation | OperationGroup:
    found: Operation | OperationGroup = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return found


def all_operations() -> dict[str, Operation]:
    """Give every operation by its name, which is also the name of its tool."""
    if is_in_sandbox():
        from ..agents.inside import offered, offered_names

        return {name: offered(name) for name in offered_names()}

    def defined() -> Iterator[object]:
        for module in SECTIONS:
            yield from vars(import_module(f".{module}", __name__)).values()

    return {value.name: value for value in defined() if isinstance(value, Operation)}
