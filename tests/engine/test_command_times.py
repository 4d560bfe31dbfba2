"""A command's processor time and its wait for a core, as its supervisor sees them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cells import ISOLATIONS, device_request, isolate, run, script_job
from msgspec.structs import replace

from seatledger.charter.entries.payloads import Evidence, Receipt, Run
from seatledger.charter.results.contention import least_seconds
from seatledger.engine.command.spent import Spent
from seatledger.engine.executors.local.executor import LocalExecutor
from seatledger.engine.executors.local.messages import Timeouts
from seatledger.engine.host import waits

pytestmark = pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="no waits are counted here")

# A child computes until it has used so much processor time, however long that takes, and then sleeps.
COMPUTES = """
if os.fork() == 0:
    while time.process_time() < 0.2:
        pass
    (output / "computed").touch()
    time.sleep(float(sys.argv[1]))
    os._exit(0)
while not (output / "computed").exists():
    time.sleep(0.01)
if sys.argv[1] == "0":
    os.wait()
report(accuracy=1)
"""
THREADED = """
import sys, threading
threading.Thread(target=lambda: (print(threading.get_native_id(), flush=True), sys.stdin.read())).start()
"""


@pytest.fixture(scope="module", params=ISOLATIONS)
def executor(request):
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, request.param)
        made = LocalExecutor(device_request(device="cpu"), "", Timeouts(grace=0.5, signal=0.1))
    with made:
        yield made


@pytest.mark.parametrize("sleeps", [0, 600], ids=["collected", "left running"])
def test_a_childs_processor_time_counts(executor, tmp_path, sleeps):
    costs = run(executor, script_job(tmp_path, COMPUTES, sleeps)).result.costs
    # The kernel gives a running process's user and system time in whole hundredths of a second.
    assert costs["cpu_seconds"] >= 0.18
    assert 0 <= costs["waited_seconds"] <= costs["wall_seconds"]


def test_a_scripts_own_number_is_its_cost_unless_it_is_a_candidate(executor, tmp_path):
    job = script_job(tmp_path, "report(accuracy=1, cpu_seconds=1234)")
    costs = run(executor, job).result.costs
    assert (costs["cpu_seconds"], "waited_seconds" in costs) == (1234, True)
    candidate = replace(job, contained=True, folder=str(tmp_path / "candidate"))
    assert run(executor, candidate).result.costs["cpu_seconds"] < 1234


@pytest.mark.parametrize("saved_with", [100.0, 99.5])
def test_earlier_attempts_count_if_all_their_times_are_known(executor, tmp_path, saved_with):
    (tmp_path / "run/output").mkdir(parents=True)
    (tmp_path / "run/output/checkpoint").touch()
    Spent(saved_with, 60.0, 30.0).save(tmp_path / "run")
    (tmp_path / "run/seconds").write_text("100.0")
    costs = run(executor, script_job(tmp_path, "report(accuracy=1)")).result.costs
    assert costs["wall_seconds"] > 100
    if saved_with == 100:
        assert (costs["cpu_seconds"] > 60, costs["waited_seconds"] >= 30) == (True, True)
    else:
        assert not {"cpu_seconds", "waited_seconds"} & costs.keys()


def test_waits_add_up_over_processes_that_take_turns_and_not_over_those_side_by_side(monkeypatch):
    samples = [{2: 1.0, 3: 1.0}, {2: 3.0, 3: 2.0}, {4: 4.0}]
    busy = iter([0.0, 1000.0])
    monkeypatch.setattr(waits, "_busy_seconds", lambda: next(busy))
    monkeypatch.setattr(waits, "thread_wait", lambda *_: 0.0)
    monkeypatch.setattr(waits, "_waits_below", lambda _: samples.pop(0))
    monkeypatch.setattr(waits, "TICK_SECONDS", 0.0)
    monkeypatch.setattr(waits, "_SAMPLING_SHARE", float("inf"))
    tree = waits.TreeWaits()
    for _ in range(3):
        tree.sample(1, [])
    assert tree.lost_seconds(wall=20, cpu=1) == 1 + 2 + 4


def test_the_threads_of_a_real_child_are_found():
    with subprocess.Popen(
        [sys.executable, "-S", "-c", THREADED], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        thread = int(child.stdout.readline())
        assert {child.pid, thread} <= waits._waits_below([os.getpid(), child.pid]).keys()


@pytest.mark.parametrize(
    ("waited", "other_work", "cpu", "cores", "lost"),
    [(5, 5, 5, 1, 5), (7.5, 0, 15, 2, 0), (5, 20, 620, 64, 0.3125), (0, 20, 1, 2, 0), (1, -0.01, 5, 2, 0)],
    ids=["a shared core", "its own threads", "nearly every core", "asleep", "coarse counts"],
)
def test_only_other_work_makes_a_wait(waited, other_work, cpu, cores, lost):
    assert waits.caused_by_others(waited, other_work, 10, cpu, cores) == lost


@pytest.mark.parametrize(
    ("cpu", "waited", "threads", "least"), [(6, 4, 16, 6), (24, 4, 1, 6), (0.5, 0.2, 1, None)]
)
def test_a_commands_wait_is_taken_off_once_whatever_its_threads(cpu, waited, threads, least):
    receipt = Receipt(
        run=Run(plan="p", revision=1, stage="s", cell=(0,), point=0, seed=1),
        status="completed",
        costs={"wall_seconds": 10, "cpu_seconds": cpu, "waited_seconds": waited},
        evidence=Evidence(isolation="sandbox", threads=threads),
    )
    assert least_seconds(receipt) == least
