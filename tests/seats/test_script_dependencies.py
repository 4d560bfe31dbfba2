"""What a result depends on beyond its pins is disclosed by name where runs differ, and never by value."""

import hashlib
import os
import shutil
import signal
import sys
import venv

import pytest
from cells import ISOLATIONS, PREAMBLE, commit, isolate

from scripts import script
from seatledger.seats import Seat

TRAIN = f"""{PREAMBLE}
if os.environ.get("BOOST") == "until a crash":
    (output / "checkpoint").touch()
    os.kill(os.getpid(), {signal.SIGKILL.value})
report(accuracy=1)
"""


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A repository with an environment of its own, and things outside it that the command leads to."""
    root, outside = tmp_path / "code", tmp_path / "outside"
    for name in ("library/layers.py", "config.yaml", "linked.yaml"):
        (outside / name).parent.mkdir(parents=True, exist_ok=True)
        (outside / name).write_text("first")
    root.mkdir()
    (root / "defaults.yaml").symlink_to(outside / "linked.yaml")
    monkeypatch.chdir(commit(root, {"train.py": TRAIN, ".gitignore": "env"}))
    venv.create(root / "env", symlinks=True)
    [packages] = root.glob("env/lib/*/site-packages")
    (packages / "numpy-2.0.dist-info").mkdir()
    (packages / "library-1.0.dist-info").mkdir()
    origin = f'{{"url": "file://{outside}/library", "dir_info": {{"editable": true}}}}'
    (packages / "library-1.0.dist-info/direct_url.json").write_text(origin)
    return outside, packages


def register(seat, outside, **changes):
    command = ["env/bin/python", "train.py", f"--config={outside}/config.yaml"]
    seat.submit("prereg", script("a", "b", "c", command=command, **changes))


def said(seat, check):
    return [it.message for it in seat.audit().problems if it.check == check]


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_each_thing_that_differs_is_named_and_no_value_is(ada, world, study, monkeypatch, isolation):
    isolate(monkeypatch, isolation)
    outside, packages = world
    monkeypatch.setenv("RATE", "0.1")
    register(ada, outside, env={"MODE": "{model}"})
    ada.run("own", only={"model": "a"})
    for name in ("SLURM_ARRAY_TASK_ID", "TERM", "SSH_TTY", "HF_TOKEN", "MODE"):
        monkeypatch.setenv(name, "another")
    ada.run("own", only={"model": "b"})
    assert said(ada, "differing-dependencies") == []

    monkeypatch.setenv("BOOST", "hunter2")
    monkeypatch.setenv("RATE", "0.2")
    (packages / "numpy-2.0.dist-info").rename(packages / "numpy-2.1.dist-info")
    for name in ("library/layers.py", "config.yaml", "linked.yaml"):
        (outside / name).write_text("other")
    ada.run("own")
    how = {"package library": "its code was edited; ", "package numpy": "2.0 or 2.1; "}
    names = [f"file {outside}/config.yaml", "file defaults.yaml", *how, "variable BOOST", "variable RATE"]
    listed = ", ".join(f"{name} ({how.get(name, '')}1 run of c)" for name in names)
    assert said(ada, "differing-dependencies") == [
        f"some runs of stage only differ from the rest in {listed}"
    ]
    assert ada.audit().verdict == "qualified"

    first, second, _ = (row.receipt for row in ada.results("own").rows)
    assert (second.payload.evidence.dependencies, second.payload.evidence.otherwise_like) == ({}, first.index)
    ledger = (study / "ledger/000000.jsonl").read_text()
    guesses = [hashlib.sha256(it).hexdigest()[:12] for it in (b"hunter2", b"BOOST=hunter2", b"other")]
    assert [
        it for it in ("hunter2", "HF_TOKEN", "outside/library", "outside/linked", *guesses) if it in ledger
    ] == []


def test_a_variable_of_an_earlier_attempt_is_not_forgotten(ada, world, monkeypatch):
    register(ada, world[0], attempts=1)
    ada.run("own", only={"model": ["a", "b"]})
    monkeypatch.setenv("BOOST", "until a crash")
    assert ada.run("own").blocked == 1
    monkeypatch.delenv("BOOST")
    ada.retry("own", "it goes on from its checkpoint")
    ada.run("own")
    assert said(ada, "differing-dependencies")[0].endswith("in variable BOOST (1 run of c)")


def test_an_installed_copy_of_the_repository_must_be_of_the_pinned_code(ada, world, tmp_path):
    outside, packages = world
    commit(tmp_path / "code", {"src/mine/model.py": "width = 1"})
    (packages / "mine").mkdir()
    (packages / "mine-1.0.dist-info").mkdir()
    for name, text in {
        "mine/model.py": "width = 1",
        "mine/_version.py": "made when it was built",
        "mine-1.0.dist-info/RECORD": "mine/model.py,sha256=a,9\nmine/_version.py,sha256=b,22\n",
        "mine-1.0.dist-info/direct_url.json": f'{{"url": "file://{tmp_path}/code", "dir_info": {{}}}}',
    }.items():
        (packages / name).write_text(text)
    register(ada, outside)
    ada.run("own", only={"model": ["a", "b"]})
    assert said(ada, "unpinned-code") == []
    (packages / "mine/model.py").write_text("width = 2")
    ada.run("own")
    assert said(ada, "unpinned-code")[0].endswith("not from the pinned source (1 run of c in stage only)")


def test_another_users_values_cannot_be_compared_and_raise_no_flag(ada, world, study, tmp_path):
    register(ada, world[0])
    ada.run("own", only={"model": ["a", "b"]})
    shutil.copytree(ada.home.folder / "keys", tmp_path / "home/keys")
    Seat(study, "ada", home=tmp_path / "home").run("own")
    assert (ada.audit().verdict, len(said(ada, "uncompared-variables"))) == ("clean", 1)


def test_another_program_of_the_same_name_is_named(ada, world, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    ada.submit("prereg", script("a", "b", command=["trainer"]))
    for version in (1, 2):
        (tmp_path / "bin/trainer").write_text(f"#!/bin/sh\n{sys.executable} -S train.py {version}")
        (tmp_path / "bin/trainer").chmod(0o755)
        ada.run("own", max_cells=1)
    assert "in program trainer (1 run of " in said(ada, "differing-dependencies")[0]
