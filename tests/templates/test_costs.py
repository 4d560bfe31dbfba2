"""Contended wall times, the cost of inference, and whether the shipped claims can be decided."""

import math
import random
import tomllib

import pytest
from memory_study import Bench, item_sums

from seatledger.charter import Refused
from seatledger.charter.entries.payloads import Device, Evidence, Receipt, Run
from seatledger.charter.entries.values import digest
from seatledger.charter.results.contention import least_seconds
from seatledger.seats.inputs.prereg import shipped_plan
from seatledger.templates.analysis import summaries, verdicts
from seatledger.templates.figures import traces

FRONTIER = {"stage": "s", "frontier": {"model": "b"}, "margin": 0.01}
FASTER = {"stage": "s", "better": {"model": "b"}, "than": {"model": "a"}, "metric": "wall_seconds"}


@pytest.mark.parametrize(
    ("costs", "kind", "threads", "least"),
    [
        ({"wall": 26, "cpu": 0.6, "waited": 25}, "cpu", 2, 0.3),
        ({"wall": 10, "cpu": 2, "waited": 4}, "cuda", 1, 6),
        ({"wall": 10, "cpu": 6, "waited": 0.5}, "cpu", 2, None),
        ({"wall": 0.1, "cpu": 0.02, "waited": 0.08}, "cpu", 1, None),
        ({"wall": 10, "cpu": 4}, "cpu", 1, 4),
        ({"wall": 10, "cpu": 4}, "cuda", 1, None),
        ({"wall": 10}, "cpu", 1, None),
    ],
)
def test_what_counts_as_contended(costs, kind, threads, least):
    receipt = Receipt(
        run=Run(plan="p", revision=1, stage="s", cell=(0,), point=0, seed=1),
        status="completed",
        costs={f"{name}_seconds": it for name, it in costs.items()},
        evidence=Evidence(network="n", threads=threads, device=Device(kind=kind, model="m", host="h")),
    )
    assert least_seconds(receipt) == least


def timed(prediction, a, b, **fields):
    """a is the more accurate. Each model is given as its seconds of work, and of waiting."""

    def outcome(values):
        noise, (work, waited) = random.Random(digest(values)), {"a": a, "b": b}[values["model"]]
        work *= noise.uniform(0.98, 1.02)
        return {
            "metrics": {"accuracy": 0.8 + 0.1 * (values["model"] == "a") + noise.gauss(0, 0.002)},
            "costs": {"wall_seconds": work + waited, "cpu_seconds": work, "waited_seconds": waited},
        } | fields

    bench = Bench()
    bench.register(seeds=range(5), predictions=[prediction])
    return bench, verdicts(bench.fill(outcome))[0]


@pytest.mark.parametrize("prediction", [FRONTIER, FASTER])
@pytest.mark.parametrize(
    ("a", "b", "verdict", "evidence"),
    [
        ((30, 0), (10, 0), "supported", None),
        ((30, 9), (10, 5), "supported", None),
        # The rival only looks slower; then the method only looks slower; then it is slower either way.
        ((5, 25), (10, 0), "not supported", "too thin"),
        ((30, 0), (10, 50), "not supported", "too thin"),
        ((5, 1), (10, 5), "not supported", "against"),
    ],
)
def test_waiting_neither_supports_a_claim_nor_refutes_it(prediction, a, b, verdict, evidence):
    _, judged = timed(prediction, a, b)
    assert (judged.verdict, judged.evidence) == (verdict, evidence)
    assert ("waited for a core" in judged.reason) == bool(a[1] or b[1])


def test_the_report_and_the_audit_flag_contended_times():
    bench, _ = timed(FRONTIER, (5, 25), (10, 0))
    files = bench.documents()
    assert "5 of 10 runs waited for a core, so their wall times are contended" in files["plans/p/README.md"]
    rows = [it for it in files["plans/p/1-s-costs.tex"].splitlines() if it.startswith(("a &", "b &"))]
    assert ["contended" in it for it in rows] == [True, False]
    assert all(it in files["plans/p/1-s-pareto.svg"] for it in ("contended time", "processor time"))
    assert {it.check: it.level for it in bench.audit().problems}["contended-time"] == "noted"
    bench, _ = timed(FRONTIER, (5, 25), (10, 0), status="timeout")
    assert {it.check: it.level for it in bench.audit().problems}["contended-timeout"] == "qualified"


