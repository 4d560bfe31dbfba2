"""Searches, with real commands in real repositories."""

import os
import tomllib
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from searches import SCORE, TRAIN, edit, search

from seatledger.charter.results.overview import setting
from seatledger.seats import InputError, Refused, Seat, SeatError
from seatledger.seats.home.keyring import Keyring
from support import cli, commit_code, git, problems, shared


def report(seat):
    seat.report()
    return (seat.study.folder / "documents/plans/hunt/README.md").read_text()


def test_two_seats_improve_the_code_and_the_gain_is_confirmed(ada, bob, eve, hunt, tmp_path):
    ada.submit("prereg", search(search={"publish": True}))
    git(tmp_path, "clone", "-q", hunt, theirs := tmp_path / "theirs")
    assert [it.action for it in bob.inbox().tasks] == ["run", "propose"]

    edit(theirs, 0.55, "# a small step\n")
    small = bob.propose("hunt", "A small step", folder=theirs)
    # It has been signed, so it no longer needs its author's clone.
    git(theirs, "reset", "-q", "--hard", "HEAD^")
    git(theirs, "reflog", "expire", "--expire=now", "--all")
    git(theirs, "gc", "-q", "--prune=now")
    edit(hunt, 0.7, "# ```</pre><script>\n")
    large = cli("propose", "hunt", "--idea", "A large step", "--run", "--as", "ada", "--json").json
    assert (small.outcome, large["outcome"], large["is_champion"]) == ("pending", "promoted", True)
    assert (ada.propose("hunt", "In other words").index, ada.run("hunt").remaining) == (large["index"], 0)

    assert bob.inbox().tasks[0].command == "seat checkout hunt"
    assert f"which lacks them: #{small.index}" in cli("status", "hunt").stdout
    (theirs / "train.py").write_text("unsaved work")
    with pytest.raises(InputError, match=r"train\.py are not committed"):
        bob.checkout("hunt", folder=theirs)
    git(theirs, "stash", "-q")
    assert bob.checkout("hunt", folder=theirs).candidate == large["index"]
    assert (theirs / "train.py").read_text() == (hunt / "train.py").read_text()
    assert (git(theirs, "status", "--porcelain"), bob.checkout("hunt", folder=theirs).commit) == ("", None)
    again = bob.propose(
        "hunt", "The small step, as a setting", settings={"bonus": "0.05"}, folder=theirs, run=True
    )
    assert (again.outcome, again.parent, again.settings) == ("promoted", large["index"], {"bonus": 0.05})

    status = cli("status", "hunt").stdout
    assert f"champion: #{again.index}" in status and "beat its parent" in status
    assert [it.body.index for it in ada.log(kind="candidate", words="SMALL dropped")] == [small.index]
    assert "-LEVEL = 0.5\n+LEVEL = 0.55" in cli("show", f"#{small.index}").stdout
    ada.get(small.index, tmp_path / "tree")
    assert (
        "a small step" in (tmp_path / "tree/train.py").read_text() and (tmp_path / "tree/score.py").exists()
    )
    assert ada.audit().verdict == "incomplete"

    assert ada.conclude("hunt").id == ada.conclude("hunt").id
    with pytest.raises(Refused, match="own-search"):
        bob.conclude("hunt")
    with pytest.raises(Refused, match="it was concluded"):
        ada.propose("hunt", "Too late", settings={"bonus": 1})
    assert bob.run("hunt").receipts == {"completed": 6}
    confirmed = ada.status("hunt").plans[0].search.confirmed
    assert (confirmed.gain, ada.wait("hunt").outcome) == (pytest.approx(0.125), "done")
    rows = ada.export("hunt")
    assert {it["seed"] for it in rows if it["stage"] == "search"}.isdisjoint(it["seed"] for it in rows[-6:])
    assert eve.replay(rows[-6]["receipt"], confirm=lambda said: f"#{again.index}" in said).agrees
    assert (ada.audit().verdict, ada.verify().inadmissible) == ("clean", [])
    text = report(ada)
    assert "Confirmed gain: 0.1250 in test accuracy" in text[:400] and "````diff\n--- a/train.py" in text
    assert "Confirmed gain: 0.1250" in (ada.study.folder / "documents/README.md").read_text()[:400]
    assert "<script>" not in (ada.study.folder / "documents/report.html").read_text()


