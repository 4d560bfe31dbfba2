"""Checks of a whole plan: fairness between its runs, replays, leases and completeness."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator

from ..admission.samples import awaiting_replay, replays_owed
from ..entries.payloads import Receipt, Signed
from ..results import Results
from ..results.replays import RESUMED, Replays
from ..search.confirmation import without_the_race
from ..state.selection import finite
from ..state.state import State, runs_left, seconds_between
from . import (
    agents,
    commands,
    devices,
    disclosures,
    held_out,
    landlock,
    looks,
    reading,
    scorers,
    searches,
    threads,
)
from .items import item_sets
from .problem import AuditCheck, Problem, count
from .receipts import RECEIPT_CHECKS

PlanCheck = Callable[[State, Results], Iterator[Problem]]


def each_receipt(state: State, results: Results) -> Iterator[Problem]:
    for row in results.rows:
        if receipt := row.receipt:
            for check, find_faults in RECEIPT_CHECKS.items():
                for fault in find_faults(state, results, row, receipt.payload):
                    yield check.problem(f"{results.matrix.label(row.run)}: {fault}", [receipt.index])


_UNEQUAL = "Methods that are compared did not get the same start, data or budget"
INITIAL_WEIGHTS = AuditCheck("initial-weights", "rejected", _UNEQUAL)
BUDGET = AuditCheck("budget", "rejected", _UNEQUAL)
EXAMPLE_COUNT = AuditCheck("example-count", "rejected", _UNEQUAL)
BATCH_ORDER = AuditCheck("batch-order", "rejected", _UNEQUAL)
AUGMENTATION = AuditCheck("augmentation", "rejected", _UNEQUAL)
# What must be equal between methods. A run that stopped early saw fewer batches, so it is excused from some.
_MATCHED: dict[AuditCheck, Callable[[Receipt], Hashable]] = {
    INITIAL_WEIGHTS: lambda receipt: receipt.status != "failed" and receipt.evidence.initial_weights,
    BUDGET: lambda receipt: receipt.status != "failed" and receipt.evidence.budget,
    EXAMPLE_COUNT: lambda receipt: receipt.status == "completed" and finite(receipt.costs.get("examples")),
    BATCH_ORDER: lambda receipt: receipt.status == "completed" and receipt.evidence.batch_order,
    AUGMENTATION: lambda receipt: receipt.status == "completed" and receipt.evidence.augmentation,
}


def matched_runs(state: State, results: Results) -> Iterator[Problem]:
    """Runs that differ only in method and grid point start alike and see the same examples."""
    matrix = results.matrix
    # The first axis stands in as the method for reports; the rule binds only one that the plan means.
    method = matrix.method_axis if matrix.plan.method or matrix.method_axis == "rule" else None
    groups: dict[Hashable, list[Signed[Receipt]]] = defaultdict(list)
    for row in results.rows:
        if row.receipt:
            others = tuple(at for name, at in zip(row.cell.axes, row.run.cell, strict=True) if name != method)
            groups[row.run.stage, row.run.seed, others].append(row.receipt)
    for group in (group for group in groups.values() if len(group) > 1):
        for check, read in _MATCHED.items():
            peers: dict[Hashable, list[Signed[Receipt]]] = defaultdict(list)
            for it in group:
                # The engine always observes these, so there a blank differs from a value.
                if (value := read(it.payload)) or (matrix.plan.engine and value is not False):
                    start = (it.payload.evidence.network, it.payload.evidence.origin)
                    peers[start if check is INITIAL_WEIGHTS else None].append(it)
            for alike in peers.values():
                usual = Counter(read(receipt.payload) for receipt in alike).most_common(1)[0][0]
                model = next(receipt for receipt in alike if read(receipt.payload) == usual)
                for receipt in alike:
                    if (value := read(receipt.payload)) != usual and receipt is not model:
                        what = check.name.replace("-", " ")
                        fault = f"{what} {str(value)[:12]} differs from {str(usual)[:12]} in #{model.index}"
                        yield check.problem(f"{matrix.label(receipt.payload.run)}: {fault}", [receipt.index])


REPLAY = AuditCheck(
    "replay",
    "rejected",
    "A result came out differently when it was run again",
    milder="qualified",
    is_dismissible=True,
)
REPLAY_CODE = AuditCheck(
    "replay-code", "qualified", "A result was checked with other code than it came from", milder="noted"
)
REPLAY_RESUMED = AuditCheck(
    "replay-resumed", "noted", "A result that was interrupted could be checked only roughly"
)


def replays(state: State, results: Results) -> Iterator[Problem]:
    overruled = {index for case in results.cases if case.decision == "upheld" for index in case.about}
    judge, inexact = Replays(results), dict[int, Signed[Receipt]]()
    for row in results.rows:
        for replay in results.replays.get(row.receipt.index, []) if row.receipt else []:
            assert row.receipt
            found = judge.compare(row.receipt.payload, replay.payload, replay.index)
            said = f"{results.matrix.label(row.run)}: replay #{replay.index}"
            said += ", on other code," if found.other_code else ""
            message, about = f"{said} disagrees: {'; '.join(found.faults)}", [row.receipt.index]
            if not found.faults:
                if found.other_code:
                    yield REPLAY_CODE.problem(f"{said} agrees", about, is_mild=True)
                elif found.resumed and judge.faults(
                    row.receipt.payload, replay.payload, replay.index, exact=True
                ):
                    inexact[row.receipt.index] = row.receipt
            elif replay.index in overruled:
                yield REPLAY.problem(f"{message} (overruled)", about, is_mild=True)
            elif found.other_code and state.rules_at(replay.index).other_code_excuses_replays:
                # The change of code may be all that it shows.
                yield REPLAY_CODE.problem(message, about)
            else:
                yield REPLAY.problem(message, about, shown_by=replay.index)
    if inexact:
        # Whoever pauses a run gains this much room, so the reader is told whose runs have used it.
        message = (
            f"the replay of {count(len(inexact), 'run')} agrees within the tolerance, and not exactly, since "
            f"{RESUMED} ({commands.runs_by_method(results, [*inexact.values()])})"
        )
        yield REPLAY_RESUMED.problem(message, list(inexact))


MISSING_REPLAYS = AuditCheck(
    "missing-replays", "incomplete", "Fewer results have been run again than the study's rules ask"
)
SKIPPED_REPLAYS = AuditCheck(
    "skipped-replays", "qualified", "Some results were picked for a check and never checked"
)


def sampling(state: State, results: Results) -> Iterator[Problem]:
    if owed := replays_owed(state, results.record):
        message = f"the charter asks for {count(owed, 'more replay')}, drawn by `seat replay --sample`"
        yield MISSING_REPLAYS.problem(message)
    if skipped := awaiting_replay(state, results.record):
        message = f"{count(len(skipped), 'receipt')} drawn for a replay, and not replayed"
        yield SKIPPED_REPLAYS.problem(message, skipped)


LEASE = AuditCheck(
    "lease", "rejected", "One seat took a run from another that was still working on it", is_dismissible=True
)


def leases(state: State, results: Results) -> Iterator[Problem]:
    """A seat may take over another's claim only once its lease has run out."""
    for record in results.runs:
        for attempt in record.attempts:
            by_proxy = any(
                outcome.by_proxy and outcome.receipt == attempt.ended for outcome in record.outcomes
            )
            if attempt.ended is None or not (by_proxy or attempt.end == "superseded"):
                continue
            taker = state.entry(attempt.ended).body
            is_taken = taker.seat != attempt.seat and (by_proxy or taker.kind == "claim")
            if is_taken and not state.lapsed(attempt, taker.time, taker.index):
                message = (
                    f"{taker.seat} took claim #{attempt.claim} from {attempt.seat} before its lease ran out, "
                    f"{seconds_between(attempt.renewed, taker.time):.0f} s after it was renewed"
                )
                yield LEASE.problem(message, [taker.index])


