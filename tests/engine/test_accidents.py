"""What is a crash, what is an interruption, and what counts as time, with real processes and signals."""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import training_jobs
from cells import STAND_INS, device_request, ending, gone, job, run, script_job, until
from msgspec.structs import replace

from seatledger.charter.plans.plan import Origin, Pins
from seatledger.engine.builtin import pins
from seatledger.engine.data import fingerprint, prepared
from seatledger.engine.events import Crashed, Finished, Interrupted
from seatledger.engine.executors.local.executor import LocalExecutor
from seatledger.engine.executors.local.launcher import TRAINER
from seatledger.engine.executors.local.messages import Timeouts
from seatledger.engine.job import CommandJob, checkpoint_files

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")


@pytest.fixture(scope="module")
def cgroups(tmp_path_factory):
    """Writes the files that the kernel keeps for this process's control group, in both of their versions."""
    root = tmp_path_factory.mktemp("cgroups")

    def files(*names):
        listed = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        found = [root / kind / group.lstrip("/") / name for _, kind, group in listed for name in names]
        for file in found:
            file.parent.mkdir(parents=True, exist_ok=True)
        return found

    files.root = root
    return files


@pytest.fixture(scope="module")
def executor(cgroups):
    """For commands, and for the stand-in of the engine."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PYTHONPATH", str(STAND_INS))
        monkeypatch.setenv("FAKE_CGROUPS", str(cgroups.root))
        made = LocalExecutor(device_request(device="cpu"), "trainer", Timeouts(grace=5, hung=1.0, signal=0.5))
    with made:
        yield made


@pytest.fixture(scope="module")
def engine():
    with LocalExecutor(device_request(device="cpu"), TRAINER, Timeouts(signal=0.5)) as made:
        yield made


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return {"colour": training_jobs.blobs(tmp_path_factory.mktemp("store"))}


@contextmanager
def running(executor, work):
    """Gives the cell's process once it is under way: a script has left its id, or the engine has stepped."""
    slot = executor.acquire()
    try:
        executor.start(slot, work)
        if isinstance(work, CommandJob):
            [mark] = until(lambda: list(Path(work.folder).glob("output/pid-*")))
            yield psutil.Process(int(mark.name.removeprefix("pid-")))
        else:
            until(lambda: any(event.done for _, event in executor.poll(1)), 120)
            [cell] = [
                each
                for server in psutil.Process().children()
                for supervisor in server.children()
                for each in supervisor.children()
                if f"{LocalExecutor.__module__.rpartition('.')[0]}.server" in server.cmdline()
            ]
            yield cell
    finally:
        executor.release(slot)


def waiting(tmp_path, before="", after="time.sleep(120)", **changes):
    script = f"{before}\n(output / f'pid-{{os.getpid()}}').touch()\n{after}"
    return script_job(tmp_path, script, **changes)


def send(processes, number):
    for process in processes:
        process.send_signal(number)


def assert_needs_repair(ended, words):
    assert (type(ended), ended.needs_repair) == (Interrupted, True)
    assert words in ended.cause
    assert "/" not in ended.cause


ANSWERS = {
    "dies": "",
    "exits 0": "for each in (1, 2, 15): signal.signal(each, lambda *_: (report(accuracy=0.1), sys.exit(0)))",
}


@pytest.mark.parametrize(
    ("name", "answer"), [("SIGTERM", "dies"), ("SIGINT", "dies"), ("SIGHUP", "dies"), ("SIGTERM", "exits 0")]
)
def test_a_signal_that_reaches_the_cell_before_its_supervisor_is_an_interruption(
    executor, tmp_path, name, answer
):
    # A clean exit is waited on for a twentieth of the time that the script ran.
    before = f"{ANSWERS[answer]}\ntime.sleep({0.5 if answer == 'dies' else 6})"
    with running(executor, waiting(tmp_path, before)) as cell:
        supervisor = cell.parent()
        cell.send_signal(signal.Signals[name])
        until(lambda: gone(cell.pid))
        time.sleep(0.1)
        supervisor.send_signal(signal.Signals[name])
        assert ending(executor) == Interrupted(f"stopped by {name}")


