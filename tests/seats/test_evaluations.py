"""Evaluations as users run them: from a script's rows to a verdict, and by hand."""

import json
import tomllib

import pytest
from cells import commit
from msgspec.structs import replace

from seatledger.charter.entries.payloads import UNREAD
from seatledger.charter.results.items import replay_faults
from seatledger.seats import InputError, SeatError
from seatledger.templates.analysis import verdicts
from support import ROOT, plan, receipt

EVALUATE = """
import argparse, json
parser = argparse.ArgumentParser()
for name in ("prompt", "questions", "out", "mode"):
    parser.add_argument(f"--{name}")
given = parser.parse_args()
skill, length = {"plain": (4, 30), "terse": (4, 20), "stepwise": (8, 60)}[given.prompt]
with open(given.out, given.mode or "w") as out:
    for at, text in enumerate(open(given.questions).read().splitlines()):
        row = {"question": text, "topic": f"hunter2 {at % 7}", "correct": at % 10 < skill}
        print(json.dumps(row | {"tokens": length + at * skill % 9}), file=out)
"""
(EXAMPLE,) = (
    tomllib.loads(it.partition("```")[0])
    for it in (ROOT / "docs/evaluations.md").read_text().split("```toml\n")
    if "hypothesis" in it.partition("```")[0]
)
COMMAND = ["python3", "-S", *EXAMPLE["command"][1:]]
ONE_CELL = {"axes": {"prompt": ["plain"]}, "predictions": [], "attempts": 1}
TEST_STAGE = ONE_CELL | {"stages": [{"name": "main", "seeds": [1], "test": True}]}


@pytest.fixture
def questions(ada, tmp_path, monkeypatch):
    monkeypatch.chdir(commit(tmp_path / "code", {"evaluate.py": EVALUATE, "few.txt": "a\nb\n"}))
    (tmp_path / "questions.txt").write_text("".join(f"Is hunter2 word {at}?\n" for at in range(100)))
    ada.data.add("questions", tmp_path / "questions.txt")


def crash(ada):
    return json.loads(bytes(next(ada.log(kind="release")).body.payload))["reason"].removeprefix(f"{UNREAD}: ")


def test_the_manuals_plan_gives_a_clean_replayed_study_that_publishes_no_item(ada, study, questions):
    ada.submit("prereg", EXAMPLE | {"command": COMMAND})
    ada.run("prompts")
    results = ada.results("prompts")
    assert [row.score for row in results.rows] == [0.4, 0.4, 0.8]
    assert [it.verdict for it in verdicts(results)] == ["supported"] * 2
    signed = results.rows[0].receipt
    again = ada.replay(signed.id, confirm=lambda _: True)
    assert (again.agrees, again.exact, ada.audit().verdict) == (True, True, "clean")
    assert b"hunter2" not in (study / "ledger/000000.jsonl").read_bytes()
    assert not any(b"hunter2" in it.read_bytes() for it in (study / "artifacts").iterdir() if it.is_file())

    rows = ada.export("prompts", what="items")
    assert (len(rows), rows[-1]["prompt"], rows[-1]["question"]) == (300, "stepwise", "Is hunter2 word 99?")

    sums = signed.payload.items
    evened = replace(sums, sums={"correct": [0.4 * size for size in sums.sizes]})
    (fault,) = replay_faults(replace(signed.payload, items=evened), again.replay, "correct", exact=True)
    assert "rows of correct differ" in fault


