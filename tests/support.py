"""What tests share: the real command line, small plans, and ways to write what `submit` would refuse."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from seatledger.charter.entries.payloads import (
    Artifact,
    Check,
    Claim,
    Device,
    Evidence,
    Prereg,
    Receipt,
    Unseal,
)
from seatledger.charter.entries.values import digest, encode
from seatledger.charter.plans.plan import DataPin, NetworkPin, Pins, Plan, Source
from seatledger.ledger import entry as entries
from seatledger.ledger.merkle import Tree, leaf_hash

ROOT = Path(__file__).parent.parent
SEAT = [sys.executable, "-P", "-m", "seatledger.seats"]


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"the reference file {name} is not here")
    return path


def cli(*arguments, expect=0, home=None, cwd=None, stdin="", env=None):
    """Run `seat` as a process. With --json, its one value is in `.json`."""
    variables = os.environ | ({"SEAT_HOME": str(home)} if home else {}) | (env or {})
    done = subprocess.run(
        [*SEAT, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, input=stdin, env=variables
    )
    assert "Traceback" not in done.stderr or "run" in arguments, done.stderr
    assert expect is None or done.returncode == expect, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    done.json = json.loads(done.stdout) if "--json" in arguments else None
    return done


def git(folder, *arguments):
    done = subprocess.run(["git", "-C", str(folder), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def plan(**changes):
    """Four cells, reported by hand."""
    return {
        "name": "tiny",
        "hypothesis": "Big beats small.",
        "axes": {"model": ["small", "big"], "lr": [0.1, 0.01]},
        "metric": {"name": "accuracy", "goal": "max"},
        "stages": [{"name": "explore", "seeds": [1]}],
    } | changes


def receipt(model="small", lr=0.1, accuracy=0.5, **changes):
    return {"plan": "tiny", "cell": {"model": model, "lr": lr}, "metrics": {"accuracy": accuracy}} | changes


def fill(seat):
    """A receipt for every cell of `plan()`."""
    return [seat.submit("receipt", receipt(model, lr)) for model in ("small", "big") for lr in (0.1, 0.01)]


def lines(study):
    return b"".join(path.read_bytes() for path in sorted((study / "ledger").glob("*.jsonl"))).splitlines()


def signed_after(earlier, signer, kind, payload):
    """A well-signed line that follows these, whatever the charter would say."""
    tree = Tree()
    for line in earlier:
        tree.append(leaf_hash(line))
    return entries.sign(signer, tree, kind, encode(payload), entries.new_nonce(), entries.now()).line


def signer_of(seat):
    return seat.study.peek(seat.writer.signer)


def force(study, signer, kind, payload):
    """Append by hand, past admission."""
    line = signed_after(lines(study), signer, kind, payload)
    with max((study / "ledger").glob("*.jsonl")).open("ab") as file:
        file.write(line + b"\n")
    return line


def commit_code(folder, files):
    """A user's repository with these files committed."""
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Add the code")
    return folder


CPU = Device(kind="cpu", model="test cpu", host="test host")
PINNED = "a" * 64


class Lab:
    """Registers an engine plan and plays its runs with made-up evidence, so that rules are tested alone."""

    def __init__(self, seat, **changes):
        self.seat = seat
        self.fields = {
            "name": "lab",
            "hypothesis": "The rules hold.",
            "engine": True,
            "axes": {"rule": ["bp", "fa"], "network": ["small", "large"]},
            "families": {"all": ["small", "large"]},
            "baseline": "bp",
            "settings": {"data": "set"},
            "metric": {"name": "accuracy", "goal": "max"},
            "stages": [{"name": "x1", "seeds": [1]}],
        }
        self.register(**changes)
        seat.submit("check", Check(name="x0", source=PINNED, passed=True))

    def register(self, source=PINNED, origins=(), **changes):
        plan = msgspec.convert(self.fields | changes, Plan)
        network = NetworkPin(digest=PINNED, parameters=10, macs=10)
        pins = Pins(
            source=Source(digest=source),
            data={"set": DataPin(digest=PINNED, test=PINNED)},
            networks={f"{name}/set": network for name in plan.axes.get("network", [])},
            origins=list(origins),
        )
        entry = self.seat.submit("prereg", Prereg(plan=plan, pins=pins))
        self.fields |= changes
        self.name = plan.name
        return entry

    def runs(self, stage="x1"):
        return [row.run for row in self.seat.results(self.name).rows if row.stage.name == stage]

    def claim(self, run, seat=None, device=CPU, **changes):
        attempt = 1 + self.seat.ask(lambda state: len(state.run(state.plan(run.plan), run).attempts))
        claim = Claim(**{"run": run, "attempt": attempt, "device": device} | changes)
        (seat or self.seat).submit("claim", claim)
        return claim.attempt

    def receipt(self, run, attempt=1, accuracy=0.5, evidence=(), **changes):
        values = self.seat.ask(lambda state: state.matrix(state.plan(run.plan), run.revision).values(run))
        seen = dict.fromkeys(("source", "network", "initial_weights", "batch_order", "augmentation"), PINNED)
        seen |= {
            "data": {"set": PINNED},
            "settings": digest(values),
            "budget": 100,
            "device": CPU,
            "threads": 1,
        }
        fields = {"run": run, "attempt": attempt, "status": "completed", "metrics": {"accuracy": accuracy}}
        fields |= {
            "costs": {"examples": 100, "wall_seconds": 10.0},
            "evidence": Evidence(**seen | dict(evidence)),
        }
        return Receipt(**fields | changes)

    def play(self, run, seat=None, *, tested=False, **changes):
        """Claim, unseal if `tested`, and sign a receipt."""
        seat = seat or self.seat
        attempt = self.claim(run, seat, dict(changes.get("evidence", ())).get("device", CPU))
        return self.end(run, attempt, seat, tested=tested, **changes)

    def end(self, run, attempt, seat, *, tested=False, **changes):
        if tested:
            seat.submit("unseal", Unseal(run=run, attempt=attempt, weights=PINNED))
            sealed = {"test": {"accuracy": 0.4}, "artifacts": {"weights": Artifact(digest=PINNED, size=1)}}
            changes = sealed | changes
        return seat.submit("receipt", self.receipt(run, attempt, **changes))

    def finish(self, stage="x1", **changes):
        rows = self.seat.results(self.name).rows
        return [
            self.play(row.run, **changes)
            for row in rows
            if row.stage.name == stage and not row.record.settled
        ]


def problems(seat, level=None):
    """Without the note that real cells get when the machine under the tests is busy."""
    found = {it.check for it in seat.audit().problems if level in (None, it.level)}
    return sorted(found - {"contended-time"})


def rule_on(auditor, about, decision, severity="major", **fields):
    finding = auditor.submit("finding", {"about": about.id, "severity": severity, "title": decision} | fields)
    return auditor.submit("ruling", {"finding": finding.id, "decision": decision, "reason": "Looked into."})


def shift_clock(seat, **delta):
    """Make a seat sign with a clock that is off by this much."""
    seat.writer.clock = lambda: (datetime.now(UTC) + timedelta(**delta)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def shell(script, folder):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-e", "-c", script], cwd=folder, env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
