"""Finds a candidate's code among the artifacts, and decrypts it if it has come through a remote."""

from contextlib import suppress
from hashlib import sha256

from ...charter.entries.payloads import Candidate
from ...charter.search.changes import Changes, between, unpack
from ...charter.search.records import START, TeamKey
from ...charter.state.state import State
from ...ledger.errors import InputError, Unavailable
from ..home.keyring import Keyring
from .artifacts import Artifacts
from .study import Study


def packed_code(study: Study, state: State, index: int) -> bytes:
    """Give the code of a candidate, or of the start. This raises Unavailable if the seat cannot get it."""
    if index == START or not (said := state.signed(index, Candidate).payload).code:
        return b""
    artifacts = Artifacts(study.folder)
    if (file := artifacts.find(said.code.digest)) and sha256(
        data := file.read_bytes()
    ).hexdigest() == said.code.digest:
        return data
    if not (said.encrypted and (encrypted := artifacts.read(said.encrypted.digest))):
        raise Unavailable(f"the code of candidate #{index} is not on this machine, or has been altered")
    key = state.view.get(TeamKey, said.key)
    if not (key and (secret := team_secret(Keyring(study.home), state, key))):
        raise Unavailable(
            f"the code of candidate #{index} is encrypted for the study's seats, and no key here opens it; "
            "a new seat is given the key at any other's next `seat propose` or `seat run`"
        )
    from ...ledger.encryption import decrypt

    # What does not decrypt is no code, and the candidate fails as one that signed other files would.
    return decrypt(encrypted, secret) or b""


def changes_of(study: Study, state: State, index: int) -> Changes:
    signed = {} if index == START else state.signed(index, Candidate).payload.files
    return unpack(packed_code(study, state, index), signed)


def step_of(study: Study, state: State, index: int) -> Changes:
    """What a candidate changes in its parent."""
    parent = state.signed(index, Candidate).payload.parent
    return between(changes_of(study, state, parent), changes_of(study, state, index))


def team_secret(keyring: Keyring, state: State, key: TeamKey) -> bytes | None:
    """By any key of any seat on the keyring."""
    from ...ledger.encryption import unseal

    for member in (it for it in state.members() if keyring.holds(it.name)):
        for public in (it for it in member.keys if it in key.holders):
            with suppress(InputError):
                secret = unseal(key.holders[public], keyring.signer(member.name, public))
                if secret and sha256(secret).hexdigest() == key.key:
                    return secret
    return None
