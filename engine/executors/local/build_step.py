"""Builds a command's tree under its supervisor's watch, unless another run has done so."""

import fcntl
import time
from typing import IO

from ...command.build import IN_ITS_TREE, Build
from ...errors import SetupError
from ...job import BuiltTree, CommandJob
from . import crashes
from .watch import Watch


def built_tree(job: CommandJob, watch: Watch) -> BuiltTree:
    assert job.pins.source
    build = Build(job, job.pins.source)
    with build.lock.open("ab") as lock:
        while not _take(lock):
            watch.heed_until(time.monotonic() + 0.1)
        if built := build.result():
            return built
        watch.processes.leader = build.start()
        watch.begin()
        for _ in watch.ticks([]):
            pass
        code = watch.processes.code
        watch.processes.end(0)
        watch.processes.forget()
        if code:
            output = crashes.tail(build.log, 0)
            advice = f"\n{IN_ITS_TREE}" * ("Read-only file system" in output)
            commit = job.pins.source.commit[:12]
            raise SetupError(
                f"the build of commit {commit} failed ({crashes.explain(code)})", output + advice
            )
        return build.keep()


def _take(lock: IO[bytes]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
