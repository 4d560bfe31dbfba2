"""Plans on a real Slurm. All but one short case are marked `stress`."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from searches import edit, search
from servers import s3_server, slurm, slurm_cluster

from scripts import COUNTER, commit, script, started, statuses, until
from seatledger.charter.entries.payloads import Release
from seatledger.engine.executors.slurm import QueuedJob, parse_options
from seatledger.ledger.errors import InputError
from seatledger.seats import Seat
from support import ROOT, SEAT, cli, git, problems

UNDER_SLURM = ("run", "own", "--executor", "slurm")
# It goes one step further each time that it is started, and then holds still unless that was the last.
ONE_STEP = """
import json, os, pathlib, sys, time
saved = pathlib.Path(os.environ["SEAT_OUTPUT"], "count")
count = (int(saved.read_text()) if saved.exists() else 0) + 1
saved.write_text(str(count))
if count < int(sys.argv[1]):
    time.sleep(3600)
pathlib.Path(os.environ["SEAT_METRICS"]).write_text(json.dumps({"accuracy": count}))
"""


@pytest.fixture(scope="module")
def _cluster():
    with slurm_cluster() as controller:
        yield controller


@pytest.fixture
def cluster(_cluster):
    yield _cluster
    slurm("scancel", "--user=root")
    until(lambda: not jobs())


def jobs(states="pending,running,completing"):
    return slurm("squeue", "--noheader", f"--states={states}", "--format=%A").split()


def start(tmp_path, *options):
    with (tmp_path / "said").open("a") as said:
        return subprocess.Popen([*SEAT, *UNDER_SLURM, *options], stdout=said, stderr=said)


def said(tmp_path):
    return (tmp_path / "said").read_text()


def releases(seat):
    found = seat.ask(lambda state: [state.admitted(it) for it in range(state.size)])
    return [(it.cause, it.reason) for it in found if isinstance(it, Release)]


def counting(seat, code, *models, program=COUNTER, steps=3):
    commit(code, {"count.py": program})
    seat.submit("prereg", script(*models, command=["python3", "count.py", str(steps)], attempts=1))


def test_workers_run_a_plan_through_its_stages(cluster, ada, code, tmp_path, monkeypatch):
    stages = [{"name": "tune", "seeds": [1], "selects": True}, {"name": "final", "seeds": [2], "test": True}]
    command = ["python3", "train.py", "--model", "{model}", "--lr", "{lr}"]
    how = {"command": command, "test_command": ["python3", "evaluate.py"], "grid": {"lr": [0.1, 0.2]}}
    ada.submit("prereg", script("wide", stages=stages, **how))
    other = slurm("sbatch", "--parsable", "--partition=closed", "--wrap=true")
    # A user's own settings for these commands must not hide the workers, or reach other jobs.
    monkeypatch.setenv("SQUEUE_PARTITION", "closed")
    ran = cli(*UNDER_SLURM, "--jobs", 2, "--sbatch", "--partition main --time=10", "--json")
    monkeypatch.delenv("SQUEUE_PARTITION")
    assert (ran.json["receipts"], ran.json["remaining"]) == ({"completed": 3}, 0)
    assert "own final model=wide lr=0.2 seed=2: completed, accuracy 0.9, test accuracy 0.89" in ran.stderr
    assert ada.audit().verdict == "clean"
    assert len(jobs("all")) >= 3
    assert jobs() == [other]


@pytest.mark.stress
def test_it_says_why_workers_wait_and_cancels_only_those(cluster, ada, code, tmp_path):
    ada.submit("prereg", script("a", "b"))
    assert "invalid partition" in cli(*UNDER_SLURM, "--sbatch=-p nowhere", expect=4).stderr
    other = slurm("sbatch", "--parsable", "--partition=closed", "--wrap=true")
    running = start(tmp_path, "--jobs=5", "--sbatch=--partition=closed")
    until(lambda: "Slurm: 2 queued (PartitionDown)" in said(tmp_path) or running.poll() is not None)
    assert len(jobs()) == 3
    running.send_signal(signal.SIGINT)
    assert running.wait() == 130
    assert jobs() == [other]


def test_options_for_sbatch(monkeypatch):
    for name in [it for it in os.environ if it.startswith("SBATCH_")]:
        monkeypatch.delenv(name)
    assert parse_options("--comment='a b'", gpus=1)[1:] == ["--comment=a b", "--gres=gpu:1"]
    assert parse_options("--gpus-per-node=2", gpus=1)[1:] == ["--gpus-per-node=2"]
    assert parse_options("", gpus=4)[1:] == ["--nodes=1", "--gres=gpu:4"]
    assert parse_options("--gpus a100:4", gpus=4)[1:] == ["--nodes=1", "--gpus", "a100:4"]
    for text in ("--gpus=2", "--gres=nvme:9,gpu:a100", "--gpus-per-node=a100:3"):
        with pytest.raises(InputError, match="a run takes 4 GPUs"):
            parse_options(text, gpus=4)
    for text in ("--array=1-4", "-J mine", "--output x", "'open"):
        with pytest.raises(InputError, match="--sbatch"):
            parse_options(text, gpus=0)


@pytest.mark.parametrize(
    ("text", "variables", "added"),
    [
        ("--gres=lscratch:10", {}, "--gres=lscratch:10,gpu:1"),
        ("--gres gpu:2 --gres tmpfs:1G,gpumem:8G", {}, "--gres=tmpfs:1G,gpumem:8G,gpu:1"),
        ("--gres=none --tres-per-task=cpu=4", {}, "--gres=gpu:1"),
        ("", {"SBATCH_GRES": "nvme:5"}, "--gres=nvme:5,gpu:1"),
        ("", {"SBATCH_GRES_FLAGS": "enforce-binding"}, "--gres=gpu:1"),
        ("--gres=nvme:5", {"SBATCH_GRES": "gpu"}, "--gres=nvme:5,gpu:1"),
        ("--gres lscratch:10,gpu:a100:2", {}, ""),
        ("--gres=shard:1", {}, ""),
        ("--tres-per-task=cpu=4,gres/gpu=1", {}, ""),
        ("", {"SBATCH_TRES_PER_TASK": "gres/gpu:a100=2"}, ""),
    ],
)
def test_only_a_gpu_is_taken_for_one(monkeypatch, text, variables, added):
    monkeypatch.setattr(os, "environ", variables)
    assert parse_options(text, gpus=1)[1:] == f"{text} {added}".split()


def test_a_job_whose_requeue_is_expedited_waits():
    assert QueuedJob("7", "EXPEDITING", "None", "").is_waiting


@pytest.mark.stress
def test_scancel_and_a_requeue_cost_no_attempt(cluster, ada, code, tmp_path):
    counting(ada, code, "a", "b")
    (tmp_path / "hold").touch()
    running = start(tmp_path, "--jobs=2")
    until(lambda: len(started(tmp_path)) == 2)
    assert "another `seat run` keeps these workers" in cli(*UNDER_SLURM, expect=4).stderr
    cancelled, requeued = jobs()
    slurm("scancel", cancelled)
    slurm("scontrol", "requeue", requeued)
    until(lambda: len(releases(ada)) == 2)
    (tmp_path / "hold").unlink()
    assert running.wait() == 0, said(tmp_path)
    assert f"job {cancelled} was cancelled, and is not replaced" in said(tmp_path)
    assert {it.stem for it in ada.study.own_folder.glob("slurm/*.log")} == {cancelled, requeued}
    assert [cause for cause, _ in releases(ada)] == ["stop", "stop"]
    assert sorted(started(tmp_path)) == ["1", "1", "2", "2", "3", "3"]
    assert ada.audit().verdict == "clean"


@pytest.mark.stress
@pytest.mark.timeout(900)
def test_a_cell_that_needs_four_time_slots(cluster, ada, code):
    counting(ada, code, "a", program=ONE_STEP, steps=4)
    assert cli(*UNDER_SLURM, "--sbatch=--time=1", "--json").json["receipts"] == {"completed": 1}
    assert releases(ada) == [("stop", "stopped by SIGTERM")] * 3
    assert (ada.results("own").rows[0].score, ada.audit().verdict) == (4, "clean")


@pytest.mark.stress
@pytest.mark.timeout(900)
def test_a_cell_that_never_fits_is_not_submitted_for_ever(cluster, ada, code):
    ada.submit("prereg", script("slow"))
    assert "saved no new checkpoint" in cli(*UNDER_SLURM, "--sbatch=--time=1", expect=4).stderr
    assert [cause for cause, _ in releases(ada)] == ["stop"] * 3


@pytest.mark.stress
def test_the_time_limit_itself_with_no_warning(cluster, ada, code):
    counting(ada, code, "a", program=ONE_STEP, steps=2)
    # Slurm takes the last --signal, and this one does nothing.
    ran = cli(*UNDER_SLURM, "--sbatch=--time=1 --signal=B:CONT@30", "--json")
    assert ran.json["receipts"] == {"completed": 1}
    assert [cause for cause, _ in releases(ada)] == ["stop"]
    assert any("DUE TO TIME LIMIT" in it.read_text() for it in ada.study.own_folder.glob("slurm/*.log"))


@pytest.mark.stress
@pytest.mark.parametrize("on_signal", ["die", "report what it has"])
def test_preemption_reaches_a_cells_step_long_before_the_seat(cluster, ada, code, tmp_path, on_signal):
    answer = """
