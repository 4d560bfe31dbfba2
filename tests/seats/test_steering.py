"""Seeing a cell as it runs, stopping it, and running apart from the terminal."""

import json
import os
import pty
import subprocess

import psutil
import pytest

from scripts import commit, script, started, statuses, until
from seatledger.seats import Seat
from support import SEAT, cli, git, lines, problems

# It reports three steps, and then holds still until the test lets it go on.
STEPS = """
import json, os, pathlib, sys, time
control, phase = pathlib.Path(os.environ["CONTROL"]), sys.argv[1]
(control / "pid").write_text(str(os.getpid()))
with open(os.environ["SEAT_METRICS"], "w") as file:
    for step in (10, 20, 30):
        score = 0.777 if phase == "test" else step / 100
        print(json.dumps({"step": step, "accuracy": score}), file=file, flush=True)
        print(phase, "score", score, "\\x1b[2J")
with (control / "started").open("a") as log:
    print(phase, file=log)
while (control / f"hold {phase}").exists():
    time.sleep(0.02)
print(phase, "is over")
"""
SEALED = {
    "test_command": ["python3", "steps.py", "test"],
    "stages": [{"name": "t", "seeds": [1], "test": True}],
}


@pytest.fixture
def stepping(code, tmp_path):
    commit(code, {"steps.py": STEPS})
    for phase in ("train", "test"):
        (tmp_path / f"hold {phase}").touch()
    yield lambda *models, **changes: script(*models, command=["python3", "steps.py", "train"], **changes)
    for hold in tmp_path.glob("hold *"):
        hold.unlink()


def seen(seat):
    until(lambda: any(it.progress and it.progress.step == 30 for it in seat.status().claims))


def cell_is_gone(tmp_path):
    return not any(
        "steps.py" in (it.info["cmdline"] or [])
        and (it.info["environ"] or {}).get("CONTROL") == str(tmp_path)
        for it in psutil.process_iter(["cmdline", "environ"])
    )


def test_tail_and_status_show_training_and_nothing_of_the_test_before_its_receipt(ada, stepping, tmp_path):
    ada.submit("prereg", stepping("a", **SEALED))
    assert "has been claimed" in cli("tail", "own", expect=2).stderr
    running = subprocess.Popen([*SEAT, "run", "own"])
    seen(ada)
    following = subprocess.Popen([*SEAT, "tail", "own", "--follow"], stdout=subprocess.PIPE, text=True)
    assert "step 30, accuracy 0.3" in cli("status").stdout
    now = cli("tail", "own", "--json").json
    assert (now["standing"], now["metrics"]["accuracy"], now["curve"][-1]) == ("running", 0.3, [30, 0.3])
    assert cli("tail", "own", "-n", "1").stdout == "train score 0.3 \\x1b[2J\n"

    (tmp_path / "hold train").unlink()
    until(lambda: "test" in started(tmp_path))
    for command in (("tail", "own"), ("tail", "own", "--json"), ("status", "own", "--json"), ("log",)):
        assert "0.777" not in cli(*command).stdout
    (tmp_path / "hold test").unlink()
    assert running.wait() == 0
    past = ada.tail(ada.results("own").rows[0].receipt.id)
    assert (past.standing, past.test["accuracy"], "test score 0.777" in past.output) == (
        "completed",
        0.777,
        True,
    )
    assert following.communicate(timeout=60)[0].count("is over") == 2


@pytest.mark.slow
def test_another_machine_sees_progress_and_stops_the_cell_at_its_next_renewal(stepping, study, tmp_path):
    git(tmp_path, "init", "--bare", "remote")
    ada = Seat.init(study, "ada", remote=str(tmp_path / "remote"))
    ada.submit("charter", {"lease_minutes": 0.1})
    ada.admit("eve", "auditor", cli("keygen", "eve", home=tmp_path / "eve").stdout)
    eve = Seat.clone(str(tmp_path / "remote"), tmp_path / "clone", "eve", home=tmp_path / "eve")
    ada.submit("prereg", stepping("a"))
    running = subprocess.Popen([*SEAT, "run", "own"])
    seen(eve)
    assert (eve.tail("own").output, eve.tail("own").progress.score) == (None, 0.3)
    assert eve.stop("own", "It has stalled.").runs == ["own only model=a seed=1"]
    assert (running.wait(60), cell_is_gone(tmp_path)) == (1, True)
    (stop,) = (it for it in ada.audit().problems if it.check == "stopped-by-hand")
    assert stop.message.endswith("eve stopped it at accuracy 0.3, after step 30: It has stalled.")


