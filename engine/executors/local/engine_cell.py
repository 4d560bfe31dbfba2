"""Forks an engine cell from the warm server's state, under its supervisor's watch."""

import faulthandler
import importlib
import math
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import IO, NoReturn

from ....charter.entries.values import Number
from ...errors import SetupError, reason, writing
from ...events import Advanced, Crashed, Ended, Finished
from ...job import LOG, EngineJob
from . import crashes
from .messages import receive, send
from .watch import Watch

_PROGRESS_SECONDS = 0.1
_DETAIL_LENGTH = 4000


def run_engine(job: EngineJob, watch: Watch, trainer: str) -> Ended:
    watch.heed()
    processes, log = watch.processes, Path(job.folder, LOG)
    with writing():
        output = log.open("ab")
    offset = output.tell()
    reports, writer = Pipe(duplex=False)
    with output, writer:
        if processes.fork():
            watch.channel.close()
            reports.close()
            _live(job, trainer, writer, output)
    watch.begin()
    ended, hung = _wait(job, watch, reports)
    if hung:
        # It answers with a traceback of each thread.
        os.kill(processes.leader, signal.SIGUSR1)
        wait([processes.wakeup], 1.0)
    processes.end(0)
    while ended is None and reports.poll() and (report := receive(reports)):
        if isinstance(report, Ended):
            ended = report
        else:
            watch.tell(report)
    if isinstance(ended, Finished):
        return ended
    watch.heed_until(time.monotonic() + watch.timeouts.signal)
    said = crashes.tail(log, offset)
    if hung:
        return Crashed(f"hung: silent for {watch.timeouts.hung:g} s past its time limit", said)
    if ended is None and watch.was_killed_for_memory:
        return crashes.out_of_memory("killed by the kernel", said)
    return ended or Crashed(crashes.explain(processes.code or 0), said)


def _wait(job: EngineJob, watch: Watch, reports: Connection) -> tuple[Ended | None, bool]:
    """Until the cell ends or says how it ended. Also gives whether it was silent for too long instead."""
    deadline = math.inf if job.time_limit is None else job.time_limit + watch.timeouts.hung
    sources = [reports]
    for seconds in watch.ticks(sources):
        while sources and reports.poll():
            deadline = max(deadline, seconds + watch.timeouts.hung)
            report = receive(reports)
            if isinstance(report, Ended):
                watch.sample()
                return report, False
            if report:
                watch.tell(report)
            else:
                sources.clear()
        if seconds >= deadline:
            return None, True
    return None, False


def _live(job: EngineJob, trainer: str, reports: Connection, log: IO[bytes]) -> NoReturn:
    """The whole life of the forked cell."""
    due, code = 0.0, 1

    def progress(done: int, total: int, metrics: dict[str, Number]) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due or done == total:
            due = now + _PROGRESS_SECONDS
            # With the supervisor gone, a cell that has been told to stop must still reach its checkpoint.
            with suppress(OSError):
                send(reports, Advanced(done, total, metrics))

    try:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        sys.stdout = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR1, chain=True)
        try:
            module = importlib.import_module(trainer)
        except Exception as error:
            raise SetupError(f"the engine cannot be loaded ({reason(error)})", str(error)) from error
        ended = Finished(module.run(job, progress))
        _flush()
        send(reports, ended)
    except SystemExit as leaving:
        code = leaving.code if isinstance(leaving.code, int) else 1
    except BaseException as error:
        trace = traceback.format_exc()
        _flush(trace)
        send(reports, _failure(error, trace[-_DETAIL_LENGTH:]))
    finally:
        _flush()
        os._exit(code)


def _failure(error: BaseException, trace: str) -> Ended:
    if isinstance(error, SetupError):
        return error.event()
    torch = sys.modules.get("torch")
    if isinstance(error, (MemoryError, torch.OutOfMemoryError) if torch else MemoryError):
        return crashes.out_of_memory(type(error).__name__, trace)
    return Crashed(f"raised {type(error).__name__}", trace)


def _flush(text: str = "") -> None:
    """Into the log. A disk that is full must not keep the cell from reporting."""
    with suppress(OSError, ValueError):
        print(text, end="", flush=True)