def test_trained_parameters_and_inference_have_a_table_and_a_figure(bench):
    def outcome(values):
        costs = {"macs": 9000, "forward_equivalents": 30, "parameters": 12_345_678}
        trained, passes = (12_345_678, 1) if values["model"] == "a" else (24_691_356, 10)
        return {
            "metrics": {"accuracy": 0.5},
            "costs": costs | {"trained_parameters": trained, "inference_passes": passes},
        }

    bench.register()
    bench.fill(outcome)
    files = bench.documents()
    assert "| a | 12,345,678 | 12,345,678 | 1 | 300 |" in files["plans/p/details.md"]
    assert "| b | 12,345,678 | 24,691,356 | 10 | 3,000 |" in files["plans/p/details.md"]
    assert "to predict one example" in files["plans/p/1-s-inference.svg"]


def crossover_verdicts(behind, decays=0, least_nll=1.6):
    """The shipped claims, on invented scores whose seeds differ by 0.3 points or 0.008 nats.

    `behind` says by how much each rule trails bp. The choice of examples moves a lead by about as much again.
    """
    plan = tomllib.loads(shipped_plan("crossover").read_text())
    kept = ("axes", "families", "metric", "predictions")
    bench = Bench()
    bench.register(
        **{name: plan[name] for name in kept},
        overrides=[
            {"when": it["when"], "metric": it["metric"]} for it in plan["overrides"] if "metric" in it
        ],
        stages=plan["stages"][-1:],
        items={"id": "example"},
    )
    sizes = {size: at for family in plan["families"].values() for at, size in enumerate(family)}

    def outcome(values):
        noise, rule, size = random.Random(digest(values)), values["rule"], sizes[values["network"]]
        gap = ({"bp": 0, "ep": 0, "dualprop": 0} | behind).get(rule, 0.2) + decays * size * (rule == "sdil")
        work = (1 + size) * {"ep": 20, "ff": 5, "clean_kp": 4, "sdil": 4}.get(rule, 3)
        is_text = values["network"] in plan["families"]["decoder"]
        name, score, spread = (
            ("nll", least_nll + 2 * gap, 0.008) if is_text else ("accuracy", 0.9 - gap, 0.003)
        )
        # Each of 32 groups suits a cell by the same amount on every seed.
        of_cell, score = random.Random(f"{rule} {size}"), noise.gauss(score, spread)
        suits = [of_cell.gauss(0, 4 * spread) for _ in range(32)]
        sums = [300 * (score + suit - sum(suits) / 32) for suit in suits]
        costs = {"macs": work, "wall_seconds": work * noise.uniform(0.97, 1.03)}
        return item_sums([300] * 32, name, **{name: sums}) | {"costs": costs}

    return [judged.evidence or judged.verdict for judged in verdicts(bench.fill(outcome))]


def test_the_crossover_s_claims_can_be_decided_either_way():
    leading = {"sdil": 0, "clean_kp": 0.04, "dualprop": 0.04}
    assert crossover_verdicts(leading) == ["supported"] * 6
    trailing = crossover_verdicts({"sdil": 0.06, "clean_kp": 0.06}, decays=0.03)
    assert trailing == ["against"] * 4 + ["supported", "against"]


def test_a_tie_supports_only_the_crossover_s_claims_of_being_no_worse():
    assert crossover_verdicts({"sdil": 0, "clean_kp": 0}) == ["too thin"] * 2 + ["supported"] * 4


def test_a_decoder_that_is_no_better_than_counting_letters_supports_no_claim():
    leading = {"sdil": 0, "clean_kp": 0.04, "dualprop": 0.04}
    assert crossover_verdicts(leading, least_nll=3.5) == ["against"] * 6


def test_alignment_is_a_mean_and_a_range_over_all_seeds(bench):
    cosines = [[0.25, math.nan, 1.0], [0.75, math.nan, 0.5], []]
    bench.register(seeds=range(3))
    filled = bench.fill(lambda values: {"metrics": {"accuracy": 0.5}, "alignment": cosines[values["seed"]]})
    trace = traces._over_seeds(summaries(filled, "s")[0])
    assert (trace.points, trace.spans) == ([(1, 0.5), (3, 0.75)], [(0.25, 0.75), (0.5, 1.0)])
    assert "Lines are means, and bands ranges" in bench.documents()["plans/p/details.md"]


def test_a_table_of_margins_names_every_metric(bench):
    with pytest.raises(Refused, match="margin: give one for each of accuracy, and no other"):
        bench.register(predictions=[FRONTIER | {"margin": {"acuracy": 0.1}}])
