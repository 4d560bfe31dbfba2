"""`seat run` stops a sequential stage, and every seat finds the same stop."""

from scripts import commit, script, started
from support import plan

NOISY = """
import json, os, pathlib, random, sys
model, seed = sys.argv[2], sys.argv[4]
control = pathlib.Path(os.environ["CONTROL"])
with (control / "started").open("a") as log:
    print(model, seed, file=log)
if (model, seed) == ("wide", "1") and (control / "broken").exists():
    (control / "broken").unlink()
    sys.exit(1)
score = 0.5 + 0.3 * (model == "wide") + random.Random(model + seed).gauss(0, 0.01)
pathlib.Path(os.environ["SEAT_METRICS"]).write_text(json.dumps({"accuracy": score}))
"""
SEQUENTIAL = {
    "stages": [{"name": "s", "seeds": list(range(24)), "sequential": True}, {"name": "later", "seeds": [99]}],
    "predictions": [{"stage": "s", "better": {"model": "wide"}, "than": {"model": "narrow"}}],
}


def test_it_stops_when_the_answer_is_known_and_the_audit_is_clean(ada, bob, code, tmp_path, monkeypatch):
    commit(code, {"train.py": NOISY})
    ada.submit("prereg", script("narrow", "wide", **SEQUENTIAL))
    assert (ada.forecast("own").left, ada.status("own").plans[0].stages[0].spared) == (50, 0)
    totals = []
    monkeypatch.setattr(ada.listener, "replanned", totals.append)
    ran = ada.run("own", jobs=1)
    assert (totals[-1], ran.spared) == (10, 40)
    assert (ran.receipts, ran.remaining, len(started(tmp_path))) == ({"completed": 10}, 0, 10)
    status = bob.status("own").plans[0]
    assert [(stage.done, stage.total, stage.spared) for stage in status.stages] == [(8, 8, 40), (2, 2, None)]
    assert [prediction.verdict for prediction in status.predictions] == ["supported"]
    assert bob.audit().verdict == "clean"
    bob.verify()


def test_a_crash_does_not_make_the_other_cell_run_on(ada, code, tmp_path):
    commit(code, {"train.py": NOISY})
    (tmp_path / "broken").touch()
    ada.submit("prereg", script("narrow", "wide", **SEQUENTIAL))
    ran = ada.run("own", stage="s", jobs=1)
    assert (ran.receipts, ran.crashes, ran.remaining) == ({"completed": 8}, 1, 0)


def test_sending_the_plan_again_registers_nothing(ada):
    document = plan(axes={"model": ["narrow", "wide"]}, **SEQUENTIAL)
    assert ada.submit("prereg", document).id == ada.submit("prereg", document).id
