"""A turn in a search: what an idea is built on, what comes back from it, and who may end the search."""

import pytest
from older_rules import under_rules_2
from searches import SCORE, TRAIN, edit, search

from seatledger.charter.entries.values import encode
from seatledger.seats import InputError, Refused, Seat, SeatError
from seatledger.seats.operations.search import search_lines
from seatledger.seats.running.listener import Listener
from support import cli, git


class Heard(Listener):
    def __init__(self):
        self.said = []

    def notice(self, text):
        self.said.append(text)


@pytest.fixture(params=[3, 2], ids=["rules 3", "rules 2"])
def author(request, ada, hunt, tmp_path):
    if request.param == 2:
        ada = under_rules_2(tmp_path / "older")
        for name in ("validation", "test"):
            ada.data.add(name, tmp_path / f"{name}.txt", raw=True)
    ada.rules = request.param
    return ada


@pytest.mark.slow
def test_a_parent_is_what_was_checked_out(author, hunt, tmp_path):
    author.submit("prereg", search(search={"runs": 99}))
    start, levels = git(hunt, "rev-parse", "HEAD"), iter(range(100, 200))

    def built_on(folder=hunt, *, commits=True, **how):
        # Nothing of the champion's text is left in it.
        if commits:
            edit(folder, next(levels) / 1000)
        candidate = author.propose("hunt", "Another", folder=folder, **how)
        return candidate.parent, candidate.settings

    edit(hunt, 0.7, "# a line\n" * 30)
    first = author.propose("hunt", "A step", settings={"bonus": 0.1}, run=True)
    on_first = first.index, {"bonus": 0.1}
    # With no checkout, a seat goes on from its own promotion, and not from an idea that only waits.
    git(hunt, "branch", "promoted")
    assert built_on(settings={"bonus": 0.3}) == (first.index, {"bonus": 0.3})
    assert built_on() == on_first
    git(hunt, "reset", "-q", "--hard", "promoted")
    (hunt / "train.py").write_text(TRAIN + "# amended\n")
    git(hunt, "commit", "-qa", "--amend", "-m", "Amended")
    assert built_on(commits=False) == on_first

    git(hunt, "worktree", "add", "-q", "--detach", tree := tmp_path / "tree", start)
    author.checkout("hunt", folder=tree)
    author.checkout("hunt", "start")
    assert (built_on(tree), built_on()) == (on_first, (0, {}))
    edit(tree, 0.31)
    assert built_on(commits=False, commit=git(tree, "rev-parse", "HEAD")) == on_first

    # The record outlasts a new message, a rebase and a clone.
    author.checkout("hunt", folder=tree)
    (tree / "train.py").write_text(TRAIN + "# rewritten\n")
    git(tree, "commit", "-qa", "--amend", "-m", "Rewritten")
    git(tree, "switch", "-qc", "rewritten")
    git(tree, "rebase", "-q", "--force-rebase", start)
    git(tmp_path, "clone", "-q", "-b", "rewritten", hunt, clone := tmp_path / "clone")
    assert built_on(clone, commits=False) == on_first

    # Settings alone were promoted, so the checkout changes no file.
    author.checkout("hunt")
    tuned = author.propose("hunt", "Tune", settings={"bonus": 0.2}, run=True)
    assert (tuned.outcome, built_on()) == ("promoted", (tuned.index, {"bonus": 0.2}))
    author.checkout("hunt", first.index, folder=clone)
    assert author.checkout("hunt", folder=clone).commit
    assert not author.checkout("hunt", folder=clone).commit
    edit(clone, 0.32)
    git(clone, "reset", "-q", "--soft", start)
    with pytest.raises(InputError, match=f"--parent '#{tuned.index}' or --parent 'start'"):
        built_on(clone)
    assert built_on(clone, parent=f"#{tuned.index}") == (tuned.index, {"bonus": 0.2})

    waiting = author.propose("hunt", "Not decided", settings={"bonus": -1})
    author.checkout("hunt", waiting.index)
    assert built_on() == (waiting.index if author.rules == 3 else tuned.index, {"bonus": -1})
    assert author.verify().inadmissible == []


