"""A plan's results: one row for every registered run, whatever became of it."""

from typing import TYPE_CHECKING, Literal

import msgspec

from ..entries.payloads import Prereg, Receipt, Replay, Run, Selection, Signed, Stamp, Status, Withdraw
from ..entries.values import Values
from ..plans.matrix import Cell, Matrix, Picks
from ..plans.plan import Stage
from ..search.standings import Standings, standings
from ..state.execution import LegStatus, execution
from ..state.records import Case, Drawn, FirstStamp, PlanRecord, ReplayRecord, RunRecord, ShiftRecord, ordinal
from ..state.selection import finite
from ..state.state import State, picks_of
from .agents import AgentAccount, accounts
from .lineage import Ancestor, lineages

if TYPE_CHECKING:
    from ...ledger.timestamps import Timestamp

# "voided": unsealed and then voided, so it has no result and will get none.
# "spared": a sequential stage stopped before it.
RowStatus = Status | Literal["missing", "voided", "spared"]


class Row(msgspec.Struct, frozen=True):
    run: Run
    stage: Stage
    cell: Cell
    # The grid point's settings; None while the selection that decides them is missing.
    point: Values | None
    # Attempts, unseals and every receipt, counted or not.
    record: RunRecord
    receipt: Signed[Receipt] | None
    # No comparison needs it. If it was under way by then, it keeps its receipt and enters no estimate.
    is_spared: bool = False

    @property
    def status(self) -> RowStatus:
        if self.receipt:
            return self.receipt.payload.status
        return "voided" if self.record.spent else "spared" if self.is_spared else "missing"

    @property
    def score(self) -> float | None:
        """The plan's metric: on the test split in a test stage, else on validation data.

        A run that failed stands at the metric's `chance`, whatever it reports. So does one that diverged,
        unless the metric is a loss: then it stands at its last finite one. None if there is no such number.
        """
        if self.receipt is None:
            return None
        receipt, metric = self.receipt.payload, self.cell.metric
        if receipt.status == "nonfinite":
            # With no `chance` in the plan, the engine's own stands in.
            believed = metric.goal == "min" or (metric.chance is None and bool(receipt.evidence.network))
            # Where it was the test step that diverged, a sound validation score must not stand in.
            values = (receipt.test or receipt.metrics) if believed else {}
        else:
            values = {} if receipt.status == "failed" else receipt.scores(self.stage)
        value = finite(values.get(metric.name))
        return metric.chance if value is None else value


class Displaced(msgspec.Struct, frozen=True):
    """A receipt that does not count, and stays listed."""

    receipt: Signed[Receipt]
    label: str
    fate: Literal["voided", "superseded"]
    why: str


class Results(msgspec.Struct, frozen=True):
    record: PlanRecord
    matrix: Matrix
    # Oldest first; the last is current.
    revisions: list[Signed[Prereg]]
    # Those in force, by `Leg.family`.
    selections: dict[str, Signed[Selection]]
    # In registered order.
    rows: list[Row]
    displaced: list[Displaced]
    # Every run of every revision that anything has happened to.
    runs: list[RunRecord]
    # Findings about this plan or the whole study.
    cases: list[Case]
    # By the index of the receipt.
    replays: dict[int, list[Signed[Replay]]]
    withdrawal: Signed[Withdraw] | None = None
    # The receipts that samples have drawn.
    drawn: list[int] = []
    execution: list[LegStatus] = []
    search: Standings | None = None
    # The first that covers the current revision.
    stamp: Signed[Stamp] | None = None
    agents: list[AgentAccount] = []
    # Of a transfer: by the id of each origin's receipt, that run and those that it was built on.
    lineages: dict[str, list[Ancestor]] = {}

    def timestamp(self) -> "Timestamp | None":
        """What that stamp says, if it can be read. Only a reader can decide whether to believe it."""
        if self.stamp is None:
            return None
        from ...ledger.timestamps import BadStamp, read

        try:
            return read(self.stamp.payload.reply, self.stamp.payload.entry)
        except BadStamp:
            return None

    @property
    def selection(self) -> Signed[Selection] | None:
        """The latest, once every family has its own."""
        is_whole = all(leg.family in self.selections for leg in self.matrix.legs())
        return max(self.selections.values(), key=lambda selection: selection.index) if is_whole else None

    @property
    def is_observed(self) -> bool:
        """Whether `seat run` made every result. A result that was typed in may be older than its plan."""
        receipts = (row.receipt.payload for row in self.rows if row.receipt)
        return self.matrix.plan.mode != "reported" and all(receipt.attested for receipt in receipts)

    def replayed(self) -> list[Signed[Receipt]]:
        """The receipts that count and have a replay."""
        return [row.receipt for row in self.rows if row.receipt and row.receipt.index in self.replays]

    def picks(self) -> Picks:
        return picks_of(self.matrix, *(selection.payload for selection in self.selections.values()))

    def matrices(self) -> dict[int, Matrix]:
        """Every revision that can have runs, by its number. Drafts may have had any other shape."""
        earlier = {
            number: self.matrix.at(entry.payload, number)
            for number, entry in enumerate(self.revisions[:-1], 1)
            if number > self.record.drafts
        }
        return earlier | {self.matrix.revision: self.matrix}


