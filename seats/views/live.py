"""Attempts as they run, or as they ran: their numbers, their curve and their output.

Nothing from the test split is shown before the run's receipt.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from ...charter.entries.payloads import Candidate, Device, Progress, Receipt, RunPayload, Status
from ...charter.entries.values import Number, nearest
from ...charter.search.matrix import candidate_of
from ...charter.search.withholding import WHY_WITHHELD, withheld_files
from ...charter.state.records import PlanRecord, RunRecord
from ...charter.state.state import State
from ...ledger.errors import InputError
from ...templates.analysis.curves import curve, read_columns
from ..home.live import read_live
from ..home.workspace import Workspace
from ..study.artifacts import Artifacts
from ..study.snapshot import Reference, Snapshot
from ..study.study import Study

# The end of a log is all that is read for its last lines.
_TAIL_BYTES = 256 << 10
_FOLLOW_SECONDS = 0.2
_FETCH_SECONDS = 10.0
# After one attempt ends, the next of the same `seat run` begins within this time.
_BETWEEN_ATTEMPTS_SECONDS = 3.0


class Tail(msgspec.Struct, kw_only=True):
    plan: str
    run: str
    attempt: int
    # The claim that began it.
    claim: int
    seat: str
    device: Device
    standing: Status | Literal["running", "ended"]
    metric: str
    progress: Progress | None
    # The latest numbers, and the plan's metric by step. `test` is empty until the receipt.
    metrics: dict[str, Number] = {}
    test: dict[str, Number] = {}
    curve: list[tuple[Number, Number]] = []
    # None if its output is not on this machine.
    output: str | None = None
    # Where in the run's log `output` ends.
    offset: int = 0
    # Why `output` holds nothing that was printed after training, or "".
    withheld: str = ""


def plan_or_attempt(state: Snapshot, target: Reference) -> tuple[str, int | None]:
    """A plan's name; and if `target` is an entry about an attempt, the claim that began that."""
    if isinstance(target, str) and (plan := state.view.get(PlanRecord, target)):
        return plan.key, None
    try:
        index = state.find(target)
    except InputError as error:
        plans = (it.key for it in state.plans())
        raise InputError(f"{target!r} names no plan ({nearest(str(target), plans)}), and {error}") from None
    said = state.admitted(index)
    if not isinstance(said, RunPayload) or not said.attempt:
        raise InputError(f"entry #{index} is not about an attempt; name a plan, a claim or its receipt")
    return said.run.plan, state.run(state.plan(said.run.plan), said.run).attempts[said.attempt - 1].claim


def find_attempt(state: Snapshot, target: Reference) -> int:
    """The claim that a plan's name or an entry stands for: in a plan the latest, and a live one first."""
    if (claim := _of_candidate(state, target)) is not None:
        return claim
    plan, claim = plan_or_attempt(state, target)
    if claim := claim or latest_claim(state, plan, live=False):
        return claim
    raise InputError(f"no run of plan {plan} has been claimed")


def _of_candidate(state: Snapshot, target: Reference) -> int | None:
    """If `target` is a search's candidate, the claim of its latest attempt."""
    said = None
    if not (isinstance(target, str) and state.view.get(PlanRecord, target)):
        with suppress(InputError):
            said = state.admitted(index := state.find(target))
    if not isinstance(said, Candidate):
        return None
    records = state.view.scan(RunRecord, f"{said.plan}/")
    if claims := [
        run.attempts[-1].claim for run in records if run.attempts and candidate_of(run.run) == index
    ]:
        return max(claims)
    raise InputError(f"candidate #{index} has not run yet; `seat run {said.plan}` runs what is waiting")


def latest_claim(state: State, plan: str, *, live: bool) -> int | None:
    claims = [it.attempt.claim for it in state.leases(plan)]
    if not claims and not live:
        claims = [it.attempts[-1].claim for it in state.view.scan(RunRecord, f"{plan}/") if it.attempts]
    return max(claims, default=None)


def progress_of(study: Study, record: RunRecord, number: int) -> Progress | None:
    """As this machine has it, or else as the attempt's last renewal gave it."""
    attempt = record.attempts[number - 1]
    live = read_live(Workspace(study.own_folder, attempt.seat, record))
    return live.progress if live and live.attempt == number else attempt.progress


