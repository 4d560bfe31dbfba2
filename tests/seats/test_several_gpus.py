"""A run takes several GPUs, which here stand behind a stand-in for NVML."""

import os
import sys

import pytest
from cells import PREAMBLE, FakeGpus, commit

from scripts import script
from seatledger.charter.admission.gates import hours_used
from seatledger.charter.state.state import seconds_between
from seatledger.ledger.errors import Unavailable
from support import cli, problems

# It computes on each GPU that it is given, and fails if another run is there.
TRAIN = f"""{PREAMBLE}
import socket
socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))
uuids = list(filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")))
marks = [Path(os.environ["GPUS"], uuid, str(os.getpid())) for uuid in uuids]
for mark in marks:
    mark.parent.mkdir(exist_ok=True)
    assert not any(mark.parent.iterdir())
    mark.touch()
time.sleep(1.2 if uuids[1:] else 0)
for mark in marks:
    mark.unlink()
report(accuracy=int(sys.argv[1]), seen=len(uuids))
"""
PLAN = script(
    "small",
    "large",
    "medium",
    command=["python3", "train.py", "{gpus}"],
    env={"MASTER_PORT": "{port}"},
    overrides=[{"when": {"model": "large"}, "gpus": 3}, {"when": {"model": "medium"}, "gpus": 2}],
)


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # noqa: PTH120
    monkeypatch.chdir(commit(tmp_path / "code", {"train.py": TRAIN}))
    cards = [{"uuid": "GPU-a"}, {"uuid": "GPU-x", "model": "Other"}, {"uuid": "GPU-b"}, {"uuid": "GPU-c"}]
    monkeypatch.setenv("GPUS", str(FakeGpus(monkeypatch, tmp_path, cards).folder))


def test_each_run_takes_its_own_number_of_gpus(gpus, ada, eve, monkeypatch):
    ada.submit("prereg", PLAN)
    with pytest.raises(Unavailable, match="takes 3 whole GPUs of one model"):
        ada.run("own", device="cuda:0")
    ada.run("own", device="cuda:0", only={"model": "small"})
    ahead = ada.forecast("own")
    assert ahead.device_seconds == pytest.approx(2.5 * ahead.seconds)
    assert "GPU hours" in cli("run", "own", "--dry-run", "--as=ada").stdout
    ada.run("own")

    rows = ada.results("own").rows
    assert [(row.score, row.receipt.payload.metrics["seen"]) for row in rows] == [(1, 1), (3, 3), (2, 2)]
    large, attempts = rows[1].receipt.payload, [row.record.attempts[0] for row in rows]
    assert [device.uuid for device in attempts[1].devices] == ["GPU-a", "GPU-b", "GPU-c"]
    assert (large.evidence.device, *large.evidence.further_devices) == attempts[1].devices
    assert large.costs["peak_allocated_bytes"] == 3 * 2**30
    times = {entry.body.index: entry.body.time for entry in ada.log()}
    held = sum(len(it.devices) * seconds_between(times[it.claim], times[it.ended]) for it in attempts)
    assert ada.study.read(lambda state: hours_used(state, "ada")) * 3600 == pytest.approx(held)
    assert eve.replay(rows[2].receipt.index, confirm=lambda said: "train.py 2" in said).agrees
    assert eve.audit().verdict == "clean"


@pytest.mark.slow
def test_the_cpu_stands_in_and_a_plans_own_name_wins(gpus, ada):
    ada.submit("prereg", PLAN)
    ada.run("own", device="cpu", only={"model": "large"})
    assert [row.score for row in ada.results("own").rows] == [None, 3, None]
    assert "cpu-for-gpus" in problems(ada, "noted")
    claimed = ada.claim("own", only={"model": "medium"})
    assert (claimed.command[-1], len(claimed.further_devices)) == ("2", 1)
    ada.submit("prereg", PLAN | {"name": "named", "settings": {"gpus": 7}})
    ada.run("named", only={"model": "small"})
    assert ada.results("named").rows[0].score == 7
