import csv
import json
import math
import os
import re
import subprocess
import sys
import tomllib
import unicodedata

import numpy as np
import pytest
import tomli_w

from seatledger.seats import InputError, Seat
from seatledger.seats.cli import seat as group
from support import SEAT, cli, fill, git, lines, plan, receipt, shared


def test_the_reference_examples_submit_unchanged(study):
    cli("init", study, "--as", "ada")
    for index, (kind, name) in enumerate(
        [("prereg", "reported-plan"), ("receipt", "receipt"), ("finding", "finding")], 1
    ):
        answer = cli("submit", kind, shared(f"examples/{name}.toml"), "--json").json
        assert answer["index"] == index
    log = cli("log", "--json").json
    assert (log[3]["id"], log[3]["payload"]["about"]) == (answer["id"], [log[1]["id"]])
    rows = cli("export", "sweep", "--format", "json").stdout
    assert [row["status"] for row in json.loads(rows)] == ["missing", "missing", "completed", "missing"]
    row = list(csv.DictReader(cli("export", "sweep", "--format", "csv").stdout.splitlines()))[2]
    assert (row["model"], row["lr"], row["accuracy"], row["receipt"]) == ("wide", "0.1", "0.91", log[2]["id"])


def test_a_second_study_says_that_it_is_not_the_default(study, tmp_path):
    assert "default study" not in cli("init", study, "--as", "ada").stdout
    said = cli("init", tmp_path / "second", "--as", "ada").stdout
    assert f"your default study, {study}; to change that: seat use {tmp_path / 'second'}" in said


def test_exit_codes_and_errors_as_json(ada, eve, tmp_path):
    (tmp_path / "plan.toml").write_text(tomli_w.dumps(plan(hypotesis="x")))
    error = cli("submit", "prereg", tmp_path / "plan.toml", "--json", expect=2).json["error"]
    assert error == f"{tmp_path}/plan.toml: hypotesis: no such field; did you mean 'hypothesis'?"
    assert (
        cli("--as", "eve", "--json", "submit", "prereg", "-", stdin=json.dumps(plan()), expect=3).json["rule"]
        == "role"
    )
    assert "did you mean 'status'" in cli("statsu", expect=2).stderr
    assert "not a study" in cli("log", "--study", tmp_path, expect=2).stderr
    assert "no key for seat zed" in cli("submit", "note", "--text", "x", "--as", "zed", expect=2).stderr
    assert "already a study" in cli("init", ada.study.folder, "--as", "ada", expect=2).stderr
    with ada.study.store.lock.hold():
        stuck = cli("submit", "note", "--text", "x", env={"SEAT_LOCK_SECONDS": "0.1"}, expect=4)
    assert ".lock has been locked" in stuck.stderr
    assert ada.status().size == 2


def test_how_the_study_and_the_seat_are_found(ada, bob, study, tmp_path, monkeypatch):
    other = Seat.init(tmp_path / "other", "cy").study.folder
    (other / "deep").mkdir()

    def found():
        seat = Seat()
        return seat.study.folder, seat.name

    assert found() == (study, "ada")
    monkeypatch.chdir(other / "deep")
    assert found() == (other, "cy")
    monkeypatch.setenv("SEAT_STUDY", str(study))
    assert found() == (study, "ada")
    cli("use", study, "--as", "bob")
    assert found() == (study, "bob")
    monkeypatch.setenv("SEAT_NAME", "ada")
    assert found() == (study, "ada")


def test_init_leaves_a_users_repository_and_files_alone(tmp_path):
    (tmp_path / "source").mkdir()
    with pytest.raises(InputError, match="source is in the way"):
        Seat.init(tmp_path, "ada")
    (tmp_path / "source").rmdir()
    (tmp_path / ".gitignore").write_text("Mine.")
    ada = Seat.init(tmp_path, "ada")
    assert (tmp_path / ".gitignore").read_text().startswith("Mine.\n")
    for folder in (".", "source", "documents", "artifacts"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "secret").write_text("Mine too.")
    ada.mirror()
    assert "secret" not in git(tmp_path, "ls-files")
    code = tmp_path / "code"
    git(tmp_path, "init", code)
    git(code, "commit", "--allow-empty", "-m", "Start")
    with pytest.raises(InputError, match="its own history"):
        Seat.init(code, "ada")


def test_the_charter_goes_out_and_back_as_toml(ada):
    charter = tomllib.loads(cli("charter").stdout)
    assert (charter["cadence_minutes"], charter["order"]) == (30, "local")
    cli("submit", "charter", "-", stdin=tomli_w.dumps(charter | {"lease_minutes": 2}))
    assert ada.charter().lease_minutes == 2


