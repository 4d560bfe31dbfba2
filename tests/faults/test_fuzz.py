"""Our own parsers, fed damaged and arbitrary input: each gives its own error, and never another."""

import copy
import tomllib
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seatledger.charter.entries.payloads import KINDS
from seatledger.ledger import checkpoint
from seatledger.ledger.entry import Malformed, check
from seatledger.seats import InputError, Refused
from seatledger.seats.inputs.prereg import shipped_plan
from support import Lab, force, lines, plan, receipt, signer_of

fuzz = settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
scalars = st.none() | st.booleans() | st.integers(-3, 3) | st.integers() | st.floats() | st.text(max_size=5)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


def spliced(data, original):
    start = data.draw(st.integers(0, len(original)))
    return (
        original[:start] + data.draw(st.binary(max_size=8)) + original[start + data.draw(st.integers(0, 8)) :]
    )


def mutated(data, document):
    """One value, at any depth, replaced by any other."""
    document = place = copy.deepcopy(document)
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not (isinstance(place[key], dict | list) and place[key] and data.draw(st.integers(0, 3))):
            place[key] = data.draw(values)
            return document
        place = place[key]


@fuzz
@given(st.data())
def test_lines_and_checkpoints(ada, study, data):
    (line,) = lines(study)
    if (damaged := spliced(data, line)) != line:
        with pytest.raises(Malformed):
            check(damaged)
    note = (study / "checkpoint").read_bytes()
    with suppress(ValueError):
        text = spliced(data, note).decode(errors="replace")
        checkpoint.open_note(text, [("ada", signer_of(ada).raw)])
        assert checkpoint.read_head(text) == checkpoint.read_head(note.decode())


@fuzz
@given(st.data())
def test_documents(ada, data):
    ada.submit("prereg", plan())
    wide = tomllib.loads(shipped_plan("demo").read_text()) | {
        "engine": False,
        "name": f"p{ada.status().size}",
    }
    finding = {"about": ["#1"], "severity": "minor", "title": "t"}
    samples = [
        ("prereg", wide),
        ("receipt", receipt(seed=1, costs={"macs": 1})),
        ("finding", finding),
        ("charter", {"devices": ["cpu"], "lease_minutes": 1}),
    ]
    kind, document = data.draw(st.sampled_from(samples))
    with suppress(InputError, Refused):
        entry = ada.submit(kind, mutated(data, document))
        assert "broke" not in ada.show(entry.id)
        ada.audit(
            wide["name"]
            if kind == "prereg" and entry.as_dict()["payload"]["plan"]["name"] == wide["name"]
            else "tiny"
        )


@fuzz
@given(st.data())
def test_signed_payloads_of_any_shape_never_stop_a_study(ada, study, data):
    if ada.status().size == 1:
        lab = Lab(ada, timeout_multiple=2)
        lab.play(lab.runs()[0])
        lab.claim(lab.runs()[1])
        ada.submit("finding", {"about": 4, "severity": "minor", "title": "t"})
    model = ada.show(data.draw(st.integers(1, 6)))
    kind = data.draw(st.sampled_from([model["kind"]] * 40 + list(KINDS)))
    payload = mutated(data, model["payload"])
    if kind == "receipt" and isinstance(payload.get("run"), dict):
        payload["run"]["cell"] = [0, 1]
    size = ada.status().size
    force(study, signer_of(ada), kind, payload)
    assert ada.status().size == size + 1
    assert ada.audit().verdict in ("rejected", "incomplete")