@pytest.mark.slow
def test_a_branch_has_each_promotion_and_harms_no_other_work(ada, hunt):
    ada.submit("prereg", search(search={"confirm": 2}))
    start = git(hunt, "rev-parse", "HEAD")
    edit(hunt, 0.6)
    first = ada.propose("hunt", "A step", run=True)
    early = ada.checkout("hunt", branch="best").commit
    edit(hunt, 0.1)
    ada.propose("hunt", "A stumble", run=True)
    edit(hunt, 0.8)
    ada.propose("hunt", "A stride " * 20, settings={"bonus": 0.1}, run=True)
    (hunt / "train.py").write_text("unsaved work")
    before = git(hunt, "rev-parse", "HEAD"), git(hunt, "status", "--porcelain")

    assert "has 2 promotions" in cli("checkout", "hunt", "--branch", "best").stdout
    assert git(hunt, "rev-parse", "best~", "best~2").split() == [early, start]
    assert "LEVEL = 0.8" in git(hunt, "show", "best:train.py")
    older, newer = (" ".join(git(hunt, "log", "-1", "--format=%B", at).split()) for at in ("best~", "best"))
    assert older.startswith("A step Candidate") and f"led start by {first.lead:.3g}" in older
    assert "A stride " * 20 in newer and "bonus=0.1" in newer

    git(hunt, "branch", "mine")
    git(hunt, "worktree", "add", "-q", "-b", "used", hunt.parent / "used", early)
    for name, why in (
        ("mine", "other work"),
        ("used", "checked out"),
        ("a..b", "no branch"),
        ("", "no branch"),
    ):
        with pytest.raises(InputError, match=why):
            ada.checkout("hunt", branch=name)
    assert git(hunt, "rev-parse", "mine", "used").split() == [before[0], early]
    assert (git(hunt, "rev-parse", "HEAD"), git(hunt, "status", "--porcelain")) == before
    ada.conclude("hunt")
    ada.run("hunt")
    ada.checkout("hunt", branch="best")
    assert "on new seeds: supported" in git(hunt, "log", "-1", "--format=%B", "best")


def test_only_its_author_and_stewards_steer_a_search(author, hunt):
    folder = author.study.folder
    for name, role in (("bea", "researcher"), ("cy", "researcher"), ("sue", "steward")):
        author.admit(name, role)
    bea, cy, sue = (Seat(folder, name) for name in ("bea", "cy", "sue"))
    bea.submit("prereg", search())
    larger = search(search={"runs": 50})
    for act in (
        lambda: cy.conclude("hunt"),
        lambda: cy.withdraw("hunt", "No"),
        lambda: cy.revise("hunt", "More", document=larger),
        lambda: cy.submit("prereg", larger | {"reason": "More"}),
    ):
        with pytest.raises(Refused, match="only bea, who registered"):
            act()
    # A steward's revision does not take the search from its author.
    author.revise("hunt", "More", document=larger)
    bea.revise("hunt", "More still", document=search(search={"runs": 60}))
    (sue if author.rules == 3 else bea).conclude("hunt")
    bea.withdraw("hunt", "Done")
    assert author.verify().inadmissible == []


@pytest.mark.slow
def test_wait_rests_once_the_space_is_used_up(ada, bob, hunt):
    ada.submit("prereg", search(search={"editable": [], "space": {"bonus": [0.0, 0.2]}, "sampler": "random"}))
    assert bob.wait(timeout=0).tasks[0].action == "run"
    assert bob.run("hunt").remaining == 0
    assert bob.wait(timeout=0).outcome == "timeout"
    assert [task.command for task in ada.wait(timeout=0).tasks] == ["seat conclude hunt"]
    assert "has been tried" in bob.wait("hunt", timeout=0).why


