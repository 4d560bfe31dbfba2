"""Seats and devices: who holds what, and since when."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.app import ComposeResult
from textual.message import Message

from ...views.status import ClaimStatus, SeatStatus
from ..widgets.marks import BAD, FAINT, STRONG, WARN, Mark, Span, age, device_name
from ..widgets.table import Column, Table, widest
from .base import Pane, set_title


class SeatsPane(Pane):
    TITLE = "Seats"

    @dataclass
    class SeatChosen(Message):
        seat: str

    def compose(self) -> ComposeResult:
        self._seats = Table[SeatStatus](id="seat-list")
        self._claims = Table[ClaimStatus](empty="No run is claimed.", id="claims")
        yield from (self._seats, self._claims)

    def show(self) -> None:
        status = self.state.overview.status
        names = widest(["seat", *(it.name for it in status.seats)], 14)
        self._seats.columns = [
            Column("seat", names, lambda it: Mark(it.name, STRONG)),
            Column("roles", widest([_roles(it).text for it in status.seats], 26), _roles),
            Column("let in by", max(names, 9), lambda it: it.admitted_by),
            Column("entries", 7, lambda it: f"{sum(it.entries.values()):,}", right=True),
            Column("last seen", 10, lambda it: age(it.last_seen) if it.last_seen else Mark("never", FAINT)),
            Column("", 7, self._duties, grows=True),
        ]
        self._seats.styles.height = len(status.seats) + 3
        self._seats.show(status.seats, lambda it: it.name)
        set_title(self._seats, "Seats")

        devices = widest(["device", *(device_name(it.device) for it in status.claims)], 26)
        self._claims.columns = [
            Column("", 2, lambda it: self.signs(it.index)),
            Column("device", devices, lambda it: device_name(it.device)),
            Column("seat", names, lambda it: Mark(it.seat, STRONG)),
            Column("claimed", 10, lambda it: age(it.since)),
            Column("renewed", 10, lambda it: Mark("✗ lapsed", BAD) if it.lapsed else age(it.renewed)),
            Column("try", 3, lambda it: str(it.attempt), right=True),
            Column("run", widest(["run", *(it.run for it in status.claims)], 100), lambda it: it.run),
            Column("model", 24, lambda it: Mark(it.device.model, FAINT)),
        ]
        self._claims.show(sorted(status.claims, key=lambda it: it.index), lambda it: it.index)
        allowed = ", ".join(status.charter.devices) or "any"
        set_title(self._claims, "Devices in use", Mark(f" · the charter authorizes {allowed}", "not bold"))

    def _duties(self, seat: SeatStatus) -> list[Span]:
        overview = self.state.overview
        holds = sum(it.seat == seat.name for it in overview.status.claims)
        owes = sum(seat.name in it.owing for it in overview.cases)
        agents = (agent for launch in overview.status.launches for agent in launch.agents)
        return [
            f"holds {holds} " if holds else "",
            Mark(f"owes {owes} " if owes else "", WARN),
            *(
                Mark(agent.in_words(), WARN * bool(agent.stopped))
                for agent in agents
                if agent.seat == seat.name
            ),
        ]

    def entries(self) -> Sequence[int]:
        return [claim.index] if self._claims.has_focus and (claim := self._claims.current) else []

    def open(self) -> None:
        if self._seats.has_focus and (seat := self._seats.current):
            self.post_message(self.SeatChosen(seat.name))
        else:
            super().open()


def _roles(seat: SeatStatus) -> Mark:
    return Mark("⊘ revoked", FAINT) if seat.revoked else Mark(" ".join(seat.roles))
