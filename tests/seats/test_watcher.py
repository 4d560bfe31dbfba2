import errno
import json
import os
import subprocess
import time

import pytest

from seatledger.charter.entries.payloads import Device, Renew
from seatledger.engine.host import devices
from seatledger.seats import Seat
from support import SEAT, Lab, cli, git, problems, shift_clock


def filed(seat):
    return [entry.as_dict()["payload"]["check"] for entry in seat.log(kind="finding")]


def test_a_round_files_each_problem_once_and_mirrors(ada, bob, eve, study, tmp_path):
    lab = Lab(bob)
    dirty, lapsed, *_ = lab.runs()
    lab.play(dirty, evidence={"dirty": ["notes.txt"]})
    shift_clock(bob, minutes=-20)
    lab.claim(lapsed)
    told = tmp_path / "told"
    hook = f"sh -c '(cat; echo) >> $0' '{told}'"
    first = cli("watch", "--once", "--as", "eve", "--on-finding", hook, "--json", expect=1).json
    assert (first["verdict"], len(first["filed"]), filed(eve)) == (
        "rejected",
        2,
        ["dirty-source", "expired-claim"],
    )

    # Neither this watcher nor another files them again.
    assert cli("watch", "--once", "--as", "eve", "--on-finding", hook, "--json", expect=1).json["filed"] == []
    assert ada.watcher().round().filed == []
    assert [json.loads(line)["index"] for line in told.read_text().splitlines()] == first["filed"]
    (day,) = git(study, "ls-files", "documents/rounds").split()
    assert "notes.txt" in (study / day).read_text()
    assert git(study, "status", "--porcelain") == ""
    assert ada.report(check=True).differing == []


def test_a_stalled_cell_and_a_stranger_on_its_gpu(bob, eve, monkeypatch):
    gpu = Device(kind="cuda", model="H100", host="here", uuid="GPU-1")
    monkeypatch.setattr(devices, "visible_gpus", lambda: [gpu])
    monkeypatch.setattr(devices, "foreign_processes", lambda _: [devices.GpuProcess(77, 1)])
    lab = Lab(bob, timeout=60)
    shift_clock(bob, hours=-1)
    lab.claim(lab.runs()[0], device=gpu)
    shift_clock(bob, hours=0)
    bob.submit("renew", Renew(run=lab.runs()[0], attempt=1))
    for _ in range(2):
        eve.watcher().round()
    assert filed(eve) == ["stalled-cell", "foreign-process GPU-1 77"]


def test_a_missed_round_is_only_noted(eve):
    shift_clock(eve, minutes=-65)
    eve.watcher().round()
    assert [(it.level, it.message) for it in eve.audit().problems] == [
        ("noted", "the watcher missed 1 round")
    ]
    assert [task.action for task in eve.inbox().tasks] == ["watch"]


def test_with_no_key_it_checks_and_writes_nothing(ada, study, tmp_path):
    outside = ("watch", "--once", "--study", study, "--json")
    assert cli(*outside, home=tmp_path / "outsider").json["signed"] is None
    with (study / "ledger/000000.jsonl").open("a") as file:
        file.write("junk\n")
    assert "entry #1" in cli(*outside, home=tmp_path / "outsider", expect=1).json["integrity"]


@pytest.mark.parametrize(
    ("wall", "steady", "left"), [(600, 600, 1200), (7200, 5, 0), (-86400, 1800, 0), (-86400, 600, 1200)]
)
def test_the_cadence_outlives_a_suspend_and_a_clock_that_jumps(
    ada, study, tmp_path, monkeypatch, wall, steady, left
):
    watcher = Seat(study, home=tmp_path / "outsider").watcher()
    assert watcher.seconds_to_next() == 0
    with monkeypatch.context() as clocks:
        clocks.setattr(time, "time", lambda: 1e9)
        clocks.setattr(time, "monotonic", lambda: 1e6)
        watcher.round()
        clocks.setattr(time, "time", lambda: 1e9 + wall)
        clocks.setattr(time, "monotonic", lambda: 1e6 + steady)
        assert watcher.seconds_to_next() == left


def test_headless_outlives_the_remote_and_ends_with_the_study(study, tmp_path):
    bare = tmp_path / "remote"
    git(tmp_path, "init", "--bare", bare)
    ada = Seat.init(study, "ada", remote=str(bare))
    ada.submit("charter", {"cadence_minutes": 0.005})
    bare.rename(tmp_path / "away")
    cli("watch", "--once", expect=4)
    with subprocess.Popen([*SEAT, "watch", "--headless", "--json"], stdout=subprocess.PIPE) as watcher:
        rounds = map(json.loads, watcher.stdout)
        assert "git fetch failed" in next(rounds)["fault"]
        (tmp_path / "away").rename(bare)
        assert any(outcome["signed"] and not outcome["fault"] for outcome in rounds)
        ada.close()
        assert list(rounds)[-1]["closed"]
    assert watcher.returncode == 0
    assert problems(ada, "qualified") == []


def test_a_failing_disk_is_not_taken_for_a_read_only_study(ada, monkeypatch):
    def fail(**_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr("os.access", lambda path, mode, **_: mode != os.W_OK)
    assert ada.watcher().round().signed == 1
    monkeypatch.setattr("tempfile.TemporaryFile", fail)
    outcome = ada.watcher().round()
    assert (outcome.signed, outcome.exit_code) == (None, 4)