def test_entries_are_named_by_index_or_prefix(ada):
    entries = ada.submit_many("note", [{"text": str(number)} for number in range(300)])
    assert (
        ada.show("#250") == ada.show(250) == ada.show(entries[249].id[:9].upper()) == entries[249].as_dict()
    )
    for reference, complaint in [
        ("a", "more than one"),
        ("#999", "the last is #300"),
        ("1", "could be an index"),
        ("zz", "no entry"),
    ]:
        with pytest.raises(InputError, match=complaint):
            ada.show(reference)
    assert [body["index"] for body in cli("log", "--kind", "note", "--last", "2", "--json").json] == [
        299,
        300,
    ]
    assert cli("log", "--seat", "nobody", "--json").json == []


def test_numbers_come_back_exactly(ada, study):
    ada.submit("prereg", plan(stages=[{"name": "explore", "seeds": [2**63 + 1]}]))
    text = '{"plan": "tiny", "status": "NonFinite", "cell": {"model": "big", "lr": 1e-2}, "metrics": %s}'
    cli(
        "submit",
        "receipt",
        "-",
        stdin=text % '{"accuracy": NaN, "a": Infinity, "b": -Infinity, "c": 9007199254740993}',
    )
    stored = json.loads(lines(study)[2])["body"]["payload"]
    assert stored["metrics"] == {
        "accuracy": "NaN",
        "a": "Infinity",
        "b": "-Infinity",
        "c": "9007199254740993",
    }
    back = ada.results("tiny").rows[3].receipt.payload
    assert math.isnan(back.metrics.pop("accuracy"))
    assert (back.metrics, back.run.seed) == ({"a": math.inf, "b": -math.inf, "c": 2**53 + 1}, 2**63 + 1)


def test_files_as_people_save_them_give_the_first_entry_back(ada, tmp_path):
    ada.submit("prereg", plan(name="été", axes={"model": ["café"], "lr": [0.01, 1]}))
    first = ada.submit("receipt", receipt("café", 1, 0.1, plan="été"))
    clean = tomli_w.dumps(receipt("café", 1, 0.1, plan="été", seed=1, status="completed"))
    file = tmp_path / "my résultat.toml"
    for text in (
        "\ufeff" + clean.replace("\n", "\r\n"),
        clean.replace("completed", "Completed "),
        clean.replace("= 1\n", "= 1.0\n").replace("0.1", "1e-1"),
        clean.replace("lr = 1", 'lr = "1"'),
        unicodedata.normalize("NFD", clean),
    ):
        file.write_bytes(text.encode())
        assert ada.submit("receipt", file) == first
    assert (
        ada.submit(
            "receipt", receipt(np.str_("café"), np.int64(1), np.float32(0.1), plan="été", seed=np.uint8(1))
        )
        == first
    )


