"""A study's title, its exports and its files for a paper, as a user asks for them."""

import csv
from pathlib import Path

import pytest
from msgspec.structs import replace

from seatledger.charter import InputError
from seatledger.seats import Seat
from seatledger.seats.study.artifacts import Artifacts
from seatledger.seats.views.items import rows_of
from seatledger.seats.views.text import folded
from seatledger.templates.export import NoRows
from support import cli, plan, receipt


def test_a_title_heads_the_report_until_a_charter_changes_it(tmp_path):
    folder = tmp_path / "titled"
    cli("init", str(folder), "--as", "ada", "--title", "Does depth help?")
    with Seat(folder, "ada") as seat:
        assert "<h1>Does depth help?</h1>" in Path(seat.report().page).read_text()
        seat.submit("charter", {"title": "It does not"})
        assert "<h1>It does not</h1>" in Path(seat.report().page).read_text()
        with pytest.raises(InputError, match="title"):
            seat.submit("charter", {"title": "x" * 201})


def test_all_plans_are_exported_and_written_for_a_paper(ada, study, tmp_path):
    for name in ("tiny", "other one"):
        ada.submit("prereg", plan(name=name))
    ada.submit("receipt", receipt())
    rows = list(csv.DictReader(cli("export").stdout.splitlines()))
    assert [it["plan"] for it in rows] == [name for name in ("tiny", "other one") for _ in ada.export(name)]
    with pytest.raises(InputError, match="curves"):
        ada.export(what="curve")
    with pytest.raises(InputError, match="plan tiny has no `items`"):
        ada.export("tiny", what="items")

    cli("report", "tiny", "--paper", str(tmp_path / "paper"))
    assert [it.name for it in (tmp_path / "paper").iterdir()] == ["tiny"]
    assert ada.status().root in (tmp_path / "paper/tiny/methods.txt").read_text()
    assert "rewrites" in cli("report", "--paper", str(study / "documents/paper"), expect=2).stderr


def test_items_are_exported_from_their_files_and_groups_from_the_ledger(ada, study):
    ada.submit("prereg", plan(items={"id": "id", "cluster": "topic"}))
    answers = [{"id": at, "topic": "ab"[at > 0], "accuracy": at % 2} for at in range(4)]
    ada.submit("receipt", receipt() | {"metrics": {}, "items": answers})
    found = sorted((it["items"], it["accuracy"]) for it in ada.export("tiny", what="groups"))
    assert found == [(1, 0), (3, pytest.approx(2 / 3))]

    ada.submit("receipt", receipt("big") | {"metrics": {}, "items": [*answers, answers[0] | {"seed": [7]}]})
    rows = ada.export("tiny", what="items")
    assert [{name: it[name] for name in answers[0]} for it in rows] == [*answers, *answers[1:], answers[0]]
    assert (rows[7]["seed"], rows[7]["item_seed"]) == (1, "[7]")

    signed = [it.receipt.payload for it in ada.results("tiny").rows if it.receipt]
    first, second = (study / "artifacts/local" / it.artifacts["reported-items"].digest for it in signed)
    first.unlink()
    done = cli("export", "--what", "items")
    problems = [it["problem"] for it in csv.DictReader(done.stdout.splitlines())]
    assert problems == ["its files are not on this machine", *[""] * 4] and "1 of 2 runs" in done.stderr
    with pytest.raises(NoRows, match="sums"):
        next(rows_of(Artifacts(study), ada.results("tiny").matrix, replace(signed[1], items=None)))
    second.write_bytes(second.read_bytes().replace(b'"b"', b'"c"'))
    with pytest.raises(InputError, match=r"2 of 2 runs.*`groups` needs only the ledger"):
        ada.export(what="items")


def test_show_counts_long_lists_unless_json_is_asked_for(ada):
    ada.submit("prereg", plan(items={"id": "id"}))
    entry = ada.submit("receipt", receipt(metrics={}, items=[{"id": at, "accuracy": 1} for at in range(50)]))
    assert '"accuracy": "50 sums; --json lists them"' in cli("show", entry.id).stdout
    shown = cli("show", entry.id, "--json").json
    assert shown["payload"]["items"]["sums"]["accuracy"] == [1] * 50
    shown["payload"]["evidence"] = {"dependencies": {f"package p{at}": "1" for at in range(200)}}
    assert folded(shown)["payload"]["evidence"] == {"dependencies": "200 dependencies; --json lists them"}
