"""The latest race: noise near the champion, champions that give way, exact scores and items."""

import hashlib
import math
import random

import pytest
from searches import Played

from seatledger.charter.entries.rules import LATEST, RULES_2
from seatledger.charter.search.judges import INEXACT, OTHER_ITEMS
from seatledger.charter.search.noise import item_lead, quietness, variance_at
from seatledger.charter.search.records import Answers, Spread
from seatledger.charter.statistics.items import over_items

# A mean of 0 and a standard deviation of 1.
NOISY = (-1, -1, 0, 1, 1)


def started(*merits, **how):
    race = Played(**how)
    race.run(0, *merits)
    return race


def play(race, rng, idea, start=(0.0, 1.0)):
    """Plays to the end, and gives the champion's true level. A candidate is a level and a noise."""
    versions = {0: start}
    while race.record.ended is None:
        if wanted := race.wanted():
            level, noise = versions[wanted[0]]
            race.run(wanted[0], level + noise * (rng.random() + rng.random() - 1) * math.sqrt(6))
        else:
            versions[race.propose()] = idea(versions[race.record.champion][0])
    return versions[race.record.champion][0]


@pytest.mark.parametrize(("rules", "digest"), [(RULES_2, "e16357f30ae1"), (LATEST, "8dd15f374293")])
def test_the_same_scores_give_the_same_race_on_any_machine(rules, digest):
    """That of rules 2 is what Seatledger 0.2.0 gives."""
    rng, seen = random.Random(1), hashlib.sha256()
    for size in (0.5, 2, 8):
        play(
            race := Played(rules=rules),
            rng,
            lambda level, size=size: (level + size * (rng.random() - 0.7), 1),
        )
        for own in race.candidates.values():
            seen.update(repr((own.outcome, own.why, own.decided, own.lead, own.runs)).encode())
        seen.update(repr(race.record.noise).encode())
    assert seen.hexdigest()[:12] == digest


@pytest.mark.parametrize(("start", "noisier"), [(1, 0), (1, 0.2), (0, 0)])
def test_ideas_that_all_do_harm_leave_the_champion_near_the_start(start, noisier):
    rng = random.Random(2)

    def idea(level):
        return level - 0.5, 5 if rng.random() < noisier else 1

    assert sum(play(Played(), rng, idea, (0, start)) for _ in range(25)) / 25 > -0.35


def test_one_run_promotes_only_in_haste_or_at_the_end_of_the_budget():
    race = started(*NOISY)
    assert (race.run(first := race.propose(), 9), race.run(first, 9.5, 9)) == ("pending", "promoted")
    assert race.run(race.propose(), 14) == "promoted"
    last = started(*NOISY, budget=6)
    assert last.run(last.propose(), 9) == "promoted"


def test_a_candidates_own_spread_counts_against_it():
    quiet, loud = started(*NOISY), started(*NOISY)
    assert (quiet.run(quiet.propose(), 3.5, 2.5), loud.run(loud.propose(), 8, -2)) == ("promoted", "pending")


def test_after_a_fall_the_noise_is_that_of_the_new_scale():
    race = started(*(-100 + 10 * each for each in NOISY))
    race.run(race.propose(), -1.1, -0.9, -1)
    assert race.record.noise == pytest.approx(0.1, rel=0.2)
    assert race.run(race.propose(), -0.01) == "promoted"


def test_a_champion_far_quieter_than_those_before_it_sets_the_noise():
    race = started(*NOISY)
    race.run(race.propose(), 9.001, 8.999, 9)
    assert race.record.noise == pytest.approx(0.001)


def test_a_champion_whose_later_runs_fall_behind_gives_way():
    race = started(*NOISY)
    lucky, later = race.propose(), race.propose()
    assert (race.run(lucky, 3, 3.5), race.run(later, 0.5)) == ("promoted", "pending")
    assert (race.run(lucky, -2), race.record.champions) == ("dropped", [0])
    assert "fell behind start" in race.candidates[lucky].why and race.candidates[later].against == 0


