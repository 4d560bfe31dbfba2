"""Gets a timestamp of the ledger's last entry, and signs it into the ledger."""

from ...charter.admission.stamps import check_authority
from ...charter.entries.payloads import Stamp
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from ..home.runners import start_detached
from ..study.snapshot import Snapshot
from .writer import Writer


def stamp(writer: Writer, authority: str | None) -> Entry:
    """If the last entry is the charter's authority's stamp of all before it, that entry is given back."""
    from ...ledger.timestamps import request

    def look(state: Snapshot) -> tuple[str, Entry, bool]:
        writer.require(state, None)
        last, said = state.entry(state.size - 1), state.admitted(state.size - 1)
        is_done = isinstance(said, Stamp) and state.view.locate(said.entry) == state.size - 2
        return authority or state.charter.timestamps, last, is_done and not authority

    url, last, is_done = writer.study.read(look)
    if not url:
        raise InputError("name a timestamp authority: `seat stamp URL`, or `timestamps` in the charter")
    check_authority(url)
    return last if is_done else writer.send(Stamp(entry=last.id, reply=request(url, last)))


def stamp_soon(writer: Writer) -> None:
    """In a process of its own, so that nothing waits. If it fails, the next stamp covers these entries."""
    study = writer.study
    if study.peek(lambda state: state.charter.timestamps):
        start_detached(writer.name, "stamp", [f"--study={study.folder}"], study.home.folder)
