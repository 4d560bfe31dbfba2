"""Signs a candidate, once its code is where the other seats will find it."""

from hashlib import sha256

from msgspec.structs import replace

from ...charter.admission import searches
from ...charter.entries.payloads import Candidate
from ...charter.search.changes import Changes, pack
from ...ledger.entry import Entry
from ..study.artifacts import Artifacts
from .team_keys import secret_to_write_with, share_team_keys
from .writer import Draft, Writer


def sign_candidate(writer: Writer, said: Candidate, changes: Changes) -> tuple[Entry, bool]:
    """Also says whether it is new, and not an earlier one with the same code and settings."""
    study = writer.study
    study.read(lambda state: writer.require(state, "researcher"))
    if (earlier := study.read(lambda state: searches.repeated(state, said))) is not None:
        return study.read(lambda state: state.entry(earlier)), False
    _, matrix = study.read(lambda state: searches.check_candidate(state, said))
    share_team_keys(writer)
    if changes:
        artifacts, packed, publish = Artifacts(study.folder), pack(changes), matrix.search.publish
        said = replace(said, code=artifacts.put_bytes(packed, mirrored=publish))
        if not publish and study.read(lambda state: state.charter.order == "remote"):
            from ...ledger.encryption import encrypt

            secret = secret_to_write_with(writer)
            encrypted = artifacts.put_bytes(encrypt(packed, secret), mirrored=True)
            said = replace(said, encrypted=encrypted, key=sha256(secret).hexdigest())
    draft = Draft.of(said)
    (entry,) = writer.append([draft])
    assert entry
    return entry, entry.body.nonce == draft.nonce
