"""What a search's entries add up to. A candidate goes by the index of its entry, and the start by 0."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from ..state.records import Record, ordinal

START = 0
CandidateOutcome = Literal["pending", "promoted", "dropped", "crashed"]


class Answers(msgspec.Struct, frozen=True, array_like=True):
    """One run's items, as its receipt's `ItemSums` have them, with the sign that makes more better."""

    digest: str
    sizes: list[int]
    sums: list[float]


class Spread(msgspec.Struct, frozen=True, array_like=True):
    """How one candidate's runs vary: their mean, their squared deviations, and the degrees of freedom."""

    candidate: int
    level: float
    squares: float
    freedom: int


class CandidateRecord(Record, frozen=True):
    """A candidate's scores and its outcome in the race, keyed by `candidate_key`."""

    index: int
    seat: str
    parent: int
    outcome: CandidateOutcome = "pending"
    why: str = ""
    # By seed, with the sign that makes more better: as a challenger, and then as the champion.
    trials: dict[int, float] = {}
    fresh: dict[int, float] = {}
    # Runs of it that have begun.
    runs: int = 0
    # The entry that decided it, the champion of that moment, and its lead over that champion.
    decided: int | None = None
    against: int = START
    lead: float | None = None
    # The ruling that put it out of the race.
    disqualified: int | None = None
    # By seed, in a search with `items`. They are kept only while it may yet be compared.
    answers: dict[int, Answers] = {}
    # In a timed search, by each champion that it has met: how many runs that one had had by then.
    met_after: dict[int, int] = {}

    @property
    def merits(self) -> list[float]:
        return [*self.trials.values(), *self.fresh.values()]

    @property
    def varies(self) -> bool:
        return len(set(self.merits)) > 1

    def answers_on(self, seeds: Iterable[int]) -> list[Answers]:
        return [self.answers[seed] for seed in seeds if seed in self.answers]


class Draw(msgspec.Struct, frozen=True, array_like=True):
    """A run that the race has asked for, and that has no result yet."""

    candidate: int
    seed: int
    has_begun: bool = False


class RaceRecord(Record, frozen=True):
    """The state of a race, keyed by plan. Nothing in it grows with the number of dropped candidates."""

    # The last is the champion.
    champions: list[int] = msgspec.field(default_factory=lambda: [START])
    pending: list[int] = []
    draws: list[Draw] = []
    # Runs that have begun, and candidates that have been proposed.
    spent: int = 0
    proposed: int = 0
    latest: list[int] = []
    # The standard deviation of one run's score.
    noise: float | None = None
    # Of the latest candidates that were repeated. Under rules 2, all are pooled in `squares` and `freedom`.
    spreads: list[Spread] = []
    squares: float = 0.0
    freedom: int = 0
    # Gains and runs, with older ones weighing less.
    recent_gain: float = 0.0
    recent_runs: float = 0.0
    # Those whom the champion has seen off.
    challengers: int = 0
    # By seat: its candidate that beat its parent, but is not in the champion.
    worth_another_try: dict[str, int] = {}
    # The entries that closed proposals by hand and that ended the race, and the confirmation's seeds.
    concluded: int | None = None
    ended: int | None = None
    seeds: list[int] = []

    @property
    def champion(self) -> int:
        return self.champions[-1]


class TeamKey(Record, frozen=True):
    """A key that encrypts candidates' code on its way through a remote, keyed by its digest."""

    # For each seat's public key, the team key encrypted to it.
    holders: dict[str, str]


def candidate_key(plan: str, index: int) -> str:
    return f"{plan}/{ordinal(index)}"


def candidate_name(index: int) -> str:
    return f"#{index}" if index else "start"
