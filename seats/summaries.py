"""One line about an entry, for lists."""

from ..charter import payloads as it
from ..charter.selection import finite
from ..charter.state import State
from ..charter.values import describe
from ..ledger.entry import Entry


def summary(state: State, entry: Entry) -> str:
    """Raw text from seats: pass it through `text.one_line` before showing it."""

    def number(entry_id: str) -> str:
        return f"#{state.view.locate(entry_id)}"

    said = state.admitted(entry.body.index)
    if isinstance(said, it.RunPayload):
        run = said.run
        matrix = state.matrix(state.plan(run.plan), run.revision)
        if isinstance(said, it.Receipt):
            metric = matrix.cell(run.cell).metric.name
            values = {
                key: _rounded(table[metric])
                for key, table in ((metric, said.metrics), (f"test_{metric}", said.test))
                if metric in table
            }
            return f"{matrix.label(run)}: {said.status} {describe(values)}".strip()
        return f"{matrix.label(run)}, attempt {said.attempt}" + (
            f": {said.reason}" if isinstance(said, it.Release) else ""
        )
    match said:
        case it.Charter():
            return f"order {said.order}, a round every {said.cadence_minutes:g} min" + (
                ", closed" if said.closed else ""
            )
        case it.SeatChange():
            return f"{said.action} {said.name} {' '.join(said.roles)}".strip()
        case it.Recover():
            return f"a head of {said.size} entries was lost: {said.reason}"
        case it.Prereg():
            return f"{said.plan.name}: {said.plan.reason or said.plan.hypothesis}"
        case it.Check():
            return f"{said.name} {'passed' if said.passed else 'failed'} ({said.checked} checked)"
        case it.Selection():
            return f"{said.plan}: a grid point for each of {len(said.points)} cells"
        case it.Finding():
            return f"{said.severity}, about {', '.join(map(number, said.about[:5]))}: {said.title}"
        case it.Ruling():
            return f"{number(said.finding)} {said.decision}: {said.reason}"
        case it.Response():
            return f"to {number(said.finding)}: {said.text}"
        case it.Note():
            return f"to {said.to}: {said.text}" if said.to else said.text
        case it.Replay():
            return f"of {number(said.receipt)}: {'agrees' if said.agrees else 'disagrees'}"
        case it.Round():
            return f"{said.size} entries, {said.verdict}"
    return "(breaks a rule, and has no effect)"


def _rounded(value: float) -> float:
    return value if (real := finite(value)) is None else float(f"{real:.4g}")
