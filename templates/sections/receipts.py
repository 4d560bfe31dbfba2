"""The receipts that a plan's numbers lead to, and those that no longer count."""

from collections import Counter

from ...charter.audit.problem import count
from ...charter.entries.payloads import Receipt, Signed
from ...charter.entries.values import describe
from ...charter.results import Displaced, Results, Row
from ...charter.results.replays import Replays
from ..analysis.cells import Summary, device_model, grouped
from ..model import Block, Code, Column, Line, Link, Paragraph, Section, Span, joined
from ..numbers import number
from . import links
from .phrases import listed, marked, status, table
from .review import entries, entry

# A larger plan lists only the receipts that its report cites.
_LIST_ALL = 2000
_MAX_DETAIL = 200


class Citations:
    """Hands out links to receipts, and remembers them so that each has a row to land on."""

    def __init__(self, results: Results) -> None:
        self._ids = {row.receipt.index: row.receipt.id for row in results.rows if row.receipt}
        self._ids |= {displaced.receipt.index: displaced.receipt.id for displaced in results.displaced}
        self._cited: set[int] = set()
        self._plan = results.record.key

    def entry(self, index: int, text: str = "") -> Span:
        if index not in self._ids:
            return entry(index)
        self._cited.add(index)
        return links.receipt(self._plan, self._ids[index], text or f"#{index}")

    def of(self, *cells: Summary) -> list[Span]:
        return joined(
            [self.entry(row.receipt.index) for summary in cells for row in summary.rows if row.receipt], " "
        )

    def link(self, text: str, cell: Summary) -> Span:
        """Links to the cell's first receipt, under which its others are listed."""
        indices = [row.receipt.index for row in cell.rows if row.receipt]
        self._cited.update(indices)
        return self.entry(indices[0], text) if indices else text

    def lists(self, index: int) -> bool:
        return len(self._ids) <= _LIST_ALL or index in self._cited


def replays_line(results: Results) -> str:
    counted = [row for row in results.rows if row.receipt]
    replayed = [receipt.index for receipt in results.replayed()]
    if not replayed:
        return "No result has been replayed (run again as a check), and only a replay tests a number."
    seats = Counter(
        seat for index in replayed for seat in {replay.seat: None for replay in results.replays[index]}
    )
    by = listed([f"“{seat}”{f' ({runs:,})' * (len(seats) > 1)}" for seat, runs in seats.items()])
    drawn = len(set(results.drawn).intersection(replayed))
    return (
        f"{len(replayed):,} of {count(len(counted), 'result')} {'was' if len(replayed) == 1 else 'were'} "
        f"replayed (run again as a check) by {by}, with {f'{drawn:,}' if drawn else 'none'} drawn at random. "
        f"{replays_outcome(results)}"
    )


def replays_outcome(results: Results) -> str:
    """Says how a plan's replays went. Each is judged here, whatever it says of itself."""
    judge = Replays(results)
    faulty = [
        bool(judge.compare(receipt.payload, replay.payload, replay.index).faults)
        for receipt in results.replayed()
        for replay in results.replays[receipt.index]
    ]
    if any(faulty):
        return f"{sum(faulty):,} of {count(len(faulty), 'replay')} disagreed."
    return "Every replay agreed." if faulty[1:] else "The replay agreed."


