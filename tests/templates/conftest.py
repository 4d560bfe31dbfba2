"""An empty study in memory, and a whole crossover."""

import random

import pytest
from memory_study import Bench

from seatledger.charter.entries import payloads
from seatledger.charter.entries.values import digest


@pytest.fixture
def bench():
    return Bench()


RULES = ["bp", "fa", "dfa", "pepita", "ff", "ep", "dualprop", "clean_kp", "sdil"]
FAMILIES = {"plain": ["cnn2", "cnn4"], "residual": ["res8", "res14"], "decoder": ["dec1", "dec2"]}


def made_up(values):
    """Invented numbers of a plausible shape, with one timeout, one divergence and one failure a stage."""
    rule, network, text = RULES.index(values["rule"]), values["network"], values["data"] == "prose"
    noise = random.Random(digest(values))
    size = int(network[3:])
    gap = (
        (0, 0.2, 0.26, 0.3, 0.45, 0.04, 0.02, 0.1, 0.08)[rule]
        + 0.02 / size
        + noise.gauss(0, 0.01)
        - values["lr"] / 5
    )
    name, start, final = ("nll", 4.1, 2.2 + 2 * gap) if text else ("accuracy", 0.1, 0.85 - gap)
    work = size * (3, 3, 2.2, 3.4, 9, 21, 14, 4, 5)[rule]
    receipt = {
        "metrics": {name: final},
        "costs": {
            "wall_seconds": work * noise.uniform(0.1, 0.13),
            "macs": int(work * 1e9),
            "parameters": size * 9000,
        },
        "device": "Test CPU",
        "alignment": [1 - 2 * gap * (1 - depth / 4) if rule else 1.0 for depth in range(5)],
        "curve": {
            "step": [10, 20, 30, 40],
            name: [final + (start - final) * left for left in (0.5, 0.2, 0.05, 0)],
        },
    }
    if (values["rule"], network) == ("ep", "cnn4"):
        receipt["status"] = "timeout"
    if (values["rule"], network) == ("pepita", "dec2"):
        receipt |= {"status": "nonfinite", "metrics": {name: 1e12}, "bad_step": 31, "alignment": []}
    if (values["rule"], network) == ("ff", "res14"):
        return {"status": "failed", "detail": "out of memory", "device": "Test CPU"}
    return receipt | ({"test": receipt["metrics"]} if values["stage"] == "x2" else {})


@pytest.fixture(scope="session")
def crossover():
    """Nine rules, three families, a selection and a confirmation, findings and rounds. Only read it."""
    return build_crossover()


def build_crossover():
    bench = Bench()
    pins = {
        name: {"digest": digest(name), "test": digest([name]), "about": about}
        for name, about in (("pictures", "JPEG-compressed copies."), ("prose", ""))
    }
    bench.register(
        name="cross over",
        hypothesis="sdil is on the frontier.",
        axes={"rule": RULES, "network": [size for sizes in FAMILIES.values() for size in sizes]},
        families=FAMILIES,
        baseline="bp",
        metric={"name": "accuracy", "goal": "max", "chance": 0.1},
        settings={"data": "pictures"},
        grid={"lr": [0.01, 0.1]},
        overrides=[
            {
                "when": {"family": "decoder"},
                "settings": {"data": "prose"},
                "metric": {"name": "nll", "goal": "min"},
            }
        ],
        stages=[
            {"name": "select", "seeds": [1], "selects": True, "smallest_only": True},
            {"name": "x2", "seeds": [11, 12, 13], "test": True},
        ],
        predictions=[
            {
                "stage": "x2",
                "says": "It is competitive.",
                "frontier": {"rule": "sdil"},
                "among": {"rule": RULES[1:]},
            },
            {"stage": "x2", "scales": {"rule": "sdil"}, "margin": 0.1},
            {"stage": "x2", "better": {"rule": "fa"}, "than": {"rule": "bp"}},
        ],
        limits=["Not a ranking of the rules."],
        deviations=["Fewer steps than the protocol."],
        published=[{"source": "Someone 2020", "result": "91.37% on their own setup"}],
        pins={"data": pins, "deviations": ["ep relaxes twice."]},
    )
    first = bench.fill(made_up, "cross over").rows[0].receipt
    bench.register(name="other")
    bench.watch()
    finding = bench.say(
        payloads.Finding(about=[first.id], severity="minor", title="Odd rate", detail="Why?"), "bo"
    )
    bench.watch()
    bench.say(payloads.Response(finding=finding.id, text="It is registered."))
    bench.say(payloads.Ruling(finding=finding.id, decision="dismissed", reason="So it is."), "bo")
    bench.say(payloads.Finding(about=[first.id], severity="major", title="Too few seeds"), "bo")
    bench.watch()
    return bench


@pytest.fixture(scope="session")
def documents(crossover):
    return crossover.documents()
