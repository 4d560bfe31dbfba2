"""Until a plan's first claim, candidate or result, a revision costs nothing and may change anything."""

import pytest
import tomli_w
from authority import Authority
from older_rules import under_rules_2
from searches import SCORE, edit, search

from scripts import commit, script, statuses
from seatledger.charter.entries.payloads import Check, Device, Retry
from seatledger.seats import InputError, Refused
from support import PINNED, Lab, cli, plan, problems, receipt

BETTER = {"better": {"model": "wide"}, "than": {"model": "a"}}


def read_everywhere(seat, name):
    """Ask for all that reads a plan's earlier revisions, and give its pages."""
    assert seat.verify().ok
    seat.mirror(with_source=True)
    for arguments in (["status"], ["status", name], ["inbox"], ["log"], ["export"], ["report", "--check"]):
        cli(*arguments)
    return "".join(page.read_text() for page in (seat.study.folder / "documents/plans" / name).glob("*.md"))


def test_an_approval_a_stamp_or_a_checked_device_begins_no_run(ada, eve, tmp_path):
    lab, clock = Lab(ada), Authority(tmp_path / "authority")
    eve.approve("lab")
    ada.stamp(clock.url)
    clock.shutdown()
    clock.server_close()
    gpu = Device(kind="cuda", model="H100", host="node")
    ada.submit("check", Check(name="device", source=PINNED, passed=True, plan="lab", revision=1, device=gpu))
    lab.register(hypothesis="In better words.", reason="Wording.")
    assert problems(ada) == ["missing-runs"]
    lab.claim(lab.runs()[0])
    lab.register(hypothesis="In other words.", reason="Wording again.")
    assert problems(ada, "qualified") == ["after-results"]


def test_a_search_that_is_withdrawn_before_any_claim_stays_clean(ada, hunt):
    ada.submit("prereg", search())
    ada.withdraw("hunt", "The wrong question.")
    assert ada.audit().verdict == "clean"


@pytest.mark.slow
def test_a_smoked_plan_changes_its_axes_and_stages_and_needs_approval_again(ada, eve, code, tmp_path):
    ada.submit("charter", {"review": True})
    first = script(
        "crash",
        "a",
        "wide",
        axes={"lr": [0.1], "model": ["crash", "a", "wide"]},
        stages=[{"name": "gone", "seeds": [7]}],
        predictions=[BETTER | {"stage": "gone"}],
    )
    ada.submit("prereg", first)
    eve.approve("own")
    assert not ada.smoke("own").passed
    dropped = ada.results("own").rows[0].run
    second = script(
        "a",
        "wide",
        test_command=["python3", "evaluate.py"],
        stages=[{"name": "final", "seeds": [7], "test": True}],
        predictions=[BETTER | {"stage": "final"}],
    )
    (tmp_path / "plan.toml").write_text(tomli_w.dumps(second))
    said = cli("revise", "own", tmp_path / "plan.toml", "--reason", "One model cannot run.").stdout
    assert "waits for another seat" in said
    with pytest.raises(Refused, match="rule current-revision"):
        ada.submit("retry", Retry(run=dropped, reason="It is no run any more."))
    eve.approve("own")
    ada.run("own")
    assert (statuses(ada), ada.audit().verdict) == (["completed"] * 2, "clean")
    pages = read_everywhere(ada, "own")
    assert "revised once" in pages and "It fixed 1 prediction in advance" in pages

    with pytest.raises(Refused, match="cannot drop model = a") as refusal:
        ada.revise("own", "It lost.", document=second | {"axes": {"model": ["wide"]}, "predictions": []})
    assert "upgrade" not in str(refusal.value)
    # The draft explored with seed 7 only on paper.
    ada.revise("own", "A limit.", document=second | {"limits": ["It is small."]})


def test_a_draft_keeps_no_target_in_a_stage_that_is_gone(ada):
    target = {"source": "A paper", "stage": "explore", "tolerance": 0.1, "figures": [{"value": 0.5}]}
    ada.submit("prereg", plan(axes={"model": ["small"]}, targets=[target]))
    ada.submit("prereg", plan(name="other", stages=[{"name": "test", "seeds": [9], "test": True}]))
    ada.submit("receipt", receipt(plan="other"))
    ada.revise("tiny", "Another stage.", document=plan(stages=[{"name": "again", "seeds": [1]}]))
    assert "revision 2 was registered after results" in read_everywhere(ada, "tiny")


@pytest.mark.slow
def test_a_smoked_search_mends_its_scorer(ada, hunt):
    commit(hunt, {"score.py": "raise SystemExit(1)"})
    ada.submit("prereg", search(search={"confirm": 2}))
    ada.smoke("hunt")
    commit(hunt, {"score.py": SCORE})
    assert cli("revise", "hunt", "--reason", "The scorer was broken.", "--json").json["changed"] == [
        "score.py"
    ]
    edit(hunt, 0.7)
    best = ada.propose("hunt", "A step", run=True)
    assert best.outcome == "promoted" and ada.show(best.index)["candidate"]["runs"]
    with pytest.raises(InputError, match="keeps the code that it started from"):
        ada.revise("hunt", "From the champion.")
    ada.conclude("hunt")
    ada.run("hunt")
    assert ada.audit().verdict == "clean"
    assert "Confirmed gain" in read_everywhere(ada, "hunt")
    ada.revise("hunt", "To publish.", document=search(search={"confirm": 2, "publish": True}))
    assert ada.results("hunt").matrix.pins.changed == []


def test_a_candidate_ends_a_draft(ada, hunt):
    ada.submit("prereg", search())
    ada.propose("hunt", "A bonus", settings={"bonus": 0.1})
    with pytest.raises(Refused, match="rule keep-search"):
        ada.revise("hunt", "Lower.", document=search(metric={"name": "accuracy", "goal": "min"}))


def test_a_plan_becomes_a_search_and_a_plan_again(ada, hunt):
    stages = [{"name": "confirm", "seeds": [1]}]
    prediction = {"stage": "confirm", "better": {"model": "big"}, "than": {"model": "small"}}
    sweep = plan(name="hunt", stages=stages, predictions=[prediction])
    ada.submit("prereg", sweep)
    ada.revise("hunt", "A search suits it better.", document=search())
    assert "The race is still on" in read_everywhere(ada, "hunt")
    ada.revise("hunt", "A sweep after all.", document=sweep)
    ada.submit("receipt", receipt(plan="hunt"))
    assert [record.run.revision for record in ada.results("hunt").runs] == [3]
    assert "revised 2 times" in read_everywhere(ada, "hunt")
    with pytest.raises(Refused, match="cannot turn a plan into a search"):
        ada.submit("prereg", search(reason="Once more."))


def test_rules_2_refuse_and_name_the_upgrade(hunt, tmp_path):
    ada = under_rules_2(tmp_path / "older")
    ada.submit("prereg", plan())
    ada.submit("prereg", search())
    commit(hunt, {"score.py": SCORE + "# mended\n"})
    fewer = plan(axes={"model": ["big"], "lr": [0.1]})
    with pytest.raises(Refused, match=r"cannot drop model = small.*`seat upgrade`"):
        ada.revise("tiny", "Fewer.", document=fewer)
    with pytest.raises(InputError, match="`seat upgrade`"):
        ada.revise("hunt", "Mended.")
    ada.upgrade()
    ada.revise("tiny", "Fewer.", document=fewer)
    ada.revise("hunt", "Mended.")
    assert (len(ada.results("tiny").rows), ada.results("hunt").matrix.pins.changed) == (1, ["score.py"])
