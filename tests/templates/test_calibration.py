"""A small draw of the simulations in `benchmarks/calibration.py`, which has the precise figures."""

import runpy

import pytest
from scipy import stats

from support import ROOT

CALIBRATION = runpy.run_path(ROOT / "benchmarks/calibration.py")
STUDIES = 60


def share(table, name):
    return CALIBRATION["share"](name, CALIBRATION["TABLES"][table][1][name], 5, STUDIES)


def at_most(rate):
    """The share that a true rate exceeds once in a thousand draws."""
    return stats.binom.isf(0.001, STUDIES, rate) / STUDIES


@pytest.mark.parametrize(
    ("table", "name"),
    [("false", f"`{it}`, normal") for it in CALIBRATION["FORMS"]]
    + [("cases", it) for it in CALIBRATION["CASES"]],
)
def test_false_predictions_are_seldom_supported(table, name):
    assert share(table, name) <= at_most(0.05)


@pytest.mark.parametrize("name", ["`better`", "`frontier`", "`scales`", "`better`, one rival seed diverges"])
def test_five_seeds_find_a_lead_of_three_deviations(name):
    assert 1 - share("power", name) <= at_most(0.1)


@pytest.mark.parametrize("what", ["Mean", "Difference", "Rate of divergence"])
def test_intervals_hold_when_runs_diverge(what):
    assert 1 - share("intervals", f"{what}, 10% diverge") <= at_most(0.05)


@pytest.mark.parametrize(
    "name", ["`better`", "Any of five steps called a loss", "`better`, 500 test examples with rows"]
)
def test_a_sequential_stage_seldom_misleads(name):
    found = CALIBRATION["share"](name, CALIBRATION["SEQUENTIAL"][name], CALIBRATION["AtMost"](8), STUDIES)
    assert found <= at_most(0.05)


@pytest.mark.parametrize(("effect", "passes", "most_seeds"), [(0, 0.046, 11), (1, 0.88, 15), (2, 0.999, 9)])
def test_stopping_saves_seeds_and_keeps_its_power(effect, passes, most_seeds):
    passed, _, seeds = CALIBRATION["stops"](effect, 1000)
    assert stats.binomtest(round(passed * 1000), 1000, passes).pvalue > 0.001
    assert seeds <= most_seeds


@pytest.mark.parametrize("name", ["Fixed", "Trained, 2 seeds with seed noise"])
def test_five_unequal_clusters_seldom_mislead(name):
    false, *held = CALIBRATION["item_shares"](name, 5, 0.0, STUDIES)
    assert max(false, 1 - min(held)) <= at_most(0.05)
