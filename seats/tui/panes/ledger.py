"""Every entry, newest first, with search and filters. Only the lines in view are read."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.widgets import Input

from ....charter.entries.payloads import KINDS
from ...seat.screen_views import ScreenViews
from ...views.log import Line, LogFilter
from ..refresh import CoalescedTask
from ..widgets.marks import FAINT, Mark, Span, moment
from ..widgets.picker import Picker
from ..widgets.table import Column, Table, widest
from .base import Pane, set_title

# Entries searched between two showings of what has been found.
_STRIDE = 2000
_LINES_KEPT = 2000
_LINES_AHEAD = 30


class LedgerPane(Pane):
    TITLE = "Ledger"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k", "pick('kind')", "Kind", tooltip="Show one kind of entry"),
        Binding("s", "pick('seat')", "Seat", tooltip="Show one seat's entries"),
        Binding("n", "only_new", "New", tooltip="Show only what is new, or all again"),
        Binding("escape", "clear", "Clear", show=False, tooltip="Clear the search and the filters"),
    ]

    def compose(self) -> ComposeResult:
        self._filter, self._only_new = LogFilter(), False
        # What has been found among the entries in `_searched`, which grows at both ends.
        self._found: list[int] = []
        self._searched = range(0)
        self._lines: dict[int, Line] = {}
        self._missing: set[int] = set()
        self._searching = CoalescedTask(self, self._search, self.complain)
        self._reading = CoalescedTask(self, self._read, self.complain)
        self._words = Input(placeholder="/ to search: words, #index or an id", compact=True, id="search")
        self._table = Table[int](id="entries")
        yield HorizontalGroup(Picker("kind"), Picker("seat"), self._words, classes="tools")
        yield self._table

    def search(self) -> None:
        self._words.focus()

    def picked(self, what: str, value: str) -> None:
        self.set_filter(replace(self._filter, **{what: value}))

    def set_filter(self, wanted: LogFilter) -> None:
        self._filter, self._found, self._searched = wanted, [], range(0)
        self._table.place(0)
        self._table.show([])
        if self._words.value != wanted.words:
            self._words.value = wanted.words

    def on_input_changed(self) -> None:
        if self._words.value != self._filter.words:
            self.picked("words", self._words.value)
            self.show()

    def on_input_submitted(self) -> None:
        self.take_focus()

    def action_only_new(self) -> None:
        self._only_new = not self._only_new
        self.set_filter(self._filter)
        self.show()

    def action_clear(self) -> None:
        self._only_new = False
        self.set_filter(LogFilter())
        self.take_focus()
        self.show()

    @property
    def _span(self) -> range:
        return range(self.state.last_look.size if self._only_new else 0, self.state.overview.status.size)

    def show(self) -> None:
        status, span = self.state.overview.status, self._span
        names = [it.name for it in status.seats]
        self.picker("kind").offer(["", *KINDS], self._filter.kind)
        self.picker("seat").offer(["", *names], self._filter.seat)
        self._table.columns = [
            Column("", 2, self.signs),
            Column("entry", max(5, len(str(status.size)) + 1), lambda index: f"#{index}", right=True),
            Column("UTC", 11, self._part(lambda it: Mark(moment(it.time)[5:16], FAINT))),
            Column("seat", widest(["seat", *names], 12), self._part(lambda it: it.seat)),
            Column("kind", 9, self._part(lambda it: it.kind)),
            Column("what", 110, self._part(lambda it: it.summary), grows=True),
        ]
        if self._searched and (self._searched.stop > span.stop or self._searched.start < span.start):
            self.set_filter(self._filter)
        if self._filter != LogFilter():
            self._searching.start()
        self._list()

    def forget(self) -> None:
        self._lines.clear()
        self.set_filter(self._filter)

    def _list(self) -> None:
        table, span, filtered = self._table, self._span, self._filter != LogFilter()
        rows: Sequence[int] = self._found if filtered else span[::-1]
        # At the top, the cursor stays with the newest; elsewhere, with its entry.
        if table.row and (current := table.current) is not None and current in rows:
            moved = rows.index(current) - table.row
            table.row += moved
            table.show(rows)
            table.scroll_relative(y=moved, animate=False, immediate=True)
        done = not filtered or len(self._searched) == len(span)
        table.empty = "No entry matches. Escape clears the filters." if done else "Searching…"
        table.show(rows)
        progress = "" if done else f" · searched {len(self._searched) / len(span):.0%}"
        set_title(table, f"{len(rows):,} of {span.stop:,} entries{' · only new' * self._only_new}{progress}")

    async def _search(self) -> None:
        while self._filter != LogFilter() and len(self._searched) < len(span := self._span):
            wanted, before = self._filter, self._found
            done = self._searched or range(span.stop, span.stop)
            stride, newer = _STRIDE if wanted.words else len(span), done.stop < span.stop
            if newer:
                part = range(done.stop, min(span.stop, done.stop + stride))
            else:
                part = range(max(span.start, done.start - stride), done.start)
            found = await self.background.queries.call(ScreenViews.search, wanted, part.start, part.stop)
            # `set_filter` makes a new list, and so disowns an answer that was on its way.
            if self._found is before:
                self._found = found + before if newer else before + found
                self._searched = range(min(part.start, done.start), max(part.stop, done.stop))
                self._list()

    def _part(self, read: Callable[[Line], Span]) -> Callable[[int], Span]:
        def part(index: int) -> Span:
            if line := self._lines.get(index):
                return read(line)
            if index not in self._missing:
                self._missing.add(index)
                self._reading.start()
            return ""

        return part

    async def _read(self) -> None:
        table = self._table
        if len(self._lines) > _LINES_KEPT:
            self._lines.clear()
        top = table.scroll_offset.y
        near = table.rows[max(0, top - _LINES_AHEAD) : top + table.size.height + _LINES_AHEAD]
        self._missing = set()
        wanted = [index for index in near if index not in self._lines]
        if found := await self.background.reads.call(ScreenViews.lines, wanted):
            self._lines |= {it.index: it for it in found}
            table.refresh()

    def entries(self) -> Sequence[int]:
        return [] if (index := self._table.current) is None else [index]

    def badge(self) -> int:
        return self.state.new_entries
