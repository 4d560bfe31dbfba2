"""The skill, and the configuration of the MCP server, for an agent that the user already has open."""

import json
import re
import tomllib

from mcp import Client, StdioServerParameters

from support import cli


async def test_the_printed_configuration_needs_no_other_variable(ada, bob, tmp_path):
    printed = cli("mcp", "--as=bob", "--config=claude", env={"HF_TOKEN": "dummy-secret"}).stdout
    assert "dummy-secret" not in printed
    server = json.loads(printed)["mcpServers"]["seatledger"]
    codex = tomllib.loads(cli("mcp", "--as=bob", "--config=codex").stdout)["mcp_servers"]["seatledger"]
    assert server.items() <= codex.items()
    words = ["-i", *map("=".join, server["env"].items()), server["command"], *server["args"]]
    async with Client(StdioServerParameters(command="env", args=words, cwd="/")) as client:
        signed = await client.call_tool("submit", {"kind": "note", "text": "Hello"})
        assert cli("show", f"#{json.loads(signed.content[0].text)['index']}", "--json").json["seat"] == "bob"
        assert "## In a search" in (await client.read_resource("seatledger://guide")).contents[0].text
        assert len(client.instructions) <= 2048
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        options = {name for tool in tools.values() for name in tool.input_schema["properties"]}
        others = {"tool", "arguments", "prereg", "note", "finding", "request"}
        assert set(re.findall(r"`(\w+)`", client.instructions)) <= {*tools, *options, *others}


def test_the_skill_is_installed_again_but_never_over_an_edit(tmp_path):
    home = {"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": ""}
    files = [tmp_path / folder / "skills/seatledger/SKILL.md" for folder in (".claude", ".agents")]
    for _ in range(2):
        assert cli("skill", "--json", env=home).json["files"] == list(map(str, files))
    assert re.match(r"---\nname: seatledger\ndescription: [^:\n]{1,1024}\n---\n", files[0].read_text())
    files[1].write_text(edited := files[1].read_text().replace("# Seatledger", "# Mine"))
    assert "edits of your own" in cli("skill", env=home, expect=2).stderr
    assert files[1].read_text() == edited
    # A project's copy may be committed, so it names no path of this user's.
    cli("skill", tmp_path / "project")
    assert "PATH" not in (tmp_path / "project/seatledger/SKILL.md").read_text()
