"""What a race makes of its scores: whether a challenger is promoted, dropped or run again.

A challenger's lead over the champion is measured in standard errors, as t = lead / √(a/n + b/m). Here a and b
are the variances of one run of each, n counts the challenger's runs, and m those that the champion has had
since it was promoted: the runs that promoted it were picked for being good. A high t promotes, a low t drops,
and a close call earns another run.

A run spent on a close call is a run not spent on a new idea. So the faster a search has been gaining, the
more *haste* it has, and the nearer the two bars come to each other.

Every seat must reach the same decisions, so this uses only arithmetic that IEEE 754 defines exactly.
"""

import math
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..entries.rules import NearbyRules, RaceRules
from .noise import item_lead, mean, quietness, spread_of, variance_at
from .records import CandidateRecord, RaceRecord

OTHER_ITEMS = "it did not answer the same items as the champion"
INEXACT = "the score is declared exact, but its runs differ; seed its randomness with a constant"


class Declared(NamedTuple):
    """What the plan says of its score: `metric.exact`, `items.fixed`, and whether it is a time."""

    exact: bool = False
    fixed: bool = False
    timed: bool = False


class Call(NamedTuple):
    # With "again" the challenger needs another run, and with "champion" the champion does.
    action: Literal["promote", "drop", "again", "champion"]
    # Why it is dropped, if its scores do not say.
    why: str = ""


def lead_of(challenger: CandidateRecord, champion: CandidateRecord) -> float:
    return mean(challenger.merits) - mean(champion.fresh.values())


def judge_for(rules: RaceRules, declared: Declared) -> "PooledJudge":
    return NearbyJudge(rules, rules.nearby, declared) if rules.nearby else PooledJudge(rules)


class PooledJudge:
    """That of rules 2, where one noise serves for every candidate, and is pooled over the whole race."""

    # Whether a challenger is held only against the runs that the champion has had in turns with it.
    takes_turns = False

    def __init__(self, rules: RaceRules) -> None:
        self._rules = rules

    def first_runs(self, start: CandidateRecord) -> int:
        """How many runs the start needs before anything is decided."""
        return self._rules.first_runs

    def with_scores(self, race: RaceRecord, before: CandidateRecord, after: CandidateRecord) -> RaceRecord:
        """Takes in that a candidate has gained a score, or lost one."""
        was, now = spread_of(before), spread_of(after)
        squares = max(0.0, race.squares + (now.squares - was.squares))
        return replace(race, squares=squares, freedom=race.freedom + now.freedom - was.freedom)

    def noise(self, race: RaceRecord, champion: CandidateRecord) -> float | None:
        return math.sqrt(race.squares / race.freedom) if race.freedom else None

    def is_noiseless(self, race: RaceRecord, champion: CandidateRecord) -> bool:
        """Whether further runs of the champion could show nothing new."""
        return False

    def has_fallen_behind(self, race: RaceRecord, champion: CandidateRecord, former: CandidateRecord) -> bool:
        return False

    def counted_gain(self, race: RaceRecord, gain: float) -> float:
        """What a promotion adds to the race's recent gain."""
        return gain

    def haste(self, race: RaceRecord) -> float:
        rules = self._rules
        return min(1.0, max(0.0, (self._pace(race) - rules.slow) / (rules.fast - rules.slow)))

    def call(
        self, race: RaceRecord, challenger: CandidateRecord, champion: CandidateRecord, left: int
    ) -> Call:
        """`left` counts the runs that remain of the budget."""
        lead, runs = lead_of(challenger, champion), len(challenger.trials)
        if not race.noise:
            return Call("promote" if lead > 0 else "drop")
        t = lead / (race.noise * math.sqrt(1 / runs + 1 / len(champion.fresh)))
        high, low = self._bars(runs, self.haste(race))
        return Call("promote") if t > high else self._close(challenger, champion) if t > low else Call("drop")

    def _pace(self, race: RaceRecord) -> float:
        """The recent gain for each run, in deviations."""
        return race.recent_gain / race.recent_runs / race.noise if race.noise else math.inf

    def _bars(self, runs: int, haste: float) -> tuple[float, float]:
        rules = self._rules
        high, low = rules.promote[0] + rules.promote[1] / runs, rules.drop[0] + rules.drop[1] * runs
        return high + (rules.in_haste - high) * haste, low + (rules.in_haste - low) * haste

    def _close(self, challenger: CandidateRecord, champion: CandidateRecord) -> Call:
        is_measured = len(champion.fresh) >= self._rules.champion_share * len(challenger.trials)
        return Call("again" if is_measured else "champion")


