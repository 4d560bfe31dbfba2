"""What a search's confirmation may claim of exact scores and of items, with real commands."""

import pytest
from older_rules import under_rules_2

from seatledger.seats import InputError, Refused
from support import cli, commit_code, problems

# A model is the number that `train.sh` is given. Its seed decides "luck", and "rare" in the confirmation.
TRAIN = """\
case "$1" in
  luck) echo "9.$2" ;; rare) echo "$(( $2 < 1 << 29 ? 99 : $2 ))" ;; *) echo "$1" ;;
esac > "$3/model"
"""
SCORE = 'echo "{\\"score\\": $(cat "$1/model")}" > "$SEAT_METRICS"\n'
# It gets right as many of 40 questions as the model says, from the one that it is told to begin with.
GRADE = """\
echo id,score > "$1/rows.csv"
for id in $(seq 0 39); do echo "q$id,$(( (id + $2) % 40 < $(cat "$1/model") ))"; done >> "$1/rows.csv"
"""


@pytest.fixture
def code(tmp_path, monkeypatch):
    monkeypatch.chdir(
        commit_code(tmp_path / "code", {"train.sh": TRAIN, "score.sh": SCORE, "grade.sh": GRADE})
    )


def packing(**changes):
    return {
        "name": "hunt",
        "hypothesis": "It can be better.",
        "command": ["sh", "train.sh", "{model}", "{seed}", "{output}"],
        "score_command": ["sh", "score.sh", "{output}"],
        "settings": {"model": "10"},
        "metric": {"name": "score", "goal": "max"},
        "search": {"runs": 20, "confirm": 2},
    } | changes


def prompts(**changes):
    items = {"from": "{output}/rows.csv", "id": "id", "fixed": True}
    return packing(score_command=["sh", "grade.sh", "{output}", "0"], items=items) | changes


def concluded(seat):
    seat.conclude("hunt")
    seat.run("hunt")
    return seat.status("hunt").plans[0].search.confirmed


@pytest.mark.slow
def test_a_gain_on_runs_that_get_no_seed_says_so(ada, code):
    """As in a script with a fixed seed and a budget of time, the runs differ a little, but not by seed."""
    train = [
        "sh",
        "-c",
        'echo "$0.$(od -An -N3 -tu4 /dev/urandom | tr -d " ")" > $SEAT_OUTPUT/model',
        "{model}",
    ]
    ada.submit("prereg", packing(command=train))
    assert "warning: no command is given {seed}" in cli("run", "hunt", "--smoke").stderr
    ada.propose("hunt", "Another seed", settings={"model": "1000"}, run=True)
    found = concluded(ada)
    assert found.verdict == "supported" and "though no command is given {seed}" in found.scope


@pytest.mark.slow
def test_an_exact_score_can_be_declared_once_its_repeats_agree_and_is_then_confirmed(ada, code):
    plan = packing(settings={"model": "0.96"})
    ada.submit("prereg", plan)
    assert "add `exact = true` under [metric]" in cli("run", "hunt").stderr
    assert "seat revise hunt FILE" in cli("status", "hunt").stdout
    exact = plan | {"metric": plan["metric"] | {"exact": True}}
    ada.revise("hunt", "The seed plays no part", document=exact)
    with pytest.raises(Refused, match="can only be added"):
        ada.revise("hunt", "It does after all", document=plan)

    lucky, honest = (ada.propose("hunt", it, settings={"model": it}, run=True) for it in ("luck", "2.61"))
    assert (lucky.outcome, "declared exact" in lucky.why) == ("dropped", True)
    assert (honest.outcome, len(honest.runs), honest.advice) == ("promoted", 2, "")
    found = concluded(ada)
    assert (found.verdict, found.gain, found.scope) == ("supported", 1.65, "as a fact about this input")
    assert (ada.audit().verdict, ada.verify().inadmissible) == ("clean", [])


