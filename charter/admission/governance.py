"""Charters, seats and recovery."""

import re

import msgspec
from msgspec.structs import replace

from ...ledger.keys import key_bytes
from .. import InputError, Refused
from ..entries.payloads import ROLES, Charter, Recover, SeatChange, Signed
from ..entries.values import SEAT_NAME
from ..plans.addresses import check_addresses
from ..state.records import Effect, Founding, Member
from ..state.state import State
from .stamps import check_authority

# In these URLs what stands before an "@" is the name of a user or a container. In others it may be a token.
_NAME_A_USER = ("sftp", "ssh", "smb", "hdfs", "abfs", "abfss", "az")


class _Versioned(msgspec.Struct):
    """The one field that every version's charter has."""

    rules: int = 1


def named_rules(charter: msgspec.Raw) -> int:
    try:
        return msgspec.json.decode(charter, type=_Versioned, strict=False).rules
    except ValueError:
        return 1


def found(entry: Signed[Charter], key: str) -> list[Effect]:
    _check_version(entry.payload, 1)
    _check_addresses(entry.payload)
    if not re.match(SEAT_NAME, entry.seat):
        raise Refused("well-formed", f"{entry.seat!r} is not a valid name for a seat")
    return [
        Founding("", entry.id, entry.time, [(0, entry.payload)]),
        Member(entry.seat.lower(), entry.seat, list(ROLES), [key], entry.seat, 0),
    ]


def charter(state: State, entry: Signed[Charter]) -> list[Effect]:
    _check_version(entry.payload, state.rules.version)
    _check_addresses(entry.payload)
    return [replace(state.founding, charters=[*state.founding.charters, (entry.index, entry.payload)])]


def _check_version(charter: Charter, least: int) -> None:
    if charter.rules < 1:
        raise Refused("rules-version", f"there is no rules version {charter.rules}")
    if charter.rules < least:
        raise Refused(
            "rules-version", f"this study follows rules {least}, and cannot go back to {charter.rules}"
        )


def _check_addresses(charter: Charter) -> None:
    _check_store(charter.store)
    try:
        check_addresses(charter)
    except InputError as error:
        raise Refused("well-formed", str(error)) from None
    if charter.timestamps:
        check_authority(charter.timestamps)


def _check_store(address: str) -> None:
    """A refusal never repeats the address, which may hold a secret."""
    if not address or (address.startswith(("/", "file:///")) and address.isprintable()):
        return
    scheme, is_url, rest = address.partition("://")
    is_plain = re.fullmatch(r"[a-z][a-z0-9+]*", scheme) and rest and rest.isprintable() and "://" not in rest
    # These would put files in some folder or memory of each seat's own.
    if not (is_url and is_plain) or scheme in ("file", "local", "memory"):
        raise Refused("well-formed", "store: give an absolute path, or one URL such as s3://bucket/folder")
    user = rest.rpartition("@")[0]
    if re.search(r"[?#;=]", rest) or ":" in user or (user and scheme not in _NAME_A_USER):
        raise Refused(
            "well-formed",
            "store: the ledger is public, so a URL may hold no password, token or options; each seat sets "
            "those in its own environment",
        )


def recover(state: State, entry: Signed[Recover]) -> list[Effect]:
    return [replace(state.founding, recovers=[*state.founding.recovers, entry.index])]


def seat(state: State, entry: Signed[SeatChange]) -> list[Effect]:
    change, signer, member = entry.payload, state.member(entry.seat), state.member(entry.payload.name)
    assert signer
    own = member is not None and member.key == signer.key
    if "steward" not in signer.roles and not (own and change.action != "admit"):
        raise Refused("role", f"only a steward may {change.action} another seat")
    if bool(change.roles) != (change.action == "admit") or bool(change.key) == (change.action == "revoke"):
        raise Refused(
            "well-formed", "admit takes roles and a key, rotate takes a key, and revoke takes neither"
        )
    if change.key:
        _check_key(state, change.key)
    if change.action == "admit":
        if member:
            raise Refused("unique-name", f"the name {member.name} was taken by entry #{member.admitted}")
        roles = [role for role in ROLES if role in change.roles]
        return [Member(change.name.lower(), change.name, roles, [change.key], entry.seat, entry.index)]
    if member is None or member.revoked is not None:
        raise Refused("known-seat", f"{change.name} is not a current seat of this study")
    if change.action == "rotate":
        by_others = member.rekeyed_by if own else [*member.rekeyed_by, entry.seat]
        return [replace(member, keys=[*member.keys, change.key], rekeyed_by=by_others)]
    if [member.key for member in state.members() if "steward" in member.roles and member.revoked is None] == [
        member.key
    ]:
        raise Refused("last-steward", f"{member.name} is the last steward; admit another first")
    return [replace(member, revoked=entry.index)]


def _check_key(state: State, key: str) -> None:
    try:
        key_bytes(key)
    except ValueError as error:
        raise Refused("sound-key", f"the key is {error}") from None
    if holder := next((member for member in state.members() if key in member.keys), None):
        raise Refused(
            "unique-key", f"that key has been used by {holder.name}; make a new one with `seat keygen`"
        )
