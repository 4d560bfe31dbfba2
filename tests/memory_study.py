"""Studies held in memory, with fixed keys and times. Entries are signed, admitted and audited for real."""

import hashlib
import json
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from seatledger.charter.admission import admit
from seatledger.charter.admission.runs import waiting_for
from seatledger.charter.audit import audit, check_plan
from seatledger.charter.entries import payloads
from seatledger.charter.entries.rules import LATEST, VERSIONS
from seatledger.charter.entries.versions import encoded
from seatledger.charter.plans.plan import Pins, Plan
from seatledger.charter.results import overview, results
from seatledger.charter.state import records
from seatledger.charter.state.selection import select, selections_due
from seatledger.charter.state.state import State
from seatledger.ledger.entry import sign
from seatledger.ledger.keys import Signer
from seatledger.ledger.merkle import Tree
from seatledger.seats.inputs.boundaries import with_boundaries
from seatledger.templates.documents import render_plan, render_rounds, render_study
from seatledger.templates.sections.rounds import rounds_pages

NO_OVERRIDES = Path(__file__).with_name("no-such-folder")


def item_sums(sizes, answered="the same", **columns):
    """A receipt's fields for an evaluation, from each cluster's size and sums. `fill` adds the means."""
    name = hashlib.sha256(answered.encode()).hexdigest()
    return {"items": payloads.ItemSums(digest=name, clusters=len(sizes), sizes=list(sizes), sums=columns)}


class MemoryView:
    def __init__(self):
        self.log, self.tables, self.ids = [], defaultdict(dict), {}

    @property
    def size(self):
        return len(self.log)

    def get(self, table, key=""):
        return self.tables[table].get(key)

    def scan(self, table, prefix=""):
        return [it for key, it in sorted(self.tables[table].items()) if key.startswith(prefix)]

    def entries(self, indices):
        return (self.log[index] for index in sorted(set(indices)))

    def locate(self, entry_id):
        return self.ids.get(entry_id)


