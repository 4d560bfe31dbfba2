"""A plan's numbers against published figures."""

import pytest

from seatledger.charter import Refused
from seatledger.charter.entries.values import digest
from seatledger.templates.analysis.targets import reproductions

PLAN = "plans/p/README.md"


def target(tolerance=0.01, **values):
    figures = [{"when": {"model": model}, "value": value} for model, value in values.items()]
    return {"source": "Someone 2020", "stage": "s", "tolerance": tolerance, "figures": figures}


def told(results):
    return [(it.verdict, it.late_in, it.removed) for it in reproductions(results)]


def test_the_report_sets_ours_beside_theirs_with_each_difference(bench):
    differences = [{"what": "Images", "theirs": "Lossless.", "ours": "A <b>lossy</b> | copy."}]
    pins = {"data": {"pictures": {"digest": digest(1), "test": digest(2), "about": "From JPEG files."}}}
    targets = [target(a=0.52, b=0.6, c=0.4) | {"differences": differences}]
    bench.register(seeds=(1, 2), axes={"model": ["a", "b", "c"]}, targets=targets, pins=pins)
    assert told(bench.results()) == [("open", None, False)] * 3
    bench.fill(lambda it: {1: 0.50, 2: 0.52}[it["seed"]])
    before, _, section = bench.documents()[PLAN].partition("## Against published figures")
    section, _, after = section.partition("\n## ")
    assert "| a | 0.5100 | 0.5000 to 0.5200 | 0.5200 | −0.0100 | **met** |" in section
    assert "| 0.6000 | −0.0900 | **missed** | worse than theirs |" in section
    assert "| 0.4000 | +0.1100 | **missed** | better than theirs |" in section
    assert "Someone 2020" in section and "From JPEG files." in section and "| Images | Lossless. |" in section
    assert "<b>" not in section
    assert "3 published figures" in before and "1 met" in before and "2 missed" in before
    assert "b is **missed**: validation accuracy 0.5100 on 2 seeds against their 0.6000" in before
    assert before.index("b is **missed**") < before.index("a is **met**") < before.index("(targets.svg)")
    assert "0.6000" not in after and "3 published figures, each within a registered tolerance: 1 met" in after


def test_a_run_that_did_not_complete_meets_no_target(bench):
    bench.register(targets=[target(a=0.5, b=0.5)])
    late = {"status": "timeout", "metrics": {"accuracy": 0.5}}
    assert told(bench.fill(lambda it: 0.5 if it["model"] == "a" else late)) == [
        ("met", None, False),
        ("missed", None, False),
    ]


def test_a_grid_is_judged_at_its_selected_point(bench):
    stages = [{"name": "s", "seeds": [1], "selects": True}]
    bench.register(stages=stages, grid={"lr": [0.1, 0.5]}, targets=[target(a=0.1)])
    assert told(bench.results()) == [("open", None, False)]
    (found,) = reproductions(bench.fill(lambda it: it["lr"]))
    assert (found.verdict, found.gap) == ("missed", pytest.approx(0.4))


def test_a_tolerance_widened_after_the_results_leaves_the_miss_standing(bench):
    bench.register(targets=[target(a=0.9)])
    bench.register(targets=[target(a=0.6)], reason="A slip, seen before any run.")
    bench.fill(lambda it: 0.5)
    bench.register(targets=[target(a=0.6) | {"source": "Table 2"}], reason="Say where it stands.")
    assert told(bench.results()) == [("missed", None, False)]
    bench.register(targets=[target(0.2, a=0.6)], reason="Too strict.")
    assert told(bench.results()) == [("missed", None, True), ("met", 4, False)]
    page = bench.documents()[PLAN]
    for words in ("Table 2", "set in revision 4, when results", "a later revision altered or removed it"):
        assert words in page


@pytest.mark.parametrize(
    "change, message",
    [
        ({"stage": "t"}, r"targets\[0\].stage: no stage"),
        ({"figures": [{"when": {"model": "z"}, "value": 1}]}, "model has no value 'z'"),
        ({"figures": [{"value": 1}]}, "one cell of its stage, and this names 2"),
    ],
)
def test_a_figure_must_name_one_cell(bench, change, message):
    with pytest.raises(Refused, match=message):
        bench.register(targets=[target(a=0.5) | change])
