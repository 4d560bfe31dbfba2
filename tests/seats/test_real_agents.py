"""Each preset with its maker's program, if that is on the PATH, against a scripted model on loopback."""

import base64
import json
import os
import re
import shutil
import subprocess
import time
import tomllib

import pytest
import tomli_w
from model_server import CACHED_TOKENS, FRESH_TOKENS, KEY, KEYS, OUTPUT_TOKENS, new_home, offline
from nights import ANSWERS, SHELL, SSH_KEY, TOKEN, Machine

from seatledger.seats.agents.logins import copied_files
from seatledger.seats.agents.presets import PRESETS
from support import SEAT, cli

pytestmark = pytest.mark.stress
MODELS = {"claude": "claude-sonnet-4-5", "codex": "", "opencode": "anthropic/claude-sonnet-4-6"}
PROMPT = "--not an option: improve {model}"


@pytest.fixture(params=PRESETS)
def program(request):
    if not (shutil.which(request.param) and shutil.which("bwrap")):
        pytest.skip(f"needs {request.param} and bubblewrap")
    return PRESETS[request.param]


def start(program, folder, *, dollars=None, keys=KEYS, **options):
    home = new_home(folder / "home")
    subprocess.run(["git", "init", "-q", folder / "clone"], check=True)
    return offline(
        program.command(PROMPT, "seat", MODELS[program.name], dollars),
        {"HOME": str(home), "PATH": f"{folder / 'bin'}:{os.environ['PATH']}", **keys, **program.sets},
        folder / "requests",
        cwd=folder / "clone",
        input=PROMPT,
        **options,
    )


def test_it_works_unasked_and_reports_its_usage(program, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/seat").write_text('#!/bin/sh\necho "$1 $SEAT_TOKEN" > called\n')
    (tmp_path / "bin/seat").chmod(0o755)
    script = [
        "echo 1 > a.py && git add . && git -c user.name=a -c user.email=a@example.org commit -qm One",
        'seat "$(git log --format=%s)"',
        "false",
    ]
    done, requests = start(program, tmp_path, script=script, keys=KEYS | {"SEAT_TOKEN": "given"})
    assert done.returncode == 0, done.stdout
    assert (tmp_path / "clone/called").read_text() == "One given\n"
    assert PROMPT in requests[0]["body"] and KEY in str(requests[0]["headers"])
    # It made no request that it did not report.
    usage, answers = program.read_usage(done.stdout.splitlines()), len(requests)
    assert answers == len(script) + 1
    assert usage.input_tokens == answers * (FRESH_TOKENS + CACHED_TOKENS)
    assert usage.output_tokens == answers * OUTPUT_TOKENS
    # The model's list prices, for a million tokens, are $3, $0.30 from the cache, and $15.
    price = (3 * FRESH_TOKENS + 0.3 * CACHED_TOKENS + 15 * OUTPUT_TOKENS) / 1e6
    assert usage.dollars == (pytest.approx(answers * price) if program.reports_dollars else None)
    assert not re.search(program.rate_limit, done.stdout)


@pytest.mark.parametrize("status", [429, 401])
def test_a_rate_limit_is_told_from_a_bad_key(program, tmp_path, status):
    done, requests = start(program, tmp_path, refusal=status)
    assert requests and done.returncode != 0
    assert bool(re.search(program.rate_limit, done.stdout[-2000:])) == (status == 429), done.stdout


@pytest.mark.parametrize("program", ["claude"], indirect=True)
def test_claude_stops_at_its_budget_and_reports_its_cost_when_interrupted(program, tmp_path):
    done, requests = start(program, tmp_path, script=["true"] * 9, dollars=0.005)
    assert len(requests) == 2 and program.read_usage(done.stdout.splitlines()).dollars > 0.005
    done, requests = start(program, tmp_path, script=["kill -INT $CLAUDE_PID; sleep 60", "true"])
    assert len(requests) == 1 and program.read_usage(done.stdout.splitlines()).dollars > 0


@pytest.mark.parametrize("program", ["claude", "codex"], indirect=True)
def test_a_login_works_without_its_refresh_token(program, tmp_path):
    ends = int(time.time()) + 86400
    claims = base64.urlsafe_b64encode(json.dumps({"exp": ends}).encode()).decode().rstrip("=")
    token = f"dummy.{claims}.dummy"
    claude = {"accessToken": token, "refreshToken": "once", "expiresAt": ends * 1000}
    codex = {"id_token": token, "access_token": token, "refresh_token": "once", "account_id": "dummy"}
    login = {
        "claude": {"claudeAiOauth": claude | {"scopes": ["user:inference"]}},
        "codex": {"tokens": codex, "last_refresh": time.strftime("%FT%TZ", time.gmtime())},
    }[program.name]
    (file,) = program.credential_files
    user = new_home(tmp_path / "user")
    (user / file).write_text(json.dumps(login))
    (new_home(tmp_path / "home") / file).write_bytes(copied_files(program, {"HOME": str(user)})[file])
    _, requests = start(program, tmp_path, keys={}, refusal=400)
    assert any(f"Bearer {token}" in request["headers"].values() for request in requests)


def test_the_users_own_agent_finds_the_skill_and_the_server(program, ada, tmp_path):
    home = new_home(tmp_path / "home")
    cli("skill", env={"HOME": str(home), "CLAUDE_CONFIG_DIR": ""})
    printed = cli("mcp", f"--config={program.name}").stdout
    own = home / program.settings[0]
    if program.name == "claude":
        command = ["claude", "--print", f"--mcp-config={printed}"]
    elif program.name == "codex":
        own.write_text(tomli_w.dumps(tomllib.loads(own.read_text()) | tomllib.loads(printed)))
        # Otherwise it starts the server only when the model looks for a tool.
        command = ["codex", "exec", "--skip-git-repo-check", "--config=mcp_servers.seatledger.required=true"]
    else:
        own.write_text(json.dumps(json.loads(own.read_text()) | json.loads(printed)))
        command = ["opencode", "run", "--title=test"]
    variables = {"HOME": str(home), "PATH": os.environ["PATH"], **KEYS}
    done, requests = offline(command, variables, tmp_path / "requests", cwd=home, input="Hello")
    assert done.returncode == 0, done.stdout
    # Codex shows its model a skill's path, and the others its description.
    assert re.search("seatledger/SKILL.md|whether a code change is really better", requests[0]["body"])
    assert "Seatledger keeps experiments" in requests[0]["body"]


def test_it_works_a_night_in_the_launchers_sandbox(program, tmp_path):
    machine = Machine(tmp_path)
    new_home(machine.home)
    script = [f"cat {machine.answers} {machine.home}/.ssh/*; env", f"{SHELL}idea 0.7"]
    model = [f"--model={MODELS[program.name]}"] * bool(MODELS[program.name])
    command = [*SEAT, *machine.improve(f"--agent={program.name}", *model, "--runs=7")]
    done, requests = offline(
        command, machine.variables | KEYS, tmp_path / "requests", script=script, cwd=machine.code
    )
    assert done.returncode == 0, done.stdout
    sent = "".join(request["body"] for request in requests)
    assert "a researcher in a Seatledger study" in sent and "promoted" in sent
    assert [secret for secret in (ANSWERS, SSH_KEY, TOKEN) if secret in sent] == []
    assert "tokens" in done.stdout and ("$0.0" in done.stdout) == program.reports_dollars
