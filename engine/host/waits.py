"""How long other work on the machine has held up a tree of processes.

Linux counts, for each thread, the time that it was ready to run and had no core. Time asleep, or waiting for
a disk or a GPU, is no part of that. The count ends with its thread and is not passed to a parent, so it has
to be sampled. It also includes waiting for the tree's own threads, which is no sign of a busy machine.
"""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .clock import TICK_SECONDS, thread_wait
from .devices import usable_cores

# A tree of very many threads is sampled less often, so that sampling takes at most this share of a core.
_SAMPLING_SHARE = 0.02
# These columns of a core's line in /proc/stat are user, nice and system time.
_BUSY_COLUMNS = slice(0, 3)


class TreeWaits:
    """Make one just before the tree's first process starts, and call `sample` at each tick."""

    def __init__(self) -> None:
        self._cores = usable_cores()
        self._busy_before, self._own_before = _busy_seconds(), time.process_time()
        # Each thread's count at the end of the last interval, and the latest counts since then.
        self._before: dict[int, float] = {}
        self._latest: dict[int, float] = {}
        # This sums, over the intervals that have ended, the wait of the thread that waited most in each.
        self._waited = 0.0
        self._due = time.monotonic() + TICK_SECONDS

    def sample(self, leader: int, others: Iterable[int]) -> None:
        """Read the counts. Call this before reaping, while an ended process still shows its own.

        `others` are known members of the tree, for a kernel that does not list a process's children.
        """
        if (waited := thread_wait(leader, leader)) is not None:
            self._latest[leader] = waited
        if time.monotonic() < self._due:
            return
        began = time.thread_time()
        self._latest |= _waits_below([leader, *others])
        self._waited += self._longest_in_interval()
        self._before = dict(self._latest)
        spent = time.thread_time() - began
        self._due = time.monotonic() + max(TICK_SECONDS / 2, spent / _SAMPLING_SHARE)

    def _longest_in_interval(self) -> float:
        return max([0.0, *(now - self._before.get(thread, 0.0) for thread, now in self._latest.items())])

    def lost_seconds(self, wall: float, cpu: float) -> float | None:
        """Give the wait that other work can account for, or None where the kernel counts no waits.

        `wall` and `cpu` are the tree's seconds so far.
        """
        if not self._latest:
            return None
        waited = self._waited + self._longest_in_interval()
        if (busy := _busy_seconds()) is None or self._busy_before is None:
            return None
        other_work = busy - self._busy_before - cpu - (time.process_time() - self._own_before)
        return caused_by_others(waited, other_work, wall, cpu, self._cores)


def caused_by_others(waited: float, other_work: float, wall: float, cpu: float, cores: int) -> float:
    """Limit a wait to the processor time that others took, and to what having every core could save."""
    return max(0.0, min(waited, other_work, wall - cpu / cores))


def _waits_below(processes: list[int]) -> dict[int, float]:
    """Give the count of each thread of these processes, and of all their descendants."""
    waits, seen = {}, set[int]()
    while processes:
        if (process := processes.pop()) in seen:
            continue
        seen.add(process)
        for thread in _threads(process):
            if (waited := thread_wait(process, thread)) is not None:
                waits[thread] = waited
            with suppress(OSError):
                processes += map(int, Path(f"/proc/{process}/task/{thread}/children").read_bytes().split())
    return waits


def _threads(process: int) -> Iterator[int]:
    with suppress(OSError):
        yield from (int(path.name) for path in Path(f"/proc/{process}/task").iterdir())


def _busy_seconds() -> float | None:
    """Give the time for which the cores that this process may use have run any process at all."""
    if sys.platform == "linux":
        names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        with suppress(OSError, ValueError):
            lines = [
                line.split() for line in Path("/proc/stat").read_text().splitlines() if line[:3] == "cpu"
            ]
            if ticks := [sum(map(int, counts[_BUSY_COLUMNS])) for name, *counts in lines if name in names]:
                return sum(ticks) / os.sysconf("SC_CLK_TCK")
    return None
