"""The engine, from preregistration to an audited report, and the shipped plans."""

import signal
import tomllib

import numpy as np
import pytest
from older_rules import under_rules_2
from PIL import Image

from seatledger.charter.entries.payloads import Check
from seatledger.engine.builtin import pins
from seatledger.seats import InputError, Seat, SeatError
from seatledger.seats.inputs.prereg import shipped_plan, shipped_plans
from seatledger.seats.running.listener import Listener
from support import Lab, cli, problems

SMALL = {
    "name": "small",
    "hypothesis": "Backpropagation is hard to beat.",
    "engine": True,
    "baseline": "bp",
    "axes": {"rule": ["fa", "bp"], "network": ["microcnn2"]},
    "settings": {"data": "digits", "steps": 60, "batch_size": 32},
    "metric": {"name": "accuracy", "goal": "max"},
    "stages": [{"name": "x1", "seeds": [2]}],
}


@pytest.fixture
def trusted(ada):
    """X0 takes seconds and has tests of its own, so most tests here vouch for it."""
    ada.data.fetch("digits")
    ada.submit("check", Check(name="x0", source=pins.source().digest, passed=True))
    return ada


@pytest.mark.slow
def test_every_stage_then_a_replay_and_a_transfer(ada, eve, study):
    cli("data", "fetch", "digits")
    stages = [{"name": "select", "seeds": [1], "selects": True}, {"name": "x2", "seeds": [3], "test": True}]
    ada.submit("prereg", SMALL | {"grid": {"lr": [1e9, 0.03]}, "stages": stages, "timeout_multiple": 1000})
    assert cli("run", "small", "--jobs", "2", "--json").json["receipts"] == {"nonfinite": 2, "completed": 4}
    log = [entry.as_dict() for entry in ada.log(since=3)]
    assert (log[0]["kind"], log[0]["payload"]["passed"]) == ("check", True)
    assert log[1]["payload"]["run"]["cell"] == [1, 0], "the baseline goes first"

    fa, bp = (row.receipt for row in ada.results("small").rows[4:])
    assert bp.payload.run.point == 1
    assert bp.payload.test["accuracy"] > 0.8
    assert fa.payload.evidence.time_limit == 1000 * bp.payload.costs["wall_seconds"]
    assert min(bp.payload.alignment) > 0.999 > min(fa.payload.alignment)
    assert sum(bp.payload.items.sums["accuracy"]) / bp.payload.items.clusters == bp.payload.test["accuracy"]
    replayed = eve.replay(fa.id)
    assert (replayed.exact, replayed.agrees, replayed.replay.items) == (True, True, fa.payload.items)
    assert len(cli("export", "small", "--what", "groups").stdout.splitlines()) == 1 + 4 * 32
    assert eve.audit().verdict == "clean"

    axes = SMALL["axes"] | {"transfer": ["probe", "scratch"]}
    ada.submit(
        "prereg", SMALL | {"name": "onward", "axes": axes, "transfer": {"plan": "small", "stage": "x2"}}
    )
    ada.run("onward", jobs=2)
    assert [row.receipt.payload.evidence.origin for row in ada.results("onward").rows] == [
        fa.id,
        "",
        bp.id,
        "",
    ]
    assert problems(eve) == ["after-results"]
    ada.mirror()
    assert list((study / "documents/plans/small").glob("*pareto*.svg"))


def test_a_stopped_cell_resumes_bit_for_bit(trusted, eve):
    long = SMALL["settings"] | {"steps": 1500, "lr": 0.01}
    trusted.submit("prereg", SMALL | {"axes": {"rule": ["bp"], "network": ["microcnn2"]}, "settings": long})

    class Preempt(Listener):
        def advanced(self, lane, done, total):
            if done:
                signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SeatError, match="SIGTERM"):
        Seat(listener=Preempt()).run("small", jobs=2)
    assert list(trusted.home.folder.rglob("work/*"))
    trusted.run("small", jobs=2)
    receipt = trusted.results("small").rows[0].receipt
    replayed = eve.replay(receipt.id)
    assert (receipt.payload.attempt, replayed.exact, replayed.agrees) == (2, True, True)


