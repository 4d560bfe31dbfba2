"""The signals that ask a job to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


@contextmanager
def noting_stops() -> Iterator[list[int]]:
    """Within the block these signals only add their numbers to the list, so none breaks into a step."""
    heard: list[int] = []
    numbers: tuple[int, ...] = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    # One that is ignored, as under nohup, stays so.
    numbers = tuple(each for each in numbers if signal.getsignal(each) != signal.SIG_IGN)
    before = {each: signal.signal(each, lambda number, _: heard.append(number)) for each in numbers}
    try:
        yield heard
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