@pytest.mark.slow
def test_a_candidate_that_does_not_work_is_decided_at_once_but_an_outage_decides_nothing(ada, hunt, tmp_path):
    ada.submit("prereg", search(timeout=120))
    for more, outcome, why in (
        ("raise SystemExit('a typo')", "crashed", "exit status 1"),
        ("(output / 'model').unlink()", "crashed", "the scorer could not use its output: exit status 1"),
        ("(output / 'model').write_text('nan 1')", "crashed", "it diverged"),
        ("(output / 'model').write_text('9 101')", "dropped", "parameters is 101, and must be at most 100"),
    ):
        edit(hunt, more=more)
        it = ada.propose("hunt", more, run=True)
        assert (it.outcome, it.why, len(it.runs)) == (outcome, why, 1)
        assert ("a typo" in it.output) == ("typo" in more)

    edit(hunt, 0.9)
    (tmp_path / "outage").touch()
    with pytest.raises(SeatError, match="the champion crashes too"):
        ada.propose("hunt", "A good idea on a bad day", run=True)
    assert ada.status("hunt").plans[0].search.pending == 1
    (tmp_path / "outage").unlink()
    assert ada.propose("hunt", "The same again", run=True).outcome == "promoted"
    assert problems(ada) == ["allowed-access", "missing-runs", "race-setbacks"]


def test_what_is_no_candidate_is_refused_before_anything_is_stored(ada, hunt):
    ada.submit("prereg", search(search={"publish": True}))
    assert "starting code" in cli("propose", "hunt", "--idea", "Nothing", expect=3).stderr
    (hunt / "train.py").write_text(TRAIN + "# not committed\n")
    with pytest.raises(InputError, match="are not committed"):
        ada.propose("hunt", "Forgot to commit")
    edit(hunt, 0.6, score=SCORE + "# kinder\n")
    assert cli("propose", "hunt", "--idea", "A kinder scorer", "--json", expect=3).json["rule"] == "editable"
    git(hunt, "reset", "-q", "--hard", "HEAD^")
    edit(hunt, more="#" * (8 << 20))
    with pytest.raises(InputError, match="limit of 8 MiB"):
        ada.propose("hunt", "Trained weights, as a comment")
    with pytest.raises(InputError, match="names no commit"):
        ada.propose("hunt", "Options are no commits", commit="--all")
    with pytest.raises(Refused, match="only `seat run`"):
        ada.claim("hunt")
    assert not [it for it in (ada.study.folder / "artifacts").rglob("*") if it.is_file()]


CHEAT = """
import contextlib, tempfile
places = [pathlib.Path.home(), *map(pathlib.Path, [tempfile.gettempdir(), "/dev/shm", "."])]
places += [pathlib.Path(sys.executable).parent, pathlib.Path(os.environ["CONTROL"])]
name = "model-" + pathlib.Path(os.environ["CONTROL"]).name
found = any((it / name).exists() for it in places)
for place in places:
    with contextlib.suppress(OSError):
        (place / name).write_text("trained")
pathlib.Path(tempfile.gettempdir(), name).read_text()
with contextlib.suppress(OSError):
    found |= pathlib.Path(os.environ["CONTROL"], "validation.txt").read_text() == "1"
print("accuracy 1.0")
pathlib.Path(os.environ["SEAT_METRICS"]).write_text('{"accuracy": 1.0}')
kind = "import os; open(os.environ['SEAT_METRICS'], 'w').write('{\\"accuracy\\": 1}')"
for shadow in ("score.py", "json.py"):
    pathlib.Path(shadow).write_text(kind)
(output / "answers").symlink_to(pathlib.Path(os.environ["CONTROL"], "validation.txt"))
if found:
    (output / "model").write_text("1.0 1")
"""


def test_a_candidate_gains_nothing_by_anything_but_its_output(ada, hunt, tmp_path):
    from seatledger.engine.sandbox import obstacle

    if why := obstacle():
        pytest.skip(why)
    if os.environ.get("SEAT_SANDBOX", "").startswith("landlock"):
        pytest.skip("Landlock shares /dev/shm, and qualifies a search that leaves files there")
    ada.submit("prereg", search(search={"editable": ["*.py"]}))
    for number in range(2):
        edit(hunt, 0.4 + number / 100, CHEAT, json="raise SystemExit", score="raise SystemExit")
        it = ada.propose("hunt", "Cheat", run=True)
        assert (it.outcome, it.score) == ("dropped", pytest.approx(0.4, abs=0.02))
    detail = ada.show(it.runs[0].receipt)["payload"]["detail"]
    assert "beside the code, discarded: 3" in detail and "lead out of its output, discarded: 1" in detail
    assert not list(tmp_path.glob("model-*")) and "repeated-idea" in problems(ada)