def test_under_rules_2_a_receipt_has_no_sums_that_an_earlier_release_could_not_replay(tmp_path):
    with under_rules_2(tmp_path / "older") as seat:
        seat.data.fetch("digits")
        seat.submit("check", Check(name="x0", source=pins.source().digest, passed=True))
        seat.submit("prereg", SMALL | {"axes": {"rule": ["bp"], "network": ["microcnn2"]}})
        seat.run("small")
        (row,) = seat.results("small").rows
    assert (row.status, row.receipt.payload.items) == ("completed", None)


def test_other_source_is_refused_before_any_claim(ada):
    Lab(ada, axes={"rule": ["bp"], "network": ["microcnn2"]}, families={})
    with pytest.raises(InputError, match=r"pinned engine code aaaaaaaaaaaa.*seat revise lab --keep"):
        ada.run("lab")
    assert not list(ada.log(kind="claim"))


@pytest.mark.slow
def test_x0_prints_its_table_and_is_recorded(ada):
    shown = cli("x0").stdout.splitlines()
    assert shown[0].split() == ["family", "rule", "check", "error", "tolerance"]
    assert shown[-1].endswith(f"of {len(shown) - 2} checks; recorded as #1")
    assert ada.show(1)["payload"]["source"] == pins.source().digest


@pytest.mark.slow
def test_every_shipped_plan_registers_and_dry_runs(trusted, tmp_path):
    noise = np.random.default_rng(0)
    for number in range(1500):
        (folder := tmp_path / "images" / str(number % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise.integers(0, 255, (32, 32, 3), np.uint8)).save(folder / f"{number}.bmp")
    (tmp_path / "images/.DS_Store").write_bytes(b"\0")
    for name in ("cifar10", "fashion-mnist"):
        trusted.data.add(name, tmp_path / "images")
    (tmp_path / "text.txt").write_text("".join(noise.choice(list("abcdefg \n"), 60_000)))
    trusted.data.add("tinyshakespeare", tmp_path / "text.txt")
    trusted.data.fetch("pydoc")

    # `transfer` needs weights, so its source is given made-up receipts first.
    runs = {}
    # Those with commands are registered in test_searches.py.
    for name in sorted(set(shipped_plans()) - {"script", "search"}, key=lambda it: (it == "transfer", it)):
        if name == "transfer":
            give_weights(trusted)
        assert cli("new", name).stdout == shipped_plan(name).read_text()
        trusted.submit("prereg", shipped_plan(name))
        ahead = trusted.forecast(name)
        runs[name] = [stage.left for stage in ahead.stages]
        assert (ahead.seconds is None) == (name == "sweep")
    assert runs["crossover-short"] == [72, 99]
    by = trusted.forecast("crossover").by
    assert (by["rule"][0].name, {it.left for it in by["rule"]}) == ("ep", {99})
    assert sum(it.seconds for it in by["rule"]) == pytest.approx(sum(it.seconds for it in by["family"]))
    assert runs["crossover"][1] == 81
    assert runs["crossover"][2] % 81 == 0
    assert {"sweep", "demo", "native-resnet", "transfer"} < runs.keys()


def give_weights(seat):
    lab = Lab(seat)
    lab.name = tomllib.loads(shipped_plan("transfer").read_text())["transfer"]["plan"]
    lab.finish("select")
    seat.select(lab.name)
    lab.finish("x1", artifacts={"weights": {"digest": "b" * 64, "size": 1}})


@pytest.mark.slow
def test_a_search_of_the_engines_settings(trusted):
    own = {name: SMALL[name] for name in ("name", "hypothesis", "engine", "metric")}
    settings = SMALL["settings"] | {"rule": "bp", "network": "microcnn2", "lr": 1e-6}
    space = {"runs": 7, "confirm": 2, "space": {"lr": {"low": 0.02, "high": 0.04}}}
    trusted.submit("prereg", own | {"settings": settings, "search": space})
    assert trusted.run("small").remaining == 0
    found = trusted.status("small").plans[0].search
    assert (found.confirmed.gain > 0.3, 0.02 <= found.settings["lr"] <= 0.04) == (True, True)
    assert trusted.audit().verdict == "clean"