class Bench:
    """A study founded by ada, with bo as its auditor."""

    def __init__(self, rules=LATEST.version):
        self.state, self.tree, self.artifacts = State(MemoryView()), Tree(), {}
        self.signers = {
            name: Signer(name, Ed25519PrivateKey.from_private_bytes(hashlib.sha256(name.encode()).digest()))
            for name in ("ada", "bo", "spare")
        }
        self.say(payloads.Charter(rules=rules))
        self.say(
            payloads.SeatChange(action="admit", name="bo", roles=["auditor"], key=self.signers["bo"].key)
        )

    def say(self, payload, seat="ada"):
        view = self.state.view
        time = (datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=view.size)).strftime(
            "%Y-%m-%dT%H:%M:%SZ"
        )
        said = encoded(payload, self.state.rules if view.size else VERSIONS[payload.rules])
        entry = sign(self.signers[seat], self.tree, payload.kind, said, f"{view.size:032x}", time)
        for effect in admit(self.state, entry):
            if isinstance(effect, records.Drop):
                view.tables[effect.table].pop(effect.key, None)
            else:
                view.tables[type(effect)][effect.key] = effect
        view.ids[entry.id] = view.size
        view.log.append(entry)
        self.tree.append(entry.leaf)
        return entry

    def register(self, *, seeds=(1,), pins=None, **fields):
        """By default the plan `p`: models a and b, judged by accuracy in the one stage `s`."""
        plan = {
            "name": "p",
            "hypothesis": "b beats a.",
            "axes": {"model": ["a", "b"]},
            "metric": {"name": "accuracy", "goal": "max"},
            "stages": [{"name": "s", "seeds": list(seeds)}],
        }
        prereg = payloads.Prereg(
            plan=msgspec.convert(plan | fields, Plan), pins=msgspec.convert(pins or {}, Pins)
        )
        return self.say(prereg if prereg.pins.boundaries else with_boundaries(self.state, prereg))

    def fill(self, outcome, plan="p"):
        """`outcome(values)` gives a run's score, its receipt's fields, or None to leave it missing.

        It is told the run's axes, grid point, `seed` and `stage`.
        """
        matrix = self.state.matrix(self.state.plan(plan))
        for leg in matrix.legs():
            stage = leg.stage
            if waiting_for(self.state.plan(plan), matrix, leg):
                continue
            runs = matrix.runs(stage, self.state.picks(self.state.plan(plan)), leg.family)
            # As `seat run` does, a sequential stage goes seed by seed.
            for run in sorted(runs, key=lambda run: stage.sequential and stage.seeds.index(run.seed)):
                record = self.state.plan(plan)
                if record.spares(stage, run) or self.state.run(record, run).settled:
                    continue
                said = outcome(matrix.values(run) | {"seed": run.seed, "stage": stage.name})
                if isinstance(said, int | float):
                    said = {"metrics": {matrix.cell(run.cell).metric.name: said}}
                if said is not None:
                    self._receipt(run, dict(said))
            record = self.state.plan(plan)
            if leg in selections_due(self.state, record):
                self.say(select(self.state, record, leg.family))
        return self.results(plan)

    def _receipt(self, run, fields):
        evidence = {"first_nonfinite_step": fields.pop("bad_step", None)}
        if model := fields.pop("device", None):
            evidence["device"] = payloads.Device(kind="cpu", model=model, host="host")
        if (curve := fields.pop("curve", None)) is not None:
            content = curve if isinstance(curve, bytes) else json.dumps(curve).encode()
            self.artifacts[name := hashlib.sha256(content).hexdigest()] = content
            fields["artifacts"] = {"curve": payloads.Artifact(digest=name, size=len(content), mirrored=True)}
        matrix = self.state.matrix(self.state.plan(run.plan))
        if sums := fields.get("items"):
            means = {name: sum(column) / sum(sums.sizes) for name, column in sums.sums.items()}
            fields["metrics"] = means | fields.get("metrics", {})
        if matrix.plan.engine:
            self.say(payloads.Check(name="x0", source=matrix.pins.source.digest, passed=True))
            self.say(
                payloads.Claim(run=run, attempt=1, device=payloads.Device(kind="cpu", model="m", host="h"))
            )
            fields["attempt"] = 1
        fields = {"status": "completed", "evidence": payloads.Evidence(**evidence)} | fields
        self.say(payloads.Receipt(run=run, **fields))

    def results(self, plan="p"):
        return results(self.state, plan)

    def audit(self):
        checked = {it.key: check_plan(self.state, self.results(it.key)) for it in self.state.plans()}
        files = {name: name for name in self.artifacts}
        return overview.lasting(audit(self.state, checked, files, self.state.view.log[-1].body.time))

    def report(self, plan="p"):
        found = self.audit()
        return overview.PlanReport(
            overview.setting(self.state).of(plan), self.results(plan), found.plans[plan], found.of(plan)
        )

    def documents(self, overrides=NO_OVERRIDES):
        """Everything under `documents/`, as text."""
        state, files, sections, briefs = self.state, {}, {}, {}
        for plan in state.plans():
            rendered = render_plan(self.report(plan.key), self.artifacts.get, overrides)
            files |= rendered.files
            sections[plan.key], briefs[plan.key] = rendered.html, rendered.brief
        setting = overview.setting(state)
        head = (
            state.view.size,
            self.tree.root().hex(),
            state.view.log[-1].body.time,
            overview.witnessed(state),
        )
        whole = overview.Overview(
            setting, *head, state.plans(), state.view.scan(records.SeatActivity), self.audit()
        )
        files |= render_study(whole, sections.__getitem__, briefs.__getitem__, overrides)
        for page in rounds_pages(state.view.scan(records.RoundDay)):
            rounds = [state.view.get(records.RoundRecord, key) for key in page.keys]
            files |= render_rounds(setting, page, rounds, overrides)
        return {path: content.decode() for path, content in files.items()}

    def pages(self, plan="p"):
        """A plan's three pages in Markdown, one after the other, with each link as its text."""
        files = self.documents()
        text = "\n".join(files[f"plans/{plan}/{it}.md"] for it in ("README", "details", "receipts"))
        return re.sub(r"(?<!!)\[([^]]*)\]\([^)]*\)", r"\1", text)

    def watch(self):
        head = {"size": self.state.view.size, "root": self.tree.root().hex()}
        return self.say(payloads.Round(**head, verdict=self.audit().verdict), "bo")
