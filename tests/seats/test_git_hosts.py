"""What git hosts and users' git settings ask of a study: sizes, formats, rules of their own, and turns."""

import subprocess
import threading

import pytest

from seatledger.charter.entries.payloads import Note
from seatledger.ledger import transport
from seatledger.ledger.mirrored import LARGEST_FILE
from seatledger.seats import Seat, Unavailable
from seatledger.seats.running.receipts import stored
from seatledger.seats.study.artifacts import Artifacts
from seatledger.seats.writing import turn
from support import Lab, commit_code, git, problems

SIZE_LIMIT = f"""
while read old new ref; do
    case $new in *[!0]*) ;; *) continue ;; esac
    git rev-list --objects --filter=blob:limit={LARGEST_FILE + 1} --filter-print-omitted $new --not --all |
        grep -q '^~' && exit 1
done
exit 0
"""


def remote(tmp_path, *options, hook=""):
    git(tmp_path, "init", "--bare", "--initial-branch=trunk", *options, "remote.git")
    set_hook(tmp_path / "remote.git", hook)
    return tmp_path / "remote.git"


def set_hook(bare, script):
    (bare / "hooks/pre-receive").write_text(f"#!/bin/sh\n{script}\n")
    (bare / "hooks/pre-receive").chmod(0o755)


def too_large(file):
    file.parent.mkdir(exist_ok=True)
    with file.open("wb") as sparse:
        sparse.truncate(LARGEST_FILE + 1)
    return file


def texts(seat):
    return [entry.as_dict()["payload"]["text"] for entry in seat.log(kind="note")]


