"""What a result depends on beyond its pins is disclosed by name where runs differ, and never by value."""

import hashlib
import os
import shutil
import signal
import sys
import venv
from pathlib import Path

import pytest
from cells import ISOLATIONS, PREAMBLE, commit, isolate

from scripts import script
from seatledger.seats import Seat
from support import cli, rule_on

TRAIN = f"""{PREAMBLE}
if not (sys.flags.no_site or sys.flags.isolated):
    import layers, numpy
    assert sys.was_customized and not any("/imports-" in folder for folder in sys.path)
if os.environ.get("BOOST") == "until a crash":
    (output / "checkpoint").touch()
    os.kill(os.getpid(), {signal.SIGKILL.value})
report(accuracy=1, rate=float(os.environ.get("RATE", 0)), token=len(os.environ.get("DB_PASS", "")))
"""


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A repository with an environment of its own, and things outside it that the command leads to."""
    root, outside = tmp_path / "code", tmp_path / "outside"
    for name in ("library/layers.py", "config.yaml", "linked.yaml"):
        (outside / name).parent.mkdir(parents=True, exist_ok=True)
        (outside / name).write_text("'first'")
    root.mkdir()
    (root / "defaults.yaml").symlink_to(outside / "linked.yaml")
    monkeypatch.chdir(commit(root, {"train.py": TRAIN, ".gitignore": "env"}))
    venv.create(root / "env", symlinks=True)
    [packages] = root.glob("env/lib/*/site-packages")
    for name, text in {"numpy": "fast = True", "unused": "fast = True", "cudnn": ""}.items():
        (packages / f"{name}.py").write_text(text)
        (packages / f"{name}-2.0.dist-info").mkdir()
        (packages / f"{name}-2.0.dist-info/RECORD").write_text(f"{name}.py,sha256=a,{len(text)}\n")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.was_customized = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (packages / "library.pth").write_text(str(outside / "library"))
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

    for name, value in {"BOOST": "hunter2", "RATE": "0.2", "NVM_DIR": "/nvm", "MKL_CBWR": "AUTO"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SEAT_CURRENT", "*")
    for name in ("numpy", "unused", "cudnn"):
        (packages / f"{name}-2.0.dist-info").rename(packages / f"{name}-2.1.dist-info")
    for name in ("library/layers.py", "config.yaml", "linked.yaml"):
        (outside / name).write_text("'other'")
    announced = cli("run", "own").stderr.partition("completed")[0]
    assert "variable RATE, which will qualify the verdict; and in package unused, which will" in announced
    assert "in variable NVM_DIR, which the audit will only note" in announced
    assert said(ada, "unused-differences")[0].endswith(
        "in package unused (2.0 or 2.1; 1 run of c), variable NVM_DIR (1 run of c)"
    )
    # Nothing can import the first, so another package may have loaded it as a library.
    versions = "2.0 or 2.1; "
    how = {"package cudnn": versions, "package library": "its code was edited; ", "package numpy": versions}
    variables = (f"variable {name}" for name in ("BOOST", "MKL_CBWR", "RATE"))
    names = [f"file {outside}/config.yaml", "file defaults.yaml", *how, *variables]
    listed = ", ".join(f"{name} ({how.get(name, '')}1 run of c)" for name in names)
    assert said(ada, "differing-dependencies") == [
        f"some runs of stage only differ from the rest in {listed}"
    ]
    assert ada.audit().verdict == "qualified"

    first, second, _ = (row.receipt for row in ada.results("own").rows)
    assert (second.payload.evidence.dependencies, second.payload.evidence.otherwise_like) == ({}, first.index)
    ledger = (study / "ledger/000000.jsonl").read_text()
    guesses = [hashlib.sha256(it).hexdigest()[:12] for it in (b"hunter2", b"BOOST=hunter2", b"'other'")]
    assert [
        it for it in ("hunter2", "HF_TOKEN", "outside/library", "outside/linked", *guesses) if it in ledger
    ] == []


def test_a_stage_keeps_the_variables_of_its_first_result(ada, eve, world, monkeypatch):
    outside, packages = world
    register(ada, outside)
    for name, value in {"RATE": "0.1", "DB_PASS": "hunter2", "ODD": os.fsdecode(b"\xff")}.items():
        monkeypatch.setenv(name, value)
    ada.run("own", stage="only", only={"model": "a"})
    [kept] = ada.study.own_folder.glob("variables/*")
    assert (kept.stat().st_mode & 0o077, b"hunter2" in kept.read_bytes()) == (0, False)

    monkeypatch.delenv("RATE")
    monkeypatch.setenv("BOOST", "until a crash")
    monkeypatch.setenv("DB_PASS", "new")
    (packages / "unused-2.0.dist-info").rename(packages / "unused-2.1.dist-info")
    told = cli("run", "own", "--as=ada", "--stage=only", "--only=model=b").stderr
    assert "first result: this shell's BOOST set aside; RATE restored" in told
    rows = ada.results("own").rows
    assert rows[1].receipt.payload.metrics == {"accuracy": 1, "rate": 0.1, "token": 3}
    assert said(ada, "differing-dependencies") == []

    # A voided result binds nothing.
    monkeypatch.delenv("BOOST")
    rule_on(eve, rows[0].receipt, "upheld")
    ada.run("own", stage="only", only={"model": "a"})
    assert ada.results("own").rows[0].receipt.payload.metrics["rate"] == 0
    assert "variable RATE (1 run of b)" in said(ada, "differing-dependencies")[0]


@pytest.mark.parametrize("command", [["env/bin/python", "-I", "train.py"], ["sh", "run.sh"]])
def test_every_package_counts_where_imports_cannot_be_seen(ada, world, command):
    commit(Path.cwd(), {"run.sh": "env/bin/python -c pass; PYTHONPATH=../site env/bin/python train.py"})
    ada.submit("prereg", script("a", "b", command=command))
    ada.run("own", max_cells=1)
    (world[1] / "unused-2.0.dist-info").rename(world[1] / "unused-2.1.dist-info")
    ada.run("own")
    assert "in package unused" in said(ada, "differing-dependencies")[0]


def test_a_variable_of_an_earlier_attempt_is_not_forgotten(ada, world, monkeypatch):
    monkeypatch.setenv("SEAT_CURRENT", "BOOST")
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
    commit(tmp_path / "code", {"src/mine/model.py": "width = 1", "train.py": TRAIN + "import mine.model"})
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


def test_another_users_values_cannot_be_compared_and_raise_no_flag(ada, world, study, tmp_path, monkeypatch):
    register(ada, world[0])
    ada.run("own", only={"model": ["a", "b"]})
    monkeypatch.setenv("NVM_DIR", "/nvm")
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
