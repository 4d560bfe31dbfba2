"""Checks that an outsider can make with no key: the whole ledger again, and proofs of single entries."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from ...charter.entries.payloads import Stamp
from ...charter.results.overview import witnessed
from ...charter.state.records import Case, Refusal, Stamped
from ...charter.state.state import State
from ...ledger import merkle
from ...ledger.checkpoint import open_note, proof_file, read_head, sign_head, verifier_key
from ...ledger.errors import InputError
from ...ledger.keys import Signer, to_base64
from .heads import check_checkpoint, read_checkpoint, seat_keys
from .snapshot import Reference, Snapshot
from .study import Study

if TYPE_CHECKING:
    from cryptography.x509 import Certificate


class Inadmissible(msgspec.Struct):
    index: int
    where: str
    rule: str
    reason: str
    # An auditor has ruled on a finding about it.
    acknowledged: bool


class Timestamps(msgspec.Struct):
    count: int
    # The rest is known only if roots were given.
    checked: bool = False
    # By when each plan's current revision existed.
    plans: dict[str, str] = {}
    # The last entry that a good stamp covers, and by when.
    covered: int | None = None
    time: str = ""
    authorities: list[str] = []
    # By index, why a stamp is not to be believed.
    bad: dict[int, str] = {}


class Verified(msgspec.Struct):
    ok: bool
    study: str
    size: int
    root: str
    # Entries that a second seat has signed on top of.
    witnessed: int
    # Entries that the study's checkpoint covers.
    checkpoint: int
    inadmissible: list[Inadmissible]
    notes: list[str]
    timestamps: Timestamps


class Proof(msgspec.Struct):
    index: int
    id: str
    # The entry's line, which is the leaf, and the same as a DSSE envelope.
    line: str
    envelope: dict[str, object]
    size: int
    root: str
    hashes: list[str]
    checkpoint: str
    # The checkpoint's signer, in the form that signed-note verifiers take.
    verifier_key: str
    # All of it as a C2SP `.tlog-proof` file.
    proof: str
    # From the checkpoint given as `since` to this one.
    consistency: list[str] | None = None


def verify(study: Study) -> None:
    """Trusts no index: it builds a new one, which then takes the old one's place."""
    with Study.unindexed(study.folder, study.home) as fresh:

        def take_over() -> None:
            # With writers held off, so that the index never goes back for another process that shares it.
            with study.store.lock.hold(reading=True):
                fresh.read(lambda _: None)
                study.take_index(fresh)

        fresh.read(lambda _: None)
        study.guarded(take_over)


def summarize(
    study: Study, state: Snapshot, against: str | None, roots: "list[Certificate] | None"
) -> Verified:
    head, notes = state.head, []
    if against is not None:
        notes.append(
            "it extends the checkpoint given, of "
            f"{check_checkpoint(state, against, 'the checkpoint given').size} entries"
        )
    checkpoint = read_checkpoint(study.folder)
    if checkpoint is None:
        notes.append("there is no checkpoint, so a cut tail would not show here")
    tip = state.tip
    if torn := study.store.read(tip.segment)[tip.offset :].rpartition(b"\n")[2]:
        notes.append(f"an interrupted write left {len(torn)} bytes; the next writer sets them aside")
    if (
        longest := max(seen.size for seen in study.seen_heads.all())
    ) > head.size and not state.founding.recovers:
        notes.append(f"this clone is behind another copy on this machine, which has {longest} entries")
    notes += [f"entry #{index} declares an earlier head lost" for index in state.founding.recovers]
    ruled = {index for case in state.view.scan(Case) if case.decision for index in case.about}
    refused = [
        Inadmissible(it.index, state.where(it.index), it.rule, it.reason, it.index in ruled)
        for it in state.view.scan(Refusal)
    ]
    covered = 0
    with suppress(ValueError):
        covered = read_head(checkpoint or "").size
    stamps = _timestamps(state, roots)
    ok = all(it.acknowledged for it in refused) and not stamps.bad
    return Verified(ok, head.origin, head.size, head.root, witnessed(state), covered, refused, notes, stamps)


def _timestamps(state: Snapshot, roots: "list[Certificate] | None") -> Timestamps:
    stamps = state.view.scan(Stamped)
    found = Timestamps(len(stamps), checked=roots is not None)
    if roots is None:
        return found
    from ...ledger import timestamps

    good = []
    for stamp in stamps:
        said = state.admitted(stamp.index)
        assert isinstance(said, Stamp)
        try:
            time, authority = timestamps.check(said.reply, said.entry, roots)
            good.append((stamp.covered, f"{time:%Y-%m-%dT%H:%M:%SZ}", authority))
        except timestamps.BadStamp as error:
            found.bad[stamp.index] = str(error)
    if good:
        found.covered, found.time, _ = max(good)
    found.authorities = sorted({authority for *_, authority in good})
    for plan in state.plans():
        if times := [time for covered, time, _ in good if covered >= plan.revisions[-1].index]:
            found.plans[plan.key] = min(times)
    return found


def prove(
    study: Study, reference: Reference, since: str | None, current_signer: Callable[[State], Signer | None]
) -> Proof:
    """Against the study's checkpoint if that covers the entry, and else against a new one, given a key."""

    def query(state: Snapshot) -> Proof:
        entry = state.entry(number := state.find(reference))
        old = check_checkpoint(state, since, "the checkpoint given").size if since else 0
        note = read_checkpoint(study.folder)
        if note is None or not max(number + 1, old) <= read_head(note).size <= state.size:
            if (signer := current_signer(state)) is None:
                raise InputError(f"no checkpoint covers entry #{number} yet; ask a seat to run `seat mirror`")
            note = sign_head(state.head, signer)
        head = check_checkpoint(state, note, "the checkpoint")
        hashes = merkle.inclusion_proof(number, head.size, state.subtree)
        consistency = merkle.consistency_proof(old, head.size, state.subtree) if old else None
        return Proof(
            number,
            entry.id,
            entry.line.decode(),
            entry.envelope(),
            head.size,
            head.root,
            list(map(to_base64, hashes)),
            note,
            verifier_key(*open_note(note, seat_keys(state))[1]),
            proof_file(number, hashes, note),
            None if consistency is None else list(map(to_base64, consistency)),
        )

    return study.read(query)
