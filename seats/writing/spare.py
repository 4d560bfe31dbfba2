"""A spare steward's key, kept in a file away from this machine, for the day that `SEAT_HOME` is lost."""

import os
from contextlib import suppress
from pathlib import Path

from ...charter.entries.payloads import SeatChange
from ...charter.state.records import Member
from ...charter.state.state import State
from ...ledger import disk
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from ..home.keyring import new_key, signer_from
from ..study.study import Study
from .team_keys import share_team_keys
from .writer import Writer


def make_spare(writer: Writer, file: Path) -> Entry:
    """Admit a new steward, whose key is in `file` and nowhere else."""
    study = writer.study
    if any(file.resolve().is_relative_to(it) for it in (study.folder, study.home.folder)):
        raise InputError(f"{file} would be lost with the study or with SEAT_HOME; name a file elsewhere")
    if file.exists():
        if entry := _admission(study, file):
            return entry
        raise InputError(f"{file} exists; name a new file")
    # The file appears last, so that nobody puts away a key which opens nothing. If this process is killed,
    # the next try finds the draft, so that no steward's key stays behind unknown.
    draft = file.with_name(f".{file.name}.draft")
    try:
        entry = _admission(study, draft) or _admit(writer, draft)
        share_team_keys(writer)
        draft.rename(file)
    finally:
        draft.unlink(missing_ok=True)
    disk.sync(file.parent)
    return entry


def _admission(study: Study, file: Path) -> Entry | None:
    """The entry that admitted the steward whose key is in `file`, if there is one."""
    with suppress(InputError, FileNotFoundError), file.open("rb") as opened:
        admitted = _owner(study.read(State.members), file, opened.read(4096)).admitted
        return study.read(lambda state: state.entry(admitted))
    return None


def _admit(writer: Writer, draft: Path) -> Entry:
    taken = {it.name.lower() for it in writer.study.read(State.members)}
    name = next(it for at in range(1, len(taken) + 2) if (it := "spare" + f"-{at}" * (at > 1)) not in taken)
    draft.unlink(missing_ok=True)
    with disk.opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600) as descriptor:
        disk.write_all(descriptor, text := new_key())
        disk.flush(descriptor)
    key = signer_from(name, text, draft).key
    return writer.send(SeatChange(action="admit", name=name, roles=["steward"], key=key))


def _owner(members: list[Member], file: Path, text: bytes) -> Member:
    key = signer_from("", text, file).key
    for member in members:
        if member.keys[-1] == key and member.revoked is None and "steward" in member.roles:
            return member
    raise InputError(f"{file} is not the current key of any steward of this study")


def use_spare(writer: Writer, file: Path, text: bytes) -> Entry:
    """Sign, with the spare key, that `writer`'s seat has a new key, which is made here."""
    study, keyring = writer.study, writer.keyring
    spare = _owner(study.read(State.members), file, text).name
    if (member := study.read(lambda state: state.member(writer.name))) is None or member.name == spare:
        raise InputError("say with --as NAME which seat has lost its key")
    as_spare = Writer(study, keyring.borrowing(signer_from(spare, text, file)), spare)
    entry = as_spare.send(
        SeatChange(action="rotate", name=member.name, key=keyring.generate(member.name).key)
    )
    share_team_keys(as_spare)
    return entry
