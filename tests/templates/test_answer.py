"""The first screen of a plan and of the study, and what a paper takes from them."""

import re

import pytest
from memory_study import NO_OVERRIDES

from seatledger.charter.entries.payloads import Charter, Withdraw
from seatledger.templates.analysis import verdicts
from seatledger.templates.paper import render_paper

BETTER = {"stage": "s", "says": "The new one wins.", "better": {"model": "b"}, "than": {"model": "a"}}
LOW = [0.50, 0.52, 0.48, 0.51, 0.49]
HIGH = [0.61, 0.60, 0.59, 0.62, 0.58]


def fill(bench, a, b, **plan):
    bench.register(seeds=range(5), **{"predictions": [BETTER]} | plan)
    return bench.fill(lambda it: {"a": a, "b": b}[it["model"]][it["seed"]])


def first_screen(text):
    """Up to the first figure, with each link as its text."""
    return re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text[: text.index("![")])


def test_both_front_pages_open_with_the_verdict_its_effect_and_the_disclosures(bench):
    fill(bench, LOW, HIGH)
    files = bench.documents()
    for path, figure in (("README.md", "(plans/p/effects.svg)"), ("plans/p/README.md", "(effects.svg)")):
        top = first_screen(files[path])
        for words in (
            "b beats a.",
            "“The new one wins”, is **supported** on this test set (validation data), for typical runs",
            "b leads a by 0.1000 in accuracy (95% interval 0.0824 to 0.1176, 5 seeds).",
            "**Can it be believed?** Audit verdict: **qualified**",
            "came from the registered code**: 10 results reported by hand",
        ):
            assert words in top
        assert "|" not in top and not re.search("[0-9a-f]{13}", top) and figure in files[path]


def test_a_lead_is_in_the_metrics_own_direction(bench):
    bench.register(seeds=range(5), predictions=[BETTER], metric={"name": "loss", "goal": "min"})
    bench.fill(lambda it: {"metrics": {"loss": {"a": HIGH, "b": LOW}[it["model"]][it["seed"]]}})
    assert "b leads a by 0.1000 in loss (95% interval 0.0824 to 0.1176" in bench.pages()


@pytest.mark.parametrize(
    ("a", "b", "ending"),
    [
        (LOW, HIGH, "; one-sided p < 0.0001"),
        (HIGH, LOW, "; for the opposite claim, one-sided p < 0.0001"),
        (LOW, [0.3, 0.6, 0.4, 0.6, 0.5], "; the test gives the claim no support"),
        (LOW, [0.9, 0.2, 0.8, 0.3, 0.6], ", where under 0.05 is needed"),
    ],
)
def test_a_p_value_is_quoted_for_the_side_that_it_speaks_for(bench, a, b, ending):
    assert verdicts(fill(bench, a, b))[0].reason.endswith(ending)


def test_a_verdict_that_its_interval_seems_to_contradict_says_why(bench):
    fill(bench, LOW, HIGH, predictions=[BETTER | {"margin": 0.083}])
    top = first_screen(bench.documents()["README.md"])
    assert "is **supported**" in top and "one-sided, so it passes though the interval reaches 0.0830" in top


def test_grid_points_are_named_where_they_tell_runs_apart(bench):
    results = fill(bench, LOW, HIGH, grid={"lr": [1, 2]})
    assert [it.reason[:19] for it in verdicts(results)[0].parts] == [
        "b lr=1 leads a lr=1",
        "b lr=2 leads a lr=2",
    ]
    assert "model & lr & Status" in bench.documents()["plans/p/1-s-cells.tex"]


def test_a_large_report_is_short_and_draws_each_metric(documents):
    report = documents["plans/cross over/README.md"]
    assert "were recorded: 3 not supported. The audit's verdict is **qual" in report[:400]
    assert len(report) < 15_000 and "## Stage select" not in report
    assert all(f"lead in {it}" in documents["plans/cross over/effects.svg"] for it in ("accuracy", "nll"))


def test_the_front_page_has_a_title_and_owns_up_to_the_plans_that_it_leaves_out(bench):
    for at in range(7):
        bench.register(name=f"p{at}")
    bench.say(Withdraw(plan="p6", reason="A slip."))
    bench.say(Charter(rules=3, title="Does *depth* <b>help</b>?"))
    files = bench.documents()
    page = files["README.md"]
    assert "# Does \\*depth\\* &lt;b&gt;help&lt;/b&gt;?\n\nThis study has [7 plans]" in page
    assert "<title>Does *depth* &lt;b&gt;help&lt;/b&gt;?</title>" in files["report.html"]
    assert re.findall("## Plan (p.)", page) == ["p5", "p4", "p3", "p2", "p1"]
    assert all(f"| [p{at}](" in page for at in range(7))


def test_a_paper_gets_figures_tables_and_methods_with_the_checkpoint(bench):
    fill(bench, LOW, HIGH, baseline="a")
    files, again = (
        render_paper(bench.report(), bench.artifacts.get, NO_OVERRIDES, 13, "ab" * 32) for _ in "12"
    )
    assert files == again
    assert files["p-effects.pdf"].startswith(b"%PDF") and b"/Type3" not in files["p-1-s-scores.pdf"]
    assert b"{p-1-s-scores.pdf}" in files["p-1-s-scores-figure.tex"]
    assert b"\\label{tab:p-1-s-baseline}" in files["p-1-s-baseline.tex"]
    assert not [name for name, it in files.items() if name.endswith(".tex") and b"Receipts" in it]
    for words in (
        "model (a, b), with a as the baseline",
        "Stage s has 5 seeds and is scored on validation data.",
        "paired by seed at the 5% level: 1 supported.",
        "Nothing shows that these numbers came from the registered code: 10 results",
        f"checkpoint of 13 entries with root {'ab' * 32}.",
    ):
        assert words in files["methods.txt"].decode()


def test_a_tuned_plan_gives_each_grid_and_calls_no_other_number_validation(bench):
    bench.register(
        baseline="a",
        grid={"lr": [0.1, 0.3]},
        overrides=[{"when": {"model": "b"}, "grid": {"lr": [0.01, 0.03]}}],
        stages=[
            {"name": "tune", "seeds": [1], "selects": True},
            {"name": "s", "seeds": [2, 3], "test": True},
        ],
    )

    def numbers(it):
        seen = {"accuracy": it["lr"] + it["seed"] / 100, "loss": 0.7}
        return {"metrics": seen} | ({"test": seen} if it["stage"] == "s" else {})

    bench.fill(numbers)
    pages = bench.documents()
    report = pages["plans/p/README.md"]
    assert "| test loss | val. accuracy | loss |" in report and "as training reported them" in report
    assert "For model=b it selected lr = 0.03 from 0.01 and 0.03." in report
    assert "Holm" not in report
    assert "Where model is b: grid lr = 0.01, 0.03" in pages["plans/p/details.md"]


def test_one_seed_is_promised_no_interval(bench):
    bench.register(predictions=[BETTER])
    bench.fill(lambda it: {"a": 0.5, "b": 0.6}[it["model"]])
    page = bench.documents()["README.md"]
    assert "A point with no bar has one seed" in page and "95%" not in page
