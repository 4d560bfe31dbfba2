"""Verdicts, audits and reports of evaluations."""

import numpy as np
import pytest
from memory_study import Bench, item_sums
from scipy import stats

from seatledger.charter import Refused
from seatledger.charter.entries.payloads import Replay
from seatledger.charter.entries.values import encode
from seatledger.charter.entries.versions import decoder
from seatledger.charter.results.replays import Replays
from seatledger.charter.statistics.items import over_items
from seatledger.templates.analysis import against_baseline, detectable, summaries, verdicts

BETTER = {"stage": "s", "better": {"model": "b"}, "than": {"model": "a"}}
FIXED, TRAINED = {"id": "q", "fixed": True}, {"id": "q"}
SIZES = [20, 20, 20, 20, 20, 20]
RIGHT = {"a": [8, 10, 5, 12, 9, 7], "b": [13, 14, 11, 15, 15, 11]}


def evaluated(outcome=None, *, items=FIXED, predictions=(BETTER,), **plan):
    bench = Bench()
    bench.register(items=items, predictions=list(predictions), **plan)
    bench.fill(outcome or (lambda it: item_sums(SIZES, accuracy=RIGHT[it["model"]])))
    return bench


def judged(*given, **more):
    (found,) = verdicts(evaluated(*given, **more).results())
    return found


def problems(bench):
    return {it.check: it.level for it in bench.audit().problems if it.check != "unattested"}


@pytest.mark.parametrize("size", [1, 7])
def test_equal_clusters_give_the_paired_t_test(size):
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    found = over_items([size] * 30, 30, [[list(first * size)], [list(second * size)]], fixed=True)
    expected = stats.ttest_rel(first, second)
    assert found.p_nonzero() == pytest.approx(expected.pvalue)
    assert found.mean + found.half_width == pytest.approx(expected.confidence_interval().high)


def test_unequal_clusters_give_the_jackknife_and_its_degrees_of_freedom():
    sizes, sums = np.array([50, 9, 4, 20, 2]), np.array([20.5, -3.0, 1.5, 7.0, 2.25])
    (source,) = over_items(sizes.tolist(), 5, [[sums.tolist()]], fixed=True).sources
    # Row g turns the sums into what leaving out cluster g does to the mean.
    moves = (1 - np.eye(5)) / (sizes.sum() - sizes)[:, None] - 1 / sizes.sum()
    assert source.error == pytest.approx(np.sqrt(4 / 5 * np.sum((moves @ sums) ** 2)))
    spread = np.linalg.eigvalsh(moves @ np.diag(sizes) @ moves.T)
    assert source.freedom == pytest.approx(spread.sum() ** 2 / np.sum(spread**2))


def test_with_seeds_and_items_the_p_value_agrees_with_the_interval():
    draw = np.random.default_rng(0)
    sums = draw.normal(size=(3, 8)) + 3 * draw.normal(size=(3, 1)) + 3 * draw.normal(size=8)
    found = over_items([1] * 8, 8, [sums.tolist()], fixed=False)
    assert len(found.sources) == 2
    assert found.p_above(found.mean - found.half_width) == pytest.approx(0.025)
    assert found.p_above(found.mean + found.half_width) == pytest.approx(0.975)
    assert found.p_above(found.mean) == pytest.approx(0.5)


def test_one_seed_supports_a_claim_only_about_fixed_models():
    found = judged()
    assert (found.verdict, found.scope) == (
        "supported",
        "for these models on such items",
    )
    assert "0.3037, 120 items in 6 clusters)" in found.reason
    assert "one seed cannot tell" in judged(items=TRAINED).reason
    assert "no spread" in judged(items=TRAINED, seeds=[1, 2, 3]).reason
    assert judged(seeds=[1, 2, 3]).p == found.p


