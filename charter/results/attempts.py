"""What became of a plan's attempts. Each way to try again is a way to cheat, so each is counted by method."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from ..entries.values import spell
from ..plans.matrix import Matrix
from ..state.records import Attempt, RunRecord
from . import Results

# "started over" is a stop too: one after which the run did not go on from the checkpoint that it left.
# "given up" is a release by hand, or any attempt that ended with no result under rules 1.
# A "fresh start" is a retry too: one that sets the run's checkpoint aside.
Setback = Literal[
    "stop", "started over", "crash", "given up", "stopped by hand", "retry", "fresh start", "failed by hand"
]


class Incident(msgspec.Struct, frozen=True):
    kind: Setback
    method: str
    # The entry that shows it.
    index: int


def incidents(results: Results) -> Iterator[Incident]:
    """Yields the setbacks under every revision, in the order of runs."""
    matrices = results.matrices()
    for record in results.runs:
        for kind, index in _setbacks(results, matrices, record):
            matrix = matrices[record.run.revision]
            yield Incident(kind, spell(matrix.cell(record.run.cell).axes[matrix.method_axis]), index)


def by_method(found: list[Incident]) -> dict[str, Counter[Setback]]:
    counts: dict[str, Counter[Setback]] = defaultdict(Counter)
    for incident in found:
        counts[incident.method][incident.kind] += 1
    return counts


def _setbacks(
    results: Results, matrices: dict[int, Matrix], record: RunRecord
) -> Iterator[tuple[Setback, int]]:
    reported = {outcome.attempt for outcome in record.outcomes if not outcome.by_proxy}
    for number, attempt in enumerate(record.attempts, 1):
        if attempt.ended is None or number in reported:
            continue
        if attempt.end == "stop":
            yield "stopped by hand", attempt.ended
            continue
        if attempt.cause != "stop":
            yield "crash" if attempt.cause == "crash" else "given up", attempt.ended
            continue
        yield "stop", attempt.ended
        # From the unseal on its weights are fixed, so nothing is gained by starting again.
        is_open = not record.unseals or record.unseals[0] > attempt.ended
        if (
            number < len(record.attempts)
            and is_open
            and not went_on(matrices, attempt, record.attempts[number])
        ):
            yield "started over", record.attempts[number].claim
    yield from (("retry", index) for index in record.retries)
    yield from (("fresh start", index) for index in record.fresh_starts)
    yield from (("failed by hand", outcome.receipt) for outcome in record.outcomes if outcome.failed_by_hand)


def went_on(matrices: dict[int, Matrix], stopped: Attempt, following: Attempt) -> bool:
    """Whether an attempt took up the work where the one before it had left off."""
    if not stopped.started and not stopped.left:
        return True
    before, after = matrices[stopped.revision], matrices[following.revision]
    # The engine ignores a checkpoint of other code, or from another model of device.
    is_alike = (before.code, stopped.device.model) == (after.code, following.device.model)
    if not (is_alike or after.plan.resumes_on_other_code):
        return False
    # A seat that is killed cannot say what it left, so any checkpoint of its own is taken to be that.
    is_same = (
        stopped.seat == following.seat if stopped.end == "superseded" else stopped.left == following.found
    )
    return bool(following.found) and is_same
