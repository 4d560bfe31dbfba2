"""Whatever is done to a ledger's bytes, `verify` says so and names the place."""

import base64
import json
import shutil

import pytest

from seatledger.charter.entries.payloads import Charter, Note
from seatledger.ledger import entry as entries
from seatledger.ledger import store
from seatledger.ledger.keys import key_text
from seatledger.seats import InputError, IntegrityError, Refused, Seat
from support import cli, force, lines, signed_after, signer_of


@pytest.fixture
def file(ada, study):
    for number in range(3):
        ada.note(f"note {number}")
    ada.writer.checkpoint()
    return study / "ledger" / "000000.jsonl"


def write(file, rows):
    file.write_bytes(b"".join(row + b"\n" for row in rows))


def resign(signer, body):
    signature = base64.b64encode(signer.sign(entries.dsse(entries.PAYLOAD_TYPE, body)))
    return b'{"body":' + body + b',"sig":"' + signature + b'"}'


def test_a_line_is_exactly_body_and_signature(file):
    for number, line in enumerate(file.read_text().splitlines()):
        parsed = json.loads(line)
        assert list(parsed) == ["body", "sig"]
        assert list(parsed["body"]) == [
            "v",
            "index",
            "prev",
            "seat",
            "key",
            "nonce",
            "time",
            "kind",
            "payload",
        ]
        assert parsed["body"]["index"] == number


def test_any_changed_byte_is_named(file, study, tmp_path):
    whole, outsider = file.read_bytes(), Seat(study, home=tmp_path / "outsider")
    (study / "checkpoint").unlink()
    for at in range(len(whole)):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        index = whole[:at].count(b"\n")
        outsider.study.look_again()
        with pytest.raises(IntegrityError, match=rf"#{index} \(ledger/000000.jsonl, line {index + 1}\)"):
            outsider.status()


@pytest.mark.parametrize(
    ("order", "named"),
    [
        ([0, 2, 3], 1),
        ([0, 1, 1, 2, 3], 2),
        ([0, 2, 1, 3], 1),
        ([1, 2, 3], 0),
        ([0, 1, 2], 3),
        ([0, 1, 2, 3, 3], 4),
        ([], 0),
    ],
)
def test_removed_repeated_and_reordered_lines(file, study, tmp_path, order, named):
    rows = lines(study)
    write(file, [rows[at] for at in order])
    for home in (None, tmp_path / "outsider"):
        assert (
            f"entry #{named} (ledger/000000.jsonl, line {named + 1})"
            in cli("verify", "--study", study, expect=1, home=home).stderr
        )
    before = file.read_bytes()
    cli("submit", "note", "--text", "more", "--study", study, "--as", "ada", expect=1)
    assert file.read_bytes() == before


def test_a_cut_tail_shows_by_the_remembered_head_or_a_saved_checkpoint(file, study, tmp_path):
    saved = tmp_path / "saved"
    saved.write_bytes(b"\xef\xbb\xbf" + (study / "checkpoint").read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    cli("verify", "--against", saved)
    (study / "checkpoint").unlink()
    write(file, lines(study)[:2])
    assert "the head that you saw here has 4" in cli("verify", expect=1).stderr
    shutil.copytree(study, tmp_path / "copy")
    # A copy may lag, as a clone may. It cannot be written, nor take the original's place.
    assert "behind another copy" in cli("verify", "--study", tmp_path / "copy").stdout
    study.rename(tmp_path / "aside")
    cli("verify", "--study", tmp_path / "copy", expect=1)
    (tmp_path / "aside").rename(study)
    # An outsider cannot tell without a checkpoint from elsewhere.
    outsider = ("verify", "--study", study)
    assert "no checkpoint" in cli(*outsider, home=tmp_path / "outsider").stdout
    assert "entry #2" in cli(*outsider, "--against", saved, home=tmp_path / "outsider", expect=1).stderr


def test_history_rewritten_with_the_key_in_hand(ada, file, study):
    signer, rows = signer_of(ada), lines(study)[:2]
    for text in "abc":
        rows.append(signed_after(rows, signer, "note", Note(text=text)))
    write(file, rows)
    (study / "checkpoint").unlink()
    assert "history was rewritten at or before entry #3" in cli("verify", expect=1).stderr

    write(file, [signed_after([], signer, "charter", Charter(rules=3))])
    assert "this folder held study" in cli("verify", expect=1).stderr
    cli("use", study)
    cli("verify")


def test_a_forged_checkpoint(file, study):
    note = (study / "checkpoint").read_text()
    (study / "checkpoint").write_text(note[:-6] + ("A" if note[-6] != "A" else "B") + note[-5:])
    assert "checkpoint is bad" in cli("verify", expect=1).stderr
    cli("repair")
    cli("verify")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b'{"text":"x"}', b'{"text":"x","text":"y"}', "repeats a key"),
        (b'"seat":"ada"', b'"seat":"bob","se\\u0061t":"ada"', "repeats a key"),
        (b'{"text":"x"}', b'{"text":' + b"[" * 5000 + b"]" * 5000 + b"}", "nested"),
        (b'{"text":"x"}', b'{"text":"\xff"}', "not valid"),
        (b'{"text":"x"}', b'{"text":"' + b"x" * 70000 + b'"}', "longer than"),
        (b'Z","kind"', b'+01:00","kind"', "UTC"),
        (b'"v":1', b'"v":1,"extra":1', "unknown field"),
    ],
    ids=range(7),
)
def test_well_signed_but_malformed(ada, file, study, old, new, complaint):
    rows, signer = lines(study), signer_of(ada)
    body = signed_after(rows, signer, "note", Note(text="x"))[8:-98]
    write(file, [*rows, resign(signer, body.replace(old, new))])
    with pytest.raises(IntegrityError, match=f"#4 .*{complaint}"):
        ada.verify()


