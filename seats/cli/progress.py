"""Progress on standard error: bars in a terminal, and a line for each result anywhere."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from ...charter.entries.payloads import Progress as CellProgress
from ..running.listener import Listener
from ..views.text import one_line, printable, progress_in_words

_FIRST_LINE_SECONDS, _LINE_SECONDS = 10.0, 60.0


class Bars(Listener):
    def __init__(self, *, quiet: bool = False) -> None:
        """With `quiet`, there is no line for a single run or selection."""
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        label = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=3))
        self._bars = Progress(
            label,
            BarColumn(None, table_column=Column(ratio=1)),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self._console,
            expand=True,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._quiet = quiet
        self._all: TaskID | None = None
        self._lanes: dict[int, TaskID] = {}
        self._reason = ""
        # Each lane's label, and when its next line is due where there is no terminal.
        self._labels: dict[int, tuple[str, float]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pause()

    def pause(self) -> None:
        self._bars.live.stop()

    def planned(self, runs: int) -> None:
        if self._all is not None:
            self._bars.remove_task(self._all)
        self._all = self._bars.add_task("runs", total=runs)

    def replanned(self, runs: int) -> None:
        if self._all is not None:
            self._bars.update(self._all, total=runs)

    def started(self, lane: int, label: str) -> None:
        self._bars.start()
        self._labels[lane] = label, time.monotonic() + _FIRST_LINE_SECONDS
        self._lanes[lane], self._reason = self._bars.add_task(one_line(label), total=None), ""

    def advanced(self, lane: int, done: int, total: int) -> None:
        self._bars.update(self._lanes[lane], completed=done, total=total or None)

    def progressed(self, lane: int, metric: str, progress: CellProgress) -> None:
        (label, due), said = self._labels[lane], progress_in_words(metric, progress)
        self._bars.update(self._lanes[lane], description=one_line(f"{said}  {label}" if said else label))
        if said and not (self._quiet or self._console.is_terminal) and time.monotonic() >= due:
            self._labels[lane] = label, time.monotonic() + _LINE_SECONDS
            self._console.print(one_line(f"{label}: {said}"))

    def ended(self, lane: int, label: str, outcome: str, *, settled: bool) -> None:
        if lane in self._lanes:
            self._bars.remove_task(self._lanes.pop(lane))
        if settled and self._all is not None:
            self._bars.advance(self._all)
        if not self._quiet:
            self._console.print(one_line(f"{label}: {outcome}"))

    def selected(self, index: int, family: str, warnings: list[str]) -> None:
        if not self._quiet:
            super().selected(index, family, warnings)

    def waiting(self, reason: str) -> None:
        if reason != self._reason:
            self._reason = reason
            self.notice(f"waiting: {reason}")

    def notice(self, text: str) -> None:
        self._console.print(printable(text))
