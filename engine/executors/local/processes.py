"""Watching a cell's process, and ending it together with everything that it started."""

import ctypes
import os
import select
import signal
import sys
import time
from contextlib import suppress

import psutil

from ...host.signals import STOP_SIGNALS
from . import kernel

_PR_SET_CHILD_SUBREAPER = 36
# A process that is stuck in a driver, or is another user's, may never die.
_KILLING_SECONDS = 60.0
# Finding the descendants reads the whole table of processes, so it is not done at every tick.
_LISTING_SECONDS = 1.0


def signal_group(group: int, number: int) -> bool:
    """Whether there was anyone left to signal."""
    # macOS answers EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


class ProcessTree:
    """All the descendants of this process, which exists to look after one cell.

    On Linux that includes those which leave the cell's group or outlive their parent, as torchrun's do.
    """

    def __init__(self) -> None:
        self.forget()
        self.has_used_srun = False
        # Those that this process has got, as every process of a preempted job does.
        self.stop_signals: list[int] = []
        # Readable after any signal.
        self.wakeup, writer = os.pipe()
        os.set_blocking(writer, False)
        os.set_blocking(self.wakeup, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, self._note_an_end)
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, _: self.stop_signals.append(number))
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))

    def forget(self) -> None:
        """Begin afresh for another leader. All earlier processes must have been collected."""
        self.leader = 0
        # The leader's exit code, once it has ended.
        self.code: int | None = None
        # When it ended, by `time.monotonic`. The signal tells that sooner than the next look does.
        self.ended_at = self._signalled_at = 0.0
        self.peak_resident_bytes = 0
        # The processor seconds of those that have been collected, and of all of them when last observed.
        self._reaped_seconds = self._observed_seconds = 0.0
        self._listed: list[psutil.Process] = []
        self._list_at = 0.0

    def _note_an_end(self, *_: object) -> None:
        self._signalled_at = time.monotonic()

    def fork(self) -> bool:
        """Fork the leader, in a group of its own. True in the leader."""
        self.leader = os.fork()
        # Both sides do it, so that the group exists whichever runs first.
        with suppress(OSError):
            os.setpgid(self.leader, self.leader)
        if self.leader == 0:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, *STOP_SIGNALS):
                signal.signal(number, signal.SIG_DFL)
        return self.leader == 0

    def observe(self) -> tuple[float, bool]:
        """The processor seconds that they have used, and whether any of them is stopped or frozen."""
        if not self._listed:
            # The first look must not delay a cell that ends at once.
            with suppress(psutil.Error):
                self._listed = [psutil.Process(self.leader)]
        elif time.monotonic() >= self._list_at:
            self._listed = psutil.Process().children(recursive=True)
            self._list_at = time.monotonic() + _LISTING_SECONDS
        used, is_stopped = self._reaped_seconds, kernel.is_frozen(self.leader)
        for process in self._listed:
            with suppress(psutil.Error), process.oneshot():
                times = process.cpu_times()
                used += times.user + times.system + times.children_user + times.children_system
                is_stopped |= process.status() == psutil.STATUS_STOPPED
                self.has_used_srun |= process.name() == "srun"
        self._observed_seconds = used
        return used, is_stopped

    @property
    def cpu_seconds(self) -> float:
        """The processor time of all of them. It lags while they run, and is exact once all are collected."""
        return max(self._reaped_seconds, self._observed_seconds)

    @property
    def known(self) -> list[int]:
        """The ids of those that were found when they were last listed."""
        return [process.pid for process in self._listed]

    def observe_all(self) -> None:
        """Bring `cpu_seconds` up to date, with the processes that have started since they were listed."""
        self._list_at = 0.0
        self.observe()

    def reap(self) -> bool:
        """Collect those that have ended, and say whether any is left."""
        with suppress(BlockingIOError):
            os.read(self.wakeup, 4096)
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = ended
                # This includes every thread, and each descendant that the process has itself waited for.
                self._reaped_seconds += usage.ru_utime + usage.ru_stime
                if pid == self.leader:
                    self.ended_at = self._signalled_at or time.monotonic()
                    self.code = os.waitstatus_to_exitcode(status)
                    self.peak_resident_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        except ChildProcessError:
            # An observation may count a child twice, if its parent collects it between the two readings.
            self._observed_seconds = self._reaped_seconds
            return signal_group(self.leader, 0)
        finally:
            self._signalled_at = 0.0
        return True

    def end(self, grace: float) -> None:
        if grace and self.reap():
            self._signal(signal.SIGTERM)
            # One that is stopped would not hear it.
            self._signal(signal.SIGCONT)
            deadline = time.monotonic() + grace
            while self.reap() and time.monotonic() < deadline:
                select.select([self.wakeup], [], [], 0.05)
        # Again and again, since one may fork while the others are being killed.
        deadline = time.monotonic() + _KILLING_SECONDS
        while self.reap() and time.monotonic() < deadline:
            self._signal(signal.SIGKILL)
            select.select([self.wakeup], [], [], 0.05)

    def _signal(self, number: int) -> None:
        descendants = psutil.Process().children(recursive=True)
        signal_group(self.leader, number)
        for process in descendants:
            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) != self.leader:
                    process.send_signal(number)
