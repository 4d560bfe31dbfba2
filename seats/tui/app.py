"""The app: it shows what the refresher learns, and holds the keys that work everywhere."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.theme import ThemeProvider

from ...charter.entries.payloads import Role
from ...charter.results.replays import RESUMED
from ...charter.state.records import Case
from ...ledger.errors import SeatError
from ..seat.screen_views import ScreenViews
from ..views.status import ClaimStatus
from .panes.base import Open, Pane
from .panes.live import LivePane
from .refresh import Refresher
from .screens.entry import EntryScreen
from .screens.forms import ConfirmReplay, Form
from .screens.keys import Keys
from .screens.main import PANES, Main
from .screens.palette import Palette
from .state import ScreenState
from .widgets.marks import prose
from .workers import Background, calls


class Watch(App[None]):
    TITLE = "seat watch"
    CSS_PATH = "watch.tcss"
    POLL_SECONDS = 1.0
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f", "file", "File", tooltip="File a finding about this entry"),
        Binding("a", "answer", "Answer", show=False, tooltip="Answer this finding"),
        Binding("u", "rule", "Rule", show=False, tooltip="Uphold, accept or dismiss this finding"),
        Binding("r", "replay", "Replay", tooltip="Run this receipt's cell again"),
        Binding("w", "round", "Round", show=False, tooltip="Make a round now"),
        Binding("m", "mark_seen", "Seen", tooltip="Mark everything as seen"),
        Binding("t", "toggle_dark", "Theme", show=False, tooltip="Switch between light and dark"),
        Binding("question_mark", "keys", "Help", tooltip="Show the keys and signs"),
        Binding("q", "quit", "Quit", tooltip="Quit, and remember what you have seen"),
        Binding("ctrl+q", "quit", show=False, priority=True),
    ]

    def __init__(self, background: Background) -> None:
        super().__init__()
        self.animation_level = "none"
        self.background, self.main, self.refresher = (
            background,
            Main(background),
            Refresher(self, self, background),
        )
        self.activity = self.refresher.activity
        self._rights: object = None

    @property
    def state(self) -> ScreenState | None:
        return self.refresher.state

    def get_default_screen(self) -> Screen[None]:
        return self.main

    def on_ready(self) -> None:
        self.set_interval(self.POLL_SECONDS, self.refresher.poll)
        self.show_activity()
        self.refresher.poll()

    # The refresher's `Display`.

    async def begin(self, state: ScreenState) -> None:
        self.show_activity()
        await self.main.begin(state)

    def show_state(self) -> None:
        assert self.state
        with self.batch_update():
            self.show_activity()
            self.main.show()
        if entry := self._entry_screen:
            entry.show()
        if self._rights != (rights := (self.state.overview.may_write, self.state.overview.roles)):
            self._rights = rights
            self.refresh_bindings()

    def show_activity(self) -> None:
        self.main.header.show(self.state, self.activity, self.background.listener.progress)

    def forget(self) -> None:
        self.main.forget()

    def warn(self, message: str) -> None:
        self.say(message, "warning")

    def say(self, message: str, severity: SeverityLevel = "information") -> None:
        timeout = 5 if severity == "information" else 15
        self.notify(prose(message[:600]).plain, severity=severity, timeout=timeout, markup=False)

    # Keys.

    @property
    def _entry_screen(self) -> EntryScreen | None:
        """It is found even while a form stands over it."""
        return next((screen for screen in self.screen_stack if isinstance(screen, EntryScreen)), None)

    @property
    def _in_view(self) -> Pane | EntryScreen | None:
        return self._entry_screen or self.main.pane

    def _may(self, role: Role | None) -> bool:
        if self.state is None:
            return False
        return role in self.state.overview.roles if role else self.state.overview.may_write

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        needs: dict[str, Role | None] = {"file": "auditor", "rule": "auditor", "answer": None}
        return action not in needs or self._may(needs[action])

    async def on_open(self, event: Open) -> None:
        assert self.state
        # Enter may have been pressed twice before the first was answered.
        if self.screen is self.main:
            await self.push_screen(EntryScreen(self.background, self.state, event.entries))

    async def _open_form(
        self, kind: str, *, subject: Case | ClaimStatus | None = None, about: Sequence[int] = ()
    ) -> None:
        # Awaited, so that what is typed meanwhile goes into the form.
        await self.push_screen(Form(self.background, kind, subject, about), self._recorded)

    async def action_file(self) -> None:
        await self._open_form("finding", about=self._in_view.entries()[:1] if self._in_view else [])

    async def action_answer(self) -> None:
        if case := self._case():
            await self._open_form("response", subject=case)

    async def action_rule(self) -> None:
        if case := self._case():
            await self._open_form("ruling", subject=case)

    async def on_live_pane_stop_wanted(self, event: LivePane.StopWanted) -> None:
        if self.screen is self.main:
            await self._open_form("stop", subject=event.claim)

    def _case(self) -> Case | None:
        if (case := self._in_view.case() if self._in_view else None) is None:
            self.say("Put the cursor on a finding first.")
        return case

    def _recorded(self, index: int | None) -> None:
        if index is not None:
            self.say(f"Recorded as #{index}.")
            self.refresher.poll()

    def action_replay(self) -> None:
        if self.activity.replaying is not None:
            self.say(f"#{self.activity.replaying} is still being replayed.")
        elif self._in_view and (entries := self._in_view.entries()):
            self.activity.replaying = entries[0]
            self.run_worker(self._replay(entries[0]))
        else:
            self.say("Put the cursor on a receipt first.")

    async def _replay(self, receipt: int) -> None:
        self.background.listener.progress, approved = "", ""
        self.show_activity()
        try:
            while isinstance(
                result := await self.background.replays.call(
                    calls.replay, receipt, self._may("auditor"), approved
                ),
                str,
            ):
                if self.screen.is_modal:
                    # A "y" that was meant for a form must not answer the question.
                    self.warn(f"The replay of #{receipt} has a question for you. Start it again.")
                    return
                if not await self.push_screen_wait(ConfirmReplay(receipt, result)):
                    return
                approved = result
        except SeatError as error:
            self.say(str(error), "error")
        else:
            where = (
                "Not recorded: only an auditor can"
                if result.recorded is None
                else f"Recorded as #{result.recorded}"
            )
            outcome = f"The replay of #{receipt} {'agrees' if result.agrees else 'DISAGREES'}. {where}."
            why = [f"Exact agreement is not asked: {RESUMED}."] if result.resumed else []
            self.say(
                "\n".join([outcome, *result.disagreements, *why]), "information" if result.agrees else "error"
            )
        finally:
            self.activity.replaying = None
        self.refresher.poll()

    def action_round(self) -> None:
        self.refresher.round_now()

    async def action_mark_seen(self) -> None:
        if self.state:
            self.state.mark_seen()
            self.show_state()
            self.run_worker(self._remember())

    async def action_quit(self) -> None:
        if self.state:
            self.state.mark_seen()
            await self._remember()
        self.exit()

    async def _remember(self) -> None:
        assert self.state
        # At worst, some entries are marked as new a second time.
        with suppress(SeatError):
            await self.background.reads.call(
                ScreenViews.remember_look, self.state.overview, self.state.last_look
            )

    def action_keys(self) -> None:
        self.push_screen(Keys(active.binding for active in self.screen.active_bindings.values()))

    def action_command_palette(self) -> None:
        # Nothing may stand over a dialog: a form leaves by itself once its entry is recorded.
        if not self.screen.is_modal:
            self.push_screen(Palette(id="--command-palette"))

    def search_themes(self) -> None:
        self.push_screen(Palette(providers=[ThemeProvider], placeholder="Search for themes…"))

    def get_system_commands(self, screen: Screen[object]) -> Iterator[SystemCommand]:
        if screen is self.main and self.state:
            for pane in PANES:
                go = partial(self.main.action_go, pane.TITLE.lower())
                yield SystemCommand(f"Go to {pane.TITLE}", "Show that tab", go)
            # The palette reads markup, and a plan's name can hold no bracket.
            for plan in self.state.overview.status.plans:
                yield SystemCommand(
                    f"Plan {plan.name}", "Show its matrix", partial(self._go_to_plan, plan.name)
                )
        for node, binding, _, tooltip in screen.active_bindings.values():
            if tooltip and binding.action not in ("open", "command_palette"):
                yield SystemCommand(
                    binding.description,
                    f"{tooltip} ({self.get_key_display(binding)})",
                    partial(self.run_action, binding.action, node),
                )
        yield SystemCommand("All themes", "Pick from every theme", self.action_change_theme)

    def _go_to_plan(self, name: str) -> None:
        assert self.state
        self.state.plan, self.state.stage = name, ""
        self.main.action_go("matrix")
