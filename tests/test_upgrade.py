"""Seatledger 0.1.0, taken from this repository's history, beside the present one."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib

import pytest
from releases import unpack

from scripts import COUNTER, EVALUATE, TRAIN, script, started, statuses, stop_once_started
from seatledger.charter.entries.payloads import Charter
from seatledger.seats import InputError, Refused, Seat
from support import ROOT, cli, commit_code, force, git, plan, problems, receipt, shell, signer_of

PACKAGES = ("adapters", "charter", "engine", "ledger", "seats", "templates")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack("0.1.0", tmp_path_factory.mktemp("release"))


@pytest.fixture
def old(release, study):
    def run(*arguments, **options):
        return cli(*arguments, env={"PYTHONPATH": str(release)}, **options)

    run("init", study, "--as", "ada")
    assert run("charter", "--json").json["rules"] == 1
    return run


@pytest.fixture
def code(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTROL", str(tmp_path))
    files = {"train.py": TRAIN, "evaluate.py": EVALUATE, "count.py": COUNTER}
    monkeypatch.chdir(commit_code(tmp_path / "code", files))


def test_a_half_run_command_plan_is_finished(old, release, code, study, tmp_path):
    old("submit", "prereg", "-", stdin=json.dumps(script(*"abc", attempts=1)))
    old("run", "own", "--max-cells", "1")
    assert stop_once_started(tmp_path, env=os.environ | {"PYTHONPATH": str(release)}) == 143
    before = old("export", "own", "--json").json, old("audit", "--json", expect=1).json
    assert [row["status"] for row in before[0]] == ["completed", "failed", "missing"]

    assert (cli("export", "own", "--json").json, cli("audit", "--json", expect=1).json) == before
    assert "seat upgrade" in cli("run", "own", expect=3).stderr
    assert cli("inbox", "--json").json["tasks"][0]["command"] == "seat upgrade"
    cli("upgrade")
    assert "upgrade Seatledger" in old("run", "own", expect=2).stderr
    assert "already" in cli("upgrade").stdout
    cli("retry", "own", "--reason", "It was only stopped.")
    cli("run", "own")
    ada = Seat(study)
    assert (statuses(ada), ada.verify().ok) == (["completed"] * 3, True)
    assert ada.export("own")[0] == before[0][0] | {"cpu_seconds": None, "waited_seconds": None}
    assert problems(ada) == ["retried-runs", "superseded-receipts"]
    # It keeps the tolerance that it was registered with.
    assert ada.ask(lambda state: state.plan("own").tolerance(state.matrix(state.plan("own")).plan)) == 0.02


def test_a_checkpoint_and_an_outbox_are_taken_up(release, code, study, tmp_path):
    released = {"PYTHONPATH": str(release)}
    git(tmp_path, "init", "--bare", "remote")
    cli("init", study, "--as", "ada", "--remote", tmp_path / "remote", env=released)
    counting = script("a", command=["python3", "count.py", "2"])
    cli("submit", "prereg", "-", stdin=json.dumps(counting), env=released)
    stop_once_started(tmp_path, env=os.environ | released)
    (tmp_path / "remote").rename(tmp_path / "away")
    cli("submit", "note", "--text", "From the outbox.", env=released, expect=4)
    (tmp_path / "away").rename(tmp_path / "remote")
    cli("upgrade")
    cli("run", "own")
    assert (started(tmp_path), "From the outbox." in cli("log").stdout) == (["1", "2"], True)


@pytest.mark.slow
def test_a_half_run_engine_plan_is_finished(old, release, study):
    (first,) = re.findall(
        r"```toml\n(.*?)```", (release / "seatledger/docs/engine.md").read_text(), re.DOTALL
    )
    old("data", "fetch", "digits")
    old("submit", "prereg", "-", stdin=first.replace("epochs = 5", "steps = 5"))
    old("run", "first", "--max-cells", "2", "--jobs", "2")
    before = old("export", "first", "--json").json
    cli("upgrade")
    assert "seat revise first --keep" in cli("run", "first", expect=2).stderr
    cli("revise", "first", "--keep", "--reason", "Seatledger was upgraded.")
    cli("run", "first", "--jobs", "2")
    ada = Seat(study)
    # Later runs have more costs, and so the table has more columns.
    assert all(new.items() >= old.items() for new, old in zip(ada.export("first"), before[:2], strict=False))
    assert (ada.audit().verdict, problems(ada)) == ("qualified", ["after-results", "changed-code"])
    said = cli("replay", before[0]["receipt"]).stdout
    assert "agrees within the tolerance, on other code" in said
    assert "revision 1 (Seatledger 0.1.0) is not on this machine" in cli("mirror", "--with-source").stderr
    (published,) = (study / "source").iterdir()
    with tarfile.open(published) as archive:
        assert {name.partition("/")[0] for name in archive.getnames()} == {"adapters", "engine"}


def test_both_versions_share_a_study_until_it_is_upgraded(old, study):
    ada = Seat(study)
    ada.admit("bob", "researcher")
    ada.submit("prereg", plan())
    ada.submit("receipt", receipt())
    ada.submit("charter", {"lease_minutes": 5})
    ada.watcher().round()
    for refused in (
        lambda: ada.withdraw("tiny", "No."),
        lambda: ada.submit("prereg", plan(name="b", keep=True)),
    ):
        with pytest.raises(Refused, match="seat upgrade"):
            refused()
    with pytest.raises(Refused, match="rule role"):
        Seat(study, "bob").upgrade()
    old("submit", "receipt", "-", stdin=json.dumps(receipt("big")))
    assert old("verify", "--json").json.items() <= cli("verify", "--json").json.items()
    ada.upgrade()
    with pytest.raises(Refused, match="cannot go back"):
        ada.submit("charter", {"rules": 1})


def test_newer_rules_stop_us_whatever_else_their_charter_holds(ada, bob, study):
    force(study, signer_of(bob), "charter", {"rules": 4, "quorum": 2})
    force(study, signer_of(bob), "charter", Charter(rules=4))
    assert [it.rule for it in ada.verify().inadmissible] == ["well-formed", "role"]
    force(study, signer_of(ada), "charter", {"rules": 4, "quorum": 2})
    with pytest.raises(InputError, match=r"rules version 4.*upgrade Seatledger"):
        ada.note("On top of it.")


def test_an_index_does_not_outlive_the_rules_code(ada, tmp_path):
    ada.submit("prereg", plan())
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / "copy/seatledger" / package)
    copy = {"env": {"PYTHONPATH": str(tmp_path / "copy")}}
    assert len(cli("status", "--json", **copy).json["plans"]) == 1
    rules = tmp_path / "copy/seatledger/charter/entries/rules.py"
    rules.write_text(rules.read_text().replace("axes=16", "axes=1"))
    assert cli("status", "--json", **copy).json["plans"] == []


@pytest.mark.slow
def test_the_released_manual_s_examples_run(release, tmp_path):
    def blocks(page, language):
        text = (release / "seatledger" / page).read_text()
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)

    for name in ("readme", "tutorial", "api"):
        (tmp_path / name).mkdir()
    shell(blocks("README.md", "sh")[1], tmp_path / "readme")
    assert (
        "verdict: qualified" in shell("".join(blocks("docs/tutorial.md", "sh")), tmp_path / "tutorial").stdout
    )
    analysis = 'results = Seat("study").results("depth")\n' + blocks("docs/reports.md", "python")[0]
    example, by_hand = map(tomllib.loads, blocks("docs/plans.md", "toml"))
    program = [
        *blocks("docs/python-api.md", "python"),
        f'seat = Seat("study"); seat.submit("prereg", {example}); seat.submit("receipt", {by_hand})',
        analysis,
        "from seatledger.seats.running.listener import Listener",
        "from seatledger.charter.results import Results",
    ]
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(program)], cwd=tmp_path / "api", capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(b"one-result\n")