def test_a_program_may_finish_its_checkpoint_though_its_shell_has_died_of_the_stop(executor, tmp_path):
    save = "signal.signal(15, lambda *_: (time.sleep(0.3), (output / 'saved').touch(), os._exit(0)))"
    work = waiting(tmp_path, save, command=["sh", "-c", f"{sys.executable} -S train.py; true"])
    with running(executor, work) as program:
        shell, supervisor = program.parents()[:2]
        shell.terminate()
        until(lambda: gone(shell.pid))
        supervisor.terminate()
        assert ending(executor) == Interrupted("stopped by SIGTERM")
    assert (tmp_path / "run/output/saved").exists()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_to_the_cell_alone_is_a_crash_of_no_kind(executor, tmp_path, name):
    with running(executor, waiting(tmp_path)) as cell:
        cell.send_signal(signal.Signals[name])
        assert ending(executor) == Crashed(f"killed by {name}")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
@pytest.mark.slow
def test_an_engine_cell_leaves_a_checkpoint_when_the_whole_job_is_signalled(engine, data, tmp_path, name):
    with running(engine, training_jobs.job(tmp_path, data, {"steps": 10**6})) as cell:
        assert checkpoint_files(tmp_path) == []
        supervisor = cell.parent()
        cell.send_signal(signal.Signals[name])
        until(lambda: gone(cell.pid))
        supervisor.send_signal(signal.Signals[name])
        assert ending(engine) == Interrupted(f"stopped by {name}")
    assert checkpoint_files(tmp_path) == [tmp_path / "checkpoint.safetensors"]


def test_a_paused_cell_that_is_stopped_still_leaves_a_checkpoint(engine, data, tmp_path):
    with running(engine, training_jobs.job(tmp_path, data, {"steps": 10**6})) as cell:
        send([cell, cell.parent()], signal.SIGSTOP)
    assert checkpoint_files(tmp_path) == [tmp_path / "checkpoint.safetensors"]


def test_a_fork_server_that_is_lost_is_replaced_and_one_that_fails_needs_repair(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "slow.py").write_text("import time; time.sleep(120)")
    before = set(psutil.Process().children())
    with LocalExecutor(device_request(device="cpu"), "slow", Timeouts()) as executor:
        [server] = set(psutil.Process().children()) - before
        slot = executor.acquire()
        executor.start(slot, job(tmp_path / "run"))
        server.terminate()
        lost = ending(executor)
        assert (type(lost), lost.needs_repair) == (Interrupted, False)
        (tmp_path / "slow.py").write_text("import no_such_package")
        executor.start(slot, job(tmp_path / "run"))
        assert_needs_repair(ending(executor), "engine cannot be loaded")
    (tmp_path / "psutil.py").write_text("raise ImportError('half installed')")
    with LocalExecutor(device_request(device="cpu"), "", Timeouts()) as executor:
        assert_needs_repair(run(executor, job(tmp_path / "run")), "starts cells failed")


ACCIDENTS = {
    "'corpus' is missing": lambda folder: (folder / "corpus").rename(folder / "moved"),
    "'corpus' is not what the plan pins": lambda folder: (folder / "corpus").write_text("not to be"),
    "source is missing": lambda folder: (folder / "code").rename(folder / "moved"),
    "cannot be written": lambda folder: ((folder / "run").rename(folder / "moved"), (folder / "run").touch()),
}


@pytest.mark.parametrize("words", ACCIDENTS)
def test_a_command_whose_inputs_go_while_it_runs_or_before_needs_repair(executor, tmp_path, words):
    (corpus := tmp_path / "corpus").write_text("to be")
    work = waiting(
        tmp_path, after=f"while not Path({str(tmp_path / 'go')!r}).exists(): time.sleep(0.01)\n1/0"
    )
    pinned = replace(work.pins, data={"corpus": fingerprint(corpus)})
    work = replace(work, data={"corpus": str(corpus)}, pins=pinned)
    with running(executor, work):
        ACCIDENTS[words](tmp_path)
        (tmp_path / "go").touch()
        assert_needs_repair(ending(executor), words)
    assert_needs_repair(run(executor, work), words)


@on_linux
def test_a_full_disk_needs_repair(executor, tmp_path):
    work = script_job(tmp_path, "(output / 'model').touch(); report(accuracy=1)")
    (tmp_path / "run").mkdir()
    (tmp_path / "run/.weights.tar.partial").symlink_to("/dev/full")
    assert_needs_repair(run(executor, work), "No space left on device")