def tickets(bare):
    return git(bare, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/seat/queue").split()


def test_a_file_too_large_for_the_host_stays_here(study, tmp_path):
    bare = remote(tmp_path, hook=SIZE_LIMIT)
    ada = Seat.init(study, "ada", remote=str(bare))
    lab, log = Lab(ada), too_large(tmp_path / "log")
    matrix = ada.ask(lambda state: state.matrix(state.plan("lab")))
    assert not stored(matrix, {"curve": log}, Artifacts(study))["curve"].mirrored
    # As version 0.1.0 left it: among the mirrored files, and named as one.
    lab.play(lab.runs()[0], artifacts={"output": (it := Artifacts(study).put(log, mirrored=True))})
    source = too_large(study / "source" / f"{'0' * 64}.tar")
    assert ada.mirror().too_large == [f"artifacts/{it.digest}", f"source/{source.name}"]
    clone = Seat.clone(str(bare), tmp_path / "clone", home=tmp_path / "other")
    assert problems(clone, "noted") == ["absent-weights"]
    assert clone.report(check=True).differing == []


def test_a_commit_that_the_host_refuses_is_mended(study, tmp_path):
    bare = remote(tmp_path, hook=SIZE_LIMIT)
    ada = Seat.init(study, "ada", remote=str(bare), order="local")
    large = too_large(study / "artifacts" / ("0" * 64))
    commit_code(study, {"paper.tex": "Committed by hand."})
    assert subprocess.run(["git", "-C", study, "push", "origin", "trunk"], capture_output=True).returncode
    ada.note("goes out")
    ada.mirror()
    assert "goes out" in git(bare, "show", "trunk:ledger/000000.jsonl")
    assert git(bare, "show", "trunk:paper.tex") == "Committed by hand."
    assert large.stat().st_size > LARGEST_FILE


@pytest.mark.parametrize(("ours", "theirs"), [("sha1", "sha256"), ("sha256", "sha1")])
def test_the_users_git_settings_do_not_matter(study, tmp_path, monkeypatch, ours, theirs):
    bare = remote(tmp_path, f"--object-format={theirs}")
    monkeypatch.setenv("GIT_DEFAULT_HASH", ours)
    # Git knows this one from version 2.45.
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    for name in ("push.gpgSign", "push.followTags", "fetch.pruneTags", "core.splitIndex", "core.ignoreStat"):
        git(tmp_path, "config", "--global", name, "true")
    ada = Seat.init(study, "ada", remote=str(bare))
    git(study, "tag", "-am", "Private", "mine")
    ada.note("one")
    assert texts(Seat.clone(str(bare), tmp_path / "clone")) == ["one"]
    assert (git(study, "tag"), git(bare, "tag")) == ("mine", "")


def test_a_remote_of_another_hash_algorithm_is_named_as_such(ada, study, tmp_path):
    git(study, "remote", "add", "origin", remote(tmp_path, "--object-format=sha256"))
    with pytest.raises(Unavailable, match="another hash algorithm"):
        ada.mirror()


def test_a_remotes_own_rules_are_added_to_ours(study, tmp_path):
    bare = remote(tmp_path)
    first = commit_code(tmp_path / "first", {".gitignore": "*.pyc", ".gitattributes": "* text eol=crlf\n"})
    git(first, "push", bare, "HEAD:refs/heads/trunk")
    study.mkdir()
    (study / ".gitignore").write_text("/drafts\n")
    Seat.init(study, "ada", remote=str(bare))
    git(tmp_path, "clone", bare, "plain")
    names = ["a.pyc", "drafts", "artifacts/local/weights"]
    assert git(tmp_path / "plain", "check-ignore", *names).split() == names
    assert Seat(tmp_path / "plain").verify().ok


def test_git_is_packed_as_entries_come(study, tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "_LEAST_LOOSE_KIB", 40)
    ada = Seat.init(study, "ada", remote=str(remote(tmp_path)))
    for number in range(4):
        ada.note(f"{number}")
    counts = dict(line.split(": ") for line in git(study, "count-objects", "-v").splitlines())
    assert int(counts["size"]) <= 40
    assert int(counts["in-pack"]) > 0


class TestTurns:
    @pytest.fixture(autouse=True)
    def clones(self, study, tmp_path):
        self.bare = remote(tmp_path)
        self.ada = Seat.init(study, "ada", remote=str(self.bare))
        self.other = Seat.clone(str(self.bare), tmp_path / "clone")

    def before_each_push(self, monkeypatch, action):
        """Of Ada's, once she has signed."""
        push = transport.Repository.push

        def late(repository, *arguments, **options):
            if repository.study == self.ada.study.folder:
                action()
            push(repository, *arguments, **options)

        monkeypatch.setattr(transport.Repository, "push", late)

    def test_a_clone_that_always_comes_second_gets_its_turn(self, monkeypatch):
        # However loaded the machine is, nobody is taken for dead.
        monkeypatch.setattr(turn.Turn, "_is_held_up", lambda _: False)
        writers = []

        def overtake():
            waiting = len(tickets(self.bare))
            writers.append(writer := threading.Thread(target=self.other.note, args=["steady"]))
            writer.start()
            while writer.is_alive() and len(tickets(self.bare)) == waiting:
                writer.join(0.05)

        self.before_each_push(monkeypatch, overtake)
        self.ada.note("slow")
        for writer in writers:
            writer.join()
        assert texts(self.ada) == ["steady", "slow", "steady"]
        assert tickets(self.bare) == []

    def test_a_dead_writers_ticket_is_waited_for_and_removed(self):
        git(self.bare, "update-ref", f"refs/seat/queue/0-0-{'0' * 12}", "trunk")
        git(self.bare, "update-ref", "refs/seat/queue/no-ticket", "trunk")
        self.ada.writer.send(Note(text="first"), keep_turn=True)
        assert all(not it.endswith("0" * 12) for it in tickets(self.bare))
        # With nothing more to say, it gives the turn up.
        self.ada.writer.compose(lambda _: None)
        assert tickets(self.bare) == ["no-ticket"]

    @pytest.mark.parametrize("refused", ["* refs/seat/*", f"* {'0' * 40} refs/seat/*"])
    def test_a_host_that_refuses_tickets_or_their_deletion(self, monkeypatch, refused):
        pattern = refused.replace(" ", "\\ ")
        set_hook(self.bare, f'while read line; do case "$line" in {pattern}) exit 1;; esac; done')
        once = [lambda: self.other.note("first")]
        self.before_each_push(monkeypatch, lambda: once and once.pop()())
        self.ada.note("second")
        left = tickets(self.bare)
        self.ada.note("third")
        assert texts(self.ada) == ["first", "second", "third"]
        assert tickets(self.bare) == left