class NearbyJudge(PooledJudge):
    """Measures the noise near the champion, lets each candidate's own spread count, and pairs items."""

    def __init__(self, rules: RaceRules, nearby: NearbyRules, declared: Declared) -> None:
        super().__init__(rules)
        self._nearby, self._declared = nearby, declared
        self.takes_turns = declared.timed

    def first_runs(self, start: CandidateRecord) -> int:
        is_checked_only = (self._declared.exact or self._declared.fixed) and not start.varies
        return self._nearby.agreeing if is_checked_only else self._rules.first_runs

    def with_scores(self, race: RaceRecord, before: CandidateRecord, after: CandidateRecord) -> RaceRecord:
        own = spread_of(after)
        if not (own.freedom or len(before.merits) > 1):
            return race
        others = [spread for spread in race.spreads if spread.candidate != own.candidate]
        # Otherwise a champion that is far quieter would see every candidate dropped, and none repeated.
        if (
            own.candidate == race.champion
            and own.freedom > 1
            and quietness(own, variance_at(own.level, [*others, own])) > self._nearby.forgetting
        ):
            others = [spread for spread in others if spread.candidate > own.candidate]
        return replace(race, spreads=(others + [own] * bool(own.freedom))[-self._nearby.window :])

    def noise(self, race: RaceRecord, champion: CandidateRecord) -> float | None:
        if len(champion.merits) < 2 and not race.spreads:
            return None
        return math.sqrt(self._variance(champion, self._usual(race, champion)))

    def is_noiseless(self, race: RaceRecord, champion: CandidateRecord) -> bool:
        usual = 0.0 if self._declared.exact else self._usual(race, champion)
        return not usual and self._is_steady(champion, usual)

    def has_fallen_behind(self, race: RaceRecord, champion: CandidateRecord, former: CandidateRecord) -> bool:
        # Times that were taken at different hours say more about the machine than about the code.
        if self.takes_turns or not (champion.fresh and former.fresh):
            return False
        usual = self._usual(race, champion)
        error = math.sqrt(
            math.fsum(self._variance(own, usual) / len(own.fresh) for own in (champion, former))
        )
        return mean(former.fresh.values()) - mean(champion.fresh.values()) > self._nearby.behind * error

    def counted_gain(self, race: RaceRecord, gain: float) -> float:
        """In the deviations of its own time, and capped, so that one leap does not hurry all that follows."""
        most = self._nearby.largest_gain
        return max(-most, min(most, gain / race.noise)) if race.noise else 0.0

    def call(
        self, race: RaceRecord, challenger: CandidateRecord, champion: CandidateRecord, left: int
    ) -> Call:
        if self._declared.exact and challenger.varies and not champion.varies:
            return Call("drop", INEXACT)
        call = self._by_seeds(race, challenger, champion, left)
        ours, theirs = challenger.answers_on(challenger.trials), champion.answers_on(champion.fresh)
        if call.action == "drop" or not (ours or theirs):
            return call
        if (paired := item_lead(ours, theirs)) is None:
            return Call("drop", OTHER_ITEMS)
        # Further runs can take the seeds' share out of the error across items, and nothing else.
        is_final = call.action == "promote" or (not race.noise and not challenger.varies)
        if is_final and paired.lead <= self._nearby.across_items * paired.error:
            return Call("drop", "its lead could be luck on these items")
        return call

    def _by_seeds(
        self, race: RaceRecord, challenger: CandidateRecord, champion: CandidateRecord, left: int
    ) -> Call:
        nearby, usual = self._nearby, self._usual(race, champion)
        lead, runs = lead_of(challenger, champion), len(challenger.trials)
        if lead <= 0:
            return Call("drop")
        if len(champion.merits) >= nearby.agreeing and not (champion.varies or challenger.varies):
            if not self._is_steady(champion, usual):
                return Call("champion")
            return Call("promote" if self._is_steady(challenger, usual) else "again")
        ours, theirs = max(usual, self._variance(challenger, usual)), self._variance(champion, usual)
        error, haste = math.sqrt(ours / runs + theirs / len(champion.fresh)), self.haste(race)
        high, low = self._bars(runs, haste)
        # A wide error lets luck give a lead that real changes seldom do, so such a lead must be clearer.
        if ours > nearby.noisier_from * theirs:
            high += nearby.noisier * (1 - nearby.noisier_from * theirs / ours)
        if lead > high * error:
            return Call("promote" if runs > 1 or haste >= nearby.one_run or left <= 0 else "again")
        if lead <= low * error:
            return Call("drop")
        return self._close(challenger, champion) if theirs else Call("again")

    def _pace(self, race: RaceRecord) -> float:
        return race.recent_gain / race.recent_runs

    def _usual(self, race: RaceRecord, champion: CandidateRecord) -> float:
        """The variance of one run, for a candidate like the latest ones that scores as the champion does."""
        own = spread_of(champion)
        others = (spread for spread in race.spreads if spread.candidate != champion.index)
        return variance_at(own.level, [*others, own])

    def _variance(self, candidate: CandidateRecord, usual: float) -> float:
        if self._is_steady(candidate, usual):
            return 0.0
        own, weight = spread_of(candidate), self._nearby.usual_weight
        return (weight * usual + own.squares) / (weight + own.freedom)

    def _is_steady(self, candidate: CandidateRecord, usual: float) -> bool:
        """Scores that move in steps often tie, so where others vary it takes one more run to show this."""
        due = self._nearby.agreeing + (usual > 0 and not self._declared.exact)
        return len(candidate.merits) >= due and not candidate.varies