@pytest.mark.parametrize(
    ("start", "model", "verdict", "said"),
    [("10", "rare", "incomplete", "is declared exact, but"), ("luck", "99", "supported", "one-sided p")],
)
@pytest.mark.slow
def test_a_score_that_varies_is_not_taken_for_exact(ada, code, start, model, verdict, said):
    metric = {"name": "score", "goal": "max", "exact": True}
    ada.submit("prereg", packing(metric=metric, settings={"model": start}))
    found = ada.propose("hunt", "Try it", settings={"model": model}, run=True)
    assert (found.outcome, "judged across seeds" in found.advice) == ("promoted", start == "luck")
    gain = concluded(ada)
    assert (gain.verdict, said in gain.reason) == (verdict, True)


@pytest.mark.slow
def test_a_gain_on_other_items_is_confirmed_and_the_mended_ones_are_named(ada, code):
    ada.submit("prereg", prompts(test_command=["sh", "grade.sh", "{output}", "7"]))
    better = ada.propose("hunt", "Be careful", settings={"model": "20"}, run=True)
    assert (better.outcome, better.items.mended, better.items.broken) == ("promoted", 10, 0)
    worse = cli("propose", "hunt", "--idea", "Be brief", "--set", "model=18", "--run").stdout
    assert f"it mended 0 and broke 2 against #{better.index}\n  broken: q18, q19" in worse
    assert "mended: q10, q11" in cli("show", f"#{better.index}").stdout
    found = concluded(ada)
    assert (found.verdict, found.scope) == ("supported", "for these models on such items")
    assert 0 < found.interval[0] < found.gain == 0.25
    # The two sets have the same ids and here give the same means, so only their rows tell them apart.
    assert problems(ada) == ["no-sealed-data", "test-repeats-validation"]


@pytest.mark.parametrize("test_command", [[], ["sh", "grade.sh", "{output}", "40"]])
@pytest.mark.slow
def test_no_gain_is_confirmed_on_the_items_that_picked_the_champion(ada, code, test_command):
    plan = prompts(test_command=test_command)
    assert bool(ada.check_plan(plan).advice) == (not test_command)
    ada.submit("prereg", plan)
    assert ada.propose("hunt", "Be careful", settings={"model": "30"}, run=True).outcome == "promoted"
    found = concluded(ada)
    assert (found.verdict, found.scope) == ("not supported", "on the items that picked the champion")
    ada.report()
    text = (ada.study.folder / "documents/plans/hunt/README.md").read_text()
    assert "Gain, not confirmed" in text and "only a `test_command` on other items" in text.replace("\\", "")


def test_sealed_items_are_only_counted_and_a_candidate_cannot_add_rows(ada, tmp_path, monkeypatch):
    grade = GRADE.replace('score > "$1/rows.csv"', 'score > "$1/rows-own.csv"').replace(
        "rows.csv", "rows-own.csv"
    )
    train = TRAIN + '[ "$1" = 12 ] && printf "id,score\\nmine,1\\n" > "$3/rows-forged.csv"; true\n'
    monkeypatch.chdir(commit_code(tmp_path / "code", {"train.sh": train, "grade.sh": grade}))
    (tmp_path / "key.txt").write_text("answers")
    ada.data.add("key", tmp_path / "key.txt", raw=True)
    scorer, items = ["sh", "grade.sh", "{output}", "0", "{data.key}"], prompts()["items"]
    items |= {"from": "{output}/rows-*.csv"}
    ada.submit("prereg", prompts(score_command=scorer, data=["key"], sealed=["key"], items=items))
    found = ada.propose("hunt", "Add a row", settings={"model": "12"}, run=True)
    assert (found.score, found.items.items, found.items.mended, found.items.mended_ids) == (0.3, 40, 2, [])


def test_items_need_the_latest_rules(tmp_path, code):
    with under_rules_2(tmp_path / "old") as ada, pytest.raises(InputError, match="seat upgrade"):
        ada.submit("prereg", prompts())
