"""A command that is paused: how its replay is judged, and what mends half a checkpoint."""

import os
import sys

import pytest
from mcp import Client, StdioServerParameters
from older_rules import under_rules_2

from scripts import script, statuses, stop_once_started
from seatledger.charter.entries.payloads import Evidence, Replay
from seatledger.seats import Refused
from support import CPU, PINNED, SEAT, Lab, cli, commit_code, problems

# Its checkpoint lacks the random state, and is written in two halves.
TRAIN = """
import os, pathlib, random, sys, time
control, saved = pathlib.Path(os.environ["CONTROL"]), pathlib.Path(os.environ["SEAT_OUTPUT"], "checkpoint")
random.seed(1)
step, total = map(float, saved.read_text().split()) if saved.exists() else (0, 0)
while step < 4:
    step, total = step + 1, total + random.random() / 400
    saved.write_text(f"{step}" if sys.argv[1] == "torn" else f"{step} {total}")
    print(step, file=open(control / "started", "a"), flush=True)
    while (control / "hold").exists():
        time.sleep(0.02)
    saved.write_text(f"{step} {total}")
print("val acc", 0.5 + total)
"""


@pytest.fixture(autouse=True)
def _repository(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTROL", str(tmp_path))
    monkeypatch.chdir(commit_code(tmp_path / "code", {"train.py": TRAIN}))


def own(model, label="val acc", **changes):
    read = [{"from": "stdout", "pattern": rf"{label} (?P<accuracy>\S+)"}]
    return script(
        model, command=[sys.executable, "-S", "train.py", "{model}"], read=read, attempts=1, **changes
    )


def replay(seat):
    return seat.replay(seat.results("own").rows[0].receipt.index, confirm=lambda _: True)


def test_a_resumed_run_is_held_to_the_ordinary_tolerance(ada, study, tmp_path):
    ada.submit("prereg", own("whole"))
    stop_once_started(tmp_path)
    ada.run("own")
    receipt = ada.results("own").rows[0].receipt
    said = cli("replay", f"#{receipt.index}", "--yes").stdout
    assert "went on from a checkpoint" in said and "agrees within the tolerance" in said
    assert (ada.audit().verdict, problems(ada)) == ("clean", ["replay-resumed"])
    ada.report()
    assert "random state (1 run of whole)" in (study / "documents/plans/own/README.md").read_text()

    far_off = {"status": "completed", "metrics": {"accuracy": 0.4}, "agrees": True}
    environment = receipt.payload.artifacts["environment"].digest
    ada.submit(
        "replay",
        Replay(receipt=receipt.id, evidence=receipt.payload.evidence, environment=environment, **far_off),
    )
    assert problems(ada, "rejected") == ["replay"]


@pytest.mark.parametrize("is_paused", [False, True])
def test_output_that_is_read_again_is_judged_by_how_it_was_trained(ada, tmp_path, is_paused):
    ada.submit("prereg", own("whole", "valid acc") | {"attempts": 2})
    if is_paused:
        stop_once_started(tmp_path)
    assert ada.run("own").blocked == 1
    ada.revise("own", "The pattern.", document=own("whole") | {"attempts": 2})
    ada.run("own")
    again = replay(ada)
    assert (again.agrees, again.exact, again.resumed) == (True, not is_paused, is_paused)


@pytest.mark.slow
def test_a_test_step_that_is_tried_again_waives_nothing(ada, tmp_path):
    fails_once = (
        "import os; os.path.exists(os.environ['CONTROL'] + '/mended') or exit(1); print('val acc 0.4')"
    )
    stages = [{"name": "only", "seeds": [1], "test": True}]
    ada.submit("prereg", own("whole", stages=stages, test_command=[sys.executable, "-S", "-c", fails_once]))
    assert "--fresh" not in ada.run("own").left_because
    with pytest.raises(Refused, match="rule one-unseal"):
        ada.retry("own", "From nothing.", fresh=True)
    (tmp_path / "mended").touch()
    ada.retry("own", "It is mended.")
    ada.run("own")
    assert replay(ada).exact


def test_an_engine_cell_that_resumed_must_still_agree_exactly(ada):
    lab = Lab(ada)
    run = lab.runs()[0]
    lab.claim(run)
    ada.release()
    signed = lab.end(run, lab.claim(run, checkpoint="saved"), ada)
    same_machine = Evidence(source=PINNED, device=CPU, threads=1)
    near = {"status": "completed", "metrics": {"accuracy": 0.501}, "agrees": True}
    ada.submit("replay", Replay(receipt=signed.id, evidence=same_machine, **near))
    assert problems(ada, "rejected") == ["replay"]


def block_on_half_a_checkpoint(seat, tmp_path):
    seat.submit("prereg", own("torn"))
    stop_once_started(tmp_path)
    return seat.run("own").left_because


@pytest.mark.slow
def test_a_fresh_retry_starts_from_nothing_and_keeps_the_old_files(ada, study, tmp_path):
    assert "`seat retry own --fresh --reason WHY`" in block_on_half_a_checkpoint(ada, tmp_path)
    assert "--fresh" in ada.inbox().tasks[0].what
    ada.retry("own", "Once more.")
    assert ada.run("own").blocked == 1
    said = cli("retry", "own", "--fresh", "--reason", "Half a checkpoint.").stderr
    (torn,) = ada.study.own_folder.rglob("output/checkpoint")
    assert str(torn.parents[1]) in said
    ada.run("own")
    assert (statuses(ada), torn.read_text(), replay(ada).exact) == (["completed"], "1", True)
    assert "1 run retried from nothing, with any checkpoint set aside (1 run of torn)" in cli("audit").stdout
    ada.report()
    assert "| torn | 1 | 0 | 2 | 0 | 0 | 2 | 1 | 0 |" in (study / "documents/plans/own/README.md").read_text()
    assert (ada.clean().run_folders.count, torn.exists()) == (1, False)


def test_it_holds_on_the_machine_that_has_the_checkpoint_when_another_signs_it(ada, study, tmp_path):
    block_on_half_a_checkpoint(ada, tmp_path)
    elsewhere = tmp_path / "another home"
    ada.admit("bob", "researcher", cli("keygen", "bob", "--json", home=elsewhere).json["key"])
    retry = ("retry", "own", "--fresh", "--reason", "Half a checkpoint.", "--study", study)
    assert "its earlier files stay with ada on" in cli(*retry, home=elsewhere).stderr
    assert "starts afresh; its earlier files stay in" in cli("run", "own").stderr
    assert statuses(ada) == ["completed"]


@pytest.mark.slow
async def test_an_agent_asks_for_it_through_mcp(ada, tmp_path):
    block_on_half_a_checkpoint(ada, tmp_path)
    server = StdioServerParameters(command=SEAT[0], args=[*SEAT[1:], "mcp"], env=dict(os.environ))
    async with Client(server) as client:
        await client.call_tool("retry", {"plan": "own", "reason": "Half a checkpoint.", "fresh": True})
    assert ada.run("own").receipts == {"completed": 1}


def test_under_rules_2_it_asks_for_the_upgrade(tmp_path):
    ada = under_rules_2(tmp_path / "older")
    assert "starts from nothing, once a steward" in block_on_half_a_checkpoint(ada, tmp_path)
    with pytest.raises(Refused, match="`seat upgrade`"):
        ada.retry("own", "Half a checkpoint.", fresh=True)
    ada.upgrade()
    ada.retry("own", "Half a checkpoint.", fresh=True)
    assert ada.run("own").receipts == {"completed": 1}
