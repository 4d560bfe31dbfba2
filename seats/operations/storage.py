"""Operations on large files: the store, and this machine's disk."""

from typing import TYPE_CHECKING, Annotated

from ...charter.audit.problem import count
from ...ledger.errors import Unavailable
from .caller import Caller
from .common import AnyPlanArgument
from .definition import Answer, OperationGroup, Param, operation

if TYPE_CHECKING:
    from ..store.sending import Moved


def _amount(number: int, noun: str, size: int) -> str:
    return f"{count(number, noun)} ({size / 1e6:,.1f} MB)"


def _answer(moved: "Moved", verb: str) -> Answer:
    lines = [*moved.problems, f"{verb} {_amount(moved.files, 'file', moved.bytes)}"]
    return Answer(moved, lines, Unavailable.exit_code if moved.problems else 0)


@operation("store send", "store send width")
def store_send(caller: Caller, plan: AnyPlanArgument = None) -> Answer:
    """Send what this machine has and the store lacks.

    `seat run` and `seat mirror` do this by themselves.
    """
    return _answer(caller.seat.send_files(plan), "sent")


@operation("store fetch width")
def store_fetch(caller: Caller, plan: AnyPlanArgument = None) -> Answer:
    """Fetch every stored file that receipts name.

    The audit then checks them too. `seat get`, `seat replay` and `seat run` fetch what they need.
    """
    return _answer(caller.seat.fetch_files(plan), "fetched")


store = OperationGroup("Move weights and data to and from the charter's store.", [store_send, store_fetch])


@operation("clean --dry-run", "clean", effect="removes")
def clean(
    caller: Caller,
    *,
    dry_run: Annotated[bool, Param("Say what would go, and send and remove nothing.")] = False,
) -> Answer:
    """Free this machine's disk.

    It removes the folders of runs that are over, and each file that the store gives back whole. It never
    removes the only copy of a file that a receipt names.
    """
    cleaned = caller.seat.clean(dry_run=dry_run)
    files = _amount(cleaned.files.count, "file", cleaned.files.bytes)
    folders = _amount(cleaned.run_folders.count, "run folder", cleaned.run_folders.bytes)
    lines = [
        f"{'would remove' if dry_run else 'removed'} {files} and {folders}",
        *(f"kept {_amount(kept.count, 'file', kept.bytes)}: {why}" for why, kept in cleaned.kept.items()),
        *filter(None, [cleaned.problem]),
    ]
    return Answer(cleaned, lines, Unavailable.exit_code if cleaned.problem else 0)
