"""What a reproduction found. It says that numbers agree only if every drawn result was run and compared."""

from typing import Literal

import msgspec

from ...charter.entries.payloads import Verdict
from ...charter.plans.goals import is_time
from ...charter.results.replays import ReplayedNumber
from ...charter.state.selection import finite
from ..running.replay import Replayed

Outcome = Literal["disagrees", "incomplete", "not compared", "agrees"]


class Attempt(msgspec.Struct):
    """This is what became of one drawn result."""

    receipt: int
    plan: str
    run: str
    outcome: Outcome = "incomplete"
    numbers: list[ReplayedNumber] = []
    # These are named like times or speeds, and get no verdict.
    times: list[ReplayedNumber] = []
    # This says how it disagrees, or why it could not be run.
    problems: list[str] = []
    # This says how it was set up otherwise than the original.
    differences: list[str] = []
    # One of those could change its numbers, so if they differ, that says nothing against the author.
    is_unfaithful: bool = False


class ReproducedPlan(msgspec.Struct):
    name: str
    audit: Verdict
    # This many of its results could have been drawn.
    results: int
    # This many could not, since they were typed in, or are of runs that failed.
    untestable: int = 0
    outcome: Outcome = "not compared"


class Reproduced(msgspec.Struct):
    study: str
    size: int
    root: str
    # The clone, and all that was fetched and built, are in this folder.
    folder: str
    outcome: Outcome
    plans: list[ReproducedPlan]
    attempts: list[Attempt]


def judge(attempt: Attempt, replayed: Replayed) -> None:
    attempt.times = [number for number in replayed.numbers if is_time(number.name)]
    attempt.numbers = [number for number in replayed.numbers if number not in attempt.times]
    excused = {number.fault for number in attempt.times}
    attempt.problems = [fault for fault in replayed.disagreements if fault not in excused]
    is_compared = any(finite(number.said) is not None for number in attempt.numbers)
    attempt.outcome = "disagrees" if attempt.problems else "agrees" if is_compared else "not compared"
    if attempt.problems and attempt.is_unfaithful:
        attempt.outcome = "incomplete"
    if replayed.other_code:
        attempt.differences.append("it ran on the installed engine, which is not the code that was pinned")


def of_study(plans: list[ReproducedPlan]) -> Outcome:
    """One plan that agrees does not speak for another whose numbers were not compared."""
    found = {plan.outcome for plan in plans if plan.results or plan.untestable}
    order: tuple[Outcome, ...] = ("disagrees", "incomplete", "not compared", "agrees")
    return next((outcome for outcome in order if outcome in found), "not compared")


def overall(attempts: list[Attempt]) -> Outcome:
    found = {attempt.outcome for attempt in attempts}
    order: tuple[Outcome, ...] = ("disagrees", "incomplete", "agrees")
    return next((outcome for outcome in order if outcome in found), "not compared")