@pytest.mark.parametrize("items", [FIXED, TRAINED])
def test_seeds_and_items_must_both_show_a_lead(items):
    def verdict(lead):
        def outcome(it):
            right = [50 + it["seed"] + at + lead(it["seed"], at) * (it["model"] == "b") for at in range(6)]
            return item_sums([200] * 6, accuracy=right)

        return judged(outcome, items=items, seeds=range(5)).verdict

    assert verdict(lambda seed, at: 10 + seed + at) == "supported"
    assert verdict(lambda seed, at: seed + (100 if at == 0 else -5)) == "not supported"
    assert verdict(lambda seed, at: at + (100 if seed == 0 else -10)) == "not supported"


@pytest.mark.parametrize("point", [1, 100])
@pytest.mark.parametrize(("wins", "verdict"), [(0, "not supported"), (4, "not supported"), (5, "supported")])
def test_a_few_wins_among_ties_agree_with_the_exact_test(wins, verdict, point):
    def outcome(it):
        return item_sums(
            [1] * 200, accuracy=[point * (at < 90 + wins * (it["model"] == "b")) for at in range(200)]
        )

    assert judged(outcome).verdict == verdict


@pytest.mark.parametrize("tokens", [[10] * 6, [10, 90, 30, 70, 20, 50]])
def test_a_saving_that_is_the_same_on_every_item_is_supported(tokens):
    def outcome(it):
        spent = [20 * (each + 5 * (it["model"] == "a")) for each in tokens]
        return item_sums(SIZES, accuracy=RIGHT["a"], tokens=spent)

    found = judged(outcome, predictions=[BETTER | {"metric": {"name": "tokens", "goal": "min"}}])
    assert (found.verdict, found.p) == ("supported", 2**-6)


def test_a_small_error_from_many_items_is_not_taken_for_rounding():
    first = 3 + np.random.default_rng(0).normal(0, 3e-4, size=256)
    first += 4e-5 - (first.mean() - 3)
    found = over_items([400] * 256, 102_400, [[list(first * 400)], [[1200.0] * 256]], fixed=True)
    assert found.p_nonzero() == pytest.approx(stats.ttest_1samp(first, 3).pvalue)


def test_what_items_cannot_test_says_why():
    assert "one cluster" in judged(lambda it: item_sums([99], accuracy=RIGHT[it["model"]][:1])).reason
    found = judged(
        lambda it: item_sums(SIZES, accuracy=RIGHT["a"]) | {"metrics": {"bleu": ord(it["model"])}},
        predictions=[BETTER | {"metric": "bleu"}],
    )
    assert (found.verdict, "such items" in found.scope) == ("not supported", False)
    assert "no rows of bleu, so it is tested across seeds alone" in found.reason


def test_runs_that_answer_other_items_are_flagged_and_not_compared():
    bench = evaluated(lambda it: item_sums(SIZES, it["model"], accuracy=RIGHT[it["model"]]), baseline="a")
    results = bench.results()
    assert (verdicts(results)[0].verdict, problems(bench)) == ("incomplete", {"item-sets": "qualified"})
    (comparison,) = against_baseline(results.matrix, summaries(results, "s"))
    assert (comparison.reading, comparison.p) == ("different items", None)
    page = bench.documents()["plans/p/README.md"]
    assert "not compared on the overlap" in page and "2 different sets of items" in page


def test_an_axis_that_is_not_compared_may_choose_the_items():
    bench = evaluated(
        lambda it: item_sums(SIZES, it["exam"], accuracy=RIGHT[it["model"]]),
        axes={"exam": ["law", "maths"], "model": ["a", "b"]},
    )
    assert (verdicts(bench.results())[0].verdict, problems(bench)) == ("supported", {})


@pytest.mark.parametrize(
    "false",
    [
        item_sums(SIZES, accuracy=RIGHT["b"]) | {"metrics": {"accuracy": 0.9}},
        item_sums(SIZES, accuracy=RIGHT["b"][1:]),
        item_sums(SIZES, accuracy=[float("nan")] * 6) | {"metrics": {"accuracy": 0.9}},
        item_sums(SIZES) | {"metrics": {"accuracy": 0.9}},
        {"metrics": {"accuracy": 0.9}},
    ],
)
def test_rows_that_are_missing_or_contradict_the_mean_reject_the_plan(false):
    bench = evaluated(lambda it: false if it["model"] == "b" else item_sums(SIZES, accuracy=RIGHT["a"]))
    assert (verdicts(bench.results())[0].verdict, problems(bench)["item-means"]) == ("incomplete", "rejected")
    assert summaries(bench.results(), "s")[1].estimate.half_width is None


