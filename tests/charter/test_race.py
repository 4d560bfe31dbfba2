"""A search's race, as rules 2 judge it, and which files a candidate may change."""

import msgspec
import pytest
from searches import Played, search

from seatledger.charter import InputError
from seatledger.charter.entries.payloads import Prereg
from seatledger.charter.entries.rules import LATEST, RULES_2
from seatledger.charter.plans.plan import Plan, Source
from seatledger.charter.plans.validate import validate
from seatledger.charter.search.changes import File, FileChange, between, diff, is_editable
from seatledger.charter.search.validate import check_settings

# A mean of 0 and a standard deviation of 1.
NOISY = (-1, -1, 0, 1, 1)


@pytest.fixture
def race():
    played = Played(rules=RULES_2)
    played.run(0, *NOISY)
    return played


def test_nothing_is_decided_before_the_start_has_its_five_runs():
    race = Played(rules=RULES_2)
    first = race.propose()
    race.run(0, *NOISY[:4])
    assert race.run(first, 100) == "pending"
    race.run(0, 1)
    assert (race.record.champion, race.record.noise) == (first, 1)


@pytest.mark.parametrize(
    ("merit", "outcome"), [(-3, "dropped"), (0.3, "dropped"), (1.5, "pending"), (4, "promoted")]
)
def test_only_a_close_call_earns_another_run(race, merit, outcome):
    first = race.propose()
    assert race.run(first, merit) == outcome
    assert race.wanted() == ([] if outcome == "dropped" else [first])


def test_a_champion_is_not_judged_by_the_run_that_promoted_it(race):
    lucky, later = race.propose(), race.propose()
    race.run(lucky, 4)
    assert race.run(later, 20) == "pending"
    race.run(lucky, 1)
    assert (race.candidates[later].outcome, race.candidates[later].lead) == ("promoted", 19)


def test_with_no_noise_one_run_decides():
    race = Played(rules=RULES_2)
    race.run(0, *[0.1] * 5)
    same, better = race.propose(), race.propose()
    assert (race.record.noise, race.run(same, 0.1), race.run(better, 0.1000001)) == (0, "dropped", "promoted")


def test_a_search_that_gains_fast_spends_no_run_on_a_close_call(race):
    first = race.propose()
    race.run(first, 30, 30)
    assert race.run(race.propose(), 30.9) == "dropped"
    slow = Played(rules=RULES_2)
    slow.run(0, *NOISY)
    assert slow.run(slow.propose(), 0.9) == "pending"


def test_a_champion_that_fails_its_first_run_gives_way_but_a_proven_one_does_not(race):
    flaky, sound = race.propose(), race.propose()
    assert race.run(flaky, 9, None) == "crashed"
    assert (race.record.champion, race.run(sound, 9, 9)) == (0, "promoted")
    while not race.wanted():
        race.run(race.propose(), 0)
        if race.record.proposed > 200:
            pytest.fail("the champion was never run again")
    assert (race.run(sound, None), race.record.champion) == ("promoted", sound)


def test_an_idea_that_beat_only_its_parent_is_worth_another_try(race):
    small, large, huge = race.propose("ada"), race.propose("bob"), race.propose("cy")
    race.run(large, 20, 20)
    assert (race.run(small, 10), race.record.worth_another_try) == ("dropped", {"ada": small})
    race.run(huge, 40)
    assert race.record.worth_another_try == {"ada": small, "bob": large}
    race.propose("ada")
    assert race.record.worth_another_try == {"bob": large}


def test_the_budget_ends_the_race_and_no_run_is_drawn_past_it():
    race = Played(7, RULES_2)
    race.run(0, *NOISY)
    close, unrun = race.propose(), race.propose()
    race.run(close, 1.5)
    race.run(close, 1.5)
    assert (race.record.spent, race.wanted(), race.record.ended is None) == (7, [], False)
    assert {race.candidates[it].why for it in (close, unrun)} == {"the budget ran out before it was decided"}