@pytest.mark.parametrize("mode", [None, "w", "a"])
def test_a_test_stage_is_judged_on_the_test_steps_rows_alone(ada, questions, mode):
    trains = [it.replace("{data.questions}", "few.txt") for it in COMMAND] if mode else ["true"]
    commands = {"command": trains, "test_command": [*COMMAND, "--mode", mode or "w"]}
    if mode == "a":
        # Beside the code, in place of the output folder.
        commands = json.loads(json.dumps(commands).replace("{output}/", ""))
        commands["items"] = EXAMPLE["items"] | {"from": "*.jsonl"}
    ada.submit("prereg", EXAMPLE | TEST_STAGE | commands | {"sealed": ["questions"]})
    ada.run("prompts")
    signed = ada.results("prompts").rows[0].receipt.payload
    assert (signed.test["correct"], sum(signed.items.sizes)) == (0.4, 100)
    assert signed.metrics.get("correct") == (1 if mode else None)
    assert [it["question"][:2] for it in ada.export("prompts", what="items")] == ["Is"] * 100
    assert "item-means" not in {it.check for it in ada.audit().problems}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (TEST_STAGE | {"test_command": ["true"]}, "the command wrote no rows at `items.from`"),
        (
            ONE_CELL | {"items": EXAMPLE["items"] | {"id": "topic", "cluster": None}},
            "the rows at `items.from` cannot be used: row 8 has the id of an earlier row, and another result",
        ),
    ],
)
def test_rows_that_cannot_be_used_are_a_crash_that_quotes_none(ada, questions, changes, cause):
    ada.submit("prereg", EXAMPLE | {"command": COMMAND} | changes)
    assert (ada.run("prompts").blocked, crash(ada)) == (1, cause)


def test_a_corrected_id_reads_the_rows_again_and_keeps_the_predictions(ada, questions):
    sound = EXAMPLE | {"command": COMMAND, "axes": {"prompt": ["plain", "stepwise"]}, "attempts": 1}
    sound["predictions"] = EXAMPLE["predictions"][:1]
    ada.submit("prereg", sound | {"items": EXAMPLE["items"] | {"id": "qid"}})
    with pytest.raises(SeatError, match="the first output could not be read"):
        ada.run("prompts", jobs=1)
    assert ada.run("prompts").blocked == 2
    ada.submit("prereg", sound | {"reason": "The column is called question.", "restarts": ["main"]})
    ada.run("prompts")
    results = ada.results("prompts")
    assert all(row.receipt.payload.evidence.output_of for row in results.rows)
    assert [(it.verdict, it.late) for it in verdicts(results)] == [("supported", False)]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({"from": ""}, "say where the command writes its rows"),
        ({"from": "/tmp/rows.jsonl"}, "items.from: give a path under"),
        ({"from": "{outptu}/rows.jsonl"}, "did you mean 'output'"),
        ({"id": "correct"}, "is the metric"),
    ],
)
def test_items_that_could_not_be_read_are_refused(ada, questions, items, message):
    with pytest.raises(InputError, match=message):
        ada.submit("prereg", EXAMPLE | {"items": EXAMPLE["items"] | items})


def test_rows_by_hand(ada, study, tmp_path):
    ada.submit("prereg", plan(items={"id": "q", "fixed": True}))
    (tmp_path / "rows.csv").write_text("q,accuracy\nhunter2,TRUE\n7,FALSE\n")
    from_file = receipt(metrics={"seconds": 3}, items=str(tmp_path / "rows.csv"))
    for given, message in (
        (receipt(), "must give its rows"),
        (from_file | {"metrics": {"accuracy": 0.9}}, "metrics.accuracy: this gives 0.9, and its rows 0.5"),
        (receipt(items=[]), "items: there is no row"),
        (receipt(items=[{"q": 1}]), "items: row 1 gives no number for 'accuracy'"),
    ):
        with pytest.raises(InputError, match=message):
            ada.submit("receipt", given)
    assert ada.submit("receipt", from_file).id == ada.submit("receipt", from_file).id
    ada.submit("receipt", receipt("big", items=[{"q": 7, "accuracy": 0}, {"q": "hunter2", "accuracy": 1}]))
    first, second = (row.receipt.payload for row in ada.results("tiny").rows if row.receipt)
    assert (first.metrics, first.items) == ({"seconds": 3, "accuracy": 0.5}, second.items)
    assert b"hunter2" in (study / "artifacts/local" / first.artifacts["reported-items"].digest).read_bytes()
    assert b"hunter2" not in (study / "ledger/000000.jsonl").read_bytes()
