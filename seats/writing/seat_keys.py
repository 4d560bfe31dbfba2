"""Signs an entry that gives a seat a key: an admission or a rotation."""

from collections.abc import Callable

from ...ledger.disk import disk_errors
from ...ledger.entry import Entry
from ...ledger.errors import InputError, Refused
from .team_keys import share_team_keys
from .writer import Writer


def sign_with_key(writer: Writer, name: str, key: str | None, sign: Callable[[str], Entry]) -> Entry:
    """`sign` is given the public key. With no `key`, one is made here for the seat `name`."""
    if key:
        entry = sign(key)
    else:
        # The key is on disk before the ledger names it, so no crash can lock a seat out.
        with disk_errors():
            made = writer.keyring.generate(name)
        try:
            entry = sign(made.key)
        except (Refused, InputError):
            writer.keyring.discard(made)
            raise
    if writer.study.peek(writer.may_write):
        share_team_keys(writer)
    return entry
