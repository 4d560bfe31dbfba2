"""A whole study on small real data, offline, with keys and a home of its own."""

import itertools
from collections import Counter
from pathlib import Path

import msgspec

from ..charter.entries.payloads import Verdict
from ..engine.builtin.extra import DIGITS, TRAINER, require_engine
from ..engine.host.devices import usable_cores
from ..ledger.errors import InputError
from ..templates.analysis import grid_edges
from .inputs.prereg import shipped_plan
from .running.listener import Listener
from .seat import Seat


class Demo(msgspec.Struct):
    study: str
    home: str
    page: str
    verdict: Verdict
    receipts: dict[str, int]
    # The receipt that the auditor ran again, and whether it agreed.
    replayed: int
    agrees: bool


def demo(folder: Path | None, listener: Listener) -> Demo:
    require_engine("the demo", TRAINER + DIGITS)
    if folder is None:
        names = (
            Path("seatledger-demo" + (f"-{number}" if number > 1 else "")) for number in itertools.count(1)
        )
        folder = next(name for name in names if not name.exists())
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; name a new one")
    folder = folder.resolve()
    # Inside .git, where no commit and no `git clean` can reach its keys.
    home = folder / ".git" / "seat-home"
    folder.mkdir(parents=True, exist_ok=True)
    with Seat.init(
        folder, "researcher", title="Nine learning rules on tiny networks", home=home
    ) as researcher:
        researcher.listener = listener
        researcher.admit("auditor", "auditor")
        for name in ("digits", "pydoc"):
            researcher.data.fetch(name)
        researcher.submit("prereg", shipped_plan("demo"))
        receipts = Counter[str]()
        for stage in researcher.results("demo").matrix.plan.stages:
            ran = researcher.run("demo", stage=stage.name, device="cpu", jobs=min(usable_cores(), 8))
            edges = grid_edges(researcher.results("demo")) if stage.selects else []
            warning = f"; selected values at the edge of their grid, which the report lists: {len(edges)}"
            listener.notice(
                f"stage {stage.name}: {sum(ran.receipts.values())} runs signed{warning * bool(edges)}"
            )
            receipts.update(ran.receipts)
    with Seat(folder, "auditor", home=home, listener=listener) as auditor:
        auditor.verify()
        last = next(
            row.receipt
            for row in reversed(auditor.results("demo").rows)
            if row.receipt and row.status == "completed"
        )
        listener.notice(f"the auditor replays receipt #{last.index}, audits, and mirrors")
        replayed = auditor.replay(last.index)
        auditor.watcher().round()
        return Demo(
            str(folder),
            str(home),
            auditor.report().page,
            auditor.audit().verdict,
            dict(receipts),
            last.index,
            replayed.agrees,
        )
