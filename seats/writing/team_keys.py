"""Shares the keys that encrypt candidates' code, so that it reaches every seat and nobody else."""

from hashlib import sha256

from ...charter.entries.payloads import Share
from ...charter.search.records import TeamKey
from ...charter.state.state import State
from ..study.candidate_code import team_secret
from .writer import Draft, Writer

# An entry has room for about 300.
_MOST_IN_AN_ENTRY = 200


def share_team_keys(writer: Writer) -> None:
    """Give each seat those that it lacks and that this one holds."""
    study = writer.study

    def due(state: State) -> list[Share]:
        lacking = ((key, _current(state) - key.holders.keys()) for key in state.view.scan(TeamKey))
        opened = ((team_secret(writer.keyring, state, key), seats) for key, seats in lacking if seats)
        return [it for secret, seats in opened if secret for it in _shares(secret, seats)]

    if shares := study.read(due):
        writer.append(list(map(Draft.of, shares)))


def secret_to_write_with(writer: Writer) -> bytes:
    """One that no revoked or replaced key can open. If there is none, it is made and shared."""
    from ...ledger.encryption import new_secret

    def sound(state: State) -> bytes | None:
        keys = (it for it in state.view.scan(TeamKey) if _current(state).issuperset(it.holders))
        return next(filter(None, (team_secret(writer.keyring, state, it) for it in keys)), None)

    if (secret := writer.study.read(sound)) is None:
        secret = new_secret()
        writer.append(list(map(Draft.of, _shares(secret, writer.study.read(_current)))))
    return secret


def _current(state: State) -> set[str]:
    return {it.keys[-1] for it in state.members() if it.revoked is None}


def _shares(secret: bytes, public_keys: set[str]) -> list[Share]:
    from ...ledger.encryption import seal

    sealed = [(key, seal(secret, key)) for key in sorted(public_keys)]
    starts = range(0, len(sealed), _MOST_IN_AN_ENTRY)
    return [
        Share(key=sha256(secret).hexdigest(), holders=dict(sealed[at : at + _MOST_IN_AN_ENTRY]))
        for at in starts
    ]
