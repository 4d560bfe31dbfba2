"""Runs are taken seed by seed, in an order that the registration's hash decides."""

from scripts import script
from seatledger.charter.entries.payloads import Run
from seatledger.seats.running.scheduler import shuffled_place
from support import plan

# Two shuffles of a seed's 24 runs agree by chance once in 10^23 times.
WIDE = {
    "axes": {"model": list("abcdefgh")},
    "grid": {"lr": [1, 2, 3]},
    "baseline": "h",
    "stages": [{"name": "tune", "seeds": [7, 3, 5], "selects": True}],
}


def orders(seat, name):
    """Gives each seed's runs, as they would be taken, after checking that no two seeds are mixed."""
    labels = [label.split()[2:] for label in seat.forecast(name).stages[0].runs]
    assert [label[-1] for label in labels] == [f"seed={seed}" for seed in (7, 3, 5) for _ in range(24)]
    return [tuple(" ".join(label[:-1]) for label in labels[start : start + 24]) for start in (0, 24, 48)]


def test_each_seed_of_each_plan_has_its_own_order_and_every_seat_finds_the_same(ada, bob):
    for name in ("one", "two"):
        ada.submit("prereg", plan(name=name, **WIDE))
    found = orders(ada, "one") + orders(ada, "two")
    assert (len(set(found)), len(set(map(frozenset, found)))) == (6, 1)
    assert not all(run.startswith("model=h") for order in found for run in order[:3])
    assert orders(bob, "one") == found[:3]


def test_claims_by_hand_take_the_baseline_and_then_the_cells_as_they_are_listed(ada, code):
    ada.submit("prereg", script(**WIDE))
    claimed = [ada.claim("own").cell for _ in range(4)]
    assert [f"{cell['model']}{cell['lr']}" for cell in claimed] == ["h1", "h2", "h3", "a1"]


def test_a_revision_keeps_the_order(ada):
    ada.submit("prereg", plan(name="one", **WIDE))
    before = orders(ada, "one")
    ada.revise("one", "A limit.", document=plan(name="one", limits=["It is small."], **WIDE))
    assert orders(ada, "one") == before


def test_a_baseline_that_sets_time_limits_goes_first_within_each_seed(ada):
    ada.submit("prereg", plan(name="one", timeout_multiple=2, **WIDE))
    found = orders(ada, "one")
    assert all(run.startswith("model=h") for order in found for run in order[:3])
    assert len({order[3:] for order in found}) == 3


def test_the_shuffle_is_the_same_everywhere():
    run = Run(plan="one", revision=1, stage="tune", cell=(2, 0), point=1, seed=7)
    # This is the start of what `printf 'abc tune 7 2 0 1' | sha256sum` prints.
    assert shuffled_place("abc", run).hex().startswith("2709de1918f2534a")
