"""The threads and processes that do the screen's work, so that no key waits for it."""

from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

from ...running.listener import Listener
from ...seat import Seat
from . import calls
from .pools import ProcessWorker, ThreadWorker, Worker

if TYPE_CHECKING:
    from ...seat.screen_views import ScreenViews
    from ...watcher import Watcher


class ScreenListener(Listener):
    """Keeps the workers' notices and progress until the screen next looks."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self.progress = ""

    def advanced(self, lane: int, done: int, total: int) -> None:
        self.progress = f"step {done:,} of {total:,}"

    def waiting(self, reason: str) -> None:
        self.progress = reason

    def notice(self, text: str) -> None:
        self.notices.append(text)


class Background:
    """The workers of one screen. Each kind of slow work has its own, so that none waits for another."""

    def __init__(self, seat: Seat, on_finding: list[str], slow: type[Worker[Any]] = ProcessWorker) -> None:
        self.folder, self.listener = seat.folder, ScreenListener()
        # These two are only for what costs the same at any size of ledger.
        self.overviews: Worker[Seat] = ThreadWorker(seat, calls.itself, self.listener)
        self.reads: Worker[ScreenViews] = ThreadWorker(seat, attrgetter("views"), self.listener)
        self.queries: Worker[ScreenViews] = slow(seat, attrgetter("views"), self.listener, nice=True)
        self.audits: Worker[Seat] = slow(seat, calls.itself, self.listener, nice=True)
        self.writes: Worker[Seat] = slow(seat, calls.itself, self.listener)
        self.replays: Worker[Seat] = slow(seat, calls.itself, self.listener)
        watcher = partial(Seat.watcher, on_finding=on_finding)
        self.rounds: Worker[Watcher] = slow(seat, watcher, self.listener, nice=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        workers = [value for value in vars(self).values() if isinstance(value, Worker)]
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.close()
