"""Studies as earlier releases stored them. They are never regenerated: every later version must read them."""

import json
import shutil

import msgspec
import pytest

from seatledger.charter.entries.versions import payload_types
from seatledger.seats import Seat
from support import ROOT

STORED = ROOT / "tests/stored"
RULES_1 = (
    "well-formed current-key role open-study rules-version unique-name unique-key sound-key known-seat "
    "last-steward valid-plan pinned revision-reason keep-cells restart-changed fresh-seeds registered-run "
    "current-revision plan-mode stage-order selected-point selection-rule x0-first one-result one-live-claim "
    "attempt-limit own-claim one-unseal known-entry one-ruling not-own-entry"
)


def opened(study, name):
    """The study, once it has given all that its release recorded of it."""
    shutil.copytree(STORED / name, study)
    seat, expected = Seat(study), json.loads((STORED / f"{name}.json").read_text())
    verified, audit = seat.verify(), seat.audit()
    found = {
        "size": verified.size,
        "root": verified.root,
        "inadmissible": [[it.index, it.rule] for it in verified.inadmissible],
        "verdicts": audit.plans,
        "statuses": {
            plan: [[row.status, row.score] for row in seat.results(plan).rows] for plan in audit.plans
        },
        "problems": [
            [it.check, it.level, it.plan, it.entries] for it in audit.problems if it.level != "noted"
        ],
    }
    assert {key: found[key] for key in expected} == expected
    seat.report()
    assert seat.report(check=True).differing == []
    return seat


def test_a_study_with_every_kind_of_entry(study):
    seat = opened(study, "format-1")
    assert {entry.body.kind for entry in seat.log()} >= payload_types(1).keys()
    assert "Too good: naïve?" in (study / "documents/report.html").read_text()


def test_a_study_with_every_refusal_of_rules_1(study):
    assert {it.rule for it in opened(study, "refusals-1").verify().inadmissible} == set(RULES_1.split())


def test_a_study_with_every_kind_of_entry_of_rules_2(study):
    seat = opened(study, "rules-2")
    assert {entry.body.kind for entry in seat.log()} >= payload_types(2).keys()
    assert seat.results("hunt").search.race.champions == [0, 57, 65, 70]
    assert "+LEVEL = 0.7" in seat.show(70)["diff"]
    assert list(seat.verify(trust=STORED / "rules-2-authority.pem").timestamps.plans) == ["lab"]


@pytest.mark.parametrize("rules", [1, 2])
def test_the_payloads_of_released_rules_never_change(rules):
    """If this fails, mark the new field or kind with its version, as charter/entries/versions.py says."""
    kinds = payload_types(rules)
    schemas, types = msgspec.json.schema_components(kinds.values())
    for each in types.values():
        each.pop("description", None)
    found = {"kinds": dict(zip(kinds, schemas, strict=True)), "types": types}
    assert json.loads(json.dumps(found)) == json.loads((STORED / f"payloads-{rules}.json").read_text())
