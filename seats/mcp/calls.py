"""One call of a tool. It reports its progress, passes its notices on, and ends when it is cancelled."""

import asyncio
import threading
import time
from typing import Any

import anyio
import anyio.to_thread
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from ...charter.entries.payloads import Progress
from ...charter.entries.values import encode
from ...ledger.errors import SeatError
from ..operations import Caller, Operation
from ..running.listener import Listener
from ..seat import SeatAddress
from ..views.text import progress_in_words

ToolCall = Context[Any, Any]

_REPORT_SECONDS = 1.0
# An agent gets the last so many characters of a call's notices.
_NOTICE_LENGTH = 6000


class _Latest(Listener):
    """Keeps the last thing that the work has said, and the notices that a command would have printed."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.message, self.notices, self._done, self._total = "working", "", 0, 0
        self._labels: dict[int, str] = {}

    def is_cancelled(self) -> bool:
        return self.cancelled.is_set()

    def planned(self, runs: int) -> None:
        self._total = runs

    def replanned(self, runs: int) -> None:
        self._total = runs

    def started(self, lane: int, label: str) -> None:
        self._labels[lane] = label
        self._report(label)

    def progressed(self, lane: int, metric: str, progress: Progress) -> None:
        self._report(f"{self._labels[lane]}: {progress_in_words(metric, progress)}")

    def ended(self, lane: int, label: str, outcome: str, *, settled: bool) -> None:
        self._done += settled
        self._report(f"{label}: {outcome}")

    def waiting(self, reason: str) -> None:
        self._report(f"waiting: {reason}")

    def notice(self, text: str) -> None:
        notices = f"{self.notices}\n{text}" if self.notices else text
        self.notices = notices if len(notices) <= _NOTICE_LENGTH else f"…{notices[-_NOTICE_LENGTH:]}"
        self._report(text)

    def _report(self, text: str) -> None:
        self.message = (f"{self._done} of {self._total} runs; " if self._total else "") + text[-300:]


async def answer_call(
    call: ToolCall, operation: Operation, address: SeatAddress, arguments: dict[str, object]
) -> list[str]:
    """Give the result as JSON, then any notices. Each call opens its own seat, so none waits for another."""
    latest, began = _Latest(), time.monotonic()

    def work() -> str:
        with Caller(address.study, address.name, home=address.home, listener=latest) as caller:
            return encode(operation.call(caller, arguments)).decode()

    future = asyncio.ensure_future(anyio.to_thread.run_sync(work))
    try:
        while not (await asyncio.wait([future], timeout=_REPORT_SECONDS))[0]:
            # The protocol wants a number that rises with every report, and only the time is sure to.
            await call.report_progress(round(time.monotonic() - began, 1), message=latest.message)
        return [future.result(), *filter(None, [latest.notices])]
    except SeatError as error:
        raise ToolError(f"{error} (exit code {error.exit_code})\n{latest.notices}".strip()) from None
    finally:
        # If it was cancelled or the client has gone, cells save their checkpoints and release their claims.
        latest.cancelled.set()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(future, return_exceptions=True)
