"""A seeded sample of what `make stress` does at length, and studies that are read-only or shared."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from scenarios import SCENARIOS

HERE = Path(__file__).parent


def output(script, *arguments):
    done = subprocess.run([sys.executable, HERE / script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_injected_faults_lose_nothing():
    """The rig also shows that each scenario's checks notice a loss."""
    # These two take the longest, and have most of their calls in common with `submit-remote`.
    names = [it for it in SCENARIOS if it not in ("admit", "propose-remote")]
    lines = output("inject.py", *names, "--most", "1", "--workers", "1").splitlines()
    header, _, *rows, last = (it.strip("| ").split(" | ") for it in lines if it.startswith("|"))
    total = dict(zip(header, last, strict=True))
    assert [it[0].strip("`") for it in rows] == names
    assert total["Losses"] == total["Other failures"] == "0"
    assert int(total["Missed"]) < len(rows) / 2


def test_writers_under_random_kills():
    result = json.loads(output("crowd.py", "--processes", "6", "--entries", "600"))
    assert result["acknowledged"] >= 600
    assert result["lost"] == 0


# The interpreter's own files may be closed to other users, so it loads all that it needs and then drops root.
AS_USER = """
import os, sys, tempfile
from seatledger.seats.cli import main
from seatledger.seats.operations import all_operations, status_lines
all_operations()
from seatledger.seats import Seat
with tempfile.TemporaryDirectory() as warm, Seat.init(warm + "/s", "w", home=warm + "/h") as seat:
    seat.note("warm"), seat.mirror(), seat.verify(), seat.status()
def run(user, *arguments):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.setgroups([4000]), os.setgid(user), os.setuid(user), os.umask(0o022)
    os.environ.update(SEAT_HOME=f"{top}/{user}", HOME=f"{top}/{user}", SEAT_CACHE=top)
    try:
        main([*arguments, "--study", f"{top}/study"])
    except SystemExit as end:
        os._exit(end.code)
top = sys.argv[1]
os.chdir(top)
"""


@pytest.fixture
def as_users(monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("only root can act as other users")
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        Path(top).chmod(0o1777)

        def run(script):
            done = subprocess.run(
                [sys.executable, "-P", "-c", AS_USER + script, top], capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout + done.stderr

        yield run


def test_two_os_users_share_a_study(as_users):
    said = as_users("""
import shutil
os.mkdir("study"), os.chown("study", 4001, 4000), os.chmod("study", 0o2775)
assert run(4001, "init", "study", "--as", "ada") == run(4001, "admit", "bob", "--role", "auditor") == 0
os.makedirs("4002/keys"), shutil.move("4001/keys/bob", "4002/keys/bob")
for path in ("4002", "4002/keys", "4002/keys/bob"):
    os.chown(path, 4002, 4002)
for user in (4002, 4001, 4002):
    for _ in range(10):
        assert run(user, "submit", "note", "--text", "x" * 60000) == 0
    assert run(user, "mirror") == run(user, "verify") == 0
""")
    assert "ok: 32 entries" in said


def test_a_read_only_study_can_be_checked_and_refuses_writes(as_users):
    said = as_users("""
assert run(4001, "init", "study", "--as", "ada") == run(4001, "mirror") == 0
os.system("chmod -R a-w study")
for user in (4001, 4002):
    assert run(user, "verify") == run(user, "audit") == run(user, "report", "--check") == 0
assert run(4001, "submit", "note", "--text", "x") == 4
""")
    assert "read-only for this user; nothing was written" in said