import json, os, pathlib, signal
def report(*_):
    pathlib.Path(os.environ["SEAT_METRICS"]).write_text(json.dumps({"accuracy": -1}))
    os._exit(0)
signal.signal(signal.SIGTERM, report)
"""
    commit(code, {"count.py": ("" if on_signal == "die" else answer) + COUNTER})
    ada.submit("prereg", script("a", command=["srun", "python3", "count.py", "2"], attempts=1))
    (tmp_path / "hold").touch()
    running = start(tmp_path, "--sbatch=--partition=spare --exclusive")
    until(lambda: started(tmp_path))
    (worker,) = jobs()
    slurm("sbatch", "--exclusive", "--output=/dev/null", "--wrap=true")
    until(lambda: releases(ada) or statuses(ada) == ["completed"])
    assert releases(ada)[0] == ("stop", "stopped by Slurm")
    assert worker in jobs("running")
    running.terminate()
    assert running.wait() == 143


@pytest.mark.stress
def test_a_second_command_goes_on_with_the_workers_of_a_killed_one(cluster, ada, code, tmp_path):
    counting(ada, code, "a", "b", "c")
    (tmp_path / "hold").touch()
    first = start(tmp_path, "--jobs=2")
    until(lambda: len(started(tmp_path)) == 2)
    first.kill()
    first.wait()
    left, second = jobs(), start(tmp_path, "--jobs=2")
    until(lambda: "going on with the workers that were left: 2 running" in said(tmp_path))
    (tmp_path / "hold").unlink()
    assert second.wait() == 0
    assert (statuses(ada), releases(ada)) == (["completed"] * 3, [])
    assert sorted(it.stem for it in ada.study.own_folder.glob("slurm/*.log")) == sorted(left)


@pytest.mark.stress
def test_a_worker_that_is_killed_outright_is_replaced_once_its_lease_has_run_out(
    cluster, ada, code, tmp_path
):
    ada.submit("charter", replace(ada.charter(), lease_minutes=0.2))
    counting(ada, code, "a")
    (tmp_path / "hold").touch()
    running = start(tmp_path)
    until(lambda: started(tmp_path))
    slurm("scancel", "--batch", "--signal=USR1", *jobs())
    until(lambda: "it ended as FAILED" in said(tmp_path))
    (tmp_path / "hold").unlink()
    assert running.wait() == 0, said(tmp_path)
    assert (started(tmp_path), ada.audit().verdict) == (["1", "2", "3"], "clean")


@pytest.mark.stress
def test_workers_that_cannot_work_are_not_submitted_for_ever(cluster, ada, code, tmp_path):
    ada.submit("prereg", script("a", "b", "c", "d"))
    (tmp_path / "broken").touch()
    smoked = cli(*UNDER_SLURM, "--smoke", "--json", expect=1).json
    assert (smoked["passed"], smoked["checked"]) == (False, 4)
    assert "stopped after 3 crashes in a row" in cli(*UNDER_SLURM, expect=1).stderr
    assert len(releases(ada)) == 3
    (tmp_path / "broken").unlink()
    assert cli(*UNDER_SLURM, "--jobs=3", "--max-cells=2", "--json").json["receipts"] == {"completed": 2}
    ada.submit("charter", replace(ada.charter(), devices=["no such GPU"]))
    assert cli(*UNDER_SLURM, expect=4).stderr.count("is not authorized") == 3


@pytest.mark.stress
def test_a_controller_that_is_away_is_waited_for(cluster, ada, code, tmp_path):
    counting(ada, code, "a")
    (tmp_path / "hold").touch()
    running = start(tmp_path)
    until(lambda: started(tmp_path))
    cluster.send_signal(signal.SIGSTOP)
    try:
        until(lambda: "waiting for Slurm" in said(tmp_path))
        (tmp_path / "hold").unlink()
        until(lambda: statuses(ada) == ["completed"])
    finally:
        cluster.send_signal(signal.SIGCONT)
    assert (running.wait(), releases(ada)) == (0, [])


@pytest.mark.stress
def test_a_detached_command_is_stopped_with_its_workers(cluster, ada, code, tmp_path):
    counting(ada, code, "a")
    (tmp_path / "hold").touch()
    cli(*UNDER_SLURM, "--detach", "--sbatch", "--comment='a b' --time=10")
    until(lambda: started(tmp_path))
    assert slurm("squeue", "--noheader", "--format=%k %l") == "a b 10:00"
    cli("stop", "own", "--runners")
    assert (jobs(), [cause for cause, _ in releases(ada)]) == ([], ["stop"])


@pytest.mark.stress
def test_the_manuals_array(cluster, ada, study, code, tmp_path, monkeypatch):
    (recipe,) = re.findall(
        r"```sh\n(#!/bin/bash\n#SBATCH.*?)```", (ROOT / "docs/clusters.md").read_text(), re.S
    )
    for old, new in {
        "#SBATCH --gpus=1\n": "",
        "--cpus-per-task=4": "--cpus-per-task=1",
        "1-40%8": "1-6%3",
        "PLAN": "own",
        "/path/to/study": str(study),
        "NAME": "ada",
    }.items():
        assert old in recipe
        recipe = recipe.replace(old, new)
    (tmp_path / "array.sh").write_text(recipe)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    counting(ada, code, *"abcdef")
    (tmp_path / "hold").touch()
    array = slurm("sbatch", "--parsable", f"--output={tmp_path}/%a.log", tmp_path / "array.sh")
    until(lambda: len(started(tmp_path)) == 3)
    slurm("scancel", f"{array}_1")
    slurm("scontrol", "requeue", f"{array}_2")
    until(lambda: len(releases(ada)) == 2)
    (tmp_path / "hold").unlink()
    until(lambda: not jobs())
    assert statuses(Seat(study)) == ["completed"] * 6
    assert sorted(started(tmp_path)) == sorted("123" * 6)
    assert problems(ada, "qualified") == problems(ada, "rejected") == []


@pytest.mark.stress
def test_a_search_whose_runs_appear_as_it_goes(cluster, ada, hunt):
    own = {"space": {"bonus": {"low": 0.1, "high": 0.3}}, "runs": 8, "confirm": 2}
    ada.submit("prereg", search(search=own))
    assert cli("run", "hunt", "--executor=slurm", "--jobs=3", "--json").json["remaining"] == 0
    found = ada.status("hunt").plans[0].search
    assert (found.runs_left, found.confirmed.gain > 0) == (0, True)
    assert problems(ada, "rejected") == problems(ada, "incomplete") == []


@pytest.mark.stress
def test_workers_and_a_second_clone_finish_one_plan_through_a_store(cluster, code, tmp_path):
    """Ada's workers and Bob's clone share stage `tune`. Bob gets her data, and she his weights, from S3."""
    git(tmp_path, "init", "--bare", "remote.git")
    ada, bob = Seat.init(tmp_path / "study", "ada", remote=str(tmp_path / "remote.git")), tmp_path / "bob"
    ada.admit("bob", ["researcher", "auditor"], cli("keygen", "bob", home=bob).stdout)
    cli("clone", tmp_path / "remote.git", tmp_path / "clone", "--as", "bob", home=bob)
    (tmp_path / "corpus.txt").write_text("words")
    ada.data.add("corpus", tmp_path / "corpus.txt", raw=True)
    stages = [
        {"name": "tune", "seeds": [1], "selects": True},
        {"name": "final", "seeds": [2, 3], "test": True},
    ]
    command = ["python3", "train.py", "--model", "{model}", "--lr", "{lr}", "--seed", "{seed}"]
    how = {"command": command, "test_command": ["python3", "evaluate.py"], "grid": {"lr": [0.1, 0.2]}}
    with s3_server():
        ada.submit("charter", replace(ada.charter(), store="s3://lab/study"))
        ada.submit("prereg", script("narrow", "wide", stages=stages, data=["corpus"], **how))
        cli("store", "send")
        (tmp_path / "hold").touch()
        workers = start(tmp_path, "--jobs=2")
        clone = subprocess.Popen([*SEAT, "run", "own"], env=os.environ | {"SEAT_HOME": str(bob)})
        until(lambda: len(started(tmp_path)) == 3)
        (tmp_path / "hold").unlink()
        assert (workers.wait(), clone.wait()) == (0, 0), said(tmp_path)

        rows = ada.results("own").rows
        assert ([it.status for it in rows], len(started(tmp_path))) == (["completed"] * 8, 8)
        theirs = {it.receipt.seat: it for it in rows}
        cli("clean")
        for home, other in ((ada.home.folder, "bob"), (bob, "ada")):
            got = cli("get", theirs[other].receipt.id, tmp_path / f"from {other}", home=home)
            assert "fetching the weights" in got.stderr
            weights = float((tmp_path / f"from {other}/output/weights").read_text())
            assert weights == theirs[other].receipt.payload.metrics["accuracy"]
            cli("store", "fetch", home=home)
        cli("replay", theirs["ada"].receipt.id, "--yes", home=bob)
    for home in (ada.home.folder, bob):
        cli("verify", home=home)
        assert cli("audit", "--json", home=home).json["verdict"] == "clean"


@pytest.mark.slow
def test_a_worker_races_a_candidate(cluster, ada, hunt):
    ada.submit("prereg", search())
    edit(hunt, 0.7)
    said = cli("propose", "hunt", "--idea", "A step", "--run", "--executor", "slurm", "--json")
    assert (said.json["outcome"], problems(ada)) == ("promoted", ["allowed-access", "missing-runs"])