@pytest.mark.slow
def test_a_champion_that_meets_a_limit_is_no_outage(ada, hunt, tmp_path):
    ada.submit("prereg", search())
    trouble = tmp_path / "trouble.py"
    trouble.write_text("")
    edit(hunt, 0.9, "exec(pathlib.Path(os.environ['CONTROL'], 'trouble.py').read_text())\n")
    assert ada.propose("hunt", "Use all the memory", run=True).outcome == "promoted"
    trouble.write_text("raise MemoryError")
    edit(hunt, more="raise SystemExit('a typo')")
    assert ada.propose("hunt", "A typo", run=True).outcome == "crashed"
    # The start works, but says nothing of what the champion's descendants need.
    trouble.write_text("import missing_on_this_machine")
    edit(hunt, more="import missing_on_this_machine")
    with pytest.raises(SeatError, match="the champion crashes too"):
        ada.propose("hunt", "A good idea on the wrong machine", run=True)


TELLING = f"""\
import pathlib, sys
print("expected", "SEC" + "RET")
pathlib.Path(sys.argv[1], "wrong.txt").write_text("SEC" + "RET")
if pathlib.Path(sys.argv[1], "model").read_text() == "broken":
    raise ValueError("SEC" + "RET")
{SCORE}"""


@pytest.mark.parametrize("shown", [False, True])
@pytest.mark.slow
def test_what_a_scorer_prints_of_sealed_data_is_shown_only_if_the_plan_says(ada, hunt, tmp_path, shown):
    edit(hunt, score=TELLING)
    ada.submit("prereg", search(search={"show_output": shown}, mirror_output=True))
    seat = Seat(ada.study.folder, "ada", listener=(heard := Heard()))
    for number, more in enumerate(("", "(output / 'model').write_text('broken')")):
        edit(hunt, 0.1, f"print('training ends')\n{more}")
        candidate = seat.propose("hunt", "An idea", run=True)
        receipt = candidate.runs[-1].receipt
        assert (candidate.outcome, set(candidate.numbers)) == (
            ("crashed", set()) if more else ("dropped", {"accuracy", "parameters"})
        )
        seat.get(receipt, folder := tmp_path / f"files-{number}")
        files = "".join(file.read_text() for file in folder.rglob("*") if file.is_file())
        for said in (candidate.output, seat.tail(candidate.index).output, seat.tail("hunt").output, files):
            assert ("training ends" in said, "SECRET" in said) == (True, shown)
    assert ("SECRET" in "".join(heard.said)) == shown
    text = cli("propose", "hunt", "--idea", "The same", "--run").stdout
    assert ("training ends" in text, "SECRET" in text) == (True, shown)
    seat.report()
    public = (file for file in ada.study.folder.rglob("*") if file.is_file() and "local" not in file.parts)
    assert any(b"SECRET" in file.read_bytes() for file in public) == shown


@pytest.mark.slow
def test_lessons_reach_the_status_within_its_size_and_wake_nobody(ada, bob, hunt):
    ada.submit("prereg", search(search={"runs": 300}))
    ada.run("hunt")
    for number in range(1, 10):
        index = ada.propose("hunt", '"长" \\ ' * 300, settings={"bonus": -number / 7}, run=number < 6).index
        ada.note("长" * 400, about=index)
    cli("submit", "note", "--about", f"#{index}", "--text", "Less is worse", "--as", "ada")
    status = ada.status("hunt").plans[0].search
    assert (status.lessons[0].about, status.lessons[0].text) == (index, "Less is worse")
    text = "\n".join(search_lines(status))
    assert "Less is worse" in text and max(len(text.encode()), len(encode(status))) < 2048
    assert "from ada: Less is worse" in cli("show", f"#{index}").stdout
    assert bob.inbox().notes == []
    with pytest.raises(InputError, match="has not run yet"):
        ada.tail(index)
