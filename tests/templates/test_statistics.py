"""The arithmetic, against published answers, SciPy's own tests and brute force."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from seatledger.charter.statistics.seeds import estimate, mean, paired
from seatledger.templates.analysis.statistics import Rate, frontier, frontier_shares, holm

# Student (1908): extra hours of sleep of ten patients on two drugs, which R ships as `sleep`.
FIRST_DRUG = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
SECOND_DRUG = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]


def test_students_sleep_data_gives_the_textbook_paired_test():
    found = paired(SECOND_DRUG, FIRST_DRUG)
    assert found.mean == pytest.approx(1.58)
    assert found.mean / found.error == pytest.approx(4.0621, abs=1e-4)
    assert found.p_nonzero() == pytest.approx(0.002833, abs=1e-6)
    assert found.mean - found.half_width == pytest.approx(0.7001142)
    assert found.mean + found.half_width == pytest.approx(2.4598858)


def test_two_seeds_give_the_cauchy_interval():
    # With one degree of freedom the quantile is tan(π (q - 1/2)), and here the standard error is 1.
    assert estimate([1.0, 3.0]).half_width == pytest.approx(math.tan(math.pi * 0.475))


@pytest.mark.parametrize("margin", [0.0, 1.0, 2.0])
def test_a_margin_shifts_the_one_sided_test(margin):
    shifted = [value + margin for value in FIRST_DRUG]
    expected = stats.ttest_rel(SECOND_DRUG, shifted, alternative="greater").pvalue
    assert paired(SECOND_DRUG, FIRST_DRUG).p_above(margin) == pytest.approx(expected)


def test_one_seed_gives_no_interval_and_no_test():
    found = estimate([0.9])
    assert (found.mean, found.half_width, found.p_nonzero(), found.p_above(0)) == (0.9, None, None, None)


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_equal_differences_get_no_vanishing_p(seeds):
    # In binary these differences are not all equal, and the paired t would be about 1e15.
    first, second = [0.9, 0.8, 0.7, 0.6, 0.3][:seeds], [0.8, 0.7, 0.6, 0.5, 0.2][:seeds]
    found = paired(first, second)
    assert (found.mean, found.error) == (0.1, pytest.approx(math.hypot(stats.sem(first), stats.sem(second))))
    by_sign = stats.binomtest(seeds, seeds, alternative="greater").pvalue
    assert found.p_above(0) == pytest.approx(min(by_sign, stats.t.sf(0.1 / found.error, seeds - 1)))
    assert found.p_above(0.1) == 0.5


def test_identical_runs_show_no_difference():
    assert paired([0.5, 0.6], [0.5, 0.6]).p_nonzero() == 1


@pytest.mark.parametrize(
    ("values", "spread"),
    [
        ([0.0, 0.0], False),
        ([2.4000001, 2.4000003, 2.4], False),
        ([2.4012, 2.4013, 2.4012], False),
        ([2.4012, 2.4014, 2.4012], True),
        ([0.9, 0.91], True),
        ([0.00012, 0.00014], True),
        ([1e-12, 2e-12], True),
    ],
)
def test_rounding_is_not_spread(values, spread):
    assert bool(estimate(values).error) == spread


@pytest.mark.parametrize("count", [0, 1, 4, 5])
def test_rates_agree_with_scipys_exact_methods(count):
    found = Rate(count, 5)
    assert found.interval == pytest.approx(tuple(stats.binomtest(count, 5).proportion_ci()))
    expected = stats.fisher_exact([[count, 5 - count], [0, 5]], alternative="greater").pvalue
    assert found.p_above_none() == pytest.approx(expected)


def test_differences_that_cancel_leave_no_rounding_error():
    assert paired([168 / 179, 171 / 179, 166 / 179], [170 / 179, 170 / 179, 165 / 179]).mean == 0


def test_the_largest_losses_do_not_overflow():
    assert mean([1.7e308, 1.5e308]) == pytest.approx(1.6e308)
    assert estimate([1e200, 3e200]).error == pytest.approx(1e200)
    assert paired([1.7e308, 0], [-1.7e308, 0]) is None


def test_holm_steps_down_and_never_decreases():
    # By hand: 0.005·4, 0.01·3, 0.03·2, then 0.04·1 raised to the one before.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_holm_counts_tests_that_cannot_be_made_yet():
    assert holm([None, 0.02, None]) == [None, pytest.approx(0.06), None]


def undominated(points):
    return [
        not any(c <= cost and m >= merit and (c, m) != (cost, merit) for c, m in points)
        for cost, merit in points
    ]


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-2, 2)), max_size=12))
def test_the_frontier_is_the_definition_ties_included(points):
    assert frontier([it[0] for it in points], [it[1] for it in points]) == undominated(points)


def test_frontier_shares_approach_the_exact_bootstrap():
    costs = [[1, 1, 1], [2, 2, 2], [3, 1, 5], [9, 9, 9]]
    merits = [[5, 5, 5], [8, 2, 5], [9, 4, 3], [0, 0, 0]]
    draws = list(itertools.product(range(3), repeat=3))
    flags = [
        undominated(
            [
                (sum(c[at] for at in draw), sum(m[at] for at in draw))
                for c, m in zip(costs, merits, strict=True)
            ]
        )
        for draw in draws
    ]
    exact = [sum(column) / len(draws) for column in zip(*flags, strict=True)]
    assert 0.2 < exact[1] < 0.8
    assert frontier_shares(costs, merits) == pytest.approx(exact, abs=0.05)


def test_seeds_are_resampled_in_pairs():
    # The second is ahead on every seed, by far less than seeds differ.
    assert frontier_shares([[1, 1, 1]] * 2, [[1, 5, 9], [1.1, 5.1, 9.1]]) == [0, 1]