@pytest.mark.slow
def test_stop_blocks_the_chosen_run_and_the_others_go_on(ada, bob, stepping, study, tmp_path):
    ada.submit("prereg", stepping("a", "b"))
    running = subprocess.Popen([*SEAT, "run", "own", "--jobs", "2"])
    until(lambda: len(started(tmp_path)) == 2)
    until(lambda: [it.progress and it.progress.score for it in ada.status().claims] == [0.3, 0.3])
    assert "model=b" in cli("stop", "own", "--only", "model=b", "--reason", "Too slow.", "--as", "bob").stdout
    assert [it.status for it in ada.status("own").plans[0].runs] == ["running", "blocked"]
    assert "stopped by bob: Too slow." in ada.inbox().tasks[0].what
    (tmp_path / "hold train").unlink()
    assert (running.wait(), statuses(ada)) == (1, ["completed", "missing"])
    assert "no such cell" in cli("stop", "own", "--reason", "Again.").stdout
    ada.retry("own", "On second thoughts.")
    ada.run("own", jobs=2)
    assert problems(ada) == ["retried-runs", "stopped-by-hand"]
    ada.report()
    assert "stopped it at accuracy 0.3" in (study / "documents/plans/own/README.md").read_text()


def test_a_released_claim_s_cell_stops(ada, stepping, tmp_path):
    ada.submit("prereg", stepping("a", attempts=1))
    running = subprocess.Popen([*SEAT, "run", "own"])
    until(lambda: started(tmp_path))
    cli("release")
    assert (running.wait(60), cell_is_gone(tmp_path)) == (1, True)


@pytest.mark.slow
def test_a_detached_runner_outlives_its_terminal_and_is_listed_and_ended(ada, stepping, tmp_path):
    ada.submit("prereg", stepping("a", "b"))
    assert "did you mean 'model'" in cli("run", "own", "--detach", "--only", "modle=a", expect=2).stderr
    shell, terminal = pty.fork()
    if shell == 0:
        os.execv(SEAT[0], [*SEAT, "run", "own", "--detach", "--only", "model=a"])
    assert os.waitpid(shell, 0)[1] == 0
    os.close(terminal)
    seen(ada)
    (runner,) = cli("status", "--json").json["runners"]
    assert f"runner {runner['pid']}: run own as ada" in cli("status").stdout
    assert ada.inbox().tasks == []

    cli("stop", "--runners")
    assert (ada.status().runners, ada.status().claims, cell_is_gone(tmp_path)) == ([], [], True)
    assert "its runner has ended" in cli("wait", "--plan", "own", expect=1).stdout
    ada.detach("own")
    seen(ada)
    stopped = cli("stop", "own", "--reason", "Enough.", "--json").json
    assert (len(stopped["runs"]), len(stopped["runners"]), ada.status().runners) == (1, 1, [])

    (tmp_path / "hold train").unlink()
    ada.detach("own", only={"model": "b"})
    assert "1 run is blocked" in cli("wait", "--plan", "own", expect=1).stdout
    ada.retry("own", "Go on.")
    ada.detach("own")
    assert cli("wait", "--plan", "own", "--json").json["tasks"][-1]["command"] == "seat close"
    assert str(tmp_path).encode() not in b"".join(lines(ada.study.folder))


def test_a_killed_seat_s_run_is_offered_to_it_again(ada, stepping, tmp_path):
    ada.submit("prereg", stepping("a"))
    running = subprocess.Popen([*SEAT, "run", "own"])
    until(lambda: started(tmp_path))
    assert ada.inbox().tasks == []
    running.kill()
    running.wait()
    assert [task.command for task in ada.inbox().tasks] == ["seat run own"]


def test_status_of_a_plan_has_its_runs_in_json_too(ada, code):
    ada.submit("prereg", script("a", "b"))
    ada.run("own", only={"model": "a"})
    runs = json.loads(cli("status", "own", "--json").stdout)["plans"][0]["runs"]
    assert [(it["cell"], it["status"], it["score"]) for it in runs] == [
        ({"model": "a"}, "completed", 0.501),
        ({"model": "b"}, "missing", None),
    ]


@pytest.mark.slow
def test_a_sample_is_drawn_replayed_and_never_drawn_again_for_being_declined(bob, eve, code, study, tmp_path):
    bob.submit("prereg", script("a", "b", "c"))
    bob.run("own")
    cli("replay", "--sample", "2", "--as", "eve", stdin="n\n", expect=2)
    drawn = bob.results("own").drawn
    said = cli("replay", "--sample", "2", "--as", "eve", "--yes", "--json").json
    assert ([it["receipt"] for it in said["replays"]], problems(bob)) == (drawn, [])
    cli("replay", "--sample", "5", "--as", "eve", "--yes", "--detach")
    until(lambda: len(bob.results("own").replays) == 3)
    assert "no receipt is left" in cli("replay", "--sample", "1", "--as", "eve", expect=2).stderr
    outsider = cli(
        "replay", "--sample", "1", "--no-record", "--yes", "--study", study, home=tmp_path / "none"
    )
    assert "agrees" in outsider.stdout
