"""Accidents to a study's folder and index."""

import os
import shutil
import sqlite3
import threading

import pytest

from seatledger.ledger.checkpoint import Head, sign_head
from seatledger.seats import IntegrityError, Seat
from support import cli, fill, git, lines, plan, problems, shift_clock, signer_of


@pytest.fixture
def file(ada, study):
    """Two entries are committed, and five are not."""
    ada.submit("prereg", plan())
    git(study, "commit", "-am", "Keep the plan")
    fill(ada)
    ada.note("last")
    return study / "ledger/000000.jsonl"


def conflict(file):
    rows = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(
        b"".join([*rows[:3], b"<<<<<<< HEAD\n", *rows[3:5], b"=======\n", *rows[3:], b">>>>>>> other\n"])
    )


@pytest.mark.parametrize(
    ("accident", "says", "set_aside"),
    [
        (lambda file: git(file.parent, "reset", "--hard"), "is missing", None),
        (lambda file: shutil.rmtree(file.parent), "entry #0", None),
        (conflict, "conflict marker", b"<<<<<<< HEAD\n=======\n>>>>>>> other\n"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n")), "CRLF", None),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"0.5", b"0.9", 1)), "signature", b"0.9"),
    ],
)
def test_repair_restores_every_entry(file, study, accident, says, set_aside):
    whole = file.read_bytes()
    accident(file)
    assert says in cli("submit", "note", "--text", "held up", expect=1).stderr
    cli("repair")
    assert file.read_bytes() == whole
    if set_aside:
        (name,) = git(study, "ls-files", "quarantine").split()
        assert set_aside in (study / name).read_bytes()
    assert cli("submit", "note", "--text", "next", "--json").json["index"] == 7
    cli("verify")


def test_repairing_a_whole_study_changes_nothing(ada, file, study):
    before = git(study, "rev-parse", "HEAD"), file.read_bytes()
    assert (ada.repair().restored, ada.repair().quarantined) == (0, [])
    assert (git(study, "rev-parse", "HEAD"), file.read_bytes()) == before


def test_with_no_copy_left_only_recover_resumes_writing(ada, file, study):
    ada.writer.checkpoint()
    shutil.rmtree(ada.study.own_folder / "unmirrored")
    file.write_bytes(b"".join(line + b"\n" for line in lines(study)[:4]))
    cli("repair", expect=1)
    cli("submit", "recover", "--reason", "The disk failed.")
    # As after a kill between the entry and its checkpoint.
    (study / "checkpoint").unlink()
    assert ada.submit("recover", {"reason": "The disk failed."}).body.index == len(lines(study)) - 1 == 4
    assert (study / "checkpoint").exists()
    cli("verify")
    assert "recover" in problems(ada, "qualified")
    # It excuses that loss, and no later one.
    ada.note("after")
    (study / "checkpoint").unlink()
    file.write_bytes(b"".join(line + b"\n" for line in lines(study)[:-1]))
    with pytest.raises(IntegrityError):
        ada.verify()


@pytest.mark.parametrize("damage", ["deleted", "overwritten", "cut", "scribbled"])
def test_the_index_is_disposable(ada, file, damage):
    path, before = ada.study.index_path, cli("audit", "--json").json
    ada.study.close()
    data = path.read_bytes()
    path.unlink()
    if damage != "deleted":
        path.write_bytes(
            {
                "overwritten": b"junk" * 5000,
                "cut": data[:9000],
                "scribbled": data[:8192] + b"\xff" * (len(data) - 8192),
            }[damage]
        )
    assert cli("audit", "--json").json == before
    assert cli("submit", "note", "--text", "next", "--json").json["index"] == 7


def test_verify_trusts_no_index(ada, file):
    with sqlite3.connect(ada.study.index_path) as index:
        index.execute("delete from records where key like 'RunRecord:%'")
    assert {row["status"] for row in cli("export", "tiny", "--json").json} == {"missing"}
    cli("verify")
    assert {row["status"] for row in cli("export", "tiny", "--json").json} == {"completed"}


def test_stale_git_locks(ada, study):
    is_reftable = (study / ".git/reftable").exists()
    for name in ("index", "reftable/tables.list" if is_reftable else git(study, "symbolic-ref", "HEAD")):
        (study / ".git" / f"{name}.lock").touch()
    ada.note("mirrored all the same")
    ada.mirror()
    assert "all the same" in git(study, "show", "HEAD:ledger/000000.jsonl")
    assert git(study, "status", "--porcelain") == ""


def test_clocks_apart_or_stepping_back(ada, bob):
    shift_clock(bob, seconds=-90)
    ada.submit("prereg", plan())
    fill(bob)
    shift_clock(ada, days=-400)
    ada.note("from last year")
    assert ada.verify().ok
    assert problems(ada) == ["unattested"]


def test_threads_share_one_seat_and_a_process_may_hold_several(ada, study):
    seats = [ada, ada, Seat(study), Seat(study)]
    threads = [
        threading.Thread(target=lambda seat=seat: [seat.note("same") for _ in range(25)]) for seat in seats
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert ada.verify().size == 101


def test_a_git_hooks_environment_does_not_redirect_the_mirror(ada, study, tmp_path):
    git(tmp_path, "init", "theirs")
    cli("mirror", env={"GIT_DIR": str(tmp_path / "theirs/.git"), "GIT_INDEX_FILE": os.devnull})
    assert "documents/report.html" in git(study, "ls-tree", "-r", "--name-only", "HEAD")
    assert git(tmp_path / "theirs", "count-objects").startswith("0 objects")


def test_verify_does_not_disturb_a_writer_that_shares_its_index(ada, study):
    verifying = threading.Thread(target=lambda: [Seat(study).verify() for _ in range(15)])
    verifying.start()
    while verifying.is_alive():
        ada.note("meanwhile")
    assert ada.verify().ok


def test_a_revoked_key_cannot_force_a_recover(ada, bob, study):
    signer = signer_of(bob)
    ada.revoke("bob")
    (study / "checkpoint").write_text(sign_head(Head(ada.status().study, 99, "0" * 64), signer))
    cli("verify", expect=1)
    cli("repair")
    assert ada.audit().verdict == "clean"


def test_a_mirror_leaves_git_the_file_times_that_spare_it_hashing_again(ada, study):
    ada.submit_many("note", [{"text": "x" * 60_000}] * 20)
    ada.mirror()
    size = (study / "ledger/000000.jsonl").stat().st_size
    assert f"size: {size}\t" in git(study, "ls-files", "--debug", "ledger/000000.jsonl")