def results(state: State, name: str) -> Results:
    plan = state.plan(name)
    matrix, picks = state.matrix(plan), state.picks(plan)
    runs = {run.key: run for run in state.view.scan(RunRecord, f"{name}/")}
    search = standings(state, plan, list(runs.values())) if matrix.plan.search else None
    matrix = search.matrix if search else matrix
    receipts = state.all_signed(
        (outcome.receipt for run in runs.values() for outcome in run.outcomes), Receipt
    )

    rows = []
    for stage in matrix.plan.stages:
        for run in matrix.runs(stage, picks):
            key, cell = state.run_key(plan, run), matrix.cell(run.cell)
            undecided = matrix.is_undecided(stage, cell, picks)
            record = (not undecided and runs.get(key)) or RunRecord(key, run)
            receipt = receipts.pop(counted.receipt) if (counted := record.counted) else None
            point = None if undecided else cell.point(run.point)
            rows.append(Row(run, stage, cell, point, record, receipt, plan.spares(stage, run)))

    replayed = state.view.scan(ReplayRecord, f"{name}/")
    signed = state.all_signed((replay.index for replay in replayed), Replay)
    replays: dict[int, list[Signed[Replay]]] = {}
    for replay in replayed:
        replays.setdefault(replay.receipt, []).append(signed[replay.index])
    first = state.view.get(FirstStamp, ordinal(plan.revisions[-1].index))
    return Results(
        plan,
        matrix,
        list(state.all_signed((revision.index for revision in plan.revisions), Prereg).values()),
        {family: state.signed(index, Selection) for family, index in plan.selections.items()},
        rows,
        [
            _displaced(state, plan, runs[state.run_key(plan, receipt.payload.run)], receipt)
            for receipt in receipts.values()
        ],
        list(runs.values()),
        [case for case in state.view.scan(Case) if case.concerns(name)],
        replays,
        None if plan.withdrawn is None else state.signed(plan.withdrawn, Withdraw),
        [draw.receipt for draw in state.view.scan(Drawn, f"{name}/")],
        execution(state, plan, state.leases(name)),
        search,
        state.signed(first.index, Stamp) if first else None,
        accounts(state.view.scan(ShiftRecord, f"{name}/")),
        lineages(state, matrix),
    )


def _displaced(state: State, plan: PlanRecord, record: RunRecord, receipt: Signed[Receipt]) -> Displaced:
    run = receipt.payload.run
    label = state.matrix(plan, run.revision).label(run)
    if ruling := next(outcome.voided for outcome in record.outcomes if outcome.receipt == receipt.index):
        if ruling in record.retries:
            return Displaced(receipt, label, "superseded", f"by retry #{ruling}")
        return Displaced(receipt, label, "voided", f"by ruling #{ruling}")
    if state.is_current(plan, run):
        why = "by another attempt's receipt"
    elif (since := plan.revisions[-1].since[state.leg_name(plan, run)]) > run.revision:
        why = f"by revision {since}"
    else:
        why = "because its grid point is not the selected one"
    return Displaced(receipt, label, "superseded", why)
