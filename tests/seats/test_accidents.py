"""A stop, an outage or a slip in set-up leaves the run open and the work kept. It is never a result."""

import itertools
import math
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from scripts import (
    COUNTER,
    commit,
    kinds,
    script,
    scripts_running,
    started,
    statuses,
    stop_once_started,
    until,
)
from seatledger.seats import InputError, Refused, Seat, SeatError
from support import SEAT, cli, git, lines, plan, problems, receipt

SEALED = {"test_command": ["python3", "evaluate.py"], "stages": [{"name": "t", "seeds": [1], "test": True}]}


def counting(code, goal, **changes):
    commit(code, {"count.py": COUNTER})
    return script("a", command=["python3", "count.py", str(goal)], **changes)


def report(seat):
    seat.report()
    return (seat.study.folder / "documents/plans/own/README.md").read_text()


def table_row(seat, method):
    section = report(seat).partition("Attempts that gave no result")[2]
    row = next(line for line in section.splitlines() if line.startswith(f"| {method} "))
    return [int(cell) for cell in row.strip("| ").split("|")[1:]]


@pytest.mark.slow
def test_a_script_that_breaks_half_way_fails_no_run(ada, code, tmp_path):
    claim = {"stage": "only", "better": {"model": "b"}, "than": {"model": "a"}}
    metric = {"name": "accuracy", "goal": "max", "chance": 0.1}
    stages = [{"name": "only", "seeds": [1, 2, 3]}]
    ada.submit("prereg", script("b", "a", stages=stages, metric=metric, predictions=[claim], attempts=1))
    ada.run("own", only={"model": "b"})
    (tmp_path / "broken").touch()
    assert "seat retry own" in cli("run", "own", expect=1).stderr
    assert statuses(ada) == ["completed"] * 3 + ["missing"] * 3
    assert cli("run", "own", "--json", expect=1).json["blocked"] == 3
    assert (ada.audit().verdict, "is **supported" in report(ada)) == ("incomplete", False)
    assert "3 blocked" in cli("status").stdout

    (task,) = ada.inbox().tasks
    assert (task.action, "exit status 1" in task.what) == ("unblock", True)
    assert "out of luck" in Path(task.what.rpartition("its log is ")[2]).read_text()
    (tmp_path / "broken").unlink()
    assert len(cli("retry", "own", "--reason", "The disk is back.", "--json").json) == 3
    assert "is blocked" in cli("retry", "own", "--reason", "Once more.", expect=2).stderr
    cli("run", "own")
    assert (statuses(ada), problems(ada)) == (["completed"] * 6, ["abandoned-attempts", "retried-runs"])
    assert (table_row(ada, "a"), table_row(ada, "b")) == ([0, 0, 3, 0, 0, 3, 0, 0], [0] * 8)


def test_only_a_blocked_run_can_be_failed_and_that_is_disclosed(ada, bob, code):
    ada.submit("prereg", script("crash1", "fine", "crash2", attempts=1))
    with pytest.raises(InputError, match="is blocked"):
        bob.fail("own", "I do not like it.")
    assert ada.run("own").blocked == 2
    assert "with ada" in bob.inbox().tasks[0].what
    cli("fail", "own", "--only", "model=crash2", "--reason", "It is beyond repair.", "--as", "bob")
    assert statuses(ada) == ["missing", "completed", "failed"]
    ada.fail("own", "So is this.")
    assert (ada.audit().verdict, problems(ada)) == ("qualified", ["abandoned-attempts", "failed-by-hand"])
    with pytest.raises(InputError, match="is blocked"):
        ada.retry("own", "A failure is a result.")


@pytest.mark.parametrize(("registered", "status"), [([1], "failed"), ([2, "out-of-memory"], "missing")])
def test_a_registered_failure_is_a_result(ada, code, registered, status):
    ada.submit("prereg", script("crash", "fine", failures=registered, attempts=1))
    ada.run("own")
    assert statuses(ada) == [status, "completed"]
    assert ada.audit().verdict == ("clean" if status == "failed" else "incomplete")


def test_runs_that_wait_for_a_blocked_baseline_do_not_wait_for_ever(ada, code):
    ada.submit("prereg", script("crash", "fine", baseline="crash", timeout_multiple=2, attempts=1))
    ran = ada.run("own")
    assert (ran.remaining, ran.blocked) == (2, 1)


