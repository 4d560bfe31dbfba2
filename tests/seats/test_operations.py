"""The command line and the MCP server offer the same operations, and plain data can call them."""

import json
import re

import click
import pytest

from seatledger.seats import InputError
from seatledger.seats.cli import seat as group
from seatledger.seats.mcp import server_for
from seatledger.seats.operations import Caller, all_operations
from support import ROOT, cli, fill, plan

# These are all the ways in which the two may differ.
NO_TOOL = """init clone use keygen admit revoke rotate spare demo reproduce improve agents
serve mcp skill completion"""
FLAGS_AS_TOOLS = {
    ("run", "dry_run"): "dry_run",
    ("submit", "dry_run"): "check_plan",
    ("stop", "runners"): "stop_runners",
    ("stop", "agents"): "stop_agents",
}
ONLY_IN_COMMAND = {
    "run": {"allow"},
    "tail": {"follow"},
    "export": {"format"},
    "watch": {"once", "headless", "on_finding"},
}
# The command takes what follows `--` apart from its other arguments.
ONLY_IN_TOOL = {"compare": {"command"}, "submit": {"document"}, "check_plan": {"document"}, "log": {"full"}}
PAGING = {"start", "limit"}


def commands():
    """Give each command by the name that its tool would have."""
    found = {}
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            found |= {f"{name}_{word}": member for word, member in command.commands.items()}
        else:
            found[name] = command
    return found


@pytest.fixture
async def tools(ada):
    return {tool.name: set(tool.input_schema["properties"]) for tool in await server_for(ada).list_tools()}


def call(name, /, **arguments):
    with Caller(name="ada") as caller:
        return all_operations()[name].call(caller, arguments)


def test_commands_and_tools_take_the_same(tools):
    taken = {
        name: {parameter.name for parameter in command.params if parameter.expose_value}
        for name, command in commands().items()
        if name not in NO_TOOL.split()
    }
    offered = {name: names - PAGING - ONLY_IN_TOOL.get(name, set()) for name, names in tools.items()}
    for (name, flag), tool in FLAGS_AS_TOOLS.items():
        taken[name].remove(flag)
        assert offered.pop(tool) <= taken[name]
    assert offered == {name: names - ONLY_IN_COMMAND.get(name, set()) for name, names in taken.items()}


def test_all_that_the_guide_recommends_is_there_as_a_tool(tools):
    recommended = re.findall(r"`seat (\w+)([^`]*)`", (ROOT / "seats/guides/AGENTS.md").read_text())
    assert len(recommended) > 30
    known = commands()
    for name, rest in recommended:
        names = {flag: parameter.name for parameter in known[name].params for flag in parameter.opts}
        flags = {names[flag] for flag in re.findall(r"--[a-z-]+", rest)}
        # The tool `watch` always makes one round.
        assert name == "mcp" or flags - {"once"} <= tools[name], f"seat {name}{rest}"


def test_the_manual_lists_every_tool(tools):
    section = (ROOT / "docs/python-api.md").read_text().partition("| To | Tools |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", section)) == set(tools)


def test_plain_data_gets_what_the_command_prints_as_json(ada):
    assert call("submit", kind="prereg", document=plan())["index"] == 1
    fill(ada)
    for name, arguments, words in (
        ("show", {"entry": "#2"}, ["#2"]),
        ("prove", {"entry": "#2"}, ["#2"]),
        ("audit", {"plan": "tiny"}, ["tiny"]),
        ("charter", {}, []),
        ("inbox", {}, []),
    ):
        assert json.loads(json.dumps(call(name, **arguments))) == cli(name, *words, "--json").json


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("withdraw", {"plan": "tiny"}, "reason: missing"),
        ("run", {"plan": "tiny", "smoek": True}, "did you mean 'smoke'"),
        ("run", {"plan": "tiny", "jobs": 0}, "at least 1"),
        ("run", {"plan": "tiny", "jobs": 5000}, "at most 4096"),
        ("run", {"plan": "tiny", "executor": "slrum"}, "did you mean 'slurm'"),
        ("run", {"plan": "tiny", "only": {"model": None}}, "only.model"),
        ("watch", {"on_finding": "true"}, "on_finding: no such field"),
        ("submit", {"kind": "note", "file": "-"}, "cannot read it"),
        ("submit", {"kind": "note", "text": "a", "document": {"text": "b"}}, "text inside `document`"),
        ("submit", {"kind": "note", "file": "a", "document": {"text": "b"}}, "either `document` or `file`"),
        ("keygen", {"name": "bob"}, "only on the command line"),
    ],
)
def test_bad_arguments_are_named_and_sign_nothing(ada, name, arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        call(name, **arguments)
    assert ada.status().size == 1
