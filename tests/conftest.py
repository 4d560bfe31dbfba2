import os
import signal
import sys
from pathlib import Path

import pytest
from outputs import Output
from searches import SCORE, TRAIN

from seatledger.seats import Seat
from support import commit_code

# Under nohup or `&` these are ignored, and would be by every process that a test sends them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def _own_world(tmp_path_factory, monkeypatch):
    """No test sees the user's keys, studies, index or git settings. SEAT_SANDBOX may choose their sandbox."""
    world = tmp_path_factory.mktemp("world")
    for name in [name for name in os.environ if name.startswith("SEAT_") and name != "SEAT_SANDBOX"]:
        monkeypatch.delenv(name)
    (world / "gitconfig").write_text("[user]\nname = tests\nemail = tests@example.invalid\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(world / "gitconfig"))
    monkeypatch.setenv("SEAT_HOME", str(world / "home"))
    monkeypatch.setenv("SEAT_CACHE", str(world))


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def ada(study):
    """The founder of `study`, with all three roles."""
    with Seat.init(study, "ada") as seat:
        yield seat


@pytest.fixture
def bob(ada, study):
    """A researcher."""
    ada.admit("bob", "researcher")
    with Seat(study, "bob") as seat:
        yield seat


@pytest.fixture
def hunt(ada, tmp_path, monkeypatch):
    """The repository of a search, with its data added."""
    monkeypatch.setenv("CONTROL", str(tmp_path))
    monkeypatch.setenv("SEAT_ALLOW", "CONTROL")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    for name, scale in (("validation", "1"), ("test", "0.5")):
        (tmp_path / f"{name}.txt").write_text(scale)
        ada.data.add(name, tmp_path / f"{name}.txt", raw=True)
    monkeypatch.chdir(commit_code(tmp_path / "code", {"train.py": TRAIN, "score.py": SCORE}))
    return tmp_path / "code"


@pytest.fixture
def eve(ada, study):
    """An auditor."""
    ada.admit("eve", "auditor")
    with Seat(study, "eve") as seat:
        yield seat


@pytest.fixture
def output(tmp_path):
    # Brackets, which a glob would take for its own.
    return Output(tmp_path / "run [1]")
