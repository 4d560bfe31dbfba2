"""Runs a command as a cell, under its supervisor's watch."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

from msgspec.structs import replace

from ...command.output.following import following
from ...command.phase import CommandPhase
from ...command.result import read_again
from ...command.spent import Spent
from ...errors import OutputError, SetupError, writing
from ...events import Advanced, Crashed, Ended, Finished
from ...files import beside
from ...files.inputs import check_inputs
from ...host.devices import open_lock
from ...host.waits import TreeWaits
from ...job import ENDED, CommandJob
from . import crashes
from .build_step import built_tree
from .watch import Stopped, Watch

# How often the time spent is written down, in case everything is killed at once.
_RECORD_SECONDS = 0.5
# A script may answer a stop by writing what it has and exiting 0. So a clean exit is believed only after a
# wait for that stop, which is this share of the time that the script ran, within these bounds.
_WAIT_SHARE, _SHORTEST_WAIT, _LONGEST_WAIT = 0.05, 0.05, 0.5
# How often a job that waits for its turn looks again.
_TURN_SECONDS = 0.1


def run_command(job: CommandJob, watch: Watch) -> Ended:
    with _turn(job, watch):
        return _read_or_run(job, watch)


@contextmanager
def _turn(job: CommandJob, watch: Watch) -> Iterator[None]:
    """A timed job waits for any other on this processor, whoever started it. A GPU is locked by its slot."""
    with ExitStack() as stack:
        if job.runs_alone and job.device.kind == "cpu":
            stack.callback(os.close, lock := open_lock(job.device))
            while not _has_locked(lock):
                watch.heed_until(time.monotonic() + _TURN_SECONDS)
        yield


def _has_locked(file: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _read_or_run(job: CommandJob, watch: Watch) -> Ended:
    folder = Path(job.folder).resolve()
    try:
        with writing():
            beside.move_out(folder)
        if result := read_again(job):
            return Finished(result)
        job = replace(job, built=built_tree(job, watch)) if job.build else job
        with closing(CommandPhase(job)) as phase:
            return _run(job, phase, watch)
    except OutputError as error:
        # A script may answer a stop by exiting 0. Then it has not run to its end, and goes on next time.
        if watch.processes.leader and watch.processes.stop_signals:
            (folder / ENDED[job.phase]).unlink(missing_ok=True)
        return Crashed(error.cause, error.detail, is_unread=True)
    finally:
        if watch.processes.leader:
            watch.processes.end(watch.timeouts.grace)
        # If this fails, the next attempt does it.
        with suppress(OSError):
            beside.move_out(folder)


def _run(job: CommandJob, phase: CommandPhase, watch: Watch) -> Ended:
    if phase.warning:
        watch.tell(Advanced(0, 0, warning=phase.warning))
    watch.heed()
    waits = TreeWaits()
    watch.processes.leader = phase.start()
    watch.begin(phase.started_at)
    try:
        with following(phase.numbers_so_far, job.metric.name) as news:
            timed_out = _wait(phase, watch, waits, news)
    except Stopped:
        with suppress(SetupError):
            phase.put_away()
        raise
    fault = phase.take_calls()
    if (watch.processes.code or fault) and not timed_out:
        output = "".join(crashes.tail(log, offset) for log, offset in phase.logs)
        crash = (
            _crash(watch.processes.code, watch, output) if watch.processes.code else Crashed(fault, output)
        )
        if not phase.has_source():
            check_inputs(job)
            raise SetupError("the command's copy of the source was removed while it ran", crash.local_detail)
        advice = phase.lacking(crash.local_detail)
        phase.put_away()
        return replace(crash, local_detail="\n".join(filter(None, [crash.local_detail, advice])))
    peak = watch.peak_gpu_bytes if job.device.kind == "cuda" else watch.processes.peak_resident_bytes
    return Finished(phase.result(timed_out=timed_out, peak_bytes=peak, shared=watch.shared))


def _wait(phase: CommandPhase, watch: Watch, waits: TreeWaits, news: "SimpleQueue[Advanced]") -> bool:
    """Until the command and all that it started have ended. True if its time ran out."""

    def spent(seconds: float) -> Spent:
        cpu = watch.processes.cpu_seconds
        return Spent(seconds, cpu, waits.lost_seconds(seconds, cpu))

    timed_out, due, seconds = False, 0.0, 0.0
    try:
        for seconds in watch.ticks([], waits):
            if timed_out := phase.time_left is not None and seconds >= phase.time_left:
                break
            if not news.empty():
                watch.tell(news.get())
            if seconds >= due:
                phase.record(spent(seconds))
                due = seconds + _RECORD_SECONDS
    except Stopped:
        # The time that it took to stop is not charged.
        with suppress(SetupError):
            phase.record(spent(seconds))
        raise
    seconds, ended_at = watch.seconds, time.monotonic()
    if watch.processes.reap():
        watch.processes.observe_all()
    phase.record(spent(seconds))
    if not timed_out:
        # Before anything is killed: a shell may die of a stop while its program still writes a checkpoint.
        clean = min(max(_WAIT_SHARE * seconds, _SHORTEST_WAIT), _LONGEST_WAIT)
        watch.heed_until(ended_at + (watch.timeouts.signal if watch.processes.code else clean))
    watch.processes.end(watch.timeouts.grace if timed_out else 0)
    return timed_out


def _crash(code: int, watch: Watch, output: str) -> Crashed:
    if watch.was_killed_for_memory:
        return crashes.out_of_memory("killed by the kernel", output)
    if code > 0 and crashes.ends_in_memory_error(output):
        return crashes.out_of_memory(crashes.explain(code), output)
    return Crashed(crashes.explain(code), output, code if code > 0 else None)