def test_an_engine_cell_without_its_pinned_inputs_needs_repair(engine, data, tmp_path):
    pinned = Pins(source=pins.source(), data={"colour": prepared(data["colour"]).pin})
    work = training_jobs.job(tmp_path / "run", data, pins=pinned)
    other_code = replace(pinned, source=replace(pinned.source, digest="a" * 64))
    origin = Origin(when={}, receipt="a" * 64, weights="b" * 64, network="microcnn2")
    (tmp_path / "blocked/checkpoint.partial").mkdir(parents=True)
    for words, change in {
        "code is not what the plan pins": {"pins": other_code},
        "'colour' is missing": {"data": {"colour": str(tmp_path / "moved")}},
        "'colour' is not what": {"data": {"colour": str(training_jobs.blobs(tmp_path, seed=1))}},
        "weights are missing": {"origin": origin, "origin_file": str(tmp_path / "moved")},
        "weights are not what": {"origin": origin, "origin_file": __file__},
        "no weights to test": {"phase": "test"},
        "cannot be written": {"folder": str(tmp_path / "blocked")},
    }.items():
        assert_needs_repair(run(engine, replace(work, **change)), words)
    replayed = run(engine, replace(work, pins=other_code, any_source=True))
    assert replayed.result.evidence.source == pinned.source.digest


def test_an_engine_cell_that_dies_after_its_data_has_gone_needs_repair(engine, data, tmp_path):
    copy = shutil.copytree(data["colour"], tmp_path / "data")
    with running(engine, training_jobs.job(tmp_path / "run", {"colour": copy}, {"steps": 10**6})) as cell:
        shutil.rmtree(copy)
        cell.kill()
        assert_needs_repair(ending(engine), "'colour' is missing")


TORCH = "print('[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB')"


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("sys.exit(3)", 3),
        ("bytearray(2**62)", "out-of-memory"),
        (f"{TORCH}; print('[W] Warning: process group was not destroyed'); sys.exit(3)", "out-of-memory"),
        (f"{TORCH}; print('trying a smaller batch'); sys.exit(3)", 3),
        ("try: bytearray(2**62)\nexcept MemoryError: raise ValueError('MemoryError: hunter2')", 1),
        ("sys.exit(137)", 137),
        ("report(hunter2=1)", None),
    ],
    ids=range(7),
)
def test_the_kind_of_a_commands_crash(executor, tmp_path, script, kind):
    crash = run(executor, script_job(tmp_path, script))
    assert (type(crash), crash.kind) == (Crashed, kind)
    assert "hunter2" not in crash.cause
    assert ("hunter2" in crash.local_detail) == ("hunter2" in script)


@pytest.mark.parametrize("act", ["memory", "gpu memory"])
def test_an_engine_cell_that_raises_for_lack_of_memory(executor, tmp_path, act):
    assert run(executor, job(tmp_path, values={"act": act})).kind == "out-of-memory"


@on_linux
@pytest.mark.parametrize(
    ("is_command", "name", "kind"),
    [(True, "SIGKILL", "out-of-memory"), (False, "SIGKILL", "out-of-memory"), (True, "SIGTERM", None)],
)
def test_a_kill_that_the_kernel_has_counted(executor, cgroups, tmp_path, is_command, name, kind):
    def count(kills):
        for file in cgroups("memory.events", "memory.oom_control"):
            file.write_text(f"oom_kill_disable 0\noom 9\noom_kill {kills}\n")

    count(4)
    with running(
        executor, waiting(tmp_path) if is_command else job(tmp_path, values={"act": "hang"})
    ) as cell:
        count(5)
        cell.send_signal(signal.Signals[name])
        assert ending(executor).kind == kind


PAUSE = 2.5
TEN_NAPS = "for _ in range(10): time.sleep(0.05)\nreport(accuracy=1)"


@pytest.mark.parametrize(("who", "name"), [("cell", "SIGTSTP"), ("job", "SIGSTOP"), ("program", "SIGSTOP")])
def test_a_pause_is_not_charged_to_a_command(executor, tmp_path, who, name):
    work = waiting(tmp_path, "time.sleep(0.2)", TEN_NAPS, time_limit=PAUSE - 0.2)
    if who == "program":
        work = replace(work, command=["sh", "-c", f"{sys.executable} -S train.py; true"])
    with running(executor, work) as cell:
        paused = [cell.parent(), cell] if who == "job" else [cell]
        send(paused, signal.Signals[name])
        time.sleep(PAUSE)
        send(reversed(paused), signal.SIGCONT)
        result = ending(executor).result
    assert result.status == "completed"
    assert 0.4 < result.costs["wall_seconds"] < PAUSE - 0.2


@on_linux
def test_time_is_not_charged_to_a_command_that_the_kernel_calls_frozen(executor, cgroups, tmp_path):
    files = cgroups("cgroup.events")
    for file in files:
        file.write_text("populated 1\nfrozen 1\n")
    try:
        result = run(
            executor, script_job(tmp_path, "time.sleep(1.5); report(accuracy=1)", time_limit=1)
        ).result
    finally:
        for file in files:
            file.unlink()
    assert result.status == "completed"


