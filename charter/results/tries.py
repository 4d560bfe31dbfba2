"""Which plans may have tried the same thing. Each is another chance for a false claim to pass."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from ..entries.values import digest
from ..plans.matrix import Matrix
from ..state.state import State


def footing(matrix: Matrix) -> list[str]:
    """What a plan's runs rest on: its data, and its code or script. With none pinned, it is its metric."""
    plan, pins = matrix.plan, matrix.pins
    found = [pin.digest for pin in pins.data.values()]
    if plan.command and pins.source:
        # The same script counts at any commit, since a second try usually changes it.
        script = list(takewhile(lambda word: not word.startswith("--") and "{" not in word, plan.command))
        found += [*(source.digest for source in pins.sources), digest(script or plan.command)]
    return found or [f"metric {plan.metric.name}"]


def footings(state: State) -> dict[str, list[str]]:
    return {plan.key: footing(state.matrix(plan)) for plan in state.plans()}


def other_tries(every: Mapping[str, Sequence[str]], plan: str) -> int:
    own = set(every[plan])
    return sum(not own.isdisjoint(other) for name, other in every.items() if name != plan)


def plans_on_same_trees(state: State, name: str) -> list[str]:
    """Lists the other plans that have compared this one's first commit with its last, by their content."""
    pinned = {
        plan.key: [source.digest for source in state.matrix(plan).pins.sources] for plan in state.plans()
    }
    own = pinned.pop(name)
    return [other for other, trees in pinned.items() if own[1:] and own[0] in trees and own[-1] in trees]
