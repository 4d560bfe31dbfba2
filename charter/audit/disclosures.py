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
from .problem import AuditCheck, Problem, by_method, count

_ANOTHER_TRY = "Each further try is another chance of a lucky result"


ABANDONED_ATTEMPTS = AuditCheck("abandoned-attempts", "qualified", f"Some work was dropped. {_ANOTHER_TRY}")
VOIDED_RECEIPTS = AuditCheck("voided-receipts", "qualified", "Some results were struck out as faulty")
SUPERSEDED_RECEIPTS = AuditCheck(
    "superseded-receipts", "qualified", "A revision of the plan replaced earlier results"
)
FORMER_SELECTIONS = AuditCheck("former-selections", "qualified", "Settings were selected more than once")
UNATTESTED = AuditCheck(
    "unattested", "qualified", "Nothing shows that these numbers came from the registered code"
)


def discarded_work(state: State, results: Results) -> Iterator[Problem]:
    carried = carried_over(results)
    abandoned = [
        attempt.claim
        for record in results.runs
        for number, attempt in enumerate(record.attempts, 1)
        if (attempt.end or not state.is_current(results.record, record.run))
        and attempt.claim not in carried
        and "stop" not in (attempt.cause, attempt.end)
        and not any(outcome.attempt == number and not outcome.by_proxy for outcome in record.outcomes)
    ]
    by_hand = [row.receipt.index for row in results.rows if row.receipt and not row.receipt.payload.attested]
    fates = {
        fate: [
            displaced.receipt.index
            for displaced in results.displaced
            if displaced.fate == fate and displaced.receipt.index not in carried
        ]
        for fate in ("voided", "superseded")
    }
    selections = [index for index in results.record.former_selections if index not in carried]
    for check, entries, noun, what in (
        (ABANDONED_ATTEMPTS, sorted(abandoned), "attempt", "ended with no result"),
        (VOIDED_RECEIPTS, fates["voided"], "receipt", "voided by upheld findings"),
        (SUPERSEDED_RECEIPTS, fates["superseded"], "receipt", "superseded"),
        (FORMER_SELECTIONS, selections, "selection", "voided or outdated"),
        (UNATTESTED, by_hand, "result", "reported by hand, and so unattested"),
    ):
        if entries:
            yield check.problem(f"{count(len(entries), noun)} {what}", entries)


AFTER_RESULTS = AuditCheck(
    "after-results", "qualified", "Whoever wrote this version of the plan could already have seen results"
)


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
            yield AFTER_RESULTS.problem(message, [entry.index])


def _among_families(results: Results, number: int) -> str:
    """Where families run apart, one's results can guide a change to another."""
    if not results.matrix.plan.apart:
        return ""
    matrices, revision = results.matrices(), results.record.revisions[number - 1]
    earlier = (
        record.run
        for record in results.runs
        if record.outcomes and record.outcomes[0].receipt < revision.index
    )
    seen = sorted({matrices[run.revision].leg_of(run).name for run in earlier})
    frozen = [leg for leg, since in revision.since.items() if since == number]
    return (
        f" (it freezes {', '.join(frozen) or 'no stage'} anew; {', '.join(seen) or 'no stage'} had results)"
    )


REUSED_SEED = AuditCheck("reused-seed", "qualified", "A seed of the final test had been used while exploring")


def borrowed_seeds(state: State, results: Results) -> Iterator[Problem]:
    """Admission keeps a plan's test seeds fresh; this looks at earlier plans on the same data."""
    matrix, entry = results.matrix, results.revisions[-1]
    confirming = {seed for stage in matrix.plan.stages if stage.test for seed in stage.seeds}
    for other in state.plans() if confirming else []:
        if other.key != matrix.plan.name and other.revisions[0].index < entry.index:
            theirs = state.matrix(other)
            reused = confirming & {
                seed for stage in theirs.plan.stages if not stage.test for seed in stage.seeds
            }
            if reused and test_sets(matrix) & test_sets(theirs):
                message = f"it confirms with seed {min(reused)}, which plan {other.key} explores with"
                yield REUSED_SEED.problem(message, [entry.index])


STARTED_OVER = AuditCheck(
    "started-over", "qualified", f"Some runs began again from the start. {_ANOTHER_TRY}"
)
RETRIED_RUNS = AuditCheck("retried-runs", "qualified", f"Some runs were tried again. {_ANOTHER_TRY}")
STARTED_AFRESH = AuditCheck(
    "started-afresh", "qualified", f"Someone chose to train some runs again from the start. {_ANOTHER_TRY}"
)
FAILED_BY_HAND = AuditCheck(
    "failed-by-hand", "qualified", "A person, and not the plan's rules, decided that some runs had failed"
)
# Each kind of setback has a check, a noun to count it by, and the words that follow the count.
_SETBACKS: dict[Setback, tuple[AuditCheck, str, str]] = {
    "started over": (
        STARTED_OVER,
        "stop",
        "after which the run did not go on from the checkpoint that it left",
    ),
    "retry": (RETRIED_RUNS, "run", "given new attempts"),
    "fresh start": (STARTED_AFRESH, "run", "retried from nothing, with any checkpoint set aside"),
    "failed by hand": (FAILED_BY_HAND, "failure", "signed by hand"),
}


def second_chances(state: State, results: Results) -> Iterator[Problem]:
    found = list(incidents(results))
    for kind, (check, noun, what) in _SETBACKS.items():
        if these := [incident for incident in found if incident.kind == kind]:
            each = by_method(Counter(incident.method for incident in these), noun)
            message = f"{count(len(these), noun)} {what} ({each})"
            yield check.problem(message, sorted(incident.index for incident in these))


STOPPED_BY_HAND = AuditCheck(
    "stopped-by-hand", "qualified", "Someone who could see a run's progress stopped it"
)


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
                yield STOPPED_BY_HAND.problem(message, [entry.index])


CHANGED_CODE = AuditCheck("changed-code", "qualified", "The results do not all come from the same code")


def changed_code(state: State, results: Results) -> Iterator[Problem]:
    if versions := code_versions(results):
        changes = [
            f"revision {version.revision} changed {', '.join(version.changes)}" for version in versions[1:]
        ]
        runs = [f"of revision {version.revision}: {by_method(version.runs)}" for version in versions]
        message = f"runs were kept though {'; '.join(changes)}. Runs on the code {'; '.join(runs)}"
        entries = [results.revisions[version.revision - 1].index for version in versions[1:]]
        yield CHANGED_CODE.problem(message, entries)


WITHDRAWN = AuditCheck(
    "withdrawn", "qualified", "The plan was given up, and takes no more runs", milder="noted"
)


def withdrawal(state: State, results: Results) -> Iterator[Problem]:
    if entry := results.withdrawal:
        has_begun = state.has_begun(results.record.key)
        when = "after its runs had begun" if has_begun else "before any run was recorded"
        message = f"{entry.seat} withdrew the plan {when}: {entry.payload.reason}"
        yield WITHDRAWN.problem(message, [entry.index], is_mild=not has_begun)
