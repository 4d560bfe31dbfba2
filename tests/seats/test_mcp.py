import asyncio
import json
import os
import subprocess

import pytest
from mcp import Client, StdioServerParameters
from searches import edit, search

from scripts import kinds, script, started, until
from support import SEAT, commit_code, plan, receipt


async def test_an_agent_does_the_whole_loop_with_the_real_client(ada, bob, study):
    async with Client(as_bob()) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else json.loads(result.content[0].text)

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["audit"].annotations.read_only_hint
        assert not tools["submit"].annotations.read_only_hint
        assert "hypothesis" in await call("new")
        assert (await call("submit", kind="prereg", document=plan(axes={"model": ["small"], "lr": [0.1]})))[
            "index"
        ] == 2
        assert (await call("inbox"))["tasks"][0]["action"] == "report"
        first = await call("submit", kind="receipt", document=receipt())
        assert await call("submit", kind="receipt", document=receipt()) == first
        assert "one-result" in await call("submit", kind="receipt", document=receipt(accuracy=0.9))
        assert "cannot read it" in await call("submit", kind="note", file="-")
        assert (await call("show", entry="#3"))["seat"] == "bob"
        assert (await call("export", plan="tiny"))["rows"][0]["accuracy"] == 0.5
        assert (await call("export"))["rows"][0]["plan"] == "tiny"
        assert await call("export", what="curves") == {"rows": []}
        assert (await call("verify"))["ok"]
        assert (await call("audit"))["verdict"] == "qualified"
        assert (await call("mirror"))["size"] == 4
    assert (study / "documents/report.html").exists()


@pytest.mark.slow
async def test_an_agent_searches(bob, hunt):
    bob.submit("prereg", search(test_command=[]))
    edit(hunt, 0.7)
    async with Client(as_bob()) as client:

        async def call(tool, **arguments):
            return json.loads((await client.call_tool(tool, {"plan": "hunt"} | arguments)).content[0].text)

        better = await call("propose", idea="A step", run=True)
        worse = await call("propose", idea="A step back", settings={"bonus": -0.1}, run=True)
        assert (better["outcome"], worse["outcome"]) == ("promoted", "dropped")
        assert (await call("checkout"))["candidate"] == better["index"]
        await call("conclude")
    assert bob.results("hunt").search.race.seeds


async def test_a_smoke_gives_an_agent_the_advice_that_the_command_prints(bob, code):
    commit_code(code, {"train.py": "print('accuracy: 0.75')"})
    bob.submit("prereg", script("a"))
    async with Client(as_bob()) as client:
        check, advice = (await client.call_tool("run", {"plan": "own", "smoke": True})).content
    assert not json.loads(check.text)["passed"]
    assert "[[read]]" in advice.text
    assert "receipt" not in kinds(bob)


async def test_tools_look_after_data_documents_and_the_machine(ada, bob, study, tmp_path):
    (tmp_path / "notes.txt").write_text("Some words.")
    ada.submit("prereg", plan())
    async with Client(as_bob()) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content[0].text
            return json.loads(result.content[0].text)

        await call("data_add", name="notes", path=str(tmp_path / "notes.txt"), raw=True)
        assert [dataset["name"] for dataset in await call("data_list")] == ["notes"]
        assert (await call("submit", kind="request", to="auditor", title="Look", about="#2"))["index"] == 3
        assert (await call("log", words="look"))["entries"] == ["#3 bob request: to auditor: Look"]
        assert "documents/report.html" in (await call("report"))["documents"]
        assert (await call("report", check=True))["differing"] == []
        assert (await call("charter"))["order"] == "local"
        assert (await call("clean", dry_run=True))["files"]["count"] == 0
        assert (await call("repair"))["restored"] == 0
        assert (await call("watch"))["size"] == 4
        assert "git" in [part["name"] for part in (await call("doctor"))["parts"]]


def as_bob():
    return StdioServerParameters(
        command=SEAT[0], args=[*SEAT[1:], "mcp", "--as", "bob"], env=dict(os.environ)
    )


async def test_run_reports_progress_and_stops_claiming_when_it_is_cancelled(bob, code, tmp_path):
    bob.submit("prereg", script("a", "b"))
    (tmp_path / "hold").touch()
    reports = []

    async def note(progress, total, message):
        reports.append((progress, message))

    async with Client(as_bob()) as client:
        running = asyncio.create_task(client.call_tool("run", {"plan": "own"}, progress_callback=note))
        while sum("model=" in message for _, message in reports) < 2:
            await asyncio.sleep(0.1)
        # Other tools answer meanwhile.
        assert json.loads((await client.call_tool("status", {})).content[0].text)["claims"]
        running.cancel()
        await asyncio.to_thread(until, lambda: "release" in kinds(bob))
        (tmp_path / "hold").unlink()
        assert json.loads((await client.call_tool("wait", {})).content[0].text)["tasks"][0]["tool"] == "run"
    assert (kinds(bob), sorted(set(reports)) == reports) == (["claim", "release"], True)


def test_run_ends_when_the_server_s_input_closes(bob, code, tmp_path):
    bob.submit("prereg", script("a", "b"))
    (tmp_path / "hold").touch()
    server = subprocess.Popen([*SEAT, "mcp", "--as", "bob"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "run", "arguments": {"plan": "own"}}},
    ):
        server.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        server.stdin.flush()
    until(lambda: started(tmp_path))
    server.stdin.close()
    assert (server.wait(60), kinds(bob)) == (0, ["claim", "release"])


async def test_long_answers_come_in_pages_that_say_how_to_go_on(bob):
    bob.submit("prereg", plan(axes={"model": list(range(350))}))
    bob.submit_many("receipt", [receipt(cell={"model": number}) for number in range(350)])
    async with Client(as_bob()) as client:

        async def call(tool, **arguments):
            text = (await client.call_tool(tool, arguments)).content[0].text
            assert len(text) < 8000, tool
            return json.loads(text)

        assert "raise `last`" in (await call("log"))["more"]
        assert "more" not in await call("log", kind="prereg")
        assert (await call("audit"))["problems"][0]["more_entries"] == 340
        assert "start = " in (await call("status", plan="tiny"))["more"]
        rows = []
        while "more" in (page := await call("export", plan="tiny", start=len(rows))):
            rows += page["rows"]
        assert [row["model"] for row in rows + page["rows"]] == list(range(350))
