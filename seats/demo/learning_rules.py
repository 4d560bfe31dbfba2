"""The demo's second part: the engine compares nine learning rules on small real data."""

from collections import Counter

from ...engine.host.devices import usable_cores
from ...templates.analysis import grid_edges
from ..inputs.prereg import shipped_plan
from ..seat import Seat


def compare_rules(researcher: Seat) -> tuple[dict[str, int], tuple[int, bool]]:
    """Count the receipts by status, and give the one that an auditor ran again, with whether it agreed."""
    listener, receipts = researcher.listener, Counter[str]()
    researcher.admit("auditor", "auditor")
    for name in ("digits", "pydoc"):
        researcher.data.fetch(name)
    researcher.submit("prereg", shipped_plan("demo"))
    for stage in researcher.results("demo").matrix.plan.stages:
        ran = researcher.run("demo", stage=stage.name, device="cpu", jobs=min(usable_cores(), 8))
        edges = grid_edges(researcher.results("demo")) if stage.selects else []
        warning = f"; selected values at the edge of their grid, which the report lists: {len(edges)}"
        listener.notice(
            f"stage {stage.name}: {sum(ran.receipts.values())} runs signed{warning * bool(edges)}"
        )
        receipts.update(ran.receipts)
    with researcher.address._replace(name="auditor").open(listener) as auditor:
        auditor.verify()
        last = next(
            row.receipt
            for row in reversed(auditor.results("demo").rows)
            if row.receipt and row.status == "completed"
        )
        listener.notice(f"the auditor replays receipt #{last.index}, audits, and mirrors")
        replayed = auditor.replay(last.index)
        auditor.watcher().round()
    return dict(receipts), (last.index, replayed.agrees)
