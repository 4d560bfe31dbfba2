"""A slip in how numbers are read is free to correct while only one run has ended."""

import shutil
import subprocess
import sys

import pytest
from older_rules import under_rules_2

from scripts import commit, script, started, until
from seatledger.charter.entries.payloads import Release
from seatledger.seats import SeatError
from seatledger.seats.running import loop
from seatledger.templates.analysis import verdicts
from support import SEAT, cli, commit_code, problems

TRAIN = """
import os, pathlib, sys, time
control, (model, seed) = pathlib.Path(os.environ["CONTROL"]), sys.argv[1:]
print(model, seed, file=open(control / "started", "a"))
if (control / "broken").exists():
    sys.exit("out of luck")
while (control / f"hold {model} {seed}").exists():
    time.sleep(0.02)
print(f"val acc {len(model) / 8 + len(model) * int(seed) / 1024}, took 3")
pathlib.Path(os.environ["SEAT_OUTPUT"], "model").write_text(model)
"""
RIGHT = {"from": "stdout", "pattern": "val acc (?P<accuracy>[^,]+)"}
NO_MATCH = {"from": "stdout", "pattern": "valid acc (?P<accuracy>[^,]+)"}
WRONG_NUMBER = {"from": "stdout", "pattern": r"took (?P<accuracy>\d+)"}
PREDICTION = {"stage": "only", "better": {"model": "abcd"}, "than": {"model": "ab"}}


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTROL", str(tmp_path))
    monkeypatch.chdir(commit_code(tmp_path / "code", {"train.py": TRAIN}))
    return tmp_path / "code"


def own(read=RIGHT, **changes):
    fields = {
        "command": [sys.executable, "-S", "train.py", "{model}", "{seed}"],
        "read": [read],
        "stages": [{"name": "only", "seeds": [1, 2]}],
        "predictions": [PREDICTION],
    }
    return script("ab", "abcd", **fields | changes)


def run_until_unread(seat, **options):
    with pytest.raises(SeatError, match="first output could not be read"):
        seat.run("own", **options)


def assert_free(seat):
    seat.run("own")
    # The count of threads follows `jobs`, and is only noted.
    assert (seat.audit().verdict, {*problems(seat)} - {"mixed-threads"}) == ("clean", {"corrected-read"})
    (judged,) = verdicts(seat.results("own"))
    assert (judged.late, judged.caveats, judged.level) == (False, [], 0.05)
    assert judged.parts[0].effect.gain.mean == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("rules", [2, 3])
@pytest.mark.slow
def test_one_run_that_is_read_three_times_leaves_the_study_clean(ada, tmp_path, rules):
    seat = under_rules_2(tmp_path / "older") if rules == 2 else ada
    seat.submit("prereg", own(NO_MATCH, metric={"name": "acc", "goal": "max"}))
    run_until_unread(seat)
    seat.revise("own", "The name.", document=own(NO_MATCH))
    run_until_unread(seat)
    seat.revise("own", "The pattern.", document=own())
    assert_free(seat)
    assert len(started(tmp_path)) == 4
    seat.paper(tmp_path / "paper")
    methods = (tmp_path / "paper/own/methods.txt").read_text()
    assert "2 to correct how numbers are read" in methods and "made after the results" not in methods


def test_so_does_one_receipt_with_the_wrong_number(ada, tmp_path):
    ada.submit("prereg", own(WRONG_NUMBER))
    ada.run("own", only={"model": "ab"}, max_cells=1)
    ada.revise("own", "It read the time.", document=own())
    assert_free(ada)
    assert (len(started(tmp_path)), len(ada.results("own").displaced)) == (4, 1)
    assert "corrected `read.pattern` when only 1 run of ab had ended" in cli("audit").stdout


def test_attempts_that_only_read_the_same_output_again_are_not_abandoned(ada, tmp_path):
    one_seed = {"stages": [{"name": "only", "seeds": [1]}]}
    ada.submit("prereg", own(NO_MATCH, **one_seed))
    with pytest.raises(SeatError, match="3 crashes in a row") as halt:
        ada.run("own", only={"model": "ab"})
    assert "--fresh" not in str(halt.value)
    ada.revise("own", "The pattern.", document=own(**one_seed))
    ada.run("own")
    assert (problems(ada), started(tmp_path)) == (["corrected-read"], ["ab 1", "abcd 1"])


@pytest.mark.parametrize(
    "change",
    [
        {"metric": {"name": "accuracy", "goal": "min"}},
        {"predictions": [PREDICTION | {"margin": 0.1}]},
        {"hypothesis": "Something else."},
        {"stages": [{"name": "only", "seeds": [1, 2, 3]}]},
        {},
    ],
)
def test_it_excuses_nothing_else_in_the_same_revision(ada, repository, change):
    ada.submit("prereg", own(NO_MATCH))
    run_until_unread(ada)
    if not change:
        commit(repository, {"train.py": TRAIN + "# edited\n"})
    ada.revise("own", "Only the pattern, honestly.", document=own(**change))
    assert problems(ada) == ["abandoned-attempts", "after-results", "missing-runs"]


