"""Turns the names in a user's file into entries and runs: a cell by its values, an entry by "#3"."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...charter.entries.payloads import (
    KINDS,
    Evidence,
    ItemSums,
    Payload,
    Receipt,
    Run,
    RunPayload,
    Status,
    Taken,
)
from ...charter.entries.values import (
    Name,
    Number,
    Struct,
    Text,
    Value,
    Values,
    describe,
    identity,
    nearest,
    spell,
)
from ...charter.plans.plan import Plan
from ...charter.results.items import rows_are_due
from ...charter.state.records import Lease, PlanRecord
from ...charter.state.selection import finite
from ...charter.state.state import State
from ...ledger.disk import disk_errors
from ...ledger.errors import InputError, Refused
from ..study.snapshot import Reference, Snapshot
from ..study.study import Study
from .parse import Document, Reported, convert, fields_of, file_of, is_plain, naming


class RunForm(Struct, frozen=True, kw_only=True):
    plan: Name
    # Axes, and the grid's settings where the stage runs more than one point.
    cell: Values
    # These may be left out where there is only one.
    stage: str | None = None
    seed: int | None = None


class RecoverForm(Struct, frozen=True, kw_only=True):
    reason: Text
    # Left out, they are those of the head that `seat repair` cannot reach.
    size: int | None = None
    root: str | None = None


class ReceiptForm(RunForm, frozen=True, kw_only=True):
    status: Status = "completed"
    metrics: dict[str, Number] = {}
    test: dict[str, Number] = {}
    costs: dict[str, Number] = {}
    evidence: Evidence = Evidence()
    detail: str = ""
    # Given as rows, or a file of them, which `with_rows` has summed.
    items: ItemSums | None = None
    taken: Taken | None = None


def find_value(given: Value, options: Iterable[Value]) -> int | None:
    """Text from a command line or a spreadsheet may stand for a number, and accents may be decomposed."""
    options = list(options)
    places = {identity(option): place for place, option in enumerate(options)}
    if identity(given) in places:
        return places[identity(given)]
    if isinstance(given, str):
        with suppress(ValueError):
            if identity(float(given)) in places:
                return places[identity(float(given))]
    spelt = {unicodedata.normalize("NFC", spell(option)): place for place, option in enumerate(options)}
    return spelt.get(unicodedata.normalize("NFC", spell(given)))


def clean_key(text: str) -> str:
    """A line of a `.pub` file may end in a comment."""
    return " ".join(text.split()[:2])


def resolver(study: Study, seat: str, kind: str, document: Document) -> Callable[[Snapshot], Payload]:
    """The one way from a document to a payload. What it gives reads no file, so it can run under a lock."""
    if isinstance(document, Payload):
        if document.kind != kind:
            raise InputError(f"this is a {document.kind}, not a {kind}")
        return lambda _: document
    with naming(document):
        fields = fields_of(document)
        if kind == "prereg":
            from .prereg import prereg

            payload = prereg(
                study, convert(fields, Plan), [file] if (file := file_of(document)) else [], Path.cwd()
            )
            return lambda _: payload
        if maker := {"candidate": "propose", "share": "propose", "stamp": "stamp", "agent": "agents"}.get(
            kind
        ):
            raise InputError(f"only `seat {maker}` makes a {kind}")
        read = _reported(study, fields, file_of(document)) if kind == "receipt" else Reported()

    def resolve(state: Snapshot) -> Payload:
        with naming(document):
            payload = _payload(state, seat, kind, {**fields, **read.fields})
            return replace(payload, artifacts=read.artifacts) if read.artifacts else payload

    return resolve


def _reported(study: Study, fields: Mapping[str, Any], file: Path | None) -> Reported:
    if "run" in fields or (is_plain(fields) and "items" not in fields):
        return Reported()
    from ..study.artifacts import Artifacts
    from .items import with_rows
    from .reported import reported

    form = convert({name: fields[name] for name in RunForm.__struct_fields__ if name in fields}, RunForm)
    matrix, run = study.read(lambda state: (state.matrix((it := find_run(state, form))[0]), it[1]))
    folder, artifacts = file.parent if file else Path.cwd(), Artifacts(study.folder)
    with disk_errors():
        found = reported(
            fields, matrix, run, study.read(lambda state: state.rules_of(matrix)), folder, artifacts
        )
        return with_rows(found, fields, matrix, run, folder, artifacts) if "items" in fields else found


def _payload(state: Snapshot, seat: str, kind: str, fields: dict[str, Any]) -> Payload:
    if kind == "charter":
        fields = convert(state.charter, dict[str, Any]) | fields
    if issubclass(KINDS[kind], RunPayload) and "run" not in fields:
        return _run_payload(state, seat, kind, fields)
    for name in fields.keys() & {"about", "finding", "receipt", "request"}:
        given = fields[name]
        try:
            ids = [state.entry(state.find(it)).id for it in (given if isinstance(given, list) else [given])]
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        fields[name] = ids if name == "about" or len(ids) != 1 else ids[0]
    if isinstance(fields.get("key"), str):
        fields["key"] = clean_key(fields["key"])
    return convert(fields, KINDS[kind])


def _run_payload(state: State, seat: str, kind: str, fields: dict[str, Any]) -> Payload:
    if kind == "receipt":
        form = convert(fields, ReceiptForm)
        plan, run = find_run(state, form)
        matrix = state.matrix(plan)
        name = matrix.cell(run.cell).metric.name
        if (
            form.status == "completed"
            and not form.items
            and rows_are_due(matrix.plan, matrix.stage(run.stage))
        ):
            raise InputError(
                f'items: a completed run of plan {plan.key} must give its rows, as in items = "rows.csv"'
            )
        if form.status == "completed" and name not in form.metrics | form.test:
            given = ", ".join(form.metrics | form.test) or "none"
            raise InputError(
                f"metrics.{name}: a completed run of plan {plan.key} must give it; this gives {given}"
            )
        scores = (table[name] for table in (form.metrics, form.test) if name in table)
        diverged = form.status == "completed" and any(finite(it) is None for it in scores)
        return Receipt(
            run=run,
            attempt=_own_attempt(state, plan, run, seat),
            status="nonfinite" if diverged else form.status,
            metrics=form.metrics,
            test=form.test,
            items=form.items,
            taken=form.taken,
            costs=form.costs,
            evidence=form.evidence,
            detail=form.detail,
        )
    naming = {name: fields.pop(name) for name in RunForm.__struct_fields__ if name in fields}
    plan, run = find_run(state, convert(naming, RunForm))
    attempt = (
        len(state.run(plan, run).attempts) + 1 if kind == "claim" else _own_attempt(state, plan, run, seat)
    )
    return convert({"run": run, "attempt": attempt} | fields, KINDS[kind])


def _own_attempt(state: State, plan: PlanRecord, run: Run, seat: str) -> int:
    if state.matrix(plan).plan.mode == "reported":
        return 0
    attempts = enumerate(state.run(plan, run).attempts, 1)
    return max((number for number, attempt in attempts if attempt.seat == seat), default=0)


def find_leases(state: Snapshot, seat: str, claim: Reference | None) -> list[Lease]:
    """The live claim that is named, or else all that this seat holds."""
    leases = state.view.scan(Lease)
    if claim is None:
        return [it for it in leases if it.attempt.seat == seat]
    index = state.find(claim)
    if found := [it for it in leases if it.attempt.claim == index]:
        return found
    raise Refused("own-claim", f"entry #{index} is not a live claim")


def _spelt_as(name: str, names: list[str]) -> str:
    return name if (place := find_value(name, names)) is None else names[place]


def _unregistered(problem: str) -> Refused:
    return Refused("registered-run", problem)


def find_run(state: State, form: RunForm) -> tuple[PlanRecord, Run]:
    try:
        plan = state.view.get(PlanRecord, form.plan) or state.plan(
            _spelt_as(form.plan, [it.key for it in state.plans()])
        )
        matrix = state.matrix(plan)
        if matrix.plan.search:
            raise InputError(f"in search {plan.key} only `seat run` runs candidates and scores them")
        stages = matrix.plan.stages
        stage = (
            None if form.stage is None else matrix.stage(_spelt_as(form.stage, [it.name for it in stages]))
        )
    except InputError as error:
        raise _unregistered(str(error)) from None
    if stage is None and len(stages) > 1:
        raise InputError(f"stage: missing; plan {plan.key} has {', '.join(it.name for it in stages)}")
    stage = stage or stages[0]
    if form.seed is None and len(stage.seeds) > 1:
        raise InputError(f"seed: missing; stage {stage.name} has {stage.seeds}")

    axes = matrix.plan.axes
    if not form.cell.keys() <= axes.keys():
        known = [*axes, *matrix.plan.grid, *(name for it in matrix.plan.overrides for name in it.grid)]
        if stray := [name for name in form.cell if name not in known]:
            raise InputError(f"cell.{stray[0]}: plan {plan.key} has no such axis; {nearest(stray[0], known)}")
    position = []
    for name, values in axes.items():
        place = matrix.place(name, form.cell[name]) if name in form.cell else None
        position.append(_place(form, name, values) if place is None else place)
    cell = matrix.cell(tuple(position))
    points = matrix.points(stage, cell, state.picks(plan))
    point = points[0]
    if len(points) > 1 or form.cell.keys() - axes.keys():
        if stray := [name for name in form.cell if name not in axes and name not in cell.grid]:
            raise _unregistered(f"the cell {describe(cell.axes)} has no grid over {stray[0]}")
        point = 0
        for name, values in cell.grid.items():
            point = point * len(values) + _place(form, name, values)
    return plan, matrix.run(stage, cell, point, stage.seeds[0] if form.seed is None else form.seed)


def _place(form: RunForm, name: str, values: list[Value]) -> int:
    if name not in form.cell:
        if len(values) == 1:
            return 0
        raise InputError(f"cell.{name}: missing; {nearest('', values)}")
    if (place := find_value(given := form.cell[name], values)) is None:
        hint = nearest(given if isinstance(given, str) else "", values)
        raise _unregistered(f"plan {form.plan} does not register {name} = {spell(given)}; {hint}")
    return place