@pytest.mark.slow
def test_a_run_stopped_twenty_times_finishes_from_its_checkpoint(ada, code, tmp_path):
    ada.submit("prereg", counting(code, 21))
    stops = itertools.cycle([signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
    for number in itertools.islice(stops, 20):
        assert stop_once_started(tmp_path, number) == (-9 if number == signal.SIGKILL else 128 + number)
    cli("run", "own")
    assert started(tmp_path) == [str(step) for step in range(1, 22)]
    assert (statuses(ada), ada.audit().verdict) == (["completed"], "clean")
    assert table_row(ada, "a") == [20, 0, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("how", ["deleted", "rolled back", "taken by another seat"])
def test_a_stop_that_loses_its_checkpoint_qualifies_the_verdict(ada, bob, code, tmp_path, how):
    ada.submit("prereg", counting(code, 3))
    stop_once_started(tmp_path)
    (saved,) = ada.home.folder.rglob("output/count")
    if how == "deleted":
        saved.unlink()
    elif how == "rolled back":
        saved.write_text("0")
    (bob if how == "taken by another seat" else ada).run("own")
    assert (problems(ada), table_row(ada, "a")) == (["started-over"], [1, 1, 0, 0, 0, 0, 0, 0])


def test_a_stopped_run_is_its_own_seats_first_and_other_seats_last(ada, bob, code, tmp_path):
    commit(code, {"count.py": COUNTER})
    ada.submit("prereg", script(*"abc", command=["python3", "count.py", "1"]))
    stop_once_started(tmp_path, seat=[*SEAT, "--as", "bob"])
    (stopped,) = (place for place, row in enumerate(ada.results("own").rows) if row.record.attempts)
    ada.run("own", max_cells=1)
    assert (statuses(ada)[stopped], statuses(ada).count("completed")) == ("missing", 1)
    bob.run("own", max_cells=1)
    assert (statuses(ada)[stopped], statuses(ada).count("completed")) == ("completed", 2)


def test_a_signal_to_the_cell_alone_is_a_crash(ada, code, tmp_path):
    ada.submit("prereg", counting(code, 1, attempts=1))
    (tmp_path / "hold").touch()
    seat = subprocess.Popen([*SEAT, "run", "own"])
    until(lambda: started(tmp_path))
    scripts_running(tmp_path)[0].kill()
    assert (seat.wait(), ada.status().plans[0].stages[0].blocked) == (1, 1)


def test_a_remote_that_is_away_at_the_unseal_costs_nothing(code, study, tmp_path):
    git(tmp_path, "init", "--bare", "remote")
    ada = Seat.init(study, "ada", remote=str(tmp_path / "remote"))
    ada.submit("prereg", script("a", attempts=1, **SEALED))
    (tmp_path / "hold").touch()
    seat = subprocess.Popen([*SEAT, "run", "own"])
    until(lambda: started(tmp_path))
    (tmp_path / "remote").rename(tmp_path / "away")
    (tmp_path / "hold").unlink()
    assert seat.wait() == 4
    (tmp_path / "away").rename(tmp_path / "remote")
    ada.run("own")
    assert (len(started(tmp_path)), statuses(ada), ada.audit().verdict) == (1, ["completed"], "clean")


def test_data_that_is_moved_costs_nothing_and_its_path_stays_private(ada, code, tmp_path):
    (folder := tmp_path / "private-corpus").mkdir()
    (folder / "part").write_text("x")
    ada.data.add("corpus", folder, raw=True)
    ada.submit("prereg", script("a", "b", data=["corpus"], attempts=1))
    (tmp_path / "hold").touch()
    seat = subprocess.Popen([*SEAT, "run", "own"], stderr=subprocess.PIPE, text=True)
    until(lambda: started(tmp_path))
    shutil.move(folder, tmp_path / "elsewhere")
    (tmp_path / "hold").unlink()
    assert ("private-corpus" in seat.communicate()[1], seat.returncode) == (True, 4)
    assert b"private-corpus" not in b"".join(lines(ada.study.folder))
    ada.data.add("corpus", tmp_path / "elsewhere", raw=True)
    ada.run("own")
    assert (statuses(ada), ada.audit().verdict) == (["completed"] * 2, "clean")


def test_a_program_that_is_not_installed_costs_nothing(ada, code, tmp_path, monkeypatch):
    ada.submit("prereg", script("a", command=["our-python", "train.py"], attempts=1))
    with pytest.raises(SeatError, match="cannot be started"):
        ada.run("own")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/our-python").symlink_to(SEAT[0])
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    ada.run("own")
    assert ada.audit().verdict == "clean"


def test_a_test_step_that_gives_nan_has_diverged(ada, eve, code):
    commit(
        code, {"evaluate.py": "import os; open(os.environ['SEAT_METRICS'], 'w').write('{\"accuracy\": NaN}')"}
    )
    ada.submit("prereg", script("a", **SEALED, metric={"name": "accuracy", "goal": "min", "chance": 9}))
    ada.run("own")
    (row,) = ada.results("own").rows
    assert (row.status, row.score, kinds(ada)) == ("nonfinite", 9, ["claim", "unseal", "receipt"])
    assert eve.replay(row.receipt.id, confirm=lambda _: True).agrees


def test_nan_by_hand_has_diverged_too(ada):
    ada.submit("prereg", plan())
    assert ada.show(ada.submit("receipt", receipt(accuracy=math.nan)).id)["payload"]["status"] == "nonfinite"


def test_an_auditor_may_not_retry(ada, eve, code):
    ada.submit("prereg", script("crash", attempts=1))
    ada.run("own")
    with pytest.raises(Refused, match="role"):
        eve.retry("own", "Let me help.")
