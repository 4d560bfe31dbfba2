"""What is said of a plan before, and while, compute is spent on it."""

import json

from support import cli, lines, plan, receipt

CLAIM = {"stage": "confirm", "better": {"model": "big"}, "than": {"model": "small"}}
STAGED = plan(
    axes={"model": ["small", "big"]},
    grid={"lr": [0.1, 0.01, 0.001]},
    stages=[
        {"name": "tune", "seeds": [1, 2], "selects": True},
        {"name": "confirm", "seeds": [11, 12, 13, 14, 15], "test": True},
    ],
    predictions=[CLAIM],
)


def dry_run(document, *more, **options):
    return cli("submit", "prereg", "-", "--dry-run", *more, stdin=json.dumps(document), **options)


def test_a_dry_run_checks_all_that_submitting_would_and_signs_nothing(ada, study, tmp_path):
    assert "5 seeds can detect a difference of 2.3 standard deviations" in dry_run(STAGED).stdout
    assert "did you mean 'hypothesis'" in dry_run(plan(hypotesis="x"), expect=2).stderr
    assert len(lines(study)) == 1
    ada.submit("prereg", STAGED)
    assert dry_run(STAGED, "--json").json["revision"] == 1
    assert "revision-reason" in dry_run(STAGED | {"hypothesis": "Other."}, expect=3).stderr
    revised = dry_run(STAGED | {"reason": "More."}, "--json", "--study", study, home=tmp_path / "no key").json
    assert (revised["revision"], revised["total"], len(lines(study))) == (2, {"tune": 12, "confirm": 10}, 2)
    cli("submit", "note", "--text", "Hello.", "--dry-run", expect=2)


def test_status_goes_by_the_spread_seen_and_warns_of_an_edge(ada):
    ada.submit("prereg", STAGED)
    for model, best in (("small", 0.01), ("big", 0.1)):
        for lr in (0.1, 0.01, 0.001):
            for seed in (1, 2):
                accuracy = 0.5 + 0.1 * (lr == best) + seed / 100
                ada.submit("receipt", receipt(model, lr, accuracy, stage="tune", seed=seed))
    edge = "lr=0.1 is at the edge of its grid (the highest value) for model=big, so"
    assert edge in cli("select", "tiny").stderr
    said = cli("status", "tiny").stdout
    assert edge in said
    assert "in accuracy, going by stage tune" in said
    assert all(line in said for line in cli("status", "tiny", "--json").json["plans"][0]["advice"])


def test_status_judges_the_predictions(ada):
    ada.submit("prereg", STAGED | {"grid": {}, "stages": [{"name": "confirm", "seeds": [1, 2, 3]}]})
    for seed in (1, 2, 3):
        for model, accuracy in (("small", 0.5 + seed / 100), ("big", 0.8 + seed**2 / 100)):
            if (seed, model) == (3, "big"):
                assert "prediction incomplete: model=big beats" in cli("status", "tiny").stdout
            cell = {"plan": "tiny", "seed": seed, "cell": {"model": model}}
            ada.submit("receipt", cell | {"metrics": {"accuracy": accuracy}})
    said = cli("status", "tiny").stdout
    assert "prediction supported on this test set" in said and "worse): model=big beats model=small" in said
    assert cli("status", "tiny", "--json").json["plans"][0]["predictions"][0]["verdict"] == "supported"


def test_a_plan_that_needs_approval_says_so(ada):
    assert "seat approve" not in dry_run(STAGED).stdout
    ada.submit("charter", {"review": True})
    assert "seat approve" in dry_run(STAGED).stdout
    assert "plan tiny waits for another seat" in cli("submit", "prereg", "-", stdin=json.dumps(STAGED)).stdout


def test_a_withdrawn_plan_still_counts_among_the_confirmations(ada, study):
    sealed = {"stages": [{"name": "confirm", "seeds": [1], "test": True}], "predictions": [CLAIM]}
    for name in ("first", "tiny"):
        ada.submit("prereg", plan(name=name, **sealed))
        ada.submit("receipt", receipt(plan=name))
    ada.withdraw("first", "It came out badly.")
    ada.report()
    assert "1 other confirmation in this study" in (study / "documents/plans/tiny/README.md").read_text()
