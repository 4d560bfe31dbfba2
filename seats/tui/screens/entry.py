"""One entry. For a receipt: its result, learning curve, costs, attempts and proof."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from ....charter.entries.payloads import Receipt
from ....charter.state.records import Case, RunRecord
from ....ledger.errors import SeatError
from ....templates.numbers import amount, number
from ...seat import Seat
from ...seat.screen_views import ScreenViews
from ...views.entry import EntryView
from ..refresh import CoalescedTask
from ..state import ScreenState
from ..widgets.footer import Footer
from ..widgets.marks import (
    BAD,
    FAINT,
    GOOD,
    STRONG,
    WARN,
    Mark,
    device_name,
    listed,
    moment,
    prose,
    rewrite,
    signed,
    stacked,
    text,
)
from ..widgets.plot import Plot
from ..workers import Background
from .base import BaseScreen

_SECTIONS = ("concerns", "result", "curve", "costs", "attempts", "proof", "payload")


class EntryScreen(BaseScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("n", "step(1)", "Next", tooltip="The next entry of this cell, finding or problem"),
        Binding("p", "step(-1)", "Prev", tooltip="The previous entry"),
        Binding("c", "next_curve", "Curve", tooltip="Draw the receipt's next curve"),
    ]

    def __init__(self, background: Background, state: ScreenState, entries: Sequence[int]) -> None:
        super().__init__()
        self._background, self._state = background, state
        self._entries = entries
        self._at = self._curve = 0
        self._entry: EntryView | None = None
        self._proved: int | None = None
        # Held, not looked up: an answer may come while the screen is being taken down.
        self._title, self._plot = Static(text(f"Reading #{entries[0]}…"), id="title"), Plot(id="curve")
        self._texts = {name: Static(id=name) for name in _SECTIONS if name != "curve"}
        self._reading = CoalescedTask(self, self._read, self._unread)
        self._proving = CoalescedTask(self, self._prove, self._unproved)

    def compose(self) -> ComposeResult:
        yield self._title
        with VerticalScroll():
            for name in _SECTIONS:
                section = (self._plot if name == "curve" else self._texts[name]).add_class("panel")
                section.border_title, section.display = name.capitalize(), False
                yield section
        yield Footer()

    def on_mount(self) -> None:
        self.show()

    def show(self) -> None:
        self._reading.start()

    def entries(self) -> Sequence[int]:
        return [self._entries[self._at]]

    def case(self) -> Case | None:
        return self._state.case_at(self._entries[self._at])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "next_curve":
            return self._entry is not None and len(self._entry.curves) > 1
        return action != "step" or len(self._entries) > 1

    def action_step(self, way: int) -> None:
        self._at = (self._at + way) % len(self._entries)
        self.show()

    def action_next_curve(self) -> None:
        self._curve += 1
        self._draw()

    def _set(self, name: str, *lines: Content) -> None:
        section = self._texts[name]
        section.display = bool(lines)
        rewrite(section, stacked(*lines))

    async def _read(self) -> None:
        at = self._at
        self._entry = it = await self._background.reads.call(ScreenViews.entry, self._entries[at])
        line, receipt = it.line, it.receipt
        place = f"{at + 1:,} of {len(self._entries):,}" if len(self._entries) > 1 else ""
        title = listed(
            Mark(f"{line.kind} #{line.index}", STRONG), line.seat, f"{moment(line.time)} UTC", place
        )
        rewrite(self._title, stacked(title, text(line.summary[:300])))
        self._set("concerns", *self._concerns(it))
        self._set("result", *(_result(receipt) if receipt else ()))
        self._set("costs", *([_figures(receipt.costs, whole=True)] if receipt and receipt.costs else []))
        self._set("attempts", *(_attempts(it.run, line.index) if it.run else ()))
        self._set("payload", prose(it.payload))
        self._draw()
        self.refresh_bindings()
        if self._proved != line.index:
            self._proved = line.index
            self._set("proof", *self._identity(), text(Mark("proving…", FAINT)))
            self._proving.start()

    def _unread(self, error: SeatError) -> None:
        rewrite(self._title, text(str(error)))
        for section in self.query(".panel"):
            section.display = False
        self._proved = None

    def _concerns(self, it: EntryView) -> Iterator[Content]:
        if it.refusal:
            yield text(Mark(f"✗ breaks rule {it.refusal.rule}, and has no effect: ", BAD), it.refusal.reason)
        for problem in self._state.audit.problems if self._state.audit else []:
            if it.line.index in problem.entries and problem.level != "noted":
                yield text(signed(problem.level), f" {problem.check}: {problem.message}")
        for case in it.cases:
            yield text(
                signed(case.decision or "open"), f" {case.severity} finding #{case.index}: {case.title}"
            )
        for replay in it.replays:
            agrees = Mark("✓ agrees", GOOD) if replay.payload.agrees else Mark("✗ disagrees", BAD)
            yield text(agrees, f" replay #{replay.index} by {replay.seat}")

    def _draw(self) -> None:
        it, plot = self._entry, self._plot
        plot.display = bool(it and it.curves)
        if it and it.curves:
            names = sorted(it.curves, key=lambda name: not (it.metric and name == it.metric.name))
            name = names[self._curve % len(names)]
            plot.border_title = text(f"Curve: {name}")
            plot.show("step", it.curves[name])

    def _identity(self) -> list[Content]:
        assert self._entry
        return [_row("id", self._entry.line.id), _row("at", self._entry.where)]

    async def _prove(self) -> None:
        if self._proved is None:
            return
        it = await self._background.audits.call(Seat.prove, self._proved)
        if it.index == self._proved:
            signer = it.verifier_key.partition("+")[0]
            self._set(
                "proof",
                *self._identity(),
                _row("root", it.root),
                text(
                    Mark("✓ ", GOOD),
                    f"{len(it.hashes)} hashes lead to this root of {it.size:,} entries, signed by {signer}",
                ),
                text(Mark(f"`seat prove '#{it.index}'` prints them, for anyone to check", FAINT)),
            )

    def _unproved(self, error: SeatError) -> None:
        if self._proved is not None:
            self._set("proof", *self._identity(), text(Mark(f"no proof: {error}", WARN)))


def _row(name: str, value: str) -> Content:
    return text(Mark(f"{name:<5}", FAINT), value)


def _figures(values: Mapping[str, float], *, whole: bool = False) -> Content:
    write = amount if whole else number
    pairs = (text(Mark(f"{name}=", FAINT), write(value)) for name, value in list(values.items())[:100])
    return Content("  ").join(pairs)


def _result(receipt: Receipt) -> Iterator[Content]:
    device = receipt.evidence.device
    yield listed(
        signed(receipt.status),
        "" if receipt.attested else Mark("reported by hand", WARN),
        f"{device.model} on {device_name(device)}" if device else "",
    )
    for name, values in (("validation", receipt.metrics), ("test", receipt.test)):
        if values:
            yield text(Mark(f"{name}: ", STRONG)) + _figures(values)
    if receipt.detail:
        yield prose(receipt.detail)


def _attempts(run: RunRecord, shown: int) -> Iterator[Content]:
    for number_, it in enumerate(run.attempts, 1):
        end = f"{it.end} #{it.ended}" if it.end else signed("running")
        yield listed(
            f"{number_}. {it.seat} claimed #{it.claim}", moment(it.since), device_name(it.device), end
        )
    if run.unseals:
        yield text(f"unsealed by {', '.join(f'#{index}' for index in run.unseals)}")
    for outcome in run.outcomes:
        if outcome.voided:
            fate = signed("voided", f"voided by ruling #{outcome.voided}")
        else:
            fate = Mark("counts", GOOD) if outcome == run.counted else Mark("does not count", WARN)
        which = "this receipt" if outcome.receipt == shown else f"receipt #{outcome.receipt}"
        yield text(f"{which} ({outcome.status}) ", fate)