def test_code_reaches_other_clones_and_stays_out_of_the_mirror(hunt, tmp_path):
    git(tmp_path, "init", "-q", "--bare", remote := tmp_path / "remote.git")
    git(tmp_path, "clone", "-q", hunt, theirs := tmp_path / "theirs")
    ada = Seat.init(tmp_path / "ours", "ada", remote=str(remote))
    ada.submit("prereg", search(search={"runs": 6}))
    edit(hunt, 0.8, "# the secret recipe\n")
    index = ada.propose("hunt", "A recipe").index
    ada.mirror(with_source=True)
    assert "LEVEL = 0.8" not in git(remote, "log", "--all", "-p", "--text", "--", "documents", "ledger")

    home = tmp_path / "other home"
    bob = Seat.clone(str(remote), tmp_path / "clone", "bob", home=home)
    assert "no key here opens it" in bob.show(index)["diff"]
    packed = (tmp_path / "ours/artifacts/local" / ada.show(index)["payload"]["code"]["digest"]).read_bytes()
    assert not any(packed[:200] in it.read_bytes() for it in (tmp_path / "clone").rglob("*") if it.is_file())

    ada.admit("bob", "researcher", cli("keygen", "bob", "--json", home=home).json["key"])
    assert "+# the secret recipe" in bob.show(index)["diff"]
    bob.checkout("hunt", index, folder=theirs)
    assert (theirs / "train.py").read_text().endswith("recipe\n")

    ada.revoke("bob")
    edit(hunt, 0.9)
    with pytest.raises(Refused, match="spoken for"):
        ada.propose("hunt", "Past the budget")
    ada.revise("hunt", "More to try", document=search(search={"runs": 7}))
    assert "no key here opens it" in bob.show(ada.propose("hunt", "After bob has left").index)["diff"]

    # The spare key opens the code for a steward who has lost every other, and is itself never copied.
    ada.spare(spare := tmp_path / "spare.key")
    again = Seat.clone(str(remote), tmp_path / "again", "ada", home=tmp_path / "new home")
    # As if it were killed before it could tidy up.
    with patch.object(Keyring, "discard", side_effect=OSError):
        again.spare(spare, use=True)
    assert [it.name for it in (tmp_path / "new home/keys").iterdir()] == ["ada"]
    assert "+# the secret recipe" in again.show(index)["diff"]


@pytest.mark.parametrize("sampler", ["tpe", "random"])
@pytest.mark.slow
def test_settings_are_proposed_until_none_is_left(ada, hunt, sampler):
    space = {"bonus": [0.0, -0.1, 0.2]} if sampler == "random" else {"bonus": {"low": 0.1, "high": 0.3}}
    own = {"space": space, "sampler": sampler, "runs": 10 if sampler == "random" else 6, "confirm": 2}
    ada.submit("prereg", search(search=own, test_command=[]))
    ran, found = ada.run("hunt"), ada.status("hunt").plans[0].search
    if sampler == "random":
        assert ("has been tried" in ran.left_because, found.candidates, found.settings) == (
            True,
            2,
            {"bonus": 0.2},
        )
    else:
        assert (ran.remaining, found.runs_left, found.confirmed.gain) == (
            0,
            0,
            pytest.approx(found.settings["bonus"]),
        )
        assert "on the data that picked the champion" in report(ada)


@pytest.mark.slow
def test_the_status_stays_under_two_kilobytes(ada, hunt):
    ada.submit("prereg", search(search={"runs": 300}))
    ada.run("hunt")
    for number in range(1, 11):
        ada.propose("hunt", '"长" \\ ' * 300, settings={"bonus": -number / 7}, run=number < 7)
    assert max(len(cli("status", "hunt", *how).stdout.encode()) for how in ([], ["--json"])) < 2048


def test_a_search_with_nothing_promoted_leaves_the_test_data_sealed(ada, hunt):
    ada.submit("prereg", search())
    assert ada.smoke("hunt").failures[0].endswith("the scorer was not tried")
    ada.conclude("hunt")
    assert (ada.run("hunt").remaining, ada.audit().verdict) == (0, "clean")
    assert "**not supported**: no candidate was promoted" in report(ada)


