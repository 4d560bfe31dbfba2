"""A supervisor's watch over its cell: the running time, the GPU, and any word or signal to stop."""

import os
import select
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait

import psutil

from ...events import Advanced
from ...host.clock import TICK_SECONDS, RunningClock
from ...host.devices import gpu_processes
from ...host.waits import TreeWaits
from .. import slurm
from . import kernel
from .messages import Message, Spawned, Start, receive, send
from .processes import ProcessTree

_SAMPLE_SECONDS = 1.0


class Stopped(Exception):
    """The job was ended from outside, so whatever it left is no result. The message is the cause."""


class Watch:
    def __init__(self, channel: Connection, start: Start) -> None:
        self.channel = channel
        self.timeouts = start.timeouts
        self.processes = ProcessTree()
        # Whether another process has computed on the GPU, and the most memory that the cell has held there.
        self.shared = False
        self.peak_gpu_bytes = 0
        self._job = start.job
        self._oom_kills = kernel.oom_kills()
        self._clock: RunningClock

    @property
    def seconds(self) -> float:
        """How long the cell has run since `begin`, up to now or to its leader's end."""
        ended_at = self.processes.ended_at
        return max(0.0, self._clock.read() - (time.monotonic() - ended_at if ended_at else 0))

    @property
    def was_killed_for_memory(self) -> bool:
        # A shell that outlives its program gives 128 and the signal's number.
        is_killed = self.processes.code in (-signal.SIGKILL, 128 + signal.SIGKILL)
        return is_killed and kernel.oom_kills() > self._oom_kills

    def begin(self, started_at: float | None = None) -> None:
        """The cell's process has just been started."""
        self.tell(Spawned(self.processes.leader))
        self._clock = RunningClock(self.processes.observe, self._job.threads, started_at)

    def ticks(self, sources: list[Connection], waits: TreeWaits | None = None) -> Iterator[float]:
        """Gives the running time at each tick, or when a source can be read, until the cell ends."""
        next_sample = 0.0
        while True:
            if waits:
                waits.sample(self.processes.leader, self.processes.known)
            self.processes.reap()
            self.heed()
            if self.processes.code is not None:
                self.sample()
                return
            if time.monotonic() >= next_sample:
                self.sample()
                next_sample = time.monotonic() + _SAMPLE_SECONDS
            yield self.seconds
            wait([self.processes.wakeup, self.channel, *sources], TICK_SECONDS)

    def heed(self) -> None:
        """End the job if told to. If the seat is simply gone there is no grace: its locks have gone too."""
        heard = self.processes.stop_signals
        if not (heard or self.channel.poll()):
            return
        is_asked = bool(heard) or receive(self.channel) is not None
        if self.processes.leader:
            self.processes.end(self.timeouts.grace if is_asked else 0)
        raise Stopped(f"stopped by {signal.Signals(heard[0]).name if heard else 'the seat'}")

    def heed_until(self, moment: float) -> None:
        """Slurm signals a job's processes one by one, so the one that ended the cell may be yet to come."""
        self.heed()
        while (left := moment - time.monotonic()) > 0:
            wait([self.processes.wakeup, self.channel], left)
            self.processes.reap()
            self.heed()
        # No wait is long enough: what a cell starts with `srun` is signalled a whole GraceTime before us.
        if (self.processes.code or self.processes.has_used_srun) and slurm.is_ending_this_job():
            raise Stopped("stopped by Slurm")
        self.heed()

    def sample(self) -> None:
        held = 0
        for device in (device for device in self._job.devices if device.kind == "cuda"):
            own, others = gpu_processes(device, psutil.Process())
            # The driver may list the leader for a moment after it has ended.
            self.shared |= any(each.pid not in (self.processes.leader, _seat()) for each in others)
            held += sum(each.memory for each in own)
        self.peak_gpu_bytes = max(self.peak_gpu_bytes, held)

    def tell(self, message: Message) -> None:
        # A seat that is busy misses some progress, and does not hold up training.
        if isinstance(message, Advanced) and not select.select([], [self.channel], [], 0)[1]:
            return
        # If the seat has gone, `heed` finds that out.
        with suppress(OSError):
            send(self.channel, message)


def _seat() -> int:
    """The process that started the fork server. A notebook, say, may keep an idle context on the GPU."""
    with suppress(psutil.Error):
        return psutil.Process(os.getppid()).ppid()
    return 0
