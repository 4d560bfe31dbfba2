"""A script starts from the outputs of an earlier plan's run, and falls with that run."""

import os
import shutil
import sys

import pytest
from cells import ISOLATIONS, PREAMBLE, commit, isolate

from scripts import script
from seatledger.charter.entries.rules import RULES_2
from seatledger.charter.plans.validate import validate
from seatledger.seats import InputError
from support import problems, rule_on

PRETRAIN = f"""{PREAMBLE}
size = int(sys.argv[1])
(output / "model").mkdir()
(output / "model/weights").write_text(str(size))
(output / "latest").symlink_to("model")
(output / "unpinned").symlink_to("/etc/passwd")
Path("vocabulary").write_text("0.5")
report(accuracy=size)
"""
# It scribbles on its origin wherever it can, which the next run must not see.
TUNE = f"""{PREAMBLE}
score = 0
if len(sys.argv) > 1:
    origin = Path(sys.argv[1])
    assert not os.path.lexists(origin / "unpinned") and origin == Path(os.environ["SEAT_ORIGIN"])
    score = sum(float(open(it).read()) for it in [origin / "latest/weights", *sys.argv[2:]])
    try:
        (origin / "model/weights").chmod(0o644)
        (origin / "model/weights").write_text("99")
    except OSError:
        pass
(output / "latest").mkdir()
(output / "latest/weights").write_text(str(score))
report(accuracy=score)
"""
FROM_BASE = {"plan": "base", "stage": "only"}


@pytest.fixture
def base(ada, bob, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # noqa: PTH120
    monkeypatch.chdir(commit(tmp_path / "code", {"pretrain.py": PRETRAIN, "tune.py": TUNE}))
    (tmp_path / "text").write_text("the corpus")
    ada.data.add("text", tmp_path / "text", raw=True)
    command = ["python3", "pretrain.py", "{size}"]
    bob.submit("prereg", script(name="base", axes={"size": [1, 2]}, command=command, data=["text"]))
    bob.run("base")


def tuning(name, **changes):
    return script("a", name=name, command=["python3", "tune.py", "{origin}"]) | changes


def scores(seat, name):
    return [row.score for row in seat.results(name).rows]


@pytest.mark.parametrize("isolation", [*ISOLATIONS, "landlock"])
def test_each_cell_gets_its_own_origin_unaltered(ada, base, monkeypatch, isolation):
    isolate(monkeypatch, isolation)
    axes = {"start": [["{origin}", "{origin.beside}/vocabulary"], ["{origin}"], []], "size": [1, 2]}
    command = ["python3", "tune.py", "{start}"]
    ada.submit("prereg", tuning("tuned", axes=axes, command=command, transfer=FROM_BASE))
    ada.run("tuned")
    assert scores(ada, "tuned") == [1.5, 2.5, 1, 2, 0, 0]
    assert ada.audit("tuned").verdict == "clean"


def test_a_lineage_is_fetched_replayed_reported_and_flagged(ada, bob, eve, base, study, tmp_path):
    with pytest.raises(InputError, match=r"needs a \[transfer\]"):
        bob.submit("prereg", tuning("tuned"))
    with pytest.raises(InputError, match=r"has 2 runs for seed=1, not one; pick one with `when = \{ size"):
        bob.submit("prereg", tuning("tuned", transfer=FROM_BASE))
    larger = FROM_BASE | {"when": {"size": 2}}
    with pytest.raises(InputError, match=r"read\[0\].from"):
        bob.submit("prereg", tuning("tuned", transfer=larger, read=[{"from": "{origin}/log.csv"}]))
    bob.submit("prereg", tuning("tuned", transfer=larger))
    with pytest.raises(InputError, match="has no weights to start from; its run is missing"):
        bob.submit("prereg", tuning("again", transfer={"plan": "tuned", "stage": "only"}))
    with pytest.raises(InputError, match="seat upgrade"):
        validate(bob.results("tuned").revisions[0].payload, RULES_2)

    (tmp_path / "store").mkdir()
    ada.submit("charter", {"store": str(tmp_path / "store")})
    bob.send_files()
    shutil.rmtree(study / "artifacts/local")
    bob.run("tuned")
    sealing = {"data": ["text"], "sealed": ["text"], "transfer": {"plan": "tuned", "stage": "only"}}
    bob.submit("prereg", tuning("again", **sealing))
    bob.run("again")
    assert scores(bob, "tuned") == scores(bob, "again") == [2]
    assert eve.replay(bob.results("again").rows[0].receipt.index, confirm=lambda _: True).agrees
    assert eve.audit().plans == {"base": "clean", "tuned": "clean", "again": "qualified"}
    assert problems(eve, "qualified") == ["origin-saw-test"]

    rule_on(eve, bob.results("base").rows[1].receipt, "upheld")
    flagged = {problem.plan for problem in eve.audit().problems if problem.check == "origin-drift"}
    assert flagged == {"tuned", "again"}
    eve.report()
    page = (study / "documents/plans/again/README.md").read_text()
    assert "## Lineage" in page
    assert (
        page.index("tuned only model=a") < page.index("built on [base only size=2") < page.index("(voided)")
    )


def test_a_search_starts_from_an_origin_and_a_plans_own_name_wins(ada, base):
    transfer = FROM_BASE | {"when": {"size": 2}}
    search = {"search": {"runs": 6}, "settings": {"lr": 1}, "transfer": transfer}
    ada.submit(
        "prereg",
        {name: it for name, it in tuning("hunt", **search).items() if name not in ("axes", "stages")},
    )
    ada.run("hunt", max_cells=1)
    assert [score for score in scores(ada, "hunt") if score] == [2]
    command = ["python3", "pretrain.py", "{origin}"]
    ada.submit("prereg", tuning("own", command=command, settings={"origin": 7}, transfer=transfer))
    ada.run("own")
    assert scores(ada, "own") == [7]