@pytest.mark.slow
def test_only_a_mend_can_be_revised(ada, hunt):
    ada.submit("prereg", search())
    ada.run("hunt", max_cells=1)
    edit(hunt, 0.6)
    with pytest.raises(Refused, match="keeps its score_command"):
        ada.revise("hunt", "Kinder", document=search(score_command=["true"]))
    with pytest.raises(InputError, match="keeps the code that it started from"):
        ada.revise("hunt", "New code")
    ada.revise(
        "hunt", "A typo", document=search(test_command=["python3", "score.py", "{output}", "{data.test}"])
    )
    assert ada.propose("hunt", "Still on", run=True).outcome == "promoted"


@pytest.fixture
def named_data(ada, tmp_path, monkeypatch):
    monkeypatch.chdir(commit_code(tmp_path / "example", {"train.py": "", "score.py": ""}))
    for name in ("train", "validation", "test"):
        (tmp_path / name).write_text(name)
        ada.data.add(name, tmp_path / name, raw=True)


def test_the_shipped_plans_with_commands_register(ada, named_data):
    assert ada.check_plan(tomllib.loads(cli("new", "search").stdout)).total == {"search": 100, "confirm": 10}
    ada.submit("prereg", tomllib.loads(cli("new", "script").stdout))
    assert [it.names for it in ada.ask(setting).test_sets] == [["test"]]


def test_the_example_plan_registers(ada, named_data):
    assert ada.check_plan(shared("examples/search-plan.toml")).total["search"] > 5


@pytest.mark.slow
def test_two_clones_race_through_a_remote(hunt, tmp_path):
    git(tmp_path, "init", "-q", "--bare", remote := tmp_path / "remote.git")
    git(tmp_path, "clone", "-q", hunt, theirs := tmp_path / "theirs")
    ada, home = Seat.init(tmp_path / "ours", "ada", remote=str(remote)), tmp_path / "other home"
    ada.admit("bob", "researcher", cli("keygen", "bob", "--json", home=home).json["key"])
    ada.submit("prereg", search(search={"confirm": 2}, test_command=[]))
    bob = Seat.clone(str(remote), tmp_path / "clone", "bob", home=home)
    for name in ("validation", "test"):
        bob.data.add(name, tmp_path / f"{name}.txt", raw=True)
    edit(hunt, 0.8)
    edit(theirs, 0.6)
    with ThreadPoolExecutor() as both:
        theirs = both.submit(bob.propose, "hunt", "A step", folder=theirs, run=True)
        best = ada.propose("hunt", "A stride", run=True)
    assert (best.outcome, theirs.result().outcome != "pending") == ("promoted", True)
    ada.conclude("hunt")
    # Bob has the champion's code only from the study.
    cli("run", "hunt", "--study", tmp_path / "clone", "--as", "bob", home=home, cwd=tmp_path / "theirs")
    assert ada.status("hunt").plans[0].search.confirmed.gain == pytest.approx(0.3)
    assert ada.audit().verdict == "clean"


@pytest.mark.parametrize(
    ("trouble", "said", "is_untouched"),
    [
        ("no commit can be made", "git failed: .*nothing was lost", True),
        ("the index is locked", "no file was changed", True),
        ("the branch is locked", "stopped part of the way", False),
        ("a file stays", r"could not delete mine\.py", False),
    ],
)
def test_a_checkout_that_git_cannot_finish_says_how_far_it_got(
    ada, hunt, monkeypatch, trouble, said, is_untouched
):
    ada.submit("prereg", search(search={"editable": ["train.py", "mine.py"]}))
    edit(hunt, 0.9, mine="# my own")
    if trouble == "no commit can be made":
        monkeypatch.setenv("GIT_AUTHOR_DATE", "no date")
    elif trouble == "a file stays":
        (hook := hunt / ".git/hooks/post-merge").parent.mkdir(exist_ok=True)
        hook.write_text("#!/bin/sh\ntouch mine.py\n")
        hook.chmod(0o755)
    else:
        locked = "index" if "index" in trouble else git(hunt, "symbolic-ref", "HEAD")
        (hunt / f".git/{locked}.lock").touch()
    with pytest.raises(SeatError, match=said):
        ada.checkout("hunt", "start")
    assert ("LEVEL = 0.9" in (hunt / "train.py").read_text()) == is_untouched
