"""Follows a running cell: its step, its score and the time that it has left."""

import math
import time
from collections.abc import Iterable

from ...charter.entries.payloads import Progress, Receipt, Run
from ...charter.plans.matrix import Position
from ...charter.state.selection import finite
from ...engine.events import Advanced
from ..home.live import Live, read_live, write_live
from ..home.workspace import Workspace

_WRITE_SECONDS = 0.5
_MOST_POINTS = 400


class Durations:
    """How long a plan's runs took lately, for cells that do not say how many steps they have."""

    def __init__(self, receipts: Iterable[Receipt]) -> None:
        self._seconds: dict[Position | None, float] = {}
        for receipt in receipts:
            self.note(receipt)

    def note(self, receipt: Receipt) -> None:
        if receipt.status == "completed" and (seconds := finite(receipt.costs.get("wall_seconds"))):
            self._seconds[receipt.run.cell] = self._seconds[None] = seconds

    def expected(self, run: Run) -> float | None:
        """That of the same cell, or else of the latest."""
        return self._seconds.get(run.cell, self._seconds.get(None))


class Follower:
    def __init__(self, workspace: Workspace, attempt: int, metric: str, expected: float | None) -> None:
        self._workspace, self._metric, self._expected = workspace, metric, expected
        # A run that goes on from a checkpoint goes on with its curve.
        self.live = (read_live(workspace) if workspace.checkpoint() else None) or Live()
        self.live.attempt = attempt
        self.has_stepped = False
        self._began, self._written = time.monotonic(), -math.inf
        self._first: tuple[float, float] | None = None
        self.save()

    def advance(self, event: Advanced) -> None:
        live, now = self.live, time.monotonic()
        if live.sealed_from is not None:
            return
        self.has_stepped |= event.done > 0
        self._first = self._first or (now, event.done)
        live.metrics = event.metrics or live.metrics
        score = live.metrics.get(self._metric)
        live.curves |= event.curves
        for name in live.metrics.keys() - event.curves.keys():
            curve, value = live.curves.get(name, []), live.metrics[name]
            if not curve or curve[-1][1] != value:
                points = [point for point in curve if point[0] < event.done]
                live.curves[name] = [*points[:: 1 + (len(points) >= _MOST_POINTS)], (event.done, value)]
        live.progress = Progress(
            step=event.done, total=event.total, score=score, seconds_left=self._seconds_left(event, now)
        )
        if now - self._written >= _WRITE_SECONDS:
            self.save()

    def seal(self) -> None:
        """Training has ended, and nothing that the cell says from now on is shown."""
        if self.live.sealed_from is None:
            log = self._workspace.log
            self.live.sealed_from = log.stat().st_size if log.exists() else 0
        self.save()

    def save(self) -> None:
        self._written = time.monotonic()
        write_live(self._workspace, self.live)

    def _seconds_left(self, event: Advanced, now: float) -> float | None:
        assert self._first
        then, step = self._first
        if event.total and event.done > step:
            return round((event.total - event.done) * (now - then) / (event.done - step), 1)
        left = None if self._expected is None else self._expected - (now - self._began)
        # One that has outlasted the others gives nothing to go by.
        return round(left, 1) if left and left > 0 else None
