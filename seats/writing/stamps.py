"""Gets a timestamp of the ledger's last entry, and signs it into the ledger."""

from contextlib import suppress

import msgspec

from ...charter.admission.stamps import check_authority
from ...charter.entries.payloads import Stamp
from ...charter.state.records import Stamped
from ...ledger import disk
from ...ledger.entry import Entry
from ...ledger.errors import InputError, SeatError
from ..home.runners import start_detached
from ..study.snapshot import Snapshot
from ..study.study import Study
from .writer import Writer

_FAILURE = "failed-stamp.json"


class _Failure(msgspec.Struct):
    """This is kept for a later command to tell, since a stamp in the background has nobody to hear it."""

    authority: str
    index: int
    why: str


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
    try:
        return last if is_done else writer.send(Stamp(entry=last.id, reply=request(url, last)))
    except SeatError as error:
        if not authority:
            failure = _Failure(url, last.body.index, str(error))
            with suppress(OSError):
                disk.replace(writer.study.own_folder / _FAILURE, msgspec.json.encode(failure))
        raise


def missed_stamp(study: Study) -> str:
    """Say why the charter's authority last gave no stamp, unless another has covered those entries since."""
    try:
        failure = msgspec.json.decode((study.own_folder / _FAILURE).read_bytes(), type=_Failure)
    except (OSError, ValueError):
        return ""

    def is_still_missed(state: Snapshot) -> bool:
        return state.charter.timestamps == failure.authority and not any(
            stamped.covered >= failure.index for stamped in state.view.scan(Stamped)
        )

    if not study.peek(is_still_missed):
        return ""
    return f"entry #{failure.index} has no timestamp, because {failure.why}. `seat stamp` tries again"


def stamp_soon(writer: Writer) -> None:
    """In a process of its own, so that nothing waits. If it fails, the next stamp covers these entries."""
    study = writer.study
    if study.peek(lambda state: state.charter.timestamps):
        start_detached(writer.name, "stamp", [f"--study={study.folder}"], study.home.folder)