def receipts_section(results: Results, citations: Citations) -> Section:
    """This section is built last, when every citation has been made."""
    counted = [row for row in results.rows if row.receipt]
    kept = [row for row in counted if row.receipt and citations.lists(row.receipt.index)]
    extent = (
        ""
        if len(kept) == len(counted)
        else f" Of {len(counted):,} receipts, only those that the report cites are listed."
    )
    every = Link("runs.csv", path=f"{links.plan_folder(results.record.key)}/runs.csv")
    blocks: list[Block] = [
        Paragraph(
            [
                "A receipt is the signed record of one run. "
                "A mean leads to the first of its seeds, and the others follow it. ",
                Code("seat show ID"),
                f" prints a receipt whole.{extent} ",
                every,
                " has every registered run.",
            ]
        )
    ]
    columns = [
        *map(Column, ("Entry", "Id", "Cell", "Seed", "Status")),
        Column("Score", numeric=True),
        *map(Column, ("Seat", "Device")),
        Column("Notes", prose=True),
    ]
    replays = Replays(results)
    for stage, own in grouped(kept, lambda row: row.stage.name).items():
        rows = [
            row for cell in grouped(own, lambda row: (row.run.cell, row.run.point)).values() for row in cell
        ]
        caption = f"Receipts of stage {stage}."
        blocks += table(caption, columns, rows, lambda row: _counted(results, replays, row), limit=None)
    columns = [*map(Column, ("Entry", "Id", "Run", "Status", "Fate")), Column("It reported", prose=True)]
    blocks += table("Receipts that do not count.", columns, results.displaced, _displaced, limit=None)
    return Section("Receipts", blocks, links.receipts(results.record.key, "").anchor)


def _line(receipt: Signed[Receipt], *cells: Span | list[Span]) -> Line:
    named = [entry(receipt.index), Code(receipt.id[: links.ID_DIGITS])]
    return Line([*named, *cells], links.receipt_anchor(receipt.id))


def _counted(results: Results, replays: Replays, row: Row) -> Line:
    assert row.receipt
    notes = [span for note in _notes(results, replays, row, row.receipt) for span in ("; ", *note)][1:]
    label = describe(row.cell.axes | (row.point or {}))
    outcome = (status(row.status), number(row.score))
    further = row.receipt.payload.evidence.further_devices
    device = f"{len(further) + 1} of {device_model(row)}" if further else device_model(row)
    return _line(row.receipt, label, str(row.run.seed), *outcome, row.receipt.seat, device, notes)


def _notes(results: Results, replays: Replays, row: Row, signed: Signed[Receipt]) -> list[list[Span]]:
    receipt, transfer = signed.payload, results.matrix.plan.transfer
    notes: list[list[Span]] = []
    if not receipt.attested:
        notes.append(["unattested"])
    if receipt.attempt > 1:
        notes.append([f"attempt {receipt.attempt}"])
    if (step := receipt.evidence.first_nonfinite_step) is not None:
        notes.append([f"first nonfinite step {step:,}"])
    if taken := receipt.taken:
        best = "" if taken.best_step is None else f", the best at step {taken.best_step:,}"
        notes.append([f"{count(taken.values, 'value')} up to step {taken.last_step:,}{best}"])
    if transfer and (origin := results.matrix.origin(row.cell)):
        notes.append(["weights from ", links.foreign_receipt(transfer.plan, origin.receipt)])
    if row.record.unseals:
        notes.append(["unsealed in ", *entries(row.record.unseals)])
    for replay in results.replays.get(signed.index, []):
        found = replays.compare(receipt, replay.payload, replay.index)
        said = f"{'disagrees' if found.faults else 'agrees'}{', on other code' if found.other_code else ''}"
        said += ", within the tolerance for a run that resumed" * (found.resumed and not found.faults)
        notes.append([f"replay #{replay.index} by {replay.seat} {said}"])
    if detail := receipt.detail.strip():
        # A traceback ends with its cause.
        notes.append([detail if len(detail) <= _MAX_DETAIL else f"…{detail[-_MAX_DETAIL:]}"])
    return notes


def _displaced(displaced: Displaced) -> Line:
    receipt = displaced.receipt.payload
    values = [*receipt.metrics.items(), *((f"test {name}", value) for name, value in receipt.test.items())]
    reported = ", ".join(f"{name} {number(value)}" for name, value in values)
    return _line(
        displaced.receipt,
        displaced.label,
        status(receipt.status),
        [marked(displaced.fate), f" {displaced.why}"],
        reported,
    )
