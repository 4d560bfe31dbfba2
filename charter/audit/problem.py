"""An audit's checks, the problems that they find, and the verdict that follows."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from ..entries.payloads import Verdict

# The verdict that a problem brings about. What is only "noted" leaves an audit clean.
Level = Literal["rejected", "incomplete", "qualified", "noted"]
LEVELS: tuple[Level, ...] = ("rejected", "incomplete", "qualified", "noted")


class Problem(msgspec.Struct, frozen=True):
    check: str
    level: Level
    message: str
    # Indices of the entries at fault, or that a disclosure counts.
    entries: list[int] = []
    # "" if it concerns the whole study.
    plan: str = ""
    # The later entry that showed it, if one did. No earlier ruling can have weighed it.
    shown_by: int = 0


class AuditCheck(msgspec.Struct, frozen=True):
    """A check's name, level and meaning. Each is defined beside the function that applies it."""

    name: str
    level: Level
    # What a problem means for a reader, as a sentence with no full stop. Its own message gives the facts.
    meaning: str
    # The level of a mild case, if the check has any.
    milder: Level | None = None
    # A finding that names this check settles it when dismissed. No dismissal can change arithmetic.
    is_dismissible: bool = False
    # The answer depends on the machine or the hour, so documents leave it out.
    is_local: bool = False
    # A paper's methods state it even when it is only noted, since a reader would assume the opposite.
    is_in_methods: bool = False

    def __post_init__(self) -> None:
        if CHECKS.setdefault(self.name, self) != self:
            raise ValueError(f"two audit checks are named {self.name}")

    def problem(
        self,
        message: str,
        entries: Iterable[int] = (),
        *,
        is_mild: bool = False,
        plan: str = "",
        shown_by: int = 0,
    ) -> Problem:
        level = self.milder if is_mild else self.level
        assert level, f"the check {self.name} has no milder level"
        return Problem(self.name, level, message, list(entries), plan, shown_by)


# Every check, by name. Importing this package defines them all.
CHECKS: dict[str, AuditCheck] = {}
NOT_AS_REGISTERED = "What ran was not what the plan registered"


def verdict(problems: Iterable[Problem]) -> Verdict:
    levels = {problem.level for problem in problems}
    return next((level for level in LEVELS if level in levels and level != "noted"), "clean")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def by_method(numbers: Mapping[str, int], noun: str = "run") -> str:
    """Spells out counts, as in "2 runs of adam, 1 run of sgd"."""
    return ", ".join(f"{count(number, noun)} of {method}" for method, number in numbers.items()) or "none"
