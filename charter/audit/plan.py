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
from . import commands, devices, disclosures, held_out, reading, searches, threads
from .items import item_sets
from .problem import Problem, count
from .receipts import RECEIPT_CHECKS

PlanCheck = Callable[[State, Results], Iterator[Problem]]


def each_receipt(state: State, results: Results) -> Iterator[Problem]:
    for row in results.rows:
        if receipt := row.receipt:
            for name, check in RECEIPT_CHECKS.items():
                for fault in check(state, results, row, receipt.payload):
                    yield Problem(
                        name, "rejected", f"{results.matrix.label(row.run)}: {fault}", [receipt.index]
                    )


# What must be equal between methods. A run that stopped early saw fewer batches, so it is excused from some.
_MATCHED: list[tuple[str, str, Callable[[Receipt], Hashable]]] = [
    ("initial-weights", "initial weights", lambda it: it.status != "failed" and it.evidence.initial_weights),
    ("budget", "budget", lambda it: it.status != "failed" and it.evidence.budget),
    (
        "example-count",
        "example count",
        lambda it: it.status == "completed" and finite(it.costs.get("examples")),
    ),
    ("batch-order", "batch order", lambda it: it.status == "completed" and it.evidence.batch_order),
    ("augmentation", "augmentation", lambda it: it.status == "completed" and it.evidence.augmentation),
]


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
        for check, what, read in _MATCHED:
            peers: dict[Hashable, list[Signed[Receipt]]] = defaultdict(list)
            for it in group:
                # The engine always observes these, so there a blank differs from a value.
                if (value := read(it.payload)) or (matrix.plan.engine and value is not False):
                    start = (it.payload.evidence.network, it.payload.evidence.origin)
                    peers[start if check == "initial-weights" else None].append(it)
            for alike in peers.values():
                usual = Counter(read(it.payload) for it in alike).most_common(1)[0][0]
                model = next(it for it in alike if read(it.payload) == usual)
                for it in alike:
                    if (value := read(it.payload)) != usual and it is not model:
                        fault = f"{what} {str(value)[:12]} differs from {str(usual)[:12]} in #{model.index}"
                        yield Problem(
                            check, "rejected", f"{matrix.label(it.payload.run)}: {fault}", [it.index]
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
                    yield Problem("replay-code", "noted", f"{said} agrees", about)
                elif found.resumed and judge.faults(
                    row.receipt.payload, replay.payload, replay.index, exact=True
                ):
                    inexact[row.receipt.index] = row.receipt
            elif replay.index in overruled:
                yield Problem("replay", "qualified", f"{message} (overruled)", about)
            elif found.other_code and state.rules_at(replay.index).other_code_excuses_replays:
                # The change of code may be all that it shows.
                yield Problem("replay-code", "qualified", message, about)
            else:
                yield Problem("replay", "rejected", message, about, shown_by=replay.index)
    if inexact:
        # Whoever pauses a run gains this much room, so the reader is told whose runs have used it.
        message = (
            f"the replay of {count(len(inexact), 'run')} agrees within the tolerance, and not exactly, since "
            f"{RESUMED} ({commands.runs_by_method(results, [*inexact.values()])})"
        )
        yield Problem("replay-resumed", "noted", message, list(inexact))


def sampling(state: State, results: Results) -> Iterator[Problem]:
    if owed := replays_owed(state, results.record):
        message = f"the charter asks for {count(owed, 'more replay')}, drawn by `seat replay --sample`"
        yield Problem("missing-replays", "incomplete", message)
    if skipped := awaiting_replay(state, results.record):
        message = f"{count(len(skipped), 'receipt')} drawn for a replay, and not replayed"
        yield Problem("skipped-replays", "qualified", message, skipped)


def leases(state: State, results: Results) -> Iterator[Problem]:
    """A seat may take over another's claim only once its lease has run out."""
    for record in results.runs:
        for attempt in record.attempts:
            by_proxy = any(it.by_proxy and it.receipt == attempt.ended for it in record.outcomes)
            if attempt.ended is None or not (by_proxy or attempt.end == "superseded"):
                continue
            taker = state.entry(attempt.ended).body
            is_taken = taker.seat != attempt.seat and (by_proxy or taker.kind == "claim")
            if is_taken and not state.lapsed(attempt, taker.time, taker.index):
                message = (
                    f"{taker.seat} took claim #{attempt.claim} from {attempt.seat} before its lease ran out, "
                    f"{seconds_between(attempt.renewed, taker.time):.0f} s after it was renewed"
                )
                yield Problem("lease", "rejected", message, [taker.index])


def completeness(state: State, results: Results) -> Iterator[Problem]:
    plan = results.record
    if plan.withdrawn is not None:
        return
    if blocked := state.blocked(plan.key):
        message = f"{count(len(blocked), 'run')} out of attempts, until `seat retry` or `seat fail`"
        yield Problem("blocked-runs", "incomplete", message, sorted(it.index for it in blocked))
    for stage in results.matrix.plan.stages:
        legs = results.matrix.legs(stage)
        # The primary cells are one panel, however their families are run. Each ladder is one of its own.
        for ladder in ("", *results.matrix.plan.ladders):
            own = [it for it in legs if ladder == results.matrix.ladder(it.family)]
            if missing := runs_left(plan, *own):
                total = count(sum(plan.total[it.name] for it in own), "run")
                where = ", ".join(f"{left:,} in {it.family}" for it in own if (left := runs_left(plan, it)))
                message = f"stage {stage.name}{ladder and f', ladder {ladder}'}: {missing:,} of {total} to go"
                yield Problem("missing-runs", "incomplete", message + f" ({where})" * (len(own) > 1))
    if spent := [it.receipt for row in results.rows if row.record.spent for it in row.record.outcomes]:
        message = f"{count(len(spent), 'receipt')} voided after the unseal; those runs can have no result"
        yield Problem("spent-runs", "incomplete", message, spent)


def _of_the_confirmation(check: PlanCheck) -> PlanCheck:
    return lambda state, results: check(state, without_the_race(results))


PLAN_CHECKS: list[PlanCheck] = [
    each_receipt,
    matched_runs,
    item_sets,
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
    reading.free_corrections,
    reading.read_again,
    reading.last_of_several,
    reading.ended_early,
    commands.without_sandbox,
    commands.differing_dependencies,
    threads.mixed_threads,
    held_out.validation_as_test,
    held_out.unsealed_data,
    held_out.without_weights,
    disclosures.withdrawal,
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
    devices.unchecked_devices,
    devices.failed_device_checks,
    searches.second_chances,
    reading.last_of_several,
    disclosures.late_revisions,
    disclosures.withdrawal,
    *map(
        _of_the_confirmation,
        (
            completeness,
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
