"""The run loop, with a real script in a real repository."""

import json
import signal
import subprocess

import psutil
import pytest

from scripts import TRAIN, kinds, script, started, statuses, until
from seatledger.seats import InputError, Refused, Seat, SeatError
from support import SEAT, cli, git, lines, problems, rule_on, shared


@pytest.mark.slow
def test_the_reference_plan_runs_unchanged_while_the_team_commits(ada, code, study, tmp_path):
    (code / "train.py").write_text(TRAIN + "# edited\n")
    assert (
        "train.py (changed)" in cli("submit", "prereg", shared("examples/command-plan.toml"), expect=2).stderr
    )
    git(code, "commit", "-am", "Edit")
    cli("submit", "prereg", shared("examples/command-plan.toml"))
    assert cli("run", "width", "--max-cells", "1", "--json").json["remaining"] == 13
    (code / "train.py").write_text("raise SystemExit('not the pinned code')")
    git(code, "commit", "-am", "Break it")
    assert cli("run", "width", "--dry-run", "--json").json["left"] == 13
    cli("run", "width", "--stage", "confirm", expect=3)
    cli("run", "width", "--jobs", "2", cwd=tmp_path)

    rows = ada.export("width")
    assert len(rows) == len(started(tmp_path)) == 14
    assert {(row["lr"], row["status"]) for row in rows[4:]} == {(0.1, "completed")}
    assert rows[-1]["test_accuracy"] == pytest.approx(0.805)
    assert ada.audit().verdict == "clean"
    ada.mirror()
    assert "supported" in (study / "documents/plans/width/README.md").read_text().lower()
    assert subprocess.run(["git", "-C", study, "grep", "-q", "hunter2", "HEAD"]).returncode == 1
    output = ada.results("width").rows[0].receipt.payload.artifacts["output"]
    assert "hunter2" in (study / "artifacts/local" / output.digest).read_text()


@pytest.mark.slow
def test_bad_endings_are_results_and_the_run_goes_on(ada, code):
    ada.submit("prereg", script("nan", "crash", "slow", "fine", timeout=8, attempts=2))
    ran = ada.run("own", jobs=2)
    assert statuses(ada) == ["nonfinite", "missing", "timeout", "completed"]
    assert (ran.crashes, kinds(ada).count("release"), ran.blocked) == (2, 2, 1)
    # On a busy machine, the run that timed out may have waited for a core.
    assert {*problems(ada)} - {"contended-timeout"} == {"abandoned-attempts", "blocked-runs", "missing-runs"}
    assert b"out of luck" not in b"".join(lines(ada.study.folder))
    assert ada.run("own").receipts == {}


@pytest.mark.slow
def test_three_cells_crashing_in_a_row_stop_the_run_before_any_is_lost(ada, code, tmp_path):
    ada.submit("prereg", script(*"abcde"))
    (tmp_path / "broken").touch()
    stopped = cli("run", "own", expect=1).stderr
    assert "3 crashes in a row" in stopped
    assert "out of luck" in stopped
    assert kinds(ada) == ["claim", "release"] * 3
    (tmp_path / "broken").unlink()
    ada.run("own")
    assert statuses(ada) == ["completed"] * 5


def test_a_crash_in_the_test_step_tests_the_same_weights_again(ada, code, tmp_path):
    ada.submit(
        "prereg",
        script(
            "a", test_command=["python3", "evaluate.py"], stages=[{"name": "t", "seeds": [1], "test": True}]
        ),
    )
    (tmp_path / "test fails once").touch()
    ada.run("own")
    assert kinds(ada) == ["claim", "unseal", "release", "claim", "unseal", "receipt"]
    assert len(started(tmp_path)) == 1
    assert problems(ada) == ["abandoned-attempts", "no-sealed-data"]


