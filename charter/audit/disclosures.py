"""What a reader must be told of a plan, though none of it is a fault. Each qualifies the verdict."""

from collections import Counter
from collections.abc import Iterator

from ..admission.plans import test_sets
from ..entries.payloads import Stop
from ..results import Results
from ..results.attempts import Setback, incidents
from ..results.code_versions import code_versions
from ..results.corrections import carried_over
from ..state.state import State
from .problem import Problem, by_method, count

_SETBACKS: dict[Setback, tuple[str, str, str]] = {
    "started over": (
        "started-over",
        "stop",
        "after which the run did not go on from the checkpoint that it left",
    ),
    "retry": ("retried-runs", "run", "given new attempts"),
    "fresh start": ("started-afresh", "run", "retried from nothing, with any checkpoint set aside"),
    "failed by hand": ("failed-by-hand", "failure", "signed by hand"),
}


def discarded_work(state: State, results: Results) -> Iterator[Problem]:
    carried = carried_over(results)
    abandoned = [
        attempt.claim
        for record in results.runs
        for number, attempt in enumerate(record.attempts, 1)
        if (attempt.end or not state.is_current(results.record, record.run))
        and attempt.claim not in carried
        and "stop" not in (attempt.cause, attempt.end)
        and not any(it.attempt == number and not it.by_proxy for it in record.outcomes)
    ]
    by_hand = [row.receipt.index for row in results.rows if row.receipt and not row.receipt.payload.attested]
    fates = {
        fate: [
            it.receipt.index
            for it in results.displaced
            if it.fate == fate and it.receipt.index not in carried
        ]
        for fate in ("voided", "superseded")
    }
    selections = [index for index in results.record.former_selections if index not in carried]
    for check, entries, noun, what in (
        ("abandoned-attempts", sorted(abandoned), "attempt", "ended with no result"),
        ("voided-receipts", fates["voided"], "receipt", "voided by upheld findings"),
        ("superseded-receipts", fates["superseded"], "receipt", "superseded"),
        ("former-selections", selections, "selection", "voided or outdated"),
        ("unattested", by_hand, "result", "reported by hand, and so unattested"),
    ):
        if entries:
            yield Problem(check, "qualified", f"{count(len(entries), noun)} {what}", entries)


def late_revisions(state: State, results: Results) -> Iterator[Problem]:
    for number, (revision, entry) in enumerate(
        zip(results.record.revisions, results.revisions, strict=True), 1
    ):
        if revision.informed:
            message = (
                f"revision {number} was registered after results could have been seen"
                f"{_among_families(results, number)}: "
                f"{entry.payload.plan.reason}"
                if number > 1
                else "the plan was registered after results on the same test data had been seen"
            )
            yield Problem("after-results", "qualified", message, [entry.index])


def _among_families(results: Results, number: int) -> str:
    """Where families run apart, one's results can guide a change to another."""
    if not results.matrix.plan.apart:
        return ""
    matrices, revision = results.matrices(), results.record.revisions[number - 1]
    earlier = (it.run for it in results.runs if it.outcomes and it.outcomes[0].receipt < revision.index)
    seen = sorted({matrices[run.revision].leg_of(run).name for run in earlier})
    frozen = [leg for leg, since in revision.since.items() if since == number]
    return (
        f" (it freezes {', '.join(frozen) or 'no stage'} anew; {', '.join(seen) or 'no stage'} had results)"
    )


def borrowed_seeds(state: State, results: Results) -> Iterator[Problem]:
    """Admission keeps a plan's test seeds fresh; this looks at earlier plans on the same data."""
    matrix, entry = results.matrix, results.revisions[-1]
    confirming = {seed for stage in matrix.plan.stages if stage.test for seed in stage.seeds}
    for other in state.plans() if confirming else []:
        if other.key != matrix.plan.name and other.revisions[0].index < entry.index:
            theirs = state.matrix(other)
            reused = confirming & {seed for it in theirs.plan.stages if not it.test for seed in it.seeds}
            if reused and test_sets(matrix) & test_sets(theirs):
                message = f"it confirms with seed {min(reused)}, which plan {other.key} explores with"
                yield Problem("reused-seed", "qualified", message, [entry.index])


def second_chances(state: State, results: Results) -> Iterator[Problem]:
    found = list(incidents(results))
    for kind, (check, noun, what) in _SETBACKS.items():
        if these := [it for it in found if it.kind == kind]:
            each = by_method(Counter(it.method for it in these), noun)
            message = f"{count(len(these), noun)} {what} ({each})"
            yield Problem(check, "qualified", message, sorted(it.index for it in these))


def stops_by_hand(state: State, results: Results) -> Iterator[Problem]:
    """A run that is stopped because it looks bad must still show how it looked."""
    matrices = results.matrices()
    for record in results.runs:
        for attempt in record.attempts:
            if attempt.end == "stop" and attempt.ended is not None:
                matrix, entry, last = (
                    matrices[record.run.revision],
                    state.signed(attempt.ended, Stop),
                    attempt.progress,
                )
                seen = "before it had shown a score"
                if last and last.score is not None:
                    metric = matrix.cell(record.run.cell).metric.name
                    seen = f"at {metric} {last.score:.6g}, after step {last.step:,}"
                message = (
                    f"{matrix.label(record.run)}: {entry.seat} stopped it {seen}: {entry.payload.reason}"
                )
                yield Problem("stopped-by-hand", "qualified", message, [entry.index])


def changed_code(state: State, results: Results) -> Iterator[Problem]:
    if versions := code_versions(results):
        changes = [f"revision {it.revision} changed {', '.join(it.changes)}" for it in versions[1:]]
        runs = [f"of revision {it.revision}: {by_method(it.runs)}" for it in versions]
        message = f"runs were kept though {'; '.join(changes)}. Runs on the code {'; '.join(runs)}"
        entries = [results.revisions[it.revision - 1].index for it in versions[1:]]
        yield Problem("changed-code", "qualified", message, entries)


def withdrawal(state: State, results: Results) -> Iterator[Problem]:
    if entry := results.withdrawal:
        has_begun = state.has_begun(results.record.key)
        when = "after its runs had begun" if has_begun else "before any run was recorded"
        message = f"{entry.seat} withdrew the plan {when}: {entry.payload.reason}"
        yield Problem("withdrawn", "qualified" if has_begun else "noted", message, [entry.index])