def test_concluding_waits_for_candidates_and_for_runs_that_have_begun(race):
    first = race.propose()
    race.do("conclude")
    assert race.record.ended is None
    race.run(first, 9)
    assert (race.record.champion, race.wanted(), race.record.ended is None) == (first, [], False)

    other = Played(rules=RULES_2)
    other.do("begin", 0, seed := other.record.draws[0].seed)
    other.do("conclude")
    assert (other.record.ended, other.wanted()) == (None, [0])
    assert other.do("score", 0, seed, 0.0) == other.record.ended


def test_a_voided_score_leaves_the_noise_and_is_run_again(race):
    race.do("void", 0, 0)
    assert race.wanted() == [0]
    race.run(0, -1)
    assert race.record.noise == pytest.approx(1)


def _plan(**changes):
    return msgspec.convert(search(**changes), Plan)


@pytest.mark.parametrize(
    ("pattern", "folder", "allowed", "frozen"),
    [
        ("train.py", "", "train.py", "sub/train.py"),
        ("*.py", "", ".hidden.py", "sub/a.py"),
        ("model/**", "", "model/a/b.py", "models/a.py"),
        ("model/", "", "model/a/b.py", "model.py"),
        ("**/*.yaml", "", "a/b/c.yaml", "a/b/c.py"),
        ("./train.py", "work", "work/train.py", "train.py"),
        ("../lib/*.py", "work", "lib/a.py", "work/lib/a.py"),
        ("**", "", "a", "a/../../b"),
        ("**", "", ".gitignore", ".GIT/config"),
    ],
)
def test_editable_paths(pattern, folder, allowed, frozen):
    plan, source = _plan(search={"editable": [pattern]}), Source(digest="a" * 64, folder=folder)
    assert (is_editable(plan, source, allowed), is_editable(plan, source, frozen)) == (True, False)


def test_two_candidates_are_compared_with_no_repository():
    one, two, other = (File("file", it) for it in (b"one\n", b"two\n", b"other"))
    step = between(
        {"a": FileChange(one, two), "b": FileChange(None, one)},
        {"b": FileChange(None, one), "c": FileChange(one, other)},
    )
    assert diff(step) == (
        "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-two\n+one\n"
        "--- a/c\n+++ b/c\n@@ -1 +1 @@\n-one\n+other\n\\ No newline at end of file\n"
    )


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"axes": {"a": [1]}}, "axes: a search has none"),
        ({"score_command": [], "search": {"calls": ["train.py"]}}, "the `score_command` that imports"),
        ({"command": ["true"], "search": {"at_most": {"wall_seconds": 9}}}, "limit candidate_seconds"),
        ({"search": {"runs": 5}}, "the start takes the first 5"),
        ({"search": {"editable": ["/train.py"]}}, "from where commands start"),
        ({"search": {"space": {"lr": [1]}}}, "its starting value"),
        ({"search": {"space": {"bonus": {"low": 0, "high": 1, "log": True}}}}, "above 0"),
        ({"search": {"space": {"bonus": {"low": 2, "high": 1}}}}, "the smaller"),
        ({"test_command": ["score", "{data.validation}"]}, "nothing is held out"),
        ({"command": ["train", "{data.validation}"]}, "is sealed"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(changes, said):
    with pytest.raises(InputError, match=said):
        validate(Prereg(plan=_plan(**changes)), LATEST)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"bonsu": 1}, "did you mean 'bonus'"),
        ({"bonus": "high"}, "is a number"),
        ({"bonus": float("nan")}, "is a number"),
        ({"split": "train"}, "the scorer or the test is told split"),
        ({"width": 2.5}, "a whole number from 1 to 8"),
    ],
)
def test_settings_that_a_candidate_may_not_have(settings, said):
    plan = _plan(
        settings={"bonus": 0, "split": "val", "width": 1},
        score_command=["score", "{split}", "{width}"],
        search={"space": {"width": {"low": 1, "high": 8}}},
    )
    check_settings(plan, plan.search, {"bonus": 0.5, "width": 8})
    with pytest.raises(InputError, match=said):
        check_settings(plan, plan.search, settings)
