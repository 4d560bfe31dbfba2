"""Timestamps, from a real authority."""

import itertools
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from authority import Authority
from rfc3161_client import decode_timestamp_response

from scripts import until
from seatledger.charter.entries.payloads import Stamp
from seatledger.ledger.timestamps import BadStamp, check
from seatledger.seats import InputError, Refused
from seatledger.seats.inputs.parse import roots_in
from support import cli, git, plan


@pytest.fixture
def authorities(tmp_path):
    made = []

    def start():
        made.append(Authority(tmp_path / f"authority{len(made)}"))
        return made[-1]

    yield start
    for it in made:
        it.is_there.set()
        it.shutdown()
        it.server_close()


def stamps(seat):
    seat.study.look_again()
    return seat.ask(lambda state: [state.admitted(it.body.index) for it in list(seat.log(kind="stamp"))])


def test_a_reader_believes_only_the_authorities_that_it_trusts(ada, authorities, tmp_path):
    clock, forger = authorities(), authorities()
    registered = ada.submit("prereg", plan())
    with pytest.raises(InputError, match="name a timestamp authority"):
        ada.stamp()
    ada.report()
    began = datetime.now(UTC).replace(microsecond=0)
    cli("stamp", clock.url)
    ada.submit("prereg", plan(name="later"))
    assert "1 timestamp, not checked" in cli("verify").stdout
    found = ada.verify(trust=clock.root).timestamps
    assert (list(found.plans), found.covered, found.authorities) == (["tiny"], 1, ["CN=Clock"])
    assert began <= datetime.fromisoformat(found.plans["tiny"]) <= datetime.now(UTC)

    ada.report()
    pages = [(ada.study.folder / f"documents/plans/{it}/README.md").read_text() for it in ("tiny", "later")]
    said = f"no later than {found.plans['tiny'][:19].replace('T', ' ')} UTC"
    assert (said in pages[0], "no later than" in pages[1]) == (True, False)
    ada.paper(tmp_path / "paper", "tiny")
    assert (
        f"“CN=Clock” dates the plan, as it now stands, {said}"
        in (tmp_path / "paper/tiny/methods.txt").read_text()
    )

    (clock.folder / "reply").write_bytes(stamps(ada)[0].reply)
    seconds = int(datetime.fromisoformat(found.plans["tiny"]).timestamp())
    verify = f"ts -verify -in reply -digest {registered.id} -CAfile root.pem -attime {seconds}"
    assert b"OK" in clock.openssl(verify)

    # It goes by the same name, and the ledger cannot tell.
    forged = ada.stamp(forger.url).body.index
    said = cli("verify", env={"SEAT_TRUST": str(clock.root)}, expect=1).stdout
    assert f"stamp #{forged} does not hold" in said and "plan tiny" in said and "plan later" not in said
    (both := tmp_path / "both.pem").write_text(f"# Ours\n{clock.root.read_text()}{forger.root.read_text()}")
    assert "plan later" in cli("verify", "--trust", both).stdout
    assert "no certificates" in cli("verify", "--trust", clock.folder / "settings", expect=2).stderr
    assert len(clock.asked) == 1


def test_what_is_no_timestamp_of_the_entry_is_not_believed(ada, authorities):
    clock = authorities()
    ada.stamp(clock.url)
    (first,), note = stamps(ada), ada.note("Later")
    for clock.instead, why in ((first.reply, "of something else"), (b"<html>", "not of RFC 3161")):
        assert why in cli("stamp", clock.url, expect=4).stderr
    with pytest.raises(Refused, match="no timestamp of entry"):
        ada.submit("stamp", Stamp(entry=note.id, reply=first.reply))
    altered = first.reply.replace(bytes.fromhex(first.entry), bytes.fromhex(note.id))
    forged = [ada.submit("stamp", Stamp(entry=note.id, reply=it)) for it in (altered, bytes.fromhex(note.id))]
    found = ada.verify(trust=clock.root).timestamps
    assert (list(found.bad), found.covered) == ([it.body.index for it in forged], 0)
    ada.report()
    for url in ("file:///etc/passwd", "https://ada:secret@127.0.0.1", "http://["):
        with pytest.raises(Refused, match="http or https URL"):
            ada.submit("charter", {"timestamps": url})


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
def test_no_changed_byte_alters_what_a_trusted_stamp_says_or_breaks_a_reader(ada, authorities):
    clock = authorities()
    ada.stamp(clock.url)
    (said,), roots = stamps(ada), roots_in(clock.root)
    true = check(said.reply, said.entry, roots)
    for at, flip in itertools.product(range(len(said.reply)), (0x01, 0x20)):
        reply = bytearray(said.reply)
        reply[at] ^= flip
        with suppress(BadStamp):
            assert check(bytes(reply), said.entry, roots) == true


def test_the_charters_authority_stamps_by_itself_and_delays_nothing(ada, authorities, study):
    clock = authorities()
    clock.is_there.clear()
    ada.submit("charter", {"timestamps": clock.url})
    until(lambda: clock.asked)
    clock.is_there.set()
    for count, act in enumerate((lambda: ada.submit("prereg", plan()), ada.watcher().round, ada.close), 1):
        until(lambda: len(stamps(ada)) == count)  # noqa: B023
        act()
    until(lambda: git(study, "show", "HEAD:ledger/000000.jsonl").count('"kind":"stamp"') == 4)
    assert ada.stamp().body.index == ada.verify(trust=clock.root).timestamps.covered + 1
    assert len(clock.asked) == 4


def test_a_chain_that_is_not_in_der_order_is_taken(ada, authorities):
    clock, note = authorities(), ada.note("Now")
    query = clock.openssl(f"ts -query -cert -sha256 -digest {note.id}")
    reply = clock.openssl("ts -reply -config settings -queryfile /dev/stdin -chain root.pem", query)
    low, high = sorted(clock.openssl(f"x509 -in {name}.pem -outform der") for name in ("leaf", "root"))
    clock.instead = reply.replace(low + high, high + low)
    with pytest.raises(ValueError, match="InvalidSetOrdering"):
        decode_timestamp_response(clock.instead)
    ada.stamp(clock.url)
    assert ada.verify(trust=clock.root).timestamps.authorities == ["CN=Clock"]
    # The ledger holds it sorted, so that a strict reader takes it too.
    assert decode_timestamp_response(stamps(ada)[0].reply)


def test_a_stamp_that_failed_in_the_background_is_told_until_one_covers_it(ada, authorities):
    clock = authorities()
    clock.instead = b"<html>"
    ada.submit("charter", {"timestamps": clock.url})
    until(lambda: "#1 has no timestamp" in cli("status").stderr)
    assert "not of RFC 3161" in cli("audit").stderr
    clock.instead = None
    ada.stamp()
    assert "timestamp" not in cli("status").stderr
