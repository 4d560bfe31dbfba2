"""A clock that stands still while a job is stopped, frozen or suspended.

No process is told that it has been paused. But a thread that looks at the time every tenth of a second, and
finds that far more has passed, was either paused or kept waiting for a core. Linux says how long a thread has
waited for a core, so the rest of the gap was a pause. A cell that sleeps or waits for a GPU leaves no gap.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

TICK_SECONDS = 0.1
# A shorter gap is no sign of a pause. Where waiting is not counted, a busy machine must not look like one.
_SHORTEST_PAUSE = 0.25
_SHORTEST_PAUSE_UNCOUNTED = 2.0
# A job that has a stopped process is still running if the others use this share of a core.
_BUSY_SHARE = 0.2

# Gives the processor seconds that the job has used so far, and whether any of its processes is stopped now.
Observe = Callable[[], tuple[float, bool]]


class RunningClock:
    """Seconds spent running `since` a moment just past. Read it about once in each `TICK_SECONDS`."""

    def __init__(self, observe: Observe, threads: int, since: float | None = None) -> None:
        self._observe, self._threads = observe, threads
        self._lock = threading.Lock()
        # The threads that read this clock, and how long each had waited for a core at the last tick.
        self._waited: dict[int, float | None] = {}
        self.add_reader()
        self._seconds, self._ticked = 0.0, since or time.monotonic()
        self._used, self._was_stopped = observe()
        # Waiting that was counted at the last tick, but came after that tick had looked at the time.
        self._waited_since = 0.0

    def add_reader(self) -> None:
        """The calling thread will read the clock too."""
        with self._lock:
            self._waited[threading.get_native_id()] = _waited(threading.get_native_id())

    def read(self) -> float:
        with self._lock:
            gap = time.monotonic() - self._ticked
            if gap < TICK_SECONDS:
                return self._seconds + gap
            self._ticked += gap
            self._seconds += self._running_part(gap)
            return self._seconds

    def _running_part(self, gap: float) -> float:
        total, is_stopped = self._observe()
        used, stopped = total - self._used, is_stopped or self._was_stopped
        self._used, self._was_stopped = total, is_stopped
        before, self._waited = self._waited, {thread: _waited(thread) for thread in self._waited}
        waits = [now - (before[thread] or 0.0) for thread, now in self._waited.items() if now is not None]
        waited = sum(waits) + self._waited_since
        self._waited_since = min(sum(waits), time.monotonic() - self._ticked)
        if stopped and used < _BUSY_SHARE * gap:
            return 0.0
        # If the job has computed more than fits into one tick, it went on while the readers were held up.
        explained = TICK_SECONDS + waited + max(0.0, used - TICK_SECONDS * self._threads)
        is_pause = gap - explained > (_SHORTEST_PAUSE if waits else _SHORTEST_PAUSE_UNCOUNTED)
        return explained if is_pause else gap


@contextmanager
def own_clock(threads: int) -> Iterator[Callable[[], float]]:
    """The running time of this process. A thread keeps the clock ticking through steps of any length."""
    clock = RunningClock(lambda: (time.process_time(), False), threads)
    ended = threading.Event()

    def tick() -> None:
        clock.add_reader()
        while not ended.wait(TICK_SECONDS):
            clock.read()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield clock.read
    finally:
        ended.set()
        ticker.join()


class Waiting:
    """How long the threads of this process have been kept from a core, since this was made."""

    def __init__(self) -> None:
        self._before = _waits()

    def longest(self) -> float | None:
        """The seconds of the thread that waited most. None where the kernel does not count them."""
        return max((now - self._before.get(thread, 0.0) for thread, now in _waits().items()), default=None)


def _waits() -> dict[int, float]:
    threads = (int(path.name) for path in Path(f"/proc/{os.getpid()}/task").glob("*"))
    return {thread: waited for thread in threads if (waited := _waited(thread)) is not None}


def _waited(thread: int) -> float | None:
    return thread_wait(os.getpid(), thread)


def thread_wait(process: int, thread: int) -> float | None:
    """Give the seconds that a thread has spent ready to run, without a core to run on."""
    try:
        _, waiting, turns = Path(f"/proc/{process}/task/{thread}/schedstat").read_text().split()
    except (OSError, ValueError):
        return None
    # A kernel that keeps no such counts gives three zeros.
    return int(waiting) / 1e9 if int(turns) else None