def test_torch_scalars(ada):
    import torch

    ada.submit("prereg", plan())
    metrics = {"accuracy": torch.tensor(0.25, requires_grad=True), "half": torch.tensor(0.5).bfloat16()}
    entry = ada.submit("receipt", receipt(lr=torch.tensor(0.1), metrics=metrics))
    assert entry.as_dict()["payload"]["metrics"] == {"accuracy": 0.25, "half": 0.5}


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"text = ", "not valid TOML"),
        (b'{"text": }', "not valid JSON"),
        (b'{"text": "a", "text": "b"}', "given twice"),
        (b'{"text": "\\ud800"}', "not valid Unicode"),
        ('text = "é"'.encode("utf-16"), "not UTF-8"),
        (b'{"text":' + b"[" * 100_000, "nested too deeply"),
        (b"text = " + b"[" * 100_000, "nested too deeply"),
        (b" " * 2_000_000, "larger than"),
        (b"", "text: missing"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named_with_its_cause(ada, tmp_path, data, complaint):
    (tmp_path / "note").write_bytes(data)
    with pytest.raises(InputError, match=f"{tmp_path}/note: .*{complaint}"):
        ada.submit("note", tmp_path / "note")


def test_text_from_seats_stays_text(ada, bob):
    hostile = "\x1b]0;title\x07\x9b2J\u202e[/bold]\n#99 forged"
    bob.submit("prereg", plan(axes={"model": [hostile]}, hypothesis=hostile))
    bob.note(hostile)
    ada.submit("finding", {"about": 2, "severity": "blocking", "title": hostile})
    for command in (["log"], ["show", "#3"], ["inbox", "--as", "bob"], ["status", "tiny"], ["audit"]):
        shown = cli(*command, expect=None).stdout
        assert "[/bold]" in shown
        assert not re.search("[\x1b\x07\x9b\u202e]|\n#99", shown)
    assert cli("show", "#3", "--json").json["payload"]["text"] == hostile


def test_the_inbox(ada, bob, eve):
    def tasks(seat):
        return [task.action for task in seat.inbox().tasks]

    bob.submit("prereg", plan())
    assert (tasks(bob), tasks(eve)) == (["report"], ["review"])
    finding = eve.submit("finding", {"about": fill(bob)[0].id, "severity": "minor", "title": "Why?"})
    eve.note("for you", to="bob")
    assert (tasks(bob), tasks(eve)) == (["answer"], ["rule"])
    assert [(note.text, note.new) for note in bob.inbox().notes] == [("for you", True)]
    assert ada.inbox().notes == []
    cli("submit", "response", "--finding", finding.id[:8], "--text", "Because.", "--as", "bob")
    cli(
        "submit",
        "ruling",
        "--finding",
        finding.id,
        "--decision",
        "Dismissed",
        "--reason",
        "Fine.",
        "--as",
        "eve",
    )
    assert tasks(bob) == tasks(eve) == []


def test_quick_commands_never_load_torch(ada):
    ada.submit("prereg", plan())
    for command in (["submit", "note", "--text", "x"], ["status", "tiny"], ["log"], ["verify"], ["audit"]):
        imports = subprocess.run(
            [sys.executable, "-X", "importtime", *SEAT[1:], *command], capture_output=True, text=True
        ).stderr
        loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in imports.splitlines()}
        assert "msgspec" in loaded
        assert not loaded & {"torch", "numpy", "git", "textual", "jinja2", "matplotlib"}


def test_every_command_has_an_example_and_the_shared_options():
    context = group.make_context("seat", ["log"])
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        for each in [command, *getattr(command, "commands", {}).values()]:
            assert f"seat {name}" in each.epilog
            assert {"study", "as", "json"} <= {option.name for option in each.params}


def test_completion_in_bash(ada):
    ada.submit("prereg", plan())
    script = cli("completion", "bash").stdout
    for words, expected in (("seat aud", "audit"), ("seat status t", "tiny")):
        ask = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _seat_completion seat; echo $COMPREPLY"
        path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}  # noqa: PTH120
        assert (
            subprocess.check_output(
                ["bash", "-c", f"{script}\n{ask}"], text=True, env=os.environ | path
            ).strip()
            == expected
        )


def test_documents_are_checked_against_the_ledger(ada, study, tmp_path):
    ada.submit("prereg", plan())
    fill(ada)
    ada.mirror()
    git(tmp_path, "clone", study, "outside")
    outsider = {"home": tmp_path / "outsider", "cwd": tmp_path / "outside"}
    for command in (["verify"], ["audit"], ["report", "--check"]):
        cli(*command, **outsider)
    assert git(tmp_path / "outside", "status", "--porcelain") == ""
    page = tmp_path / "outside/documents/plans/tiny/README.md"
    page.write_text(page.read_text().replace("qualified", "clean"))
    assert "documents/plans/tiny/README.md" in cli("report", "--check", expect=1, **outsider).stdout
    assert (
        "read-only clone" in cli("submit", "note", "--text", "x", cwd=tmp_path / "outside", expect=3).stderr
    )


def test_reports_mend_edited_files_and_a_full_page_links_to_older_plans(ada, study, monkeypatch):
    for name in ("old one", "new"):
        ada.submit("prereg", plan(name=name, hypothesis=f"About {name}."))
    ada.report()
    assert ada.report().differing == []
    (study / "documents/plans/new/runs.csv").write_text("edited")
    (study / "documents/plans/new/stray.svg").touch()
    assert ada.report().differing == ["documents/plans/new/runs.csv", "documents/plans/new/stray.svg"]
    assert ada.report(check=True).differing == []
    monkeypatch.setattr("seatledger.templates.documents.PAGE_CHARACTERS", 1)
    page = (study / ada.report().page).read_text()
    assert (page.count("no room for"), page.count('href="plans/old%20one/README.md"')) == (1, 1)


def test_rotating_to_a_key_held_elsewhere_signs_no_checkpoint_with_a_strange_key(ada, tmp_path):
    cli("keygen", "ada")
    cli("rotate", "--key", cli("keygen", "ada", home=tmp_path / "elsewhere").stdout)
    cli("verify")