def tail(study: Study, state: State, claim: int, *, lines: int = 0, offset: int | None = None) -> Tail:
    """Its output is the last `lines` of the run's log, or all that follows `offset`."""
    said = state.signed(claim, RunPayload).payload
    plan, number = state.plan(said.run.plan), said.attempt
    matrix, record = state.matrix(plan, said.run.revision), state.run(plan, said.run)
    attempt, metric = record.attempts[number - 1], matrix.cell(said.run.cell).metric.name
    found = Tail(
        plan=plan.key,
        run=matrix.label(said.run),
        attempt=number,
        claim=claim,
        seat=attempt.seat,
        device=attempt.device,
        standing="ended" if attempt.end else "running",
        metric=metric,
        progress=progress_of(study, record, number),
        withheld=WHY_WITHHELD if state.matrix(plan).plan.withholds_output else "",
    )
    artifacts, workspace = Artifacts(study.folder), Workspace(study.own_folder, attempt.seat, record)
    receipts = {it.attempt: it.receipt for it in record.outcomes if not it.by_proxy}
    log: Path | None = workspace.log
    end = None
    if receipts:
        # A run has one log, which its attempts write one after another.
        receipt = state.signed(receipts.get(number, max(receipts.values())), Receipt).payload
        output = receipt.artifacts.get("output")
        log = artifacts.find(output.digest) if output else log
        if "output" in withheld_files(state.matrix(plan).plan, receipt):
            log, found.output = None, ""
        if number in receipts:
            found.standing, found.metrics, found.test = receipt.status, receipt.metrics, receipt.test
            found.curve = receipt_curve(artifacts, receipt, metric)
    else:
        live = read_live(workspace)
        if live and live.attempt == number:
            found.metrics, found.curve = live.metrics, live.curves.get(metric, [])
        end = live.sealed_from if live and live.sealed_from is not None else 0 if record.unseals else None
    if log:
        with suppress(FileNotFoundError):
            found.output, found.offset = _read(log, end, lines, offset)
    return found


def receipt_curve(artifacts: Artifacts, receipt: Receipt, metric: str) -> list[tuple[Number, Number]]:
    stored = receipt.artifacts.get("curve")
    columns = read_columns(artifacts.read(stored.digest) if stored else None) or {}
    return list(curve(columns.get("step", []), columns.get(metric, [])))


def follow(fetched: Callable[[], Study], target: Reference, lines: int) -> Iterator[Tail]:
    """Gives what is new until the attempt ends; for a plan, until none of its runs is going on."""
    study, fetched_at = fetched(), time.monotonic()
    now = study.read(lambda state: tail(study, state, find_attempt(state, target), lines=lines))
    yield now
    quiet_since = time.monotonic()

    def look(state: Snapshot) -> Tail:
        if now.standing != "running" and (claim := latest_claim(state, now.plan, live=True)):
            return tail(study, state, claim, lines=lines)
        return tail(study, state, now.claim, offset=now.offset)

    while now.standing == "running" or (
        target == now.plan and time.monotonic() - quiet_since < _BETWEEN_ATTEMPTS_SECONDS
    ):
        time.sleep(_FOLLOW_SECONDS)
        if time.monotonic() - fetched_at > _FETCH_SECONDS:
            study, fetched_at = fetched(), time.monotonic()
        before, now = now, study.read(look)
        now.offset = now.offset if now.claim != before.claim else max(now.offset, before.offset)
        if now.output or (now.claim, now.standing, now.progress) != (
            before.claim,
            before.standing,
            before.progress,
        ):
            yield now
        if "running" in (before.standing, now.standing):
            quiet_since = time.monotonic()


def _read(log: Path, end: int | None, lines: int, offset: int | None) -> tuple[str, int]:
    with log.open("rb") as file:
        size = file.seek(0, 2) if end is None else min(end, file.seek(0, 2))
        start = offset if offset is not None else max(0, size - _TAIL_BYTES) if lines else 0
        file.seek(start)
        data = file.read(max(0, size - start))
    # A progress bar writes its line again and again, and only the last of those is seen.
    rows = [row.rstrip(b"\r").rpartition(b"\r")[2] for row in data.split(b"\n")]
    shown = rows[-lines - (not rows[-1]) :] if lines and offset is None else rows
    return b"\n".join(shown).decode(errors="replace"), max(start, size)