BLOCKED_RUNS = AuditCheck("blocked-runs", "incomplete", "Some runs kept crashing and have no result")
MISSING_RUNS = AuditCheck("missing-runs", "incomplete", "The plan is not finished")
SPENT_RUNS = AuditCheck(
    "spent-runs", "incomplete", "Some test results were struck out, and cannot be run again"
)


def completeness(state: State, results: Results) -> Iterator[Problem]:
    plan = results.record
    if plan.withdrawn is not None:
        return
    if blocked := state.blocked(plan.key):
        message = f"{count(len(blocked), 'run')} out of attempts, until `seat retry` or `seat fail`"
        yield BLOCKED_RUNS.problem(message, sorted(run.index for run in blocked))
    for stage in results.matrix.plan.stages:
        legs = results.matrix.legs(stage)
        # The primary cells are one panel, however their families are run. Each ladder is one of its own.
        for ladder in ("", *results.matrix.plan.ladders):
            own = [leg for leg in legs if ladder == results.matrix.ladder(leg.family)]
            if missing := runs_left(plan, *own):
                total = count(sum(plan.total[leg.name] for leg in own), "run")
                where = ", ".join(
                    f"{left:,} in {leg.family}" for leg in own if (left := runs_left(plan, leg))
                )
                message = f"stage {stage.name}{ladder and f', ladder {ladder}'}: {missing:,} of {total} to go"
                yield MISSING_RUNS.problem(message + f" ({where})" * (len(own) > 1))
    if spent := [
        outcome.receipt
        for row in results.rows
        if row.record.spent and not row.is_spared
        for outcome in row.record.outcomes
    ]:
        message = f"{count(len(spent), 'receipt')} voided after the unseal; those runs can have no result"
        yield SPENT_RUNS.problem(message, spent)


