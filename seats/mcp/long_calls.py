"""Calls that may outlast a client's patience. They report progress, and end when they are cancelled."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import anyio
from mcp.server.mcpserver import Context

from ...charter.entries.payloads import Progress
from ..running.listener import Listener
from ..seat import Seat
from ..views.text import progress_in_words

T = TypeVar("T")
Call = Context[Any, Any]

_REPORT_SECONDS = 1.0


class _Latest(Listener):
    """Keeps the last thing that the work has said."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.message, self._done, self._total = "working", 0, 0
        self._labels: dict[int, str] = {}

    def is_cancelled(self) -> bool:
        return self.cancelled.is_set()

    def planned(self, runs: int) -> None:
        self._total = runs

    def started(self, lane: int, label: str) -> None:
        self._labels[lane] = label
        self.notice(label)

    def progressed(self, lane: int, metric: str, progress: Progress) -> None:
        self.notice(f"{self._labels[lane]}: {progress_in_words(metric, progress)}")

    def ended(self, lane: int, label: str, outcome: str, *, settled: bool) -> None:
        self._done += settled
        self.notice(f"{label}: {outcome}")

    def waiting(self, reason: str) -> None:
        self.notice(f"waiting: {reason}")

    def notice(self, text: str) -> None:
        self.message = (f"{self._done} of {self._total} runs; " if self._total else "") + text[-300:]


async def long_call(seat: Seat, call: Call, work: Callable[[Seat], T]) -> T:
    """The work gets a `Seat` of its own, so that other tools answer meanwhile."""
    latest, began = _Latest(), time.monotonic()

    def action() -> T:
        with Seat(seat.study.folder, seat.writer.name, home=seat.home.folder, listener=latest) as own:
            return work(own)

    future = asyncio.ensure_future(asyncio.to_thread(action))
    try:
        while not (await asyncio.wait([future], timeout=_REPORT_SECONDS))[0]:
            # The protocol wants a number that rises with every report, and only the time is sure to.
            await call.report_progress(round(time.monotonic() - began, 1), message=latest.message)
        return future.result()
    finally:
        # Cancelled, or the client has gone: cells save their checkpoints, and their claims are released.
        latest.cancelled.set()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(future, return_exceptions=True)
