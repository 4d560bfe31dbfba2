"""The agents that worked on a plan: how each was confined, and what it used."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from ..entries.payloads import Shift
from ..state.records import ShiftRecord

N = TypeVar("N", int, float)


class AgentAccount(msgspec.Struct, frozen=True):
    seat: str
    # In order. One that has no shift says only how the agent was about to be confined.
    records: list[ShiftRecord]

    @property
    def shifts(self) -> list[Shift]:
        return [record.said.shift for record in self.records if record.said.shift]

    @property
    def is_confined(self) -> bool:
        return all(record.said.is_confined for record in self.records)

    @property
    def programs(self) -> list[str]:
        return list(dict.fromkeys(record.said.program for record in self.records))

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(shift.model for shift in self.shifts if shift.model))

    @property
    def given(self) -> list[str]:
        return list(dict.fromkeys(what for record in self.records for what in record.said.given))

    @property
    def tokens(self) -> int | None:
        return total(map(tokens_of, self.shifts))

    @property
    def dollars(self) -> float | None:
        return total(shift.dollars for shift in self.shifts)


def accounts(records: Iterable[ShiftRecord]) -> list[AgentAccount]:
    found: dict[str, list[ShiftRecord]] = {}
    for record in records:
        found.setdefault(record.said.seat, []).append(record)
    return [AgentAccount(seat, own) for seat, own in sorted(found.items())]


def tokens_of(shift: Shift) -> int | None:
    return total([shift.input_tokens, shift.output_tokens])


def total(numbers: Iterable[N | None]) -> N | None:
    """Add those that were reported. It is None if none was."""
    known = [number for number in numbers if number is not None]
    return sum(known[1:], known[0]) if known else None