def test_eight_seats_do_every_cell_exactly_once(ada, code, tmp_path):
    ada.submit("prereg", script(*(f"m{number}" for number in range(12))))
    names = [f"agent{number}" for number in range(8)]
    for name in names:
        ada.admit(name, "researcher")
    (tmp_path / "hold").touch()
    seats = [
        subprocess.Popen([*SEAT, "run", "own", "--as", name], stdout=subprocess.DEVNULL) for name in names
    ]
    until(lambda: len(started(tmp_path)) == 8)
    (tmp_path / "hold").unlink()
    assert [seat.wait() for seat in seats] == [0] * 8
    assert len(set(started(tmp_path))) == len(started(tmp_path)) == kinds(ada).count("claim") == 12
    assert ada.audit().verdict == "clean"


@pytest.mark.parametrize(("number", "code_out"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_releases_the_claim(ada, code, tmp_path, number, code_out):
    ada.submit("prereg", script("a"))
    (tmp_path / "hold").touch()
    seat = subprocess.Popen([*SEAT, "run", "own"], stderr=subprocess.PIPE, text=True)
    until(lambda: started(tmp_path))
    seat.send_signal(number)
    assert "Traceback" not in seat.communicate()[1]
    assert (seat.returncode, kinds(ada)) == (code_out, ["claim", "release"])


@pytest.mark.parametrize("successor", ["ada", "bob"])
@pytest.mark.slow
def test_a_live_run_renews_and_a_dead_seats_cell_is_picked_up(ada, bob, code, study, tmp_path, successor):
    # A seat that restarts knows its own process to be dead, and need not wait out the lease.
    ada.submit("charter", {"lease_minutes": 0.05 if successor == "bob" else 15})
    ada.submit("prereg", script("a"))
    (tmp_path / "hold").touch()
    seat = subprocess.Popen([*SEAT, "run", "own", "--as", "ada"])
    until(lambda: started(tmp_path) and (successor == "ada" or len(list(ada.log(kind="renew"))) >= 2))
    if successor == "ada":
        assert "held by" in ada.run("own").left_because
    (cell,) = (it for it in psutil.Process(seat.pid).children(recursive=True) if "train.py" in it.cmdline())
    seat.kill()
    seat.wait()
    # Let go any sooner, it could finish by itself, and its output would be read.
    until(lambda: not cell.is_running())
    (tmp_path / "hold").unlink()
    assert Seat(study, successor).run("own").receipts == {"completed": 1}
    assert problems(ada) == ["started-over"]


def test_only_authorized_devices_are_used(ada, code):
    ada.submit("prereg", script("a"))
    ada.submit("charter", {"devices": ["GPU-elsewhere"]})
    assert "authorize" in cli("run", "own", expect=4).stderr
    assert kinds(ada) == []


@pytest.mark.slow
def test_scope_and_smoke(ada, eve, code):
    ada.submit("prereg", script("a", "b", "crash"))
    smoke = cli("run", "own", "--smoke", "--json", expect=1).json
    assert (smoke["checked"], len(smoke["failures"]), kinds(ada)) == (3, 1, [])
    assert "did you mean 'model'" in cli("run", "own", "--only", "modle=a", expect=2).stderr
    cli("run", "own", "--only", "model=b")
    assert statuses(ada) == ["missing", "completed", "missing"]
    with pytest.raises(Refused, match="role"):
        eve.run("own")


def test_pinned_data(ada, code, tmp_path):
    (tmp_path / "set.bin").write_bytes(b"\xff\x00")
    with pytest.raises(InputError, match="seat data add corpus"):
        ada.submit("prereg", script("a", "b", data=["corpus"]))
    cli("data", "add", "corpus", tmp_path / "set.bin")
    ada.submit("prereg", script("a", "b", data=["corpus"]))
    ada.run("own", max_cells=1)
    (tmp_path / "set.bin").write_bytes(b"\xff\x01")
    with pytest.raises(InputError, match="pinned"):
        ada.run("own")
    assert kinds(ada) == ["claim", "receipt"]


def test_a_made_up_number_is_caught_voided_and_run_again(bob, eve, code, study, tmp_path):
    bob.submit("prereg", script("a", "b"))
    claim = cli("claim", "own", "--only", "model=a", "--as", "bob", "--json").json
    assert claim["command"] == ["python3", "train.py", "--model", "a", "--seed", "1"]
    false = bob.submit("receipt", {"plan": "own", "cell": claim["cell"], "metrics": {"accuracy": 0.99}})
    bob.run("own")
    honest = bob.results("own").rows[1].receipt

    declined = cli("replay", false.id, "--as", "eve", stdin="n\n", expect=2)
    assert "python3 train.py --model a" in declined.stderr
    assert len(started(tmp_path)) == 1
    assert (
        "0.99 in the receipt and 0.501 replayed"
        in cli("replay", false.id, "--as", "eve", stdin="y\n", expect=1).stdout
    )
    assert eve.replay(honest.id, confirm=lambda _: True).exact
    assert problems(eve, "rejected") == ["replay"]
    rule_on(eve, false, "upheld")
    bob.run("own")
    assert (bob.results("own").rows[0].score, problems(eve)) == (0.501, ["upheld-finding", "voided-receipts"])

    # An outsider has no key, and no code but what the mirror holds.
    bob.mirror(with_source=True)
    git(tmp_path, "clone", study, "outside")
    outside = {"home": tmp_path / "outsider", "cwd": tmp_path / "outside"}
    assert cli("replay", honest.id, "--no-record", "--yes", "--json", **outside).json["agrees"]


def test_finished_work_waits_while_the_remote_is_down(code, study, tmp_path):
    git(tmp_path, "init", "--bare", "remote")
    ada = Seat.init(study, "ada", remote=str(tmp_path / "remote"))
    ada.submit("prereg", script("a", "b"))
    (tmp_path / "hold").touch()
    seat = subprocess.Popen([*SEAT, "run", "own", "--json"], stdout=subprocess.PIPE)
    until(lambda: started(tmp_path))
    (tmp_path / "remote").rename(tmp_path / "away")
    (tmp_path / "hold").unlink()
    assert "not yet recorded" in json.loads(seat.communicate()[0])["error"]
    assert (seat.returncode, kinds(ada)) == (4, ["claim"])
    with pytest.raises(SeatError):
        ada.run("own")
    (tmp_path / "away").rename(tmp_path / "remote")
    ada.run("own")
    assert (kinds(ada), len(started(tmp_path))) == (["claim", "receipt"] * 2, 2)
    assert Seat.clone(str(tmp_path / "remote"), tmp_path / "other").audit().verdict == "clean"


@pytest.mark.slow
def test_a_broken_test_step_stops_the_run_and_retries_spread_their_attempts(ada, code):
    stages = [{"name": "t", "seeds": [1, 2, 3], "test": True}]
    ada.submit("prereg", script("a", "b", test_command=["false"], stages=stages))
    for _ in range(2):
        with pytest.raises(SeatError, match="3 crashes in a row"):
            ada.run("own")
    assert [len(row.record.attempts) for row in ada.results("own").rows] == [1] * 6


def test_a_claimed_test_run_may_be_reported_by_hand(ada, code):
    stages = [{"name": "t", "seeds": [1], "test": True}]
    ada.submit("prereg", script("a", "b", test_command=["python3", "evaluate.py"], stages=stages))
    for model, table, accuracy in (("a", "test", 0.491), ("b", "metrics", 0.9)):
        claimed = ada.claim("own", only={"model": model})
        entry = ada.submit("receipt", {"plan": "own", "cell": claimed.cell, table: {"accuracy": accuracy}})
        assert ada.replay(entry.id, record=False, confirm=lambda _: True).agrees == (accuracy < 0.9)
    assert ([row.score for row in ada.results("own").rows], problems(ada)) == ([0.491, 0.9], ["unattested"])
