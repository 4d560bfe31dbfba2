"""Dialogs that sign something, and the one that asks before another seat's code is run."""

from collections.abc import Sequence
from typing import Any, ClassVar, get_args

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Label, Select, Static, TextArea

from ....charter.entries.payloads import Decision, Severity
from ....charter.state.records import Case
from ....ledger.errors import SeatError
from ...views.status import ClaimStatus
from ...views.text import printable
from ..widgets.footer import Footer
from ..widgets.marks import BAD, FAINT, STRONG, Mark, signed, text
from ..workers import Background
from ..workers.calls import sign, stop
from .base import BaseScreen

_MEANINGS = {
    "minor": "is noted",
    "major": "is noted, and listed before the minor",
    "blocking": "rejects the plan while it is open",
    "upheld": "voids the receipts that it is about",
    "accepted": "stands, as a disclosed deviation",
    "dismissed": "has no merit",
}


class Choice(Select[str]):
    def __init__(self, options: Sequence[str], usual: str | None = None) -> None:
        labels = ((text(f"{it:<10}", Mark(_MEANINGS[it], FAINT)), it) for it in options)
        super().__init__(
            labels, prompt="Enter to choose", allow_blank=not usual, value=usual or Select.NULL, compact=True
        )


Field = Input | TextArea | Choice


def _fields(kind: str, about: Sequence[int]) -> dict[str, Field]:
    if kind == "finding":
        return {
            "about": Input(
                " ".join(f"#{index}" for index in about), placeholder="entries, as in #12 #15", compact=True
            ),
            "title": Input(placeholder="what is wrong, in one line", compact=True),
            "severity": Choice(get_args(Severity), "major"),
            "detail": TextArea(compact=True),
        }
    if kind == "ruling":
        # No decision is chosen in advance, since a ruling is final.
        return {"decision": Choice(get_args(Decision)), "reason": TextArea(compact=True)}
    if kind == "stop":
        return {"reason": Input(placeholder="the report shows it, with the last score seen", compact=True)}
    return {"text": TextArea(compact=True)}


class Form(ModalScreen[int], BaseScreen[int]):
    """It stays open, with what was typed, until the entry is recorded. Then it gives the entry's index."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "sign", "Sign", priority=True),
        Binding("escape", "cancel", "Cancel"),
        Binding("tab", "app.focus_next", "Next field"),
    ]

    def __init__(
        self, background: Background, kind: str, subject: Case | ClaimStatus | None, about: Sequence[int]
    ) -> None:
        super().__init__()
        self._background, self._kind, self._fields = background, kind, _fields(kind, about)
        self._subject, self._refusal = subject, Static(id="refusal")
        self._signing = False

    def compose(self) -> ComposeResult:
        with VerticalGroup(classes="dialog") as dialog:
            dialog.border_title = f"Sign a {self._kind}"
            if isinstance(case := self._subject, Case):
                yield Static(text(signed(case.severity), Mark(f" #{case.index} ", STRONG), case.title[:140]))
            elif isinstance(claim := self._subject, ClaimStatus):
                yield Static(text(signed("running", claim.run[:140]), f", held by {claim.seat}"))
            for name, field in self._fields.items():
                yield HorizontalGroup(Label(name), field, classes="field")
            yield self._refusal
            yield Footer()

    def on_mount(self) -> None:
        self.set_focus(next(it for it in self._fields.values() if not _value(it)))

    def on_input_submitted(self) -> None:
        self.focus_next()

    def action_cancel(self) -> None:
        if not self._signing:
            self.dismiss()

    def action_sign(self) -> None:
        if not self._signing:
            self._signing = True
            self._refusal.update(text(Mark("signing…", FAINT)))
            self.run_worker(self._sign())

    async def _sign(self) -> None:
        fields: dict[str, Any] = {name: said for name, it in self._fields.items() if (said := _value(it))}
        if "about" in fields:
            fields["about"] = fields["about"].replace(",", " ").split()
        if isinstance(self._subject, Case):
            fields["finding"] = self._subject.id
        writes = self._background.writes
        try:
            if isinstance(self._subject, ClaimStatus):
                self.dismiss(await writes.call(stop, self._subject.index, fields.get("reason", "")))
            else:
                self.dismiss(await writes.call(sign, self._kind, fields))
        except SeatError as error:
            self._signing = False
            self._refusal.update(text(Mark(f"✗ {error}", BAD)))


def _value(field: Field) -> str:
    if isinstance(field, Select):
        return field.selection or ""
    return (field.value if isinstance(field, Input) else field.text).strip()


class ConfirmReplay(ModalScreen[bool], BaseScreen[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", "Run it"),
        Binding("n", "dismiss(False)", "Do not"),
        Binding("escape", "dismiss(False)", show=False),
    ]

    def __init__(self, receipt: int, commands: str) -> None:
        super().__init__()
        self._receipt, self._commands = receipt, commands

    def compose(self) -> ComposeResult:
        with VerticalGroup(classes="dialog") as dialog:
            dialog.border_title = f"Replay #{self._receipt}?"
            yield Static(text(Mark("This runs another seat's code, with your permissions:", STRONG)))
            # Never cut: what is run is all shown.
            yield VerticalScroll(Static(printable(self._commands), markup=False), id="commands")
            yield Footer()
