"""All that the ledger holds on one entry."""

import msgspec

from ...charter.entries.payloads import Receipt, Replay, RunPayload, Signed
from ...charter.plans.plan import Metric
from ...charter.results.overview import CaseFile, case_file
from ...charter.state.records import Case, Refusal, ReplayRecord, RunRecord, ordinal
from ...templates.analysis.curves import Curve, curve, read_columns
from ..study.artifacts import Artifacts
from ..study.snapshot import Snapshot
from ..study.study import Study
from .log import Line, line_of


class EntryView(msgspec.Struct, frozen=True):
    line: Line
    # Its file and line.
    where: str
    # As indented JSON.
    payload: str
    refusal: Refusal | None
    # Findings about it.
    cases: list[Case]
    # For an entry about a run.
    run: RunRecord | None = None
    metric: Metric | None = None
    receipt: Receipt | None = None
    replays: list[Signed[Replay]] = []
    # Against the step. Empty if the receipt's curve is not on this machine, or has been altered.
    curves: dict[str, Curve] = {}


def entry_view(study: Study, index: int) -> EntryView:
    def query(state: Snapshot) -> EntryView:
        entry = state.entry(state.find(index))
        found = EntryView(
            line_of(state, entry),
            state.where(index),
            msgspec.json.format(bytes(entry.body.payload)).decode(),
            state.view.get(Refusal, ordinal(index)),
            [case for case in state.view.scan(Case) if index in case.about],
        )
        if not isinstance(said := state.admitted(index), RunPayload):
            return found
        plan = state.plan(said.run.plan)
        metric = state.matrix(plan, said.run.revision).cell(said.run.cell).metric
        found = msgspec.structs.replace(found, run=state.run(plan, said.run), metric=metric)
        if not isinstance(said, Receipt):
            return found
        again = (it.index for it in state.view.scan(ReplayRecord, f"{plan.key}/") if it.receipt == index)
        replays = list(state.all_signed(again, Replay).values())
        return msgspec.structs.replace(found, receipt=said, replays=replays, curves=_curves(study, said))

    return study.peek(query)


def _curves(study: Study, receipt: Receipt) -> dict[str, Curve]:
    artifact = receipt.artifacts.get("curve")
    content = Artifacts(study.folder).read(artifact.digest) if artifact else None
    columns = read_columns(content) or {}
    steps = columns.pop("step", [])
    return {name: points for name, column in columns.items() if (points := curve(steps, column))}


def finding_view(study: Study, case: Case) -> CaseFile:
    return study.peek(lambda state: case_file(state, case))
