"""A job that may be asked for at any rate."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from textual.dom import DOMNode

from ...ledger.errors import SeatError


class Errand:
    """It runs once at a time, and once more if it was asked for meanwhile.

    One that `rests` first waits as long as it last took, so that a busy study does not cost a whole core.
    """

    def __init__(
        self,
        node: DOMNode,
        job: Callable[[], Awaitable[None]],
        failed: Callable[[SeatError], None],
        *,
        rests: bool = False,
    ) -> None:
        self._node, self._job, self._failed, self._rests = node, job, failed, rests
        self._wanted, self._idle = False, asyncio.Event()
        self._idle.set()

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    async def done(self) -> None:
        await self._idle.wait()

    def start(self) -> None:
        self._wanted = True
        if not self.busy:
            self._idle.clear()
            self._node.run_worker(self._run, description="errand")  # type: ignore[arg-type]

    async def _run(self) -> None:
        try:
            while self._wanted:
                self._wanted, began = False, time.monotonic()
                try:
                    await self._job()
                except SeatError as error:
                    self._failed(error)
                if self._rests and self._wanted:
                    await asyncio.sleep(time.monotonic() - began)
        finally:
            self._idle.set()