def test_another_writers_spelling_is_accepted(ada, file, study):
    rows, signer = lines(study), signer_of(ada)
    body = json.loads(signed_after(rows, signer, "note", Note(text="é")))["body"]
    write(file, [*rows, resign(signer, json.dumps(body, sort_keys=True).encode())])
    assert ada.verify().ok
    assert ada.show(4)["payload"] == {"text": "é"}


@pytest.mark.parametrize("indexed", [True, False])
def test_a_newer_format_is_refused_by_name_and_not_repaired_away(indexed, ada, file, study, tmp_path):
    rows, signer = lines(study), signer_of(ada)
    body = signed_after(rows, signer, "note", Note(text="x"))[8:-98]
    write(file, [*rows, resign(signer, body.replace(b'"v":1', b'"v":2'))])
    (empty := tmp_path / "cache").mkdir()
    cache = {} if indexed else {"SEAT_CACHE": str(empty)}
    for command in ("verify", "repair"):
        assert "ledger format version 2" in cli(command, expect=2, env=cache).stderr
    assert len(lines(study)) == 5


def test_small_order_keys(ada, file, study):
    identity = key_text(b"\x01" + bytes(31))
    with pytest.raises(Refused, match="sound-key"):
        ada.admit("mallory", "auditor", identity)
    signer = signer_of(ada)
    body = signed_after(lines(study), signer, "note", Note(text="x"))[8:-98].replace(
        signer.key.encode(), identity.encode()
    )
    constant = base64.b64encode(b"\x01" + bytes(63))
    write(file, [*lines(study), b'{"body":' + body + b',"sig":"' + constant + b'"}'])
    with pytest.raises(IntegrityError, match="small-order"):
        ada.verify()


@pytest.mark.slow
def test_the_last_line_cut_at_every_byte(ada, file, study):
    for cut in range(1, 400):
        line = signed_after(lines(study), signer_of(ada), "note", Note(text="never acknowledged"))
        torn, size = line[:cut], ada.status().size
        with file.open("ab") as handle:
            handle.write(torn)
        assert ada.note("next").body.index == size
        assert torn in {path.read_bytes() for path in (study / "quarantine").iterdir()}
    assert ada.verify().size == 4 + 399


def test_entries_past_the_limit_are_refused(ada):
    with pytest.raises(InputError, match="64 KiB"):
        ada.note("x" * 65_400)
    assert ada.note("x" * 65_000).body.index == 1


@pytest.mark.slow
def test_many_files(ada, study, tmp_path):
    ada.submit_many("note", [{"text": f"{number} " + "x" * 60_000} for number in range(80)])
    files = sorted((study / "ledger").iterdir())
    assert len(files) == 5
    assert all(store.SEGMENT_BYTES <= path.stat().st_size < 1.1 * store.SEGMENT_BYTES for path in files[:-1])
    (study / "ledger" / ".DS_Store").write_bytes(b"\0")
    assert cli("verify", "--json").json["size"] == 81
    force(study, signer_of(ada), "note", Note(text="by hand"))
    assert ada.note("after").body.index == 82

    # An old file that changes is noticed by any command, and by the parallel check.
    whole = files[2].read_bytes()
    files[2].write_bytes(whole.replace(b"xxx", b"xyx", 1))
    for command in ("status", "verify"):
        assert "(ledger/000002.jsonl, line 1) is bad: its signature" in cli(command, expect=1).stderr
    files[2].unlink()
    assert "(ledger/000002.jsonl, line 1) is bad: the file is missing" in cli("verify", expect=1).stderr
    cli("repair")
    assert files[2].read_bytes() == whole
    assert cli("verify", "--json").json["size"] == 83


def test_only_a_steward_can_start_a_newer_format(bob, file, study):
    rows, signer = lines(study), signer_of(bob)
    write(file, [*rows, resign(signer, b'{"v":2,"key":"%b"}' % signer.key.encode())])
    cli("status", expect=2)
    cli("repair")
    assert lines(study) == rows