def test_it_is_too_late_once_two_runs_have_ended(ada):
    ada.submit("prereg", own(WRONG_NUMBER))
    ada.run("own", max_cells=2)
    ada.revise("own", "It read the time.", document=own())
    ada.run("own")
    assert problems(ada) == ["after-results", "read-again", "superseded-receipts"]


def test_it_is_too_late_once_a_run_has_met_test_data(ada):
    tested = {
        "stages": [{"name": "only", "seeds": [1], "test": True}],
        "test_command": [sys.executable, "-S", "-c", "print('val acc 0.5, took 4')"],
    }
    ada.submit("prereg", own(WRONG_NUMBER, **tested))
    ada.run("own", max_cells=1)
    ada.revise("own", "It read the time.", document=own(**tested))
    assert problems(ada, "qualified") == ["after-results", "superseded-receipts"]


def test_a_run_that_is_trained_again_has_had_a_second_chance(ada, study):
    ada.submit("prereg", own(WRONG_NUMBER))
    ada.run("own", max_cells=1)
    shutil.rmtree(study / "artifacts/local")
    ada.revise("own", "It read the time.", document=own())
    ada.run("own")
    assert problems(ada, "qualified") == ["superseded-receipts"]
    assert verdicts(ada.results("own"))[0].level == 0.025


def test_a_real_crash_before_the_unread_output_is_still_disclosed(ada, tmp_path):
    ada.submit("prereg", own(NO_MATCH, stages=[{"name": "only", "seeds": [1]}], attempts=1))
    (tmp_path / "broken").touch()
    ada.run("own", only={"model": "ab"})
    (tmp_path / "broken").unlink()
    ada.retry("own", "It is mended.")
    ada.run("own", only={"model": "ab"})
    ada.revise("own", "The pattern.", document=own(stages=[{"name": "only", "seeds": [1]}], attempts=1))
    ada.run("own")
    (abandoned,) = (problem for problem in ada.audit().problems if problem.check == "abandoned-attempts")
    assert abandoned.entries == [next(ada.log(kind="claim")).body.index]


def test_several_slots_leave_the_first_run_time_to_end_alone(ada, tmp_path):
    ada.submit("prereg", own(NO_MATCH))
    run_until_unread(ada, jobs=4)
    assert len(started(tmp_path)) == 1
    ada.revise("own", "The pattern.", document=own())
    assert_free(ada)


def test_runs_that_have_only_just_begun_are_stopped_to_keep_it_free(ada, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_HEAD_START_SECONDS", 0.0)
    ada.submit("prereg", own(NO_MATCH))
    (tmp_path / "hold ab 2").touch()
    run_until_unread(ada, only={"model": "ab"}, jobs=2)
    (tmp_path / "hold ab 2").unlink()
    ada.revise("own", "The pattern.", document=own())
    assert_free(ada)
    assert "others had only begun (1 run of ab)" in cli("audit").stdout


def test_long_runs_go_on_and_are_read_under_a_correction_signed_meanwhile(ada, tmp_path):
    ada.submit("prereg", own(NO_MATCH))
    (tmp_path / "hold ab 2").touch()
    as_if_long = (
        "from seatledger.seats.running import loop; from seatledger.seats.__main__ import main;"
        "loop._HEAD_START_SECONDS = loop._CHEAP_TO_REPEAT_SECONDS = 0; main()"
    )
    with (tmp_path / "said").open("w") as said:
        arguments = ["run", "own", "--only", "model=ab", "--jobs", "2"]
        running = subprocess.Popen([*SEAT[:2], "-c", as_if_long, *arguments], stderr=said)
    try:
        until(lambda: "before another ends" in (tmp_path / "said").read_text() or running.poll() is not None)
        ada.revise("own", "The pattern.", document=own())
    finally:
        (tmp_path / "hold ab 2").unlink()
        running.wait()
    assert_free(ada)
    assert len(started(tmp_path)) == 4


def test_the_released_version_s_words_for_an_unread_output_are_known(ada):
    ada.submit("prereg", own())
    run = ada.results("own").rows[0].run
    reasons = {"the command gave no metric 'accuracy'": True, "exit status 1": False}
    assert {reason: Release(run=run, reason=reason, cause="crash").is_unread for reason in reasons} == reasons


def test_a_run_that_gave_no_score_can_start_afresh_before_it_is_blocked(ada, tmp_path):
    ada.submit("prereg", own(NO_MATCH))
    run_until_unread(ada)
    assert cli("retry", "own", "--reason", "Again.", expect=2).stderr.count("is blocked") == 1
    cli("retry", "own", "--fresh", "--reason", "Its log was cut short.")
    run_until_unread(ada)
    assert len(started(tmp_path)) == 2
