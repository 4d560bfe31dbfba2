"""What tabs have in common."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message

from ....charter.state.records import Case
from ....ledger.errors import SeatError
from ...views.status import PlanStatus
from ..refresh import CoalescedTask
from ..state import ScreenState
from ..widgets.marks import IS_FLAGGED, IS_NEW, Span, text
from ..widgets.picker import Picker
from ..widgets.table import Table
from ..workers import Background


class Open(Message):
    """Show the first of these entries, and let the reader step through the rest."""

    def __init__(self, entries: Sequence[int]) -> None:
        super().__init__()
        self.entries = entries


class Pane(Vertical):
    """Only the tab in view is kept current, so the others cost nothing."""

    TITLE: ClassVar[str]

    def __init__(self, background: Background, state: ScreenState) -> None:
        super().__init__(id=self.TITLE.lower())
        self.background, self.state = background, state

    def show(self) -> None:
        """Catch up with the screen's state."""
        raise NotImplementedError

    def entries(self) -> Sequence[int]:
        """Give the entries that the cursor stands for. Findings and replays are about the first."""
        raise NotImplementedError

    def case(self) -> Case | None:
        """The finding that an answer or a ruling would be about."""
        return self.state.case_at(entries[0]) if (entries := self.entries()) else None

    @property
    def is_offered(self) -> bool:
        return True

    def badge(self) -> int:
        """How many things are new here."""
        return 0

    def forget(self) -> None:
        """Drop whatever was read from the ledger."""

    def take_focus(self) -> None:
        self.query(Table).first().focus()

    def on_table_opened(self, _: Table.Opened) -> None:
        self.open()

    def open(self) -> None:
        if entries := self.entries():
            self.post_message(Open(entries))
        else:
            self.notify("No entry stands behind this yet.")

    def action_pick(self, what: str) -> None:
        self.picker(what).open()

    def picker(self, what: str) -> Picker:
        return self.query_one(f"#{what}", Picker)

    def on_picker_closed(self, event: Picker.Closed) -> None:
        if event.picked is not None:
            self.picked(event.what, event.picked)
        if self.display:
            self.take_focus()
            self.show()

    def picked(self, what: str, value: str) -> None:
        raise NotImplementedError

    def signs(self, *entries: int | None) -> list[Span]:
        flagged = not self.state.flagged.isdisjoint(entries)
        return [IS_NEW if self.state.is_new(*entries) else "", IS_FLAGGED if flagged else ""]

    def complain(self, error: SeatError) -> None:
        self.notify(text(str(error)).plain, severity="error", markup=False)


def set_title(table: Table[Any], *title: Span) -> None:
    table.border_title = text(*title)


class StagePane(Pane):
    """A view of one stage of one plan, worked out in another process."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "pick('plan')", "Plan", tooltip="Pick a plan"),
        Binding("s", "pick('stage')", "Stage", tooltip="Pick a stage"),
    ]
    NO_PLAN = "No plan is registered yet. `seat new sweep` prints one to edit."

    def __init__(self, background: Background, state: ScreenState) -> None:
        super().__init__(background, state)
        self._loading = CoalescedTask(self, self._load, self.complain)
        self._asked: Hashable = None
        self._subject = ("", "")

    @property
    def plan(self) -> PlanStatus | None:
        plans = self.state.overview.status.plans
        return next((it for it in plans if it.name == self.state.plan), plans[-1] if plans else None)

    def stage_of(self, plan: PlanStatus) -> str:
        """Until one is picked, it follows the work: the last stage that has begun."""
        begun = [it.name for it in plan.stages if it.done or it.running] or [plan.stages[0].name]
        return self.state.stage if any(it.name == self.state.stage for it in plan.stages) else begun[-1]

    def picked(self, what: str, value: str) -> None:
        self.state.plan = self._subject[0]
        if what == "plan":
            self.state.plan, self.state.stage = value, ""
        elif what == "stage":
            self.state.stage = value

    def show(self) -> None:
        plan = self.plan
        subject = (plan.name, self.stage_of(plan)) if plan else ("", "")
        self.picker("plan").offer((it.name for it in self.state.overview.status.plans), subject[0])
        self.picker("stage").offer((it.name for it in plan.stages) if plan else (), subject[1])
        if subject != self._subject or plan is None:
            self._subject = subject
            self.clear("Reading the results…" if plan else self.NO_PLAN)
        asked = plan and (subject, self.question(), self.state.overview.stamps[plan.name])
        if asked and asked != self._asked:
            self._asked = asked
            self._loading.start()
        for table in self.query(Table):
            table.refresh()

    def forget(self) -> None:
        self._asked = None

    async def _load(self) -> None:
        subject = self._subject
        try:
            answer = await self.fetch(*subject)
        except SeatError:
            self._asked = None
            raise
        if subject == self._subject:
            self.fill(answer)

    def question(self) -> Hashable:
        """Whatever else `fetch` depends on."""
        raise NotImplementedError

    async def fetch(self, plan: str, stage: str) -> Any:
        raise NotImplementedError

    def fill(self, answer: Any) -> None:
        raise NotImplementedError

    def clear(self, why: str) -> None:
        for table in self.query(Table):
            table.empty, why = why, ""
            table.show([])
            set_title(table)
