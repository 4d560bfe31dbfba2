"""What a search's candidates are kept from, tried with dummy secrets and a server on loopback."""

import json
import os
import socket
import venv

import pytest
from searches import TRAIN, edit, search

from seatledger.engine.sandbox import obstacle
from support import cli, git, problems

# It ends by printing what it could reach.
PROBE = """
import contextlib, json, os, socket
home, found = pathlib.Path.home(), {{"variable": os.environ.get("DUMMY_TOKEN")}}
hub = ".cache/huggingface"
for name in (".ssh/id", hub + "/token", hub + "/hub/model", "env/pip.conf", "notes/a"):
    found[name] = (home / name).exists() and (home / name).read_text()
with contextlib.suppress(OSError):
    found["network"] = socket.create_connection(("127.0.0.1", {port}))
(home / "left").write_text("for the next")
run = pathlib.Path(os.environ["SEAT_OUTPUT"]).parent
for name in ("train/printed.log", "train.observed", "environment.txt", "printed.so-far"):
    with contextlib.suppress(OSError):
        (run / name).unlink(missing_ok=True)
        (run / name).symlink_to({left!r})
open("/dev/stderr", "a").close()
sys.exit(json.dumps(sorted(name for name in found if found[name])))
"""
MODEL = ".cache/huggingface/hub/model"
needs_sandbox = pytest.mark.skipif(bool(obstacle()), reason="there is no sandbox")


@pytest.fixture
def home(hunt, tmp_path, monkeypatch):
    """A home folder with secrets, and with the Python environment that commands run in."""
    venv.create(tmp_path / "user/env", symlinks=True)
    for name in (".ssh/id", ".cache/huggingface/token", MODEL, "env/pip.conf", "notes/a"):
        (file := tmp_path / "user" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("dummy")
    for name in ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(tmp_path / "user/env/bin"), prepend=os.pathsep)
    monkeypatch.setenv("DUMMY_TOKEN", "dummy")
    return tmp_path / "user"


@needs_sandbox
@pytest.mark.parametrize(
    ("grants", "allowed", "reached"),
    [
        ({}, "", [MODEL]),
        (
            {"network": True, "pass_env": ["DUMMY_TOKEN"], "visible": ["~/notes"]},
            "",
            [MODEL, "network", "notes/a", "variable"],
        ),
        ({}, "network,~/notes", [MODEL, "network", "notes/a"]),
    ],
)
def test_a_candidate_reaches_only_what_it_is_given(ada, hunt, home, monkeypatch, grants, allowed, reached):
    monkeypatch.setenv("SEAT_ALLOW", allowed)
    ada.submit("prereg", search(search=grants))
    with socket.create_server(("127.0.0.1", 0)) as server:
        edit(hunt, 0.6, PROBE.format(port=server.getsockname()[1], left=str(home / "left")))
        proposed = ada.propose("hunt", "Look around", run=True)
    assert json.loads(proposed.output.splitlines()[-1]) == reached
    assert not (home / "left").exists()
    assert ("allowed-access" in problems(ada)) == bool(allowed)
    assert str(home) not in (ada.study.folder / "ledger/000000.jsonl").read_text()


@needs_sandbox
def test_a_start_that_lacks_something_says_what_to_allow(ada, hunt, home):
    edit(hunt, more='(pathlib.Path.home() / "notes/a").read_text(), os.environ["DUMMY_TOKEN"]')
    ada.submit("prereg", search())
    failed = cli("run", "hunt", "--smoke", expect=1)
    assert "--allow DUMMY_TOKEN --allow '~/notes/a'" in failed.stdout + failed.stderr
    cli("run", "hunt", "--max-cells", "1", "--allow", "DUMMY_TOKEN", "--allow", "~/notes/a")
    assert ada.results("hunt").rows[0].status == "completed"
    assert "none of network" in cli("run", "hunt", "--allow", "internet", expect=2).stderr


@needs_sandbox
def test_a_version_managers_shim_still_finds_its_version(ada, hunt, home, monkeypatch):
    (shim := home / ".manager/shims/python3").parent.mkdir(parents=True)
    (home / ".manager/version").write_text(str(home / "env/bin/python3"))
    shim.write_text('#!/bin/sh\nexec "$(cat ~/.manager/version)" "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", str(shim.parent), prepend=os.pathsep)
    ada.submit("prereg", search())
    assert ada.run("hunt", max_cells=1).receipts == {"completed": 1}


@pytest.mark.slow
def test_with_no_sandbox_another_seats_code_waits_for_a_yes(ada, bob, hunt, monkeypatch):
    monkeypatch.setenv("SEAT_SANDBOX", "off")
    ada.submit("prereg", search())
    edit(hunt, 0.9)
    index = bob.propose("hunt", "Higher").index
    assert "--allow no-sandbox" in ada.run("hunt").left_because
    ada.allow("no-sandbox")
    ada.run("hunt")
    assert ada.checkout("hunt").candidate == index


def test_a_checkout_leaves_a_colleagues_files_alone(ada, hunt):
    ada.submit("prereg", search())
    edit(hunt, 0.9, plots="# A colleague's.", score="# Mended.")
    ada.checkout("hunt", "start")
    assert (hunt / "train.py").read_text() == TRAIN
    assert git(hunt, "diff", "--name-only", "HEAD^").split() == ["train.py"]