def test_an_exact_score_is_run_once_and_a_winner_is_checked_once():
    race = started(0.96, 0.96, exact=True)
    assert (race.wanted(), race.record.noise) == ([], 0)
    assert {race.run(race.propose(), 0.96 - each) for each in range(12)} == {"dropped"}
    assert (race.run(best := race.propose(), 2.61), race.run(best, 2.61)) == ("pending", "promoted")
    assert {race.run(race.propose(), each / 10) for each in range(12)} == {"dropped"}
    assert (race.wanted(), race.record.spent, [*race.candidates[best].fresh.values()]) == ([], 28, [2.61])


def test_a_candidate_that_brings_in_randomness_is_not_promoted_on_luck():
    declared = started(1, 1, exact=True)
    assert declared.run(lucky := declared.propose(), 3, 2.9) == "dropped"
    assert declared.candidates[lucky].why == INEXACT
    unchecked = started(1, 1, exact=True, budget=3)
    assert unchecked.run(unchecked.propose(), 3) == "dropped"
    undeclared = started(*[1] * 5)
    assert undeclared.run(undeclared.propose(), 3, -0.5) == "dropped"
    # Its noise does not hide a small gain by one that has none.
    assert undeclared.run(undeclared.propose(), *[1.001] * 3) == "promoted"


def test_a_start_that_varies_is_raced_across_seeds_whatever_is_declared():
    race = started(*NOISY[1:3], exact=True)
    assert race.wanted() == [0, 0, 0]
    race.run(0, -1, 1, 1)
    assert race.run(race.propose(), 9, 8) == "promoted"


def test_a_lead_must_stand_out_among_the_items():
    before = [1] * 20 + [0] * 20
    race = started(before, before, fixed=True)
    churn, steady, fewer = ([0] * 10 + [1] * 21 + [0] * 9, [1] * 21 + [0] * 19, [1] * 30)
    assert race.run(lucky := race.propose(), churn) == "dropped"
    assert ("luck on these items" in race.candidates[lucky].why, race.candidates[lucky].answers) == (True, {})
    assert race.candidates[skips := race.propose()] and race.run(skips, fewer) == "dropped"
    assert race.candidates[skips].why == OTHER_ITEMS
    assert race.run(race.propose(), steady, steady) == "promoted"


def test_the_races_error_across_items_is_that_of_reports():
    rng, sizes = random.Random(3), [1, 4, 2, 9, 3]
    ours, theirs = ([rng.random() * size for size in sizes] for _ in range(2))
    found = item_lead([Answers("", sizes, ours)], [Answers("", sizes, theirs)])
    reported = over_items(sizes, 5, [[ours], [theirs]], fixed=True)
    assert found == pytest.approx((reported.mean, reported.error))


def test_noise_is_in_proportion_only_where_that_fits():
    def pooled(*pairs):
        return variance_at(2, [Spread(0, level, 4 * noise**2, 4) for level, noise in pairs]) ** 0.5

    assert pooled((100, 10), (10, 1)) == pytest.approx(0.2)
    assert [pooled((100, 1), (10, 1)), pooled((-5, 1), (5, 1)), pooled((5, 1), (9, 0))] == [1, 1, 0.4]
    assert quietness(Spread(0, 0, 0.3, 3), 1) == pytest.approx(3 * (0.1 - 1 - math.log(0.1)), rel=1e-4)


@pytest.mark.parametrize("size", [1e150, 1e-160, 1e-320])
def test_extreme_scores_are_raced_without_error(size):
    rng = random.Random(4)
    race = Played(60)
    play(
        race,
        rng,
        lambda level: (rng.choice([size, -size, 0, 1]) / 4, rng.choice([0, size / 8])),
        (size / 4, 0),
    )
    assert math.isfinite(race.record.noise)


def test_a_time_is_held_only_against_the_champions_runs_in_turns_with_it():
    race = started(-10.1, -9.9, -10, -10.2, -9.8, timed=True)
    # The machine has become twice as fast.
    same = race.propose()
    assert (race.run(same, -5.0), race.wanted()) == ("pending", [0])
    race.run(0, -5.0)
    assert race.candidates[same].outcome == "dropped"
    # It is now slower than ever, and this candidate takes half the champion's time.
    faster, order = race.propose(), []
    while race.candidates[faster].outcome == "pending":
        order += race.wanted()
        race.run(order[-1], -15.0 if order[-1] == faster else -30.0)
    assert (order[:2], race.candidates[faster].lead) == ([faster, 0], 15)
    assert order.count(0) >= order.count(faster) > 1
    assert race.run(faster, -60.0) == "promoted"