def test_a_command_that_computes_while_its_supervisor_is_stopped_is_charged(executor, tmp_path):
    work = waiting(tmp_path, "time.sleep(0.2)", "while time.process_time() < 1.5: pass\nreport(accuracy=1)")
    with running(executor, work) as cell:
        supervisor = cell.parent()
        supervisor.suspend()
        until(lambda: gone(cell.pid))
        supervisor.resume()
        assert ending(executor).result.costs["wall_seconds"] > 1.3


@pytest.mark.parametrize("who", ["cell", "job"])
def test_a_pause_is_not_charged_to_an_engine_cell(engine, data, tmp_path, who):
    with running(engine, training_jobs.job(tmp_path, data, {"steps": 10**6}, time_limit=1.0)) as cell:
        paused = [cell.parent(), cell] if who == "job" else [cell]
        send(paused, signal.SIGSTOP)
        time.sleep(PAUSE)
        send(paused, signal.SIGCONT)
        result = ending(engine).result
    assert result.status == "timeout"
    assert 1.0 < result.costs["wall_seconds"] < 1.5
    assert result.costs["eval_seconds"] + result.costs["warmup_seconds"] < PAUSE


@pytest.mark.parametrize("who", ["cell", "job"])
def test_a_paused_cell_has_not_hung(executor, tmp_path, who):
    with running(executor, job(tmp_path, values={"pause": 0.1}, time_limit=0.1)) as cell:
        paused = [cell.parent(), cell] if who == "job" else [cell]
        send(paused, signal.SIGSTOP)
        time.sleep(PAUSE)
        send(paused, signal.SIGCONT)
        assert isinstance(ending(executor), Finished)


STARVED = """
import os, subprocess, sys, time
from seatledger.engine.host.clock import own_clock
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
burn = "import time\\nend = time.monotonic() + 3\\nwhile time.monotonic() < end: pass"
burners = [subprocess.Popen([sys.executable, "-S", "-c", burn]) for _ in range(2)]
os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
with own_clock(1) as now:
    began = last = time.monotonic()
    counted, longest = now(), 0
    while last < began + 3:
        last, before = time.monotonic(), last
        longest = max(longest, last - before)
    time.sleep(0.6)
    print((now() - counted) / (time.monotonic() - began), longest)
for burner in burners:
    burner.wait()
"""


@on_linux
def test_waiting_for_a_core_and_sleeping_count_as_running():
    share, longest_wait = map(float, subprocess.check_output([sys.executable, "-c", STARVED]).split())
    assert longest_wait > 0.4
    assert share == pytest.approx(1, abs=0.05)


def test_a_command_that_is_killed_with_its_supervisor_keeps_its_time(executor, tmp_path):
    work = waiting(tmp_path, "if any(output.iterdir()): report(accuracy=1); sys.exit()\ntime.sleep(1.5)")
    with running(executor, work) as cell:
        send([cell.parent(), cell], signal.SIGKILL)
        assert isinstance(ending(executor), Interrupted)
    assert run(executor, work).result.costs["wall_seconds"] > 1.0


def test_a_command_resumes_from_a_folder_of_the_first_release(executor, tmp_path):
    (tmp_path / "run/output/deep").mkdir(parents=True)
    assert checkpoint_files(tmp_path / "run") == checkpoint_files(tmp_path / "absent") == []
    for name, text in {"output/deep/epoch": "7", "output.log": "earlier\n", "seconds": "100.5"}.items():
        (tmp_path / "run" / name).write_text(text)
    work = script_job(tmp_path, "print('later'); report(accuracy=int((output / 'deep/epoch').read_text()))")
    result = run(executor, work).result
    assert (result.metrics, result.costs["wall_seconds"] > 100.5) == ({"accuracy": 7}, True)
    assert Path(result.files["output"]).read_text() == "earlier\nlater\n"
    assert checkpoint_files(tmp_path / "run") == [
        tmp_path / "run/output/deep/epoch",
        tmp_path / "run/train.ended",
    ]


def test_a_commands_test_that_gives_nan_says_so(executor, tmp_path):
    train = script_job(tmp_path, "report(accuracy=float(sys.argv[1]))", "1")
    assert run(executor, train).result.status == "completed"
    test = replace(train, phase="test", command=[*train.command[:-1], "nan"])
    assert run(executor, test).result.status == "nonfinite"
