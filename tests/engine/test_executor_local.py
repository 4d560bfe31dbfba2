import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from cells import STAND_INS, device_request, ending, gone, job, run, until

from seatledger.engine.events import Advanced, Crashed, Finished, Interrupted
from seatledger.engine.executors.local.executor import LocalExecutor
from seatledger.engine.executors.local.messages import Timeouts
from seatledger.engine.host.devices import cpu, usable_cores


def opened(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STAND_INS))
    return LocalExecutor(
        device_request(device="cpu", jobs=2), "trainer", Timeouts(grace=0.5, hung=0.6, signal=0.1)
    )


@pytest.fixture(scope="module")
def executor():
    with pytest.MonkeyPatch.context() as monkeypatch:
        made = opened(monkeypatch)
    with made:
        yield made


def begin(executor, folder, act):
    """Start a cell that waits, and give its slot and process id."""
    slot = executor.acquire()
    executor.start(slot, job(folder, values={"act": act}))
    [(_, event)] = executor.poll(60)
    return slot, event.done


def test_jobs_share_out_the_cores(executor):
    slots = [executor.acquire(), executor.acquire()]
    assert [slot.threads for slot in slots] == [max(1, usable_cores() // 2)] * 2
    assert (executor.capacity, executor.acquire()) == (2, None)
    assert "busy" in executor.waiting_reason()
    for slot in slots:
        executor.release(slot)


def test_a_cell_forks_from_the_warm_server_and_reports(executor, tmp_path):
    slot = executor.acquire()
    executor.start(slot, job(tmp_path))
    events = []
    while not events or isinstance(events[-1], Advanced):
        events += [event for _, event in executor.poll(60)]
    executor.release(slot)
    assert events[-2] == Advanced(10, 10)
    result = events[-1].result
    assert math.isnan(result.metrics["loss"])
    assert result.metrics["sleeps"] == (os.environ.get("OMP_WAIT_POLICY", "PASSIVE") == "PASSIVE")
    assert len({result.metrics["pid"], result.metrics["warmed_in"], os.getpid()}) == 3
    assert result.metrics["session"] != os.getsid(0)
    assert result.evidence.device == cpu()
    assert "\ntorch==" in Path(result.files["environment"]).read_text()


@pytest.mark.parametrize(
    ("act", "cause", "detail"),
    [
        ("raise", "raised ValueError", "second line"),
        ("segfault", "killed by SIGSEGV", "trainer.py"),
        ("killed", "killed by SIGKILL", ""),
        ("exit", "exit status 7", ""),
    ],
)
def test_a_crash_names_its_cause(executor, tmp_path, act, cause, detail):
    crash = run(executor, job(tmp_path, values={"act": act}))
    assert (type(crash), crash.cause, crash.kind) == (Crashed, cause, None)
    assert detail in crash.local_detail
    assert detail in (tmp_path / "output.log").read_text()


@pytest.mark.parametrize(("act", "saves"), [("checkpoint", True), ("stubborn", False)])
def test_stop_asks_first_and_then_kills(executor, tmp_path, act, saves):
    slot, pid = begin(executor, tmp_path, act)
    executor.stop(slot)
    assert gone(pid)
    assert (tmp_path / "checkpoint").exists() == saves
    assert executor.poll(0.05) == []
    executor.release(slot)


def test_a_hung_cell_is_killed_and_a_slow_one_is_not(executor, tmp_path):
    crash = run(executor, job(tmp_path, values={"act": "hang"}, time_limit=0.1))
    assert crash.cause.startswith("hung")
    assert "trainer.py" in crash.local_detail
    assert isinstance(run(executor, job(tmp_path, values={"pause": 0.1}, time_limit=0.1)), Finished)


def test_poll_waits_out_its_timeout_when_nothing_runs(executor):
    began = time.monotonic()
    assert executor.poll(0.1) == []
    assert time.monotonic() - began >= 0.1


def test_losing_the_supervisor_and_the_server_is_an_interruption(monkeypatch, tmp_path):
    with opened(monkeypatch) as executor:
        slot, pid = begin(executor, tmp_path, "stubborn")
        supervisor, server = psutil.Process(pid).parents()[:2]
        server.kill()
        supervisor.kill()
        lost = ending(executor)
        assert (type(lost), lost.needs_repair) == (Interrupted, False)
        until(lambda: gone(pid) and gone(server.pid))
        executor.start(slot, job(tmp_path))
        assert isinstance(ending(executor), Finished)
        _, pid = begin(executor, tmp_path, "checkpoint")
    assert gone(pid)
    assert (tmp_path / "checkpoint").exists()


SEAT = """
import sys
sys.path[0] = sys.argv[1]
from cells import *
from seatledger.engine.executors.local.executor import LocalExecutor, Timeouts
executor = LocalExecutor(device_request(device="cpu"), "trainer", Timeouts())
executor.start(executor.acquire(), job("run", values={"act": "stubborn"}))
pid = executor.poll(60)[0][1].done
try:
    print(pid, "torch" in sys.modules, flush=True)
    time.sleep(60)
except KeyboardInterrupt:
    print(executor.poll(0.3), flush=True)
    time.sleep(60)
"""


def test_ctrl_c_reaches_only_the_seat_and_cells_die_with_it(tmp_path):
    (tmp_path / "adapters").mkdir()
    for name in ("engine.py", "adapters/__init__.py", "psutil.py", "trainer.py"):
        (tmp_path / name).write_text("raise SystemExit('the working folder was imported')")
    with subprocess.Popen(
        [sys.executable, "-c", SEAT, STAND_INS.parent],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(STAND_INS)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as seat:
        try:
            pid, has_torch = seat.stdout.readline().split()
            family = [process.pid for process in psutil.Process(seat.pid).children(recursive=True)]
            os.killpg(seat.pid, signal.SIGINT)
            assert seat.stdout.readline() == "[]\n"
        finally:
            seat.kill()
    assert int(pid) in family
    assert has_torch == "False"
    until(lambda: all(map(gone, family)), 10)
