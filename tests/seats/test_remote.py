"""Several clones, each with a home of its own, ordered by a real git remote."""

import socket
import subprocess
import sys
import time

import pytest

from seatledger.charter.entries.payloads import Note
from seatledger.seats import InputError, IntegrityError, Refused, Seat, Unavailable
from support import cli, force, git, lines, plan, problems, receipt, signed_after, signer_of


@pytest.fixture
def bare(tmp_path):
    git(tmp_path, "init", "--bare", "--initial-branch=trunk", "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def ada(bare, study):
    return Seat.init(study, "ada", remote=str(bare))


def join(ada, url, name, tmp_path):
    home = tmp_path / f"{name} home"
    ada.admit(name, "researcher", cli("keygen", name, home=home).stdout)
    return Seat.clone(str(url), tmp_path / f"{name} clone", name, home=home)


@pytest.fixture
def bob(ada, bare, tmp_path):
    return join(ada, bare, "bob", tmp_path)


@pytest.fixture
def by_hand(bare, tmp_path):
    """Change a plain clone, and force it onto the remote."""

    def push(change):
        git(tmp_path, "clone", bare, "hand")
        change(tmp_path / "hand")
        git(tmp_path / "hand", "commit", "-a", "--amend", "-m", "By hand")
        git(tmp_path / "hand", "push", "--force")

    return push


def hook(bare, name, script):
    (bare / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    (bare / "hooks" / name).chmod(0o755)


def texts(seat):
    return [entry.as_dict()["payload"]["text"] for entry in seat.log(kind="note")]


@pytest.fixture
def daemon(bare):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [
        "--listen=127.0.0.1",
        f"--port={port}",
        "--export-all",
        "--enable=receive-pack",
        f"--base-path={bare.parent}",
    ]
    with subprocess.Popen([f"{git(bare, '--exec-path')}/git-daemon", *options]) as server:
        url = f"git://127.0.0.1:{port}/remote.git"
        for _ in range(200):
            if subprocess.run(["git", "ls-remote", url], capture_output=True).returncode == 0:
                break
            time.sleep(0.05)
        yield url
        server.kill()


@pytest.mark.parametrize("over", ["files", "daemon"])
@pytest.mark.slow
def test_clones_race(ada, bare, tmp_path, request, over):
    url = request.getfixturevalue("daemon") if over == "daemon" else bare
    seats = [join(ada, url, name, tmp_path) for name in ("bob", "cy", "di")]
    writer = "import sys; from seatledger.seats import Seat; s = Seat(sys.argv[1], home=sys.argv[2])\n"
    writer += "for n in range(4): s.note(f'{s.name} {n}')"
    racers = [
        subprocess.Popen([sys.executable, "-P", "-c", writer, it.study.folder, it.home.folder])
        for it in seats
    ]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert sorted(texts(ada)) == [f"{name} {number}" for name in ("bob", "cy", "di") for number in range(4)]
    assert {seat.verify().root for seat in seats} == {ada.verify().root}
    assert (
        git(bare, "rev-list", "--merges", "trunk")
        == git(seats[0].study.folder, "status", "--porcelain")
        == ""
    )


def test_a_lost_reply_makes_no_second_entry(ada, bare):
    # The ref has moved by now, and the server dies before it can say so.
    hook(bare, "reference-transaction", '[ "$1" = committed ] && kill -9 $PPID; exit 0')
    assert ada.note("once").body.index == 1
    assert texts(ada) == ["once"]


def test_a_lost_reply_from_a_remote_that_then_stays_down(ada, bare, study):
    hook(
        bare,
        "reference-transaction",
        f'[ "$1" = committed ] && mv "{bare}" "{bare}.away" && kill -9 $PPID; exit 0',
    )
    assert "not yet recorded" in cli("submit", "note", "--text", "once", expect=4).stderr
    assert len(lines(study)) == 1
    bare.with_name("remote.git.away").rename(bare)
    hook(bare, "reference-transaction", "")
    assert cli("submit", "note", "--text", "once", "--json").json["index"] == 1
    assert texts(ada) == ["once"]


@pytest.mark.slow
def test_the_remote_goes_away_mid_push(ada, bob, bare):
    ada.submit("prereg", plan())
    hook(bare, "pre-receive", "kill -9 $PPID")
    for lr in (0.1, 0.01):
        with pytest.raises(Unavailable, match="not yet recorded"):
            bob.submit("receipt", receipt(lr=lr))
    with pytest.raises(Unavailable):
        ada.submit("charter", {"lease_minutes": 1})
    assert [task.action for task in bob.inbox().tasks] == ["send", "send", "report"]
    assert len(lines(bob.study.folder)) == 3

    hook(bare, "pre-receive", "")
    ada.submit("receipt", receipt(accuracy=0.7))
    # One goes in. The other has been overtaken, and is kept for its author.
    (kept, _) = bob.inbox().tasks
    assert "one-result" in kept.what
    assert [row.score for row in ada.results("tiny").rows] == [0.7, 0.5, None, None]
    assert ada.charter().lease_minutes == 15


def test_a_bad_line_pushed_by_hand(ada, bob, bare, by_hand):
    bob.note("good")

    def spoil(clone):
        with (clone / "ledger/000000.jsonl").open("a") as file:
            file.write("junk\n")

    by_hand(spoil)
    with pytest.raises(IntegrityError, match=r"on the remote, entry #3 \(ledger/000000.jsonl, line 4\)"):
        ada.note("held up")
    assert b"junk" not in lines(ada.study.folder)
    before = git(bare, "rev-parse", "trunk")
    (kept,) = bob.repair().quarantined
    assert git(bare, "show", f"trunk:quarantine/{kept.rpartition('/')[2]}") == "junk"
    assert git(bare, "rev-parse", "trunk^") == before
    assert texts(ada) == ["good", "held up"]


def test_a_well_signed_stranger_has_no_effect(ada, by_hand, tmp_path):
    stranger = signer_of(Seat.init(tmp_path / "elsewhere", "ada", home=tmp_path / "stranger"))
    by_hand(lambda clone: force(clone, stranger, "note", Note(text="I am ada")))
    assert ada.note("goes on").body.index == 2
    assert [it.rule for it in ada.verify().inadmissible] == ["current-key"]


@pytest.mark.parametrize("rewrite", [False, True])
def test_a_remote_cut_back_or_rewritten(ada, bob, bare, by_hand, tmp_path, rewrite):
    bob.note("inconvenient")
    ada.note("seen")

    def cut(clone):
        rows = lines(clone)[:2]
        rows += [signed_after(rows, signer_of(bob), "note", Note(text="convenient"))] * rewrite
        (clone / "ledger/000000.jsonl").write_bytes(b"".join(row + b"\n" for row in rows))
        (clone / "checkpoint").unlink()

    by_hand(cut)
    assert ("rewritten" if rewrite else "cut back") in cli("status", expect=1).stderr
    with pytest.raises(IntegrityError, match="head that you saw"):
        Seat.clone(str(bare), tmp_path / "again")
    assert ada.repair().pushed
    assert texts(bob) == ["inconvenient", "seen"]
    assert problems(bob) == []


def test_recover_after_a_loss_and_the_others_follow(ada, bob, bare, study, tmp_path):
    kept = git(bare, "rev-parse", "trunk")
    ada.note("lost")
    bob.note("lost too")
    ada.pull()
    git(bare, "update-ref", "refs/heads/trunk", kept)
    git(study, "reset", "--hard", kept)
    assert "seat recover" in cli("repair", expect=1).stderr
    with pytest.raises(Refused, match="role"):
        bob.submit("recover", {"reason": "Not mine to say."})
    cli("recover", "--reason", "The server was restored from a backup.")
    ada.note("after")
    with pytest.raises(IntegrityError):
        bob.status()
    assert bob.repair().quarantined
    assert texts(bob) == ["after"]
    assert problems(bob, "qualified") == ["recover"]
    with pytest.raises(InputError, match="no head"):
        ada.submit("recover", {"reason": "Nothing is lost."})


def test_autocrlf(ada, bare, tmp_path):
    git(tmp_path, "config", "--global", "core.autocrlf", "true")
    bob = join(ada, bare, "bob", tmp_path)
    bob.note("two\nlines")
    bob.mirror()
    git(tmp_path, "clone", bare, "plain")
    for command in (["verify"], ["report", "--check"]):
        cli(*command, "--study", tmp_path / "plain", home=tmp_path / "outsider")


def test_local_order_mirrors_and_can_become_remote(bare, study, tmp_path):
    ada = Seat.init(study, "ada")
    git(study, "remote", "add", "origin", bare)
    ada.admit("bob", "auditor")
    assert ada.mirror().pushed_to == "origin"
    bob = Seat.clone(str(bare), tmp_path / "clone", "bob")
    ada.note("not mirrored yet")
    assert "behind" in bob.verify().notes[0]
    with pytest.raises(Refused, match="read-only clone"):
        bob.note("too soon")
    # Before the receipt is even looked for, let alone run again.
    with pytest.raises(Refused, match=r"read-only clone.*--no-record"):
        bob.replay(99)
    ada.submit("charter", {"order": "remote"})
    bob.pull()
    bob.note("now")
    assert texts(ada) == ["not mirrored yet", "now"]


def test_a_mirror_that_cannot_push_still_commits(bare, study):
    ada = Seat.init(study, "ada", remote=str(bare), order="local")
    bare.rename(bare.with_name("away"))
    ada.note("safe")
    assert "committed here, but not pushed" in cli("mirror", expect=4).stderr
    assert "safe" in git(study, "show", "HEAD:ledger/000000.jsonl")


def test_init_and_clone_refuse_the_wrong_remote(ada, bare, tmp_path):
    assert (
        "already holds a study" in cli("init", tmp_path / "b", "--as", "b", "--remote", bare, expect=2).stderr
    )
    cli("init", tmp_path / "c", "--as", "c", "--remote", tmp_path / "nowhere", expect=4)
    git(tmp_path, "init", "--bare", "empty")
    assert "holds no study" in cli("clone", tmp_path / "empty", tmp_path / "d", expect=2).stderr
    cli("init", tmp_path / "c", "--as", "c", "--remote", "empty", cwd=tmp_path)
