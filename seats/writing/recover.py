"""A steward's declaration that a head is lost, which lets writing resume."""

import tempfile

from ...charter.entries.payloads import Recover
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from ..home.paths import Home
from ..study import original
from ..study.heads import LostHead
from ..study.repair import repair, set_checkpoint_aside
from ..study.snapshot import Snapshot
from ..study.study import Study
from .writer import Draft, Writer


def recover(writer: Writer, reason: str, size: int | None, root: str | None) -> Entry:
    """Declare a head lost: the one that repair cannot reach, or else the one given."""
    study = writer.study
    study.peek(lambda state: writer.authorize(state, "steward"))
    try:
        repair(study, writer.current_signer)
    except LostHead as lost:
        size, root = (lost.size, lost.root) if size is None or root is None else (size, root)
    else:
        if earlier := study.read(lambda state: _just_said(state, writer.name, reason, size, root)):
            return study.guarded(lambda: _finish(writer, earlier))
    if size is None or root is None:
        raise InputError("no head that you have seen is lost; to declare another's, give its size and root")
    payload = Recover(size=size, root=root, reason=reason)

    def action() -> Entry:
        set_checkpoint_aside(study)
        # Recovering in a clone says that the original is gone, and that this takes its place.
        if study.has_git:
            original.mark(study.folder)
        # It is written as by a newcomer, who has seen no head. Once it is there, it releases this user's.
        with tempfile.TemporaryDirectory() as empty, Study.unindexed(study.folder, Home(empty)) as unseen:
            (entry,) = Writer(unseen, writer.keyring, writer.name).append([Draft.of(payload)])
        assert entry
        return _finish(writer, entry)

    return study.guarded(action)


def _just_said(state: Snapshot, seat: str, reason: str, size: int | None, root: str | None) -> Entry | None:
    """The last entry, if it is this declaration: the command that signed it may have died before its end."""
    said, entry = state.admitted(state.size - 1), state.entry(state.size - 1)
    if not isinstance(said, Recover) or (entry.body.seat, said.reason) != (seat, reason):
        return None
    return entry if size in (None, said.size) and root in (None, said.root) else None


def _finish(writer: Writer, entry: Entry) -> Entry:
    study = writer.study
    study.unmirrored.copy(study.store, study.read(lambda state: state.tip.segment))
    writer.checkpoint()
    return entry
