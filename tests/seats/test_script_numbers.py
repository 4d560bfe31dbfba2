"""A plan's `read`, from a script's own printing or files to its receipt, and receipts by hand."""

import json
import re
import tomllib

import pytest
from cells import commit

from scripts import script
from seatledger.seats import InputError
from support import ROOT, plan, receipt

PRINTS = """
import sys
for step in range(3):
    print(f"step {step}: val loss {len(sys.argv[1]) / (step + 1)}")
"""
LOSS = {"from": "stdout", "pattern": r"step (?P<step>\d+): val loss (?P<loss>\S+)"}


def printing(**changes):
    fields = {"command": ["python3", "-S", "train.py", "{model}"], "metric": {"name": "loss", "goal": "min"}}
    return script("abc", "abcdef", **fields | {"read": [LOSS]} | changes)


def curve(study, payload):
    return json.loads((study / "artifacts" / payload.artifacts["curve"].digest).read_text())


def test_printed_numbers_become_the_result_and_the_curve(ada, study, tmp_path, monkeypatch):
    monkeypatch.chdir(commit(tmp_path / "code", {"train.py": PRINTS}))
    ada.submit("prereg", printing())
    ada.run("own")
    first, second = ada.results("own").rows
    assert (first.score, second.score, ada.audit().verdict) == (1, 2, "clean")
    assert curve(study, first.receipt.payload) == {"step": [0, 1, 2], "loss": [3, 1.5, 1]}


ALL_IN_ONE = """
import json, sys
scores = {"val": len(sys.argv[1]) / 10} | ({"test": len(sys.argv[1]) / 20} if "--test" in sys.argv else {})
print("loading {data}")
print(json.dumps(scores))
print("done")
"""


def test_a_script_that_trains_and_tests_in_one_go_is_told_apart_from_one_that_seals(
    ada, study, tmp_path, monkeypatch
):
    def found():
        return {it.check: it.level for it in ada.audit().problems}

    monkeypatch.chdir(commit(tmp_path / "code", {"train.py": ALL_IN_ONE}))
    given = printing(
        test_command=["python3", "-S", "train.py", "{model}", "--test"],
        stages=[{"name": "confirm", "seeds": [1], "test": True}],
        read=[{"from": "stdout", "rename": {"val": "loss"}}],
    )
    ada.submit("prereg", given)
    ada.run("own")
    noted = {"no-sealed-data": "noted", "no-weights": "noted"}
    assert found().items() >= (noted | {"test-repeats-validation": "qualified"}).items()
    ada.report()
    assert "The test scores may be validation scores" in (study / "documents/README.md").read_text()

    reads = [
        {"from": "stdout", "phase": phase, "rename": {name: "loss"}}
        for phase, name in (("train", "val"), ("test", "test"))
    ]
    ada.revise("own", "read the test's own score", document=given | {"read": reads})
    ada.run("own")
    assert [row.score for row in ada.results("own").rows] == [0.15, 0.3]
    assert found().items() >= noted.items() and "test-repeats-validation" not in found()
    ada.paper(tmp_path / "paper")
    assert "kept the test data from training" in (tmp_path / "paper/own/methods.txt").read_text()


@pytest.mark.parametrize(
    ("read", "message"),
    [
        ({"from": "stdout", "pattern": "loss"}, "name each number with a group"),
        ({"from": "log.txt", "pattern": "(?P<a"}, "no regular expression"),
        ({"from": "/tmp/results.json"}, "other runs could write"),
        ({"from": "{outptu}/a.json"}, "did you mean 'output'"),
        ({"form": "stdout"}, "did you mean 'from'"),
    ],
)
def test_a_read_that_could_find_nothing_is_refused(ada, tmp_path, monkeypatch, read, message):
    monkeypatch.chdir(commit(tmp_path / "code", {"train.py": PRINTS}))
    with pytest.raises(InputError, match=message):
        ada.submit("prereg", printing(read=[read]))


def test_receipts_by_hand_are_read_the_same_way(ada, study, tmp_path):
    ada.submit(
        "prereg",
        plan(metric={"name": "val.loss", "goal": "min"}, read=[LOSS | {"rename": {"loss": "val.loss"}}]),
    )
    (tmp_path / "run.log").write_text("step 1: val loss 4\nstep 2: val loss 3\n")
    (tmp_path / "run.csv").write_text("step,loss\n1,6\n2,5\n")
    (tmp_path / "receipt.json").write_text(json.dumps(receipt("big", 0.01, metrics="*.csv")))
    nested = receipt("small", 0.1, metrics={"val": {"loss": 1}, "checkpoint": "hunter2"})
    first = ada.submit("receipt", nested)
    assert ada.submit("receipt", nested).id == first.id
    ada.submit("receipt", receipt("small", 0.01, metrics=[{"val": {"loss": it}} for it in (9, 2)]))
    with pytest.raises(InputError, match="no file is at"):
        ada.submit("receipt", receipt("big", 0.1, metrics=str(tmp_path / "none.log")))
    ada.submit("receipt", receipt("big", 0.1, metrics=str(tmp_path / "run.log")))
    ada.submit("receipt", tmp_path / "receipt.json")
    rows = ada.results("tiny").rows
    assert [row.score for row in rows] == [1, 2, 3, 5]
    assert curve(study, rows[1].receipt.payload) == {"step": [1, 2], "val.loss": [9, 2]}
    kept = rows[0].receipt.payload.artifacts["reported-metrics"]
    assert b"hunter2" in (study / "artifacts/local" / kept.digest).read_bytes()
    assert b"hunter2" not in (study / "ledger/000000.jsonl").read_bytes()


def test_every_recipe_registers(ada, tmp_path, monkeypatch):
    monkeypatch.chdir(root := commit(tmp_path / "code", {".gitignore": "data\nexamples"}))
    recipes = re.findall(
        r"^```toml\n(.*?)^```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL | re.MULTILINE
    )
    plans = [it for it in map(tomllib.loads, recipes) if "inputs" in it]
    for file in (root / pattern.replace("*", "a") for it in plans for pattern in it["inputs"]):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert [ada.submit("prereg", it).body.index for it in plans] == [1, 2, 3]