def test_a_replay_must_answer_the_same_items():
    results = evaluated().results()
    signed = results.rows[0].receipt

    def faults(answered):
        fields = item_sums(SIZES, answered, accuracy=RIGHT["a"]) | {"metrics": signed.payload.metrics}
        replay = Replay(receipt=signed.id, status="completed", agrees=True, **fields)
        return Replays(results).compare(signed.payload, replay).faults

    assert (faults("the same"), faults("others")) == (
        [],
        ["the replay answered other items than the receipt"],
    )


@pytest.mark.parametrize(
    ("extra", "verdict"), [([40, 45, 38, 50, 41, 44], "supported"), ([9, -9] * 3, "not supported")]
)
def test_a_frontier_pairs_a_cost_by_item(extra, verdict):
    def outcome(it):
        tokens = [300 + each * (it["model"] == "b") for each in extra]
        return item_sums(SIZES, accuracy=RIGHT[it["model"]], tokens=tokens)

    cheap = {"stage": "s", "frontier": {"model": "a"}, "cost": "tokens"}
    assert judged(outcome, predictions=[cheap]).verdict == verdict


@pytest.mark.parametrize(("chance", "verdict"), [(0.1, "supported"), (0.4, "not supported")])
def test_scales_tests_each_size_against_chance_by_item(chance, verdict):
    found = judged(
        lambda it: item_sums(SIZES, accuracy=RIGHT["ab"[it["size"]]]),
        predictions=[{"stage": "s", "scales": {"model": "b"}, "margin": 0.02}],
        axes={"model": ["b"], "size": [0, 1]},
        families={"f": [0, 1]},
        metric={"name": "accuracy", "goal": "max", "chance": chance},
    )
    assert found.verdict == verdict


def test_declaring_the_models_fixed_afterwards_cannot_move_a_verdict():
    bench = evaluated(items=TRAINED)
    with pytest.raises(Refused, match="`items` changed"):
        bench.register(items=FIXED, predictions=[BETTER], reason="It would pass.")
    bench.register(items=FIXED, predictions=[BETTER], reason="It would pass.", restarts=["s"])
    found = verdicts(bench.fill(lambda it: item_sums(SIZES, accuracy=RIGHT[it["model"]])))
    assert [(it.verdict, it.late) for it in found] == [("incomplete", False), ("supported", True)]


def test_rules_1_know_nothing_of_items():
    results = evaluated().results()
    signed = results.rows[0].receipt
    replay = Replay(receipt=signed.id, status="completed", agrees=True, items=signed.payload.items)
    for payload in (results.revisions[0].payload, signed.payload, replay):
        with pytest.raises(ValueError, match="unknown field `items`"):
            decoder(payload.kind, 1).decode(encode(payload))


def test_a_selection_on_the_same_items_is_disclosed():
    stages = [{"name": "pick", "seeds": [1], "selects": True}, {"name": "s", "seeds": [2]}]
    assert "selection was made on these same items" in judged(grid={"shots": [0, 5]}, stages=stages).scope


def test_the_report_speaks_of_items():
    bench = evaluated(baseline="a")
    results, page = bench.results(), bench.documents()["plans/p/README.md"]
    (power,) = detectable(results)
    # The paired t-test of the clusters finds that lead nine times in ten.
    shift = power.leads[0].size / stats.sem(np.subtract(RIGHT["b"], RIGHT["a"]) / 20)
    assert 0.9 < stats.nct.sf(stats.t.ppf(0.95, 5), 5, shift) < 0.99
    assert power.sentence in page and "its items decide" in detectable(results.matrix)[0].sentence
    assert "baseline a, paired by item" in page and "see prediction 1" in page
    assert "too few" not in page and "never diverged" not in page
