"""Findings, open and gravest first, with the answers and the ruling of the one under the cursor."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from ....charter.results.overview import CaseFile
from ....charter.state.records import Case
from ...seat.screen_views import ScreenViews
from ..refresh import CoalescedTask
from ..widgets.marks import FAINT, IS_NEW, STRONG, WARN, Mark, age, prose, rewrite, signed, stacked, text
from ..widgets.table import Column, Table
from .base import Pane, set_title

_GRAVEST_FIRST = ("blocking", "major", "minor")
_RESPONSES_SHOWN = 20


class FindingsPane(Pane):
    TITLE = "Findings"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "app.answer", "Answer", tooltip="Answer this finding"),
        Binding("u", "app.rule", "Rule", tooltip="Uphold, accept or dismiss this finding"),
    ]

    def compose(self) -> ComposeResult:
        columns: list[Column[Case]] = [
            Column("", 1, lambda it: IS_NEW if self.state.has_news(it) else ""),
            Column("entry", 7, lambda it: f"#{it.index}", right=True),
            Column("severity", 10, lambda it: signed(it.severity)),
            Column("state", 11, lambda it: signed(it.decision or "open")),
            Column("to answer", 10, lambda it: Mark(", ".join(it.owing), WARN)),
            Column("title", 20, lambda it: it.title, grows=True),
        ]
        self._table = Table(columns, empty="No findings. Press f to file one.", id="cases")
        self._detail = Static()
        self._reading = CoalescedTask(self, self._read, self.complain)
        yield self._table
        yield VerticalScroll(self._detail, id="finding", classes="panel")

    def show(self) -> None:
        overview = self.state.overview
        cases = sorted(
            overview.cases, key=lambda it: (bool(it.decision), _GRAVEST_FIRST.index(it.severity), -it.index)
        )
        self._table.show(cases, lambda it: it.index)
        set_title(self._table, f"{len(overview.status.open_findings):,} open, of {len(cases):,}")
        self._reading.start()

    def on_table_moved(self) -> None:
        self.query_one("#finding").scroll_home(animate=False)
        self._reading.start()

    async def _read(self) -> None:
        case = self._table.current
        file = await self.background.reads.call(ScreenViews.finding, case) if case else None
        self.query_one("#finding").border_title = text(f"Finding #{case.index}" if case else "")
        rewrite(self._detail, stacked(*_finding_lines(file) if file else ()))

    def case(self) -> Case | None:
        return self._table.current

    def entries(self) -> Sequence[int]:
        return [*case.about, case.index] if (case := self.case()) else []

    def badge(self) -> int:
        return sum(map(self.state.has_news, self.state.overview.cases))


def _finding_lines(file: CaseFile) -> Iterator[Content]:
    case, finding = file.case, file.finding
    about = ", ".join(f"#{index}" for index in case.about[:8]) + ", …" * (len(case.about) > 8)
    check = f", from the check {case.check}" if case.check else ""
    yield text(Mark(case.title, STRONG))
    yield text(Mark(f"{case.seat} filed it {age(finding.time)}, about {about}{check}", FAINT))
    if finding.payload.detail:
        yield _quoted(finding.payload.detail)
    if earlier := file.responses[:-_RESPONSES_SHOWN]:
        yield text(Mark(f"{len(earlier):,} earlier answers are in the ledger", FAINT))
    for it in file.responses[-_RESPONSES_SHOWN:]:
        yield text(Mark(it.seat, STRONG), Mark(f" answered {age(it.time)} (#{it.index})", FAINT))
        yield _quoted(it.payload.text)
    if ruling := file.ruling:
        when = Mark(f" by {ruling.seat} {age(ruling.time)} (#{ruling.index})", FAINT)
        yield text(signed(ruling.payload.decision), when)
        yield _quoted(ruling.payload.reason)


def _quoted(said: str) -> Content:
    """Behind a bar, to set it apart from what the screen says."""
    return stacked(*(text(Mark("│ ", FAINT)) + line for line in prose(said).split()))
