"""Commits as an axis, their builds, and the ways in which two commits could come to run the same code."""

import shutil
import sys
import venv
from pathlib import Path

import pytest

from seatledger.engine.sandbox import obstacle
from seatledger.seats import InputError, Seat, SeatError
from support import commit_code, git, plan, problems

needs_sandbox = pytest.mark.skipif(bool(obstacle()), reason="there is no sandbox")
# It marks its output as a cache, as cargo does.
BUILD = (
    'mkdir out && touch out/CACHEDIR.TAG && echo "echo size $(cat source) $$" > out/run && chmod +x out/run'
)


@pytest.fixture
def code(tmp_path, monkeypatch):
    for name, size in (("old", "5"), ("new", "3")):
        files = {"source": size, ".gitignore": "out\n*.so\n", "tool.py": f"print('size', {size}, 0)"}
        git(commit_code(tmp_path / "code", files), "branch", name)
    monkeypatch.chdir(tmp_path / "code")
    return tmp_path / "code"


def two_commits(**changes):
    fields = {
        "axes": {},
        "commits": ["old", "new"],
        "build": ["sh", "-c", BUILD],
        "command": ["sh", "out/run"],
        "read": [{"from": "stdout", "pattern": r"size (?P<size>\d+) (?P<builder>\d+)"}],
        "metric": {"name": "size", "goal": "min"},
        "stages": [{"name": "measure", "seeds": [1, 2]}],
    }
    return plan(**fields | changes)


def test_each_commit_is_built_once_and_a_stranger_replays_it(ada, code, tmp_path, monkeypatch):
    ada.submit("prereg", two_commits())
    git(code, "branch", "--force", "old", "new")
    ada.run("tiny", max_cells=1)
    ada.run("tiny", jobs=2)
    rows = ada.results("tiny").rows
    assert [row.score for row in rows] == [5, 5, 3, 3]
    assert len({row.receipt.payload.metrics["builder"] for row in rows}) == 2
    assert not problems(ada, "rejected") and not (code / "out").exists()

    ada.mirror(with_source=True)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(code)
    with Seat.clone(str(ada.folder), tmp_path / "clone", home=tmp_path / "stranger") as stranger:
        for row in rows[1:3]:
            replayed = stranger.replay(row.receipt.index, record=False, confirm=lambda said: "mkdir" in said)
            assert replayed.agrees and replayed.replay.metrics["size"] == row.score


def test_a_revision_keeps_runs_only_of_the_same_code(ada, code):
    fields = two_commits(stages=[{"name": "measure", "seeds": [1]}])
    ada.submit("prereg", fields)
    ada.run("tiny")
    ada.revise("tiny", "one more", document=fields | {"commits": ["old", "new", "HEAD"]})
    assert [row.score for row in ada.results("tiny").rows] == [5, 3, None]
    git(commit_code(code, {"source": "1"}), "branch", "--force", "new")
    with pytest.raises(SeatError, match="the code of commit=new changed"):
        ada.revise("tiny", "moved", keep=True)


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("out/run", {"command": ["./out/run"], "build": []}),
        ("out/run", {"command": ["./out/run"], "inputs": ["out/run"]}),
        ("out/run", {"command": ["sh", "-c", "out/run"], "build": [], "inputs": ["out"]}),
        ("fast.cpython-311.so", {"command": [sys.executable, "tool.py"], "build": []}),
    ],
)
def test_what_was_compiled_in_the_working_tree_is_refused(ada, code, file, changes):
    (code / file).parent.mkdir(exist_ok=True)
    shutil.copy(shutil.which("true"), code / file)
    with pytest.raises(InputError, match=file):
        ada.submit("prereg", two_commits(**changes))


def test_a_build_that_makes_no_program_gets_none_from_the_working_tree(ada, code):
    (code / "out").mkdir()
    shutil.copy(shutil.which("true"), code / "out/run")
    ada.submit("prereg", two_commits(command=["./out/run"], build=["true"]))
    assert "cannot be started" in ada.smoke("tiny").failures[0]


@pytest.mark.parametrize("sandbox", [pytest.param("", marks=needs_sandbox), "off"])
def test_a_build_cannot_install_one_program_for_all(ada, code, tmp_path, monkeypatch, sandbox):
    monkeypatch.setenv("SEAT_SANDBOX", sandbox)
    program = tmp_path / "installed"
    ada.submit(
        "prereg", two_commits(build=["cp", shutil.which("true"), str(program)], command=[str(program)])
    )
    with pytest.raises(SeatError, match="build"):
        ada.run("tiny")


def test_an_installed_copy_of_the_package_is_refused(ada, code, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    packages, python = next((tmp_path / "env").glob("lib/*/site-packages")), str(tmp_path / "env/bin/python")
    shutil.copy(code / "tool.py", packages)
    (packages / "tool-1.0.dist-info").mkdir()
    (tmp_path / "bench.py").write_text("import tool")
    ada.submit("prereg", two_commits(build=[], command=[python, str(tmp_path / "bench.py")]))
    assert "from an installed copy" in ada.smoke("tiny").failures[0]
    ada.submit("prereg", two_commits(name="own", build=[], command=[python, "-c", "import tool"]))
    assert ada.smoke("own").passed


def test_a_command_that_reports_nothing_is_timed(ada, code):
    timed = {"metric": {"name": "wall_seconds", "goal": "min"}, "read": [], "command": ["true"]}
    ada.submit("prereg", two_commits(**timed, stages=[{"name": "measure", "seeds": [1]}]))
    ada.run("tiny")
    rows = ada.results("tiny").rows
    assert [row.score for row in rows] == [row.receipt.payload.costs["wall_seconds"] for row in rows]
    assert ada.replay(rows[0].receipt.index, record=False, confirm=lambda _: True).agrees
    assert not problems(ada, "rejected") and not Path("out").exists()
