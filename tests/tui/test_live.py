"""The live tab, on a script that really runs."""

import sys

import pytest

from support import commit_code, plan

# Seed 1 ends. The others stay at step 6.
TRAIN = """\
import json, os, sys, time
seed = int(sys.argv[1])
with open(os.environ["SEAT_METRICS"], "a", buffering=1) as metrics:
    for step in range(1, 11):
        print(json.dumps({"step": step, "accuracy": (1 - 0.7**step) / seed}), file=metrics)
        print(f"[bold]epoch {step}[/] of seed {seed} \\x1b[2J", flush=True)
        if step == 6 and seed > 1:
            time.sleep(600)
"""


@pytest.fixture
def clock():
    """The runner is another process, so here the time is the real one."""


@pytest.fixture
def going(ada, bob, tmp_path, monkeypatch):
    monkeypatch.chdir(commit_code(tmp_path / "code", {"train.py": TRAIN}))
    stages = [{"name": "only", "seeds": [1, 2, 3]}]
    command = [sys.executable, "train.py", "{seed}"]
    bob.submit("prereg", plan(name="slow", command=command, axes={"width": [8]}, stages=stages))
    bob.run("slow", max_cells=1)
    bob.detach("slow", jobs=2)
    yield
    bob.stop_runners()


async def both_are_at_step_6(it, seat):
    assert await it.until(
        lambda: [one.progress and one.progress.step for one in seat.status().claims] == [6, 6]
    )
    await it.poll()


@pytest.mark.parametrize("size", [(80, 24), (160, 40)])
@pytest.mark.slow
async def test_a_run_is_watched_and_stopped(going, eve, watching, size):
    async with watching(eve, size=size) as it:
        await both_are_at_step_6(it, eve)
        await it.press("7")
        await it.sees("2 running, 0 blocked", "step 6, accuracy 0.4412", "lease 15 min left")
        await it.sees(
            "1 finished of this cell", "●", "0.9718┤", "0.1500┤", "[bold]epoch 6[/] of seed 2 \\x1b[2J"
        )
        await it.press("down")
        await it.sees("epoch 6[/] of seed 3", without=["of seed 2"])

        await it.press("x", "ctrl+s")
        await it.sees("Sign a stop", "seed=3, held by bob", "✗")
        await it.type("its curve is flat")
        await it.press("ctrl+s")
        await it.poll()
        await it.sees("1 running, 1 blocked", "stopped by eve: its curve is flat", "epoch 6[/] of seed 3")
        assert [one.run for one in eve.status().claims] == ["slow only width=8 seed=2"]
        await it.press("x")
        assert "a run that is going on" in it.said
        await it.press("enter")
        await it.sees("stop #")


async def test_a_run_elsewhere_and_a_reader_with_no_key(commanded, bob, stranger, watching):
    commanded(name="far")
    async with watching(stranger) as it:
        await it.press("7")
        await it.sees("No run is going on", without=["Output", "Stop"])
        bob.claim("far")
        await it.poll()
        await it.sees("1 running", "no number yet", "nothing to draw", "It is with bob")
        await it.press("x")
        assert it.app.screen is it.app.main
