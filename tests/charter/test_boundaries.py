"""The boundaries of a sequential stage, against rpact's and against simulated t statistics."""

import numpy as np
import pytest
from scipy import stats

from seatledger.charter.sequential.boundaries import error_rate, look_points, p_value, work_out
from seatledger.charter.statistics.crossing import normal_score

# From rpact 3.3.4, for a known variance. The level is less the half of a percent that is kept in reserve:
#   getDesignGroupSequential(sided = 1, alpha = 0.995 * LEVEL, typeOfDesign = "asKD", gammaA = 1.5,
#       informationRates = c(4, 6, 8, 10, 12, 14, 16, 18, 21, 24) / 24)$criticalValues
RPACT = {
    0.05: [2.7079, 2.6422, 2.5307, 2.4308, 2.3415, 2.2605, 2.1862, 2.1173, 1.9942, 1.9046],
    0.05 / 60: [3.8612, 3.8527, 3.7869, 3.7281, 3.6763, 3.6300, 3.5881, 3.5498, 3.4667, 3.4184],
}


def scores(points, level):
    return [normal_score(look.seeds, look.decided) for look in work_out(points, level, is_lone=True).looks]


@pytest.mark.parametrize("level", RPACT)
def test_with_many_seeds_they_are_rpacts_and_with_few_a_little_stricter(level):
    points = look_points(24)
    assert scores([100 * seeds for seeds in points], level) == pytest.approx(RPACT[level], abs=0.001)
    stricter = np.array(scores(points, level)) - RPACT[level]
    assert 0.03 < stricter[1:].min() < stricter.max() < 0.07


@pytest.mark.parametrize(("seeds", "level"), [(4, 0.05), (5, 0.05), (24, 0.05), (24, 0.005), (60, 0.05)])
def test_simulated_statistics_pass_as_often_as_is_worked_out(seeds, level):
    boundaries, studies = work_out(look_points(seeds), level, is_lone=True), 100_000
    sizes = np.array([look.seeds for look in boundaries.looks])
    draws = np.random.default_rng(seeds).standard_normal((studies, seeds))
    means, squares = draws.cumsum(1)[:, sizes - 1] / sizes, (draws**2).cumsum(1)[:, sizes - 1]
    t = means / np.sqrt((squares / sizes - means**2) / (sizes - 1))
    passed = t > [look.decided for look in boundaries.looks]
    assert 0.99 * level < error_rate(boundaries) < level
    assert stats.binomtest(int(passed.any(1).sum()), studies, error_rate(boundaries)).pvalue > 0.001
    # A p-value at the last look counts every earlier pass, and so is larger than a single test's.
    extreme = passed[:, :-1].any(1) | (t[:, -1] > 3)
    expected = p_value(boundaries, boundaries.looks[-1], 3.0)
    assert stats.binomtest(int(extreme.sum()), studies, expected).pvalue > 0.001


def test_any_number_of_seeds_gets_looks_from_the_fourth_to_the_last():
    for seeds in range(4, 1001):
        points = look_points(seeds)
        assert (points[0], points[-1], points) == (4, seeds, sorted(set(points)))
    largest = work_out(points, 0.05 / 1000, is_lone=False)
    assert len(points) < 40
    assert 0.99 < error_rate(largest) / largest.level < 1
    assert all(look.hopeless == look.opposite <= look.decided + 1e-3 for look in largest.looks)
