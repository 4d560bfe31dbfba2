"""Closing a study loses no finished work, and a reader's check of its documents finds no false fault."""

import subprocess

import pytest
from msgspec.structs import replace
from older_rules import under_rules_2

from scripts import script, started, statuses, until
from seatledger.seats import Refused, Seat
from support import SEAT, Lab, cli, git, plan, receipt, shift_clock

TESTED = {
    "test_command": ["python3", "evaluate.py"],
    "stages": [{"name": "final", "seeds": [1], "test": True}],
}


def close_past_the_command(seat):
    """As a steward does who has not seen the claim, or who has an earlier release."""
    seat.submit("charter", replace(seat.charter(), closed=True))


def while_a_cell_runs(tmp_path, action):
    """Gives what `seat run` said."""
    (tmp_path / "hold").touch()
    running = subprocess.Popen([*SEAT, "run", "own"], stderr=subprocess.PIPE, text=True)
    try:
        until(lambda: started(tmp_path) or running.poll() is not None)
        action()
    finally:
        (tmp_path / "hold").unlink()
        said = running.communicate()[1]
    return said


def test_close_is_refused_until_the_running_cell_has_reported(ada, code, tmp_path):
    def close():
        assert "1 run under way" in cli("close", expect=3).stderr
        with pytest.raises(Refused, match="seat wait --plan own"):
            ada.submit("charter", {"closed": True})

    ada.submit("prereg", script("a"))
    while_a_cell_runs(tmp_path, close)
    cli("close")
    assert (statuses(ada), ada.charter().closed) == (["completed"], True)


def test_a_live_attempt_is_tested_and_reports_in_a_closed_study(ada, code, tmp_path):
    ada.submit("prereg", script("a", "b", **TESTED))
    assert "closed meanwhile" in while_a_cell_runs(tmp_path, lambda: close_past_the_command(ada))
    assert sorted(statuses(ada)) == ["completed", "missing"]


def test_under_rules_2_its_work_is_kept_for_a_reopening(code, tmp_path):
    ada = under_rules_2(tmp_path / "older")
    ada.submit("prereg", script("a"))
    assert "Its work is kept" in while_a_cell_runs(tmp_path, lambda: close_past_the_command(ada))
    assert statuses(ada) == ["missing"]
    ada.submit("charter", {"closed": False})
    ada.run("own")
    assert (statuses(ada), len(started(tmp_path))) == (["completed"], 1)


def test_a_silent_seat_keeps_a_study_open_only_where_its_result_would_be_refused(tmp_path):
    ada = under_rules_2(tmp_path / "older")
    lab = Lab(ada)
    run = lab.runs()[0]
    shift_clock(ada, hours=-1)
    lab.claim(run)
    with pytest.raises(Refused, match=r"fallen silent.*`seat upgrade`.*`seat stop lab"):
        ada.close()
    ada.upgrade()
    ada.close()
    lab.end(run, 1, ada)
    assert ada.results("lab").rows[0].status == "completed"


def test_no_late_receipt_replaces_a_result_that_was_cited(ada):
    lab = Lab(ada)
    run = lab.runs()[0]
    lab.claim(run)
    lab.end(run, lab.claim(run, supersedes=True), ada)
    ada.close()
    with pytest.raises(Refused, match="rule open-study"):
        lab.end(run, 1, ada, accuracy=0.9)


@pytest.mark.slow
def test_a_clone_that_lags_the_last_mirror_finds_no_difference(study, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    remote, clone = str(tmp_path / "remote.git"), tmp_path / "clone"

    def reader(*arguments, **options):
        return cli(*arguments, home=tmp_path / "reader", **options)

    with Seat.init(study, "ada", remote=remote) as ada:
        ada.submit("prereg", plan())
        ada.mirror()
        reader("clone", remote, clone)
        ada.submit("receipt", receipt())
        reader("status")
        assert "the first 2 of the ledger's 3 entries" in reader("report", "--check", expect=1).stderr
        ada.mirror()
    assert "documents match the ledger" in reader("report", "--check").stdout
    (clone / "documents/audit.md").write_text("All is well.")
    edited = reader("report", "--check", expect=1)
    assert (edited.stdout.split()[0], edited.stderr) == ("documents/audit.md", "")
