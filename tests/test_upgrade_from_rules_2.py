"""Work that Seatledger 0.2.0 began is finished by the present code, with an upgrade and without one."""

import json
import math
import os
from functools import partial

import pytest
from msgspec.structs import replace
from releases import unpack
from searches import edit, search

from scripts import COUNTER, script, started, stop_once_started
from seatledger.charter.entries.rules import LATEST, VERSIONS
from seatledger.seats import Seat
from support import cli, commit_code, problems

both_ways = pytest.mark.parametrize("upgrades", [False, True], ids=["as it is", "upgraded"])
EVALUATE = """
import json, os, pathlib
count = int(pathlib.Path(os.environ["SEAT_OUTPUT"], "count").read_text())
pathlib.Path(os.environ["SEAT_METRICS"]).write_text(json.dumps({"accuracy": count / 10}))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The variables with which `seat` is the release."""
    return {"PYTHONPATH": str(unpack("0.2.0", tmp_path_factory.mktemp("release")))}


@pytest.fixture
def old(released):
    return partial(cli, env=released)


@pytest.fixture
def ada(old, study):
    """The present code's seat in a study that the release founded."""
    old("init", study, "--as", "ada")
    with Seat(study, "ada") as seat:
        assert seat.ask(lambda state: state.rules.version) == 2
        yield seat


def assert_the_release_agrees(old, ada, plan):
    """The release admits all that the present code wrote, reads the same results, and can add an entry."""
    old("submit", "note", "--text", "From the release.")
    theirs, ours = old("verify", "--json").json, ada.verify()
    assert (theirs["root"], theirs["inadmissible"], ours.inadmissible) == (ours.root, [], [])
    assert old("audit", "--json").json["verdict"] == ada.audit().verdict
    assert old("export", plan, "--json").json == ada.export(plan)


@both_ways
def test_a_half_run_command_plan_is_finished(upgrades, old, released, ada, tmp_path, monkeypatch):
    monkeypatch.setenv("CONTROL", str(tmp_path))
    monkeypatch.chdir(commit_code(tmp_path / "code", {"count.py": COUNTER, "evaluate.py": EVALUATE}))
    counting = script(
        1,
        2,
        3,
        command=["python3", "count.py", "{model}"],
        test_command=["python3", "evaluate.py"],
        stages=[{"name": "only", "seeds": [1], "test": True}],
        attempts=1,
        # This variable chooses the release here, and the audit would see it differ between the runs.
        env={"PYTHONPATH": ""},
    )
    old("submit", "prereg", "-", stdin=json.dumps(counting))
    old("run", "own", "--max-cells", "1", "--jobs", "1")
    (tmp_path / "started").unlink()
    assert stop_once_started(tmp_path, env=os.environ | released) == 143
    before = old("export", "own", "--json").json
    assert ada.export("own") == before and started(tmp_path) == ["1"]

    if upgrades:
        ada.upgrade()
    ada.run("own", jobs=1)
    # The paused run went on from its count of 1, and the last run counted from nothing.
    assert started(tmp_path) == ["1", "2", "1", "2", "3"]
    assert [row.score for row in ada.results("own").rows] == [0.1, 0.2, 0.3]
    assert ada.export("own")[0].items() >= before[0].items()
    assert (ada.audit().verdict, problems(ada)) == ("clean", ["no-sealed-data"])
    assert ada.replay(before[0]["receipt"], confirm=lambda _: True).agrees
    if upgrades:
        assert ada.verify().inadmissible == []
        assert "upgrade Seatledger" in old("submit", "note", "--text", "Too late.", expect=2).stderr
    else:
        assert_the_release_agrees(old, ada, "own")


@both_ways
@pytest.mark.slow
def test_a_half_run_search_is_finished_and_keeps_its_race(upgrades, old, ada, hunt, monkeypatch):
    # A race by the latest rules would now promote nobody.
    retuned = replace(LATEST, race=replace(LATEST.race, promote=(math.inf, 0), in_haste=math.inf))
    monkeypatch.setitem(VERSIONS, LATEST.version, retuned)
    old("submit", "prereg", "-", stdin=json.dumps(search(search={"confirm": 2})))
    edit(hunt, 0.6)
    first = old("propose", "hunt", "--idea", "A step", "--run", "--json").json
    edit(hunt, 0.7)
    second = old("propose", "hunt", "--idea", "Another step", "--json").json
    assert (first["outcome"], second["outcome"]) == ("promoted", "pending")
    race = ada.results("hunt").search.race
    assert race.draws and ada.export("hunt") == old("export", "hunt", "--json").json

    if upgrades:
        ada.upgrade()
        assert ada.results("hunt").search.race == race
    ada.run("hunt")
    edit(hunt, 0.8)
    third = ada.propose("hunt", "A last step", run=True)
    ada.conclude("hunt")
    ada.run("hunt")
    assert ada.results("hunt").search.race.champions == [0, first["index"], second["index"], third.index]
    assert ada.status("hunt").plans[0].search.confirmed.gain == pytest.approx(0.15)
    assert (ada.audit().verdict, ada.verify().inadmissible) == ("clean", [])
    if not upgrades:
        assert_the_release_agrees(old, ada, "hunt")
