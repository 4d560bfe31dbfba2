"""The header, the tabs and the footer."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import ContentSwitcher, Tab, Tabs

from ...views.log import LogFilter
from ..panes.base import Pane
from ..panes.findings import FindingsPane
from ..panes.ledger import LedgerPane
from ..panes.live import LivePane
from ..panes.matrix import MatrixPane
from ..panes.overview import OverviewPane
from ..panes.pareto import ParetoPane
from ..panes.search import SearchPane
from ..panes.seats import SeatsPane
from ..state import ScreenState
from ..widgets.footer import Footer
from ..widgets.header import Header
from ..widgets.marks import FAINT, NEW, Mark, text
from ..workers import Background
from .base import BaseScreen

PANES: list[type[Pane]] = [
    OverviewPane,
    MatrixPane,
    FindingsPane,
    SeatsPane,
    LedgerPane,
    ParetoPane,
    LivePane,
    SearchPane,
]


def _label(pane: type[Pane], new: int) -> Content:
    badge = "" if not new else f" +{new}" if new < 100 else " +99…"
    return text(Mark(f"{PANES.index(pane) + 1} ", FAINT), pane.TITLE, Mark(badge, NEW))


class Main(BaseScreen[None]):
    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(str(at), f"go('{it.TITLE.lower()}')", it.TITLE, show=False)
            for at, it in enumerate(PANES, 1)
        ),
        Binding("slash", "search", "Search", show=False, tooltip="Search the ledger"),
    ]

    def __init__(self, background: Background) -> None:
        super().__init__()
        self._background = background
        self.header = Header(background.folder.name)
        tabs = {it: Tab(_label(it, 0), id=f"tab-{it.TITLE.lower()}") for it in PANES}
        tabs[SearchPane].display = False
        self._tabs = Tabs(*tabs.values())
        # The Tab key goes from table to table.
        self._tabs.can_focus = False
        self._switcher = ContentSwitcher()
        self._panes: dict[str, Pane] = {}

    def compose(self) -> ComposeResult:
        yield from (self.header, self._tabs, self._switcher, Footer())

    @property
    def pane(self) -> Pane | None:
        return self._panes.get(self._switcher.current or "")

    async def begin(self, state: ScreenState) -> None:
        panes = {it.TITLE.lower(): it(self._background, state) for it in PANES}
        for pane in panes.values():
            pane.display = False
        await self._switcher.mount_all(panes.values())
        self._panes = panes
        self.action_go(self._tabs.active.removeprefix("tab-"))

    def show(self) -> None:
        for tab, pane in zip(self.query(Tab), self._panes.values(), strict=False):
            tab.display = pane.is_offered
            if (label := _label(type(pane), pane.badge())) != tab.label:
                tab.label = label
        # A revision may have turned the last search into a plan.
        if self.pane and not self.pane.is_offered:
            self.action_go("overview")
        elif self.pane:
            self.pane.show()

    def forget(self) -> None:
        for pane in self.query(Pane):
            pane.forget()

    def action_go(self, name: str) -> None:
        if (pane := self._panes.get(name)) is None or not pane.is_offered:
            return
        with self.prevent(Tabs.TabActivated):
            self._tabs.active = f"tab-{name}"
        with self.app.batch_update():
            self._switcher.current = name
            self.show()
            pane.take_focus()

    def on_tabs_tab_activated(self) -> None:
        self.action_go(self._tabs.active.removeprefix("tab-"))

    def action_search(self) -> None:
        self.action_go("ledger")
        if isinstance(self.pane, LedgerPane):
            self.pane.search()

    def on_overview_pane_plan_chosen(self) -> None:
        self.action_go("matrix")

    def on_seats_pane_seat_chosen(self, event: SeatsPane.SeatChosen) -> None:
        self.action_go("ledger")
        self.query_one(LedgerPane).set_filter(LogFilter(seat=event.seat))
        self.show()