def _of_the_confirmation(check: PlanCheck) -> PlanCheck:
    return lambda state, results: check(state, without_the_race(results))


PLAN_CHECKS: list[PlanCheck] = [
    each_receipt,
    matched_runs,
    item_sets,
    looks.boundaries,
    replays,
    sampling,
    leases,
    completeness,
    disclosures.discarded_work,
    disclosures.late_revisions,
    disclosures.second_chances,
    disclosures.stops_by_hand,
    disclosures.changed_code,
    devices.unchecked_devices,
    devices.failed_device_checks,
    devices.contended_times,
    devices.cpu_for_gpus,
    reading.free_corrections,
    reading.read_again,
    reading.last_of_several,
    reading.ended_early,
    commands.without_sandbox,
    landlock.under_landlock,
    commands.differing_dependencies,
    threads.mixed_threads,
    held_out.validation_as_test,
    held_out.unsealed_data,
    held_out.without_weights,
    held_out.origin_saw_test,
    disclosures.withdrawal,
    agents.agents,
    disclosures.borrowed_seeds,
]
# What qualifies a plan by throwing doubt on its comparison is asked only of a search's confirmation.
SEARCH_CHECKS: list[PlanCheck] = [
    each_receipt,
    searches.other_code,
    replays,
    sampling,
    leases,
    searches.unfit_champion,
    searches.uncontained,
    landlock.under_landlock,
    scorers.self_scored,
    scorers.code_in_output,
    scorers.called_names,
    searches.allowed_access,
    devices.unchecked_devices,
    devices.failed_device_checks,
    devices.cpu_for_gpus,
    searches.second_chances,
    reading.last_of_several,
    disclosures.late_revisions,
    disclosures.withdrawal,
    agents.agents,
    held_out.origin_saw_test,
    *map(
        _of_the_confirmation,
        (
            completeness,
            item_sets,
            disclosures.discarded_work,
            disclosures.second_chances,
            disclosures.stops_by_hand,
            reading.ended_early,
            commands.without_sandbox,
            commands.differing_dependencies,
            threads.mixed_threads,
            held_out.validation_as_test,
            held_out.unsealed_data,
            held_out.without_weights,
        ),
    ),
]
