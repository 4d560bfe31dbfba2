"""A change of code does not cost the study, and a plan can be ended. Both are disclosed."""

import pytest
import tomli_w

from scripts import EVALUATE, TRAIN, commit, script, started, statuses
from seatledger.seats import InputError, Refused
from support import Lab, cli, git, plan, problems, receipt, rule_on

STAGED = {
    "test_command": ["python3", "evaluate.py"],
    "stages": [{"name": "tune", "seeds": [1], "selects": True}, {"name": "t", "seeds": [2], "test": True}],
}


def message(seat, check):
    (found,) = (it.message for it in seat.audit().problems if it.check == check)
    return found


@pytest.mark.slow
def test_keep_pins_the_present_code_and_keeps_every_run(ada, eve, code, study, tmp_path):
    (code / "plan.toml").write_text(tomli_w.dumps(script("a", "b", stages=[{"name": "s", "seeds": [1, 2]}])))
    cli("submit", "prereg", "plan.toml")
    ada.run("own", only={"model": "a"})
    ada.run("own", max_cells=1)
    assert "already pins" in cli("revise", "own", "--reason", "No change.", "--keep", expect=2).stderr
    (code / "README.md").write_text("How to run it.")
    git(code, "add", "README.md")
    git(code, "commit", "-qm", "Explain")
    # From anywhere: it knows the repository, and that the plan's file is no part of the code.
    revise = ("revise", "own", "--reason", "A README.", "--keep", "--json")
    said = cli(*revise, cwd=tmp_path).json
    assert (said["changed"], said["kept"], cli(*revise).json["id"]) == (["README.md"], 3, said["id"])
    ada.run("own")
    assert (len(started(tmp_path)), problems(ada)) == (4, ["after-results", "changed-code"])
    assert message(ada, "changed-code").endswith(
        "revision 2 changed README.md. "
        "Runs on the code of revision 1: 2 runs of a, 1 run of b; of revision 2: 1 run of b"
    )
    ada.mirror(with_source=True)
    assert "| README.md | 1 b |" in (study / "documents/plans/own/README.md").read_text()
    assert len(list((study / "source").iterdir())) == 2
    again = eve.replay(ada.results("own").rows[0].receipt.id, confirm=lambda _: True)
    assert (again.agrees, again.other_code) == (True, False)


def test_without_keep_a_change_of_code_starts_again(ada, code):
    ada.submit("prereg", script("a", **STAGED))
    ada.run("own", stage="tune")
    commit(code, {"train.py": TRAIN + "# edited\n"})
    assert cli("revise", "own", "--reason", "A fix.", "--json").json["restarts"] == ["tune", "t"]
    assert statuses(ada) == ["missing"] * 2


def test_a_typo_in_the_test_command_costs_only_the_test_stage(ada, code, tmp_path):
    ada.submit("prereg", script("a", **STAGED | {"test_command": ["python3", "evaluat.py"]}, attempts=1))
    assert ada.run("own").blocked == 1
    ada.revise("own", "A typo.", document=script("a", **STAGED, attempts=1))
    assert ada.results("own").matrix.plan.restarts == ["t"]
    ada.run("own")
    assert (statuses(ada), len(started(tmp_path))) == (["completed"] * 2, 3)


def test_weights_trained_on_kept_code_are_tested_by_the_mended_code(ada, code, tmp_path):
    commit(code, {"evaluate.py": "raise SystemExit(1)"})
    ada.submit("prereg", script("a", **STAGED, attempts=1))
    ada.run("own")
    commit(code, {"evaluate.py": EVALUATE})
    ada.submit("prereg", script("a", **STAGED, attempts=1, reason="The test step was broken.", keep=True))
    ada.retry("own", "It is mended.")
    ada.run("own")
    assert (statuses(ada), len(started(tmp_path)), ada.audit().verdict) == (["completed"] * 2, 2, "qualified")
    assert message(ada, "changed-code").endswith("of revision 1: 2 runs of a; of revision 2: 1 run of a")


@pytest.mark.parametrize(
    "change", [{"restarts": ["x1"]}, {"settings": {"data": "set", "lr": 1}}, {"failures": ["out-of-memory"]}]
)
def test_keep_is_for_all_runs_and_for_code_alone(ada, change):
    lab = Lab(ada)
    lab.finish()
    with pytest.raises(Refused, match="rule keep-all"):
        lab.register(source="b" * 64, reason="Why not.", keep=True, **change)


def test_a_kept_run_is_still_held_to_its_own_pin(ada):
    lab = Lab(ada)
    lab.play(lab.runs()[0], evidence={"source": "b" * 64})
    lab.register(source="b" * 64, reason="So that it matches.", keep=True)
    assert problems(ada, "rejected") == ["source-drift"]


def test_a_plan_withdrawn_before_any_run_leaves_the_study_clean(ada, study):
    ada.submit("prereg", plan())
    first = cli("withdraw", "tiny", "--reason", "The wrong question.", "--json").json
    assert ada.withdraw("tiny", "The wrong question.").id == first["id"]
    assert (ada.audit().verdict, ada.inbox().tasks) == ("clean", [])
    assert "withdrawn" in cli("status").stdout
    for kind, fields in (("receipt", receipt()), ("prereg", plan()), ("prereg", plan(reason="Again."))):
        with pytest.raises(Refused, match="rule open-plan"):
            ada.submit(kind, fields)
    assert "did you mean 'tiny'" in cli("withdraw", "tin", "--reason", "r", expect=2).stderr


def test_withdrawing_qualifies_after_a_claim_keeps_results_and_lifts_no_rejection(ada, eve, study):
    lab = Lab(ada)
    first, second, third, _ = lab.runs()
    lab.claim(first)
    lab.claim(second)
    ada.withdraw("lab", "It looked bad.")
    assert (problems(ada), ada.status().claims) == (["withdrawn"], [])
    assert ada.audit().verdict == "qualified"
    with pytest.raises(Refused, match="rule open-plan"):
        lab.claim(third)
    # Work that was under way is not dropped.
    dirty = ada.submit("receipt", lab.receipt(first, evidence={"dirty": ["train.py"]}))
    assert ada.audit().verdict == "rejected"
    rule_on(eve, dirty, "accepted")
    ada.report()
    page = (study / "documents/plans/lab/details.md").read_text()
    assert "It looked bad" in page
    assert f"#{dirty.body.index}" in page


def test_a_revision_names_the_plan_that_it_revises(ada):
    ada.submit("prereg", plan())
    with pytest.raises(InputError, match="this is plan other, not tiny"):
        ada.revise("tiny", "A slip.", document=plan(name="other"))


def test_a_batch_of_charters_changes_only_the_fields_given(ada):
    ada.submit("charter", {"devices": ["cpu"]})
    ada.submit_many("charter", [{"lease_minutes": 7}, {"cadence_minutes": 9}])
    now = ada.charter()
    assert (now.devices, now.lease_minutes, now.cadence_minutes, now.rules) == (["cpu"], 7, 9, 3)
