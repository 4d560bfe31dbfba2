"""Reads a command's numbers while it runs, to show how far it has got."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ....charter import InputError
from ...events import Advanced
from ...reading.numbers import Numbers
from ...reading.steps import AXES, counters_among

_READ_SECONDS = 0.75
# Each reading starts from the top, so long files are read less often: for at most this share of the time.
_SHARE_OF_TIME = 0.02
_MOST_NUMBERS = 20


@contextmanager
def following(read: Callable[[], Numbers], metric: str) -> Iterator["queue.SimpleQueue[Advanced]"]:
    """Fills a queue from a thread, so that a slow reading holds up neither the time limit nor a stop."""
    news: queue.SimpleQueue[Advanced] = queue.SimpleQueue()
    ended = threading.Event()

    def follow() -> None:
        pause = _READ_SECONDS
        while not ended.wait(pause):
            began = time.thread_time()
            # A file may be half written, or gone by the time that it is opened.
            with suppress(InputError, OSError):
                news.put(_advanced(read(), metric))
            pause = max(_READ_SECONDS, (time.thread_time() - began) / _SHARE_OF_TIME)

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield news
    finally:
        ended.set()


def _advanced(numbers: Numbers, metric: str) -> Advanced:
    """A script that names no step is at the count of the scores that it has given."""
    last, counters = numbers.values, counters_among(numbers.values)
    curve = list(numbers.curves.get(metric, {}).items())
    step = next((last[counters[it]] for it in AXES if it in counters), curve[-1][0] if curve else 0)
    names = sorted(numbers.results([metric]), key=lambda name: name != metric)[:_MOST_NUMBERS]
    curves = {name: list(numbers.curves[name].items()) for name in names if name in numbers.curves}
    return Advanced(step if abs(step) < 2**53 else 0, 0, {name: last[name] for name in names}, curves)
