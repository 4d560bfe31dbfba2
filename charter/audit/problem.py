"""What an audit finds, and the verdict that follows."""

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


def verdict(problems: Iterable[Problem]) -> Verdict:
    levels = {problem.level for problem in problems}
    return next((level for level in LEVELS if level in levels and level != "noted"), "clean")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def by_method(numbers: Mapping[str, int], noun: str = "run") -> str:
    """Such as "2 runs of adam, 1 run of sgd"."""
    return ", ".join(f"{count(number, noun)} of {method}" for method, number in numbers.items()) or "none"
