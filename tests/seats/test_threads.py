"""A cell gets the threads that were asked for, its receipt says so, and the audit shows mixed counts."""

import sys

import pytest
from cells import PREAMBLE, commit

from scripts import script
from seatledger.engine.host.devices import usable_cores
from support import Lab, cli

TRAIN = f"""{PREAMBLE}
counts = {{name: int(os.environ[name + "_NUM_THREADS"]) for name in ("OMP", "MKL", "OPENBLAS")}}
report(accuracy=100 * counts["OMP"] + 10 * counts["MKL"] + counts["OPENBLAS"], seconds=1)
"""


@pytest.fixture(autouse=True)
def code(tmp_path, monkeypatch):
    for name in ("OMP", "MKL", "OPENBLAS"):
        monkeypatch.delenv(f"{name}_NUM_THREADS", raising=False)
    monkeypatch.chdir(commit(tmp_path / "code", {"train.py": TRAIN}))


def register(seat, *models, **changes):
    seat.submit("prereg", script(*models, command=[sys.executable, "-S", "train.py"], **changes))


def run_one(model, **counts):
    variables = {f"{name}_NUM_THREADS": str(count) for name, count in counts.items()}
    return cli("run", "own", "--only", f"model={model}", env=variables)


def got(seat):
    return [(row.score, row.receipt.payload.evidence.threads) for row in seat.results("own").rows]


def mixed(seat):
    return [(found.level, found.message) for found in seat.audit().problems if found.check == "mixed-threads"]


def test_the_users_counts_reach_the_command_its_receipt_and_its_replay(ada, eve, monkeypatch):
    register(ada, "a", "b")
    run_one("a", OMP=3)
    run_one("b", OMP=3, MKL=5)
    assert got(ada) == [(333, 3), (353, 3)]
    said = "runs of stage only had 3 threads (1 run of a) or 3 threads with MKL_NUM_THREADS=5 (1 run of b)"
    assert (mixed(ada), ada.audit().verdict) == ([("noted", said)], "clean")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    for row in ada.results("own").rows:
        replayed = eve.replay(row.receipt.index, confirm=lambda _: True)
        assert (replayed.agrees, replayed.exact) == (True, True)


def test_a_prediction_about_scores_is_not_taken_for_one_about_time(ada):
    claim = {"stage": "only", "better": {"model": "b"}, "than": {"model": "a"}}
    register(ada, "a", "b", predictions=[claim])
    run_one("a", OMP=1)
    run_one("b", OMP=4)
    assert ([level for level, _ in mixed(ada)], ada.audit().verdict) == (["noted"], "clean")


def test_a_value_that_is_no_count_is_not_dropped_in_silence(ada):
    register(ada, "a")
    assert "OMP_NUM_THREADS is not a positive whole number" in run_one("a", OMP="auto").stderr
    assert got(ada) == [(111 * usable_cores(), usable_cores())]


def test_a_plans_own_count_comes_first_and_may_be_an_axis(ada, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    register(ada, 3, 4, env={"OMP_NUM_THREADS": "{model}"}, metric={"name": "seconds", "goal": "min"})
    ada.run("own")
    receipts = [row.receipt.payload for row in ada.results("own").rows]
    assert [(each.metrics["accuracy"], each.evidence.threads) for each in receipts] == [(333, 3), (444, 4)]
    assert mixed(ada) == []


def test_uneven_counts_qualify_a_plan_that_judges_by_time(ada):
    register(ada, "a", "b", metric={"name": "seconds", "goal": "min"})
    run_one("a", OMP=1)
    run_one("b", OMP=4)
    said = "had 1 thread (1 run of a) or 4 threads (1 run of b), and the plan judges by time"
    assert mixed(ada) == [("qualified", f"runs of stage only {said}")]


@pytest.mark.parametrize(
    ("counts", "levels"),
    [([1, 4, 1, 4], ["noted"]), ([1, 1, 4, 4], ["qualified"]), ([2, 2, 2, 2], [])],
    ids=["each method had both", "one method had more", "all alike"],
)
def test_a_timeout_qualifies_only_where_the_methods_were_treated_unevenly(ada, counts, levels):
    axes = {"rule": ["bp", "fa"], "network": ["small"]}
    lab = Lab(
        ada, axes=axes, families={"all": ["small"]}, stages=[{"name": "x1", "seeds": [1, 2]}], timeout=10
    )
    runs = sorted(lab.runs(), key=lambda run: (run.cell, run.seed))
    for run, count in zip(runs, counts, strict=True):
        status = "timeout" if run is runs[0] else "completed"
        lab.play(run, status=status, evidence={"threads": count, "time_limit": 10.0})
    assert [level for level, _ in mixed(ada)] == levels
