"""`seat demo`: a whole study, offline, with keys and a home of its own."""

import itertools
from pathlib import Path

import msgspec

from ...charter.entries.payloads import Verdict
from ...engine.builtin.extra import DIGITS, TRAINER, is_installed
from ...ledger.errors import InputError
from ..running.listener import Listener
from ..seat import Seat
from .learning_rules import compare_rules
from .tour import Tour, tour


class Demo(msgspec.Struct, kw_only=True):
    study: str
    home: str
    page: str
    verdict: Verdict
    tour: Tour
    # These are of the comparison of learning rules, which needs the engine.
    receipts: dict[str, int] = {}
    # The receipt that the auditor ran again, and whether it agreed.
    replayed: int | None = None
    agrees: bool | None = None


def demo(folder: Path | None, listener: Listener, *, tour_only: bool = False) -> Demo:
    folder = _new_folder(folder)
    # Inside .git, where no commit and no `git clean` can reach its keys.
    home = folder / ".git" / "seat-home"
    with Seat.init(folder, "researcher", title="A tour of Seatledger", home=home) as researcher:
        researcher.listener = listener
        toured = tour(researcher)
        morning = toured.morning
        shown = Demo(
            study=str(folder), home=str(home), page=morning.report, verdict=morning.audit, tour=toured
        )
        if tour_only or not is_installed(TRAINER + DIGITS):
            return shown
        listener.notice("the engine now compares nine learning rules on six small networks")
        shown.receipts, replayed = compare_rules(researcher)
        shown.replayed, shown.agrees = replayed
        shown.page, shown.verdict = researcher.report().page, researcher.audit().verdict
    return shown


def _new_folder(folder: Path | None) -> Path:
    if folder is None:
        names = (
            Path("seatledger-demo" + (f"-{number}" if number > 1 else "")) for number in itertools.count(1)
        )
        folder = next(name for name in names if not name.exists())
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; name a new one")
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()
