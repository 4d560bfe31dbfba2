"""A lead, two researchers and an auditor take a reviewed plan from a request to a closed study."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from scripts import commit, script, statuses
from seatledger.seats import Seat
from support import ROOT, problems

# One cell crashes the first time, and one stalls for as long as it lives, unless the stall has been mended.
TROUBLED = """
import json, os, pathlib, sys, time
control, model = pathlib.Path(os.environ["CONTROL"]), sys.argv[1]
if model == "crash" and (control / "crash").exists():
    (control / "crash").unlink()
    sys.exit(1)
if model == "stall" and (control / "stall").exists():
    (control / "stalled").touch()
    time.sleep(300)
pathlib.Path(os.environ["SEAT_METRICS"]).write_text(json.dumps({"accuracy": len(model) / 10}))
"""


@pytest.mark.parametrize("front", ["cli", "mcp"])
@pytest.mark.slow
def test_a_team_needs_only_what_wait_tells_it(code, study, tmp_path, front):
    founder = Seat.init(study, "founder")
    founder.submit("charter", {"review": True, "replay_share": 0.5})
    roles = {"lead": "steward", "ann": "researcher", "ben": "researcher", "eve": "auditor"}
    for name, role in roles.items():
        founder.admit(name, role)
    founder.revoke("founder")
    commit(code, {"troubled.py": TROUBLED})
    plan = script("crash", "stall", "fine", "finer", command=["python3", "troubled.py", "{model}"])
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    for trouble in ("crash", "stall"):
        (tmp_path / trouble).touch()

    team = {
        name: subprocess.Popen(
            [sys.executable, "-P", ROOT / "tests/team.py", front, name, tmp_path],
            stdout=subprocess.PIPE,
            text=True,
        )
        for name in roles
    }
    try:
        did = {name: seat.communicate(timeout=200)[0].splitlines() for name, seat in team.items()}
    finally:
        for seat in team.values():
            seat.kill()
    assert [seat.returncode for seat in team.values()] == [0] * 4, did

    reader = Seat(study, "lead")
    assert (reader.charter().closed, reader.verify().ok, statuses(reader)) == (True, True, ["completed"] * 4)
    assert problems(reader) == ["abandoned-attempts", "retried-runs", "stopped-by-hand"]
    assert (did["eve"], did["lead"]) == (["review", "replay"], ["audit", "close"])
    kinds = Counter(entry.body.kind for entry in reader.log())
    once = ("request", "take", "prereg", "response", "approve", "release", "stop", "retry", "sample")
    assert ([kinds[kind] for kind in once], kinds["replay"]) == ([1] * len(once), 2)
