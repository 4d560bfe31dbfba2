"""An accelerator is compared with the CPU before a seat's first cell there."""

import os

import pytest
from cells import STAND_INS, FakeGpus

from seatledger.charter.entries.payloads import Check, Device
from seatledger.engine.builtin import pins
from seatledger.engine.executors import choice
from seatledger.engine.host import devices
from seatledger.seats import Refused, Unavailable
from support import PINNED, Lab, problems

GPU = Device(kind="cuda", model="A100", host="node", uuid="GPU-1")
PLAN = {
    "name": "small",
    "hypothesis": "Backpropagation is hard to beat.",
    "engine": True,
    "device": "gpu",
    "axes": {"rule": ["bp", "fa"], "network": ["microcnn2"]},
    "settings": {"data": "digits", "steps": 3},
    "metric": {"name": "accuracy", "goal": "max"},
    "stages": [{"name": "x1", "seeds": [2]}],
}


@pytest.mark.slow
def test_a_device_that_differs_gets_no_cell_until_it_agrees(ada, monkeypatch, tmp_path):
    FakeGpus(monkeypatch, tmp_path, [{"uuid": "GPU-aa10"}])
    monkeypatch.setattr(choice, "usable_by_torch", lambda gpus: gpus)
    monkeypatch.setattr("seatledger.engine.executors.TRAINER", "accelerator")
    monkeypatch.setenv("PYTHONPATH", str(STAND_INS), prepend=os.pathsep)
    ada.data.fetch("digits")
    ada.submit("check", Check(name="x0", source=pins.source().digest, passed=True))
    start = ada.submit("prereg", PLAN).body.index + 1

    monkeypatch.setenv("FAKE_FAULT", "crash")
    with pytest.raises(Unavailable, match="could not be checked against the CPU: raised RuntimeError"):
        ada.run("small")
    monkeypatch.setenv("FAKE_FAULT", "differ")
    with pytest.raises(Refused, match=r"GPU-aa10 .* differs from the CPU.*microcnn2 fa: .* by 0.5"):
        ada.run("small")
    with pytest.raises(Refused, match="differed from the CPU"):
        ada.claim("small")
    assert "device-differed" in problems(ada, "noted")

    monkeypatch.delenv("FAKE_FAULT")
    assert ada.run("small").receipts == {"completed": 2}
    log = [it.as_dict() for it in ada.log(since=start)]
    assert [it["kind"] for it in log] == ["check", "check", "claim", "receipt", "claim", "receipt"]
    passed = log[1]["payload"]
    assert (passed["passed"], passed["checked"]) == (True, 2)
    assert passed["device"]["uuid"] == devices.visible_gpus()[0].uuid
    assert problems(ada, "qualified") == ["device-differed"]


def test_a_check_covers_one_seat_and_one_revision(ada, bob):
    def check(seat, **changes):
        said = {
            "name": "device",
            "source": PINNED,
            "plan": "lab",
            "revision": 1,
            "device": GPU,
            "passed": True,
        }
        return seat.submit("check", Check(**said | changes))

    lab = Lab(ada)
    for rule, change in (("registered-run", {"revision": 2}), ("pinned", {"source": "b" * 64})):
        with pytest.raises(Refused) as refusal:
            check(ada, **change)
        assert refusal.value.rule == rule
    check(ada)
    lab.play(lab.runs()[0], evidence={"device": GPU})
    by_another = lab.play(lab.runs()[1], bob, evidence={"device": GPU})
    check(bob)
    lab.register(reason="Reworded.", hypothesis="The rules still hold.")
    revised = lab.play(lab.runs()[2], evidence={"device": GPU})
    lab.play(lab.runs()[3])
    (found,) = (it for it in ada.audit().problems if it.check == "unchecked-device")
    assert (found.level, found.entries) == ("qualified", [by_another.body.index, revised.body.index])
