"""What a reader must know of how a command's output became its score."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator

from ..entries.payloads import LAST_OF_SEVERAL, Receipt, Run, Signed
from ..entries.rules import HOW_TO_UPGRADE
from ..entries.values import digest, spell
from ..plans.affects import READING
from ..plans.diff import Diff
from ..results import Results
from ..results.corrections import corrected_rows
from ..state.selection import finite
from ..state.state import State
from .commands import counted_receipts, runs_by_method
from .problem import AuditCheck, Problem, by_method, count

CORRECTED_READ = AuditCheck(
    "corrected-read", "noted", "How numbers are read was mended before a second run had ended"
)


def free_corrections(state: State, results: Results) -> Iterator[Problem]:
    """Runs that were under way are counted too, since their logs could be watched."""
    matrices = results.matrices()

    def methods(runs: Iterable[Run]) -> str:
        cells = (matrices[run.revision].cell(run.cell) for run in runs)
        return by_method(Counter(spell(cell.axes[results.matrix.method_axis]) for cell in cells))

    for number, revision in enumerate(results.record.revisions, 1):
        if not revision.corrects:
            continue
        begun = [record for record in results.runs if (record.first_entry or 0) < revision.index]
        ended = {record.run.place: record.run for record in begun if record.has_ended(revision.index)}
        others = {record.run.place: record.run for record in begun if record.run.place not in ended}
        names = Diff(results.record, matrices[number - 1], matrices[number]).names(READING)
        when = f"only {methods(ended.values())} had ended" if ended else "no run had ended"
        if others:
            when += f", others had only begun ({methods(others.values())})"
        message = (
            f"revision {number} corrected {', '.join(f'`{name}`' for name in names)} when {when}, "
            f"and none had met test data: {matrices[number].plan.reason}"
        )
        yield CORRECTED_READ.problem(message, [revision.index])


READ_AGAIN = AuditCheck(
    "read-again", "qualified", "How numbers are read was changed after some runs had ended"
)


def read_again(state: State, results: Results) -> Iterator[Problem]:
    """Whoever corrected the reading had seen the output. Runs that were not read again are counted too."""
    free = {row.receipt.index for row in corrected_rows(results) if row.receipt}
    receipts = [receipt for receipt in counted_receipts(results) if receipt.index not in free]
    if again := [receipt for receipt in receipts if receipt.payload.evidence.output_of]:
        message = (
            f"the output of {count(len(again), 'run')} was read again after a revision changed how numbers "
            f"are read ({runs_by_method(results, again)})"
        )
        if afresh := [receipt for receipt in receipts if not receipt.payload.evidence.output_of]:
            message += f"; the others were run after it ({runs_by_method(results, afresh)})"
        yield READ_AGAIN.problem(message, [receipt.index for receipt in again])


SEVERAL_VALUES = AuditCheck(
    "last-of-several", "qualified", "Some scores may not be the number that the plan means"
)


def last_of_several(state: State, results: Results) -> Iterator[Problem]:
    """Rules that have no `combine` take the last of several values at one step, and the receipt says so."""
    if unsure := [
        receipt for receipt in counted_receipts(results) if LAST_OF_SEVERAL in receipt.payload.detail
    ]:
        advice = "a revision can say what they mean with `combine`"
        if not state.rules.conflicts_are_refused:
            advice += f", once {HOW_TO_UPGRADE}"
        message = (
            f"in {count(len(unsure), 'run')} {LAST_OF_SEVERAL} ({runs_by_method(results, unsure)}); {advice}"
        )
        yield SEVERAL_VALUES.problem(message, [receipt.index for receipt in unsure])


ENDED_EARLY = AuditCheck(
    "ended-early",
    "noted",
    "Some runs stopped reporting the metric earlier than the runs beside them",
    is_in_methods=True,
)


def ended_early(state: State, results: Results) -> Iterator[Problem]:
    """Early stopping is honest, so this is only noted. A script that fell silent looks just the same."""
    stages: dict[str, list[tuple[float, float, Signed[Receipt]]]] = defaultdict(list)
    for (stage, *_), fellows in _last_steps(state, results).items():
        furthest = max(step for step, _ in fellows)
        stages[stage] += [(step, furthest, receipt) for step, receipt in fellows if step < furthest]
    for stage, early in stages.items():
        if not early:
            continue
        receipts = sorted((receipt for *_, receipt in early), key=lambda receipt: receipt.index)
        step, furthest, worst = max(early, key=lambda found: found[1] - found[0])
        message = (
            f"in stage {stage} the metric of {count(len(early), 'run')} ended early "
            f"({runs_by_method(results, receipts)}), as in #{worst.index} at step {step:,.12g}, "
            f"where another reached {furthest:,.12g}"
        )
        yield ENDED_EARLY.problem(message, [receipt.index for receipt in receipts])


def _last_steps(
    state: State, results: Results
) -> dict[tuple[str, Hashable], list[tuple[float, Signed[Receipt]]]]:
    """Groups the last step of each completed run's metric. Runs of a group differ only in method and seed.

    Each method has its own point after a selection, so the point tells runs apart only before one.
    """
    matrix = results.matrix
    groups: dict[tuple[str, Hashable], list[tuple[float, Signed[Receipt]]]] = defaultdict(list)
    if not any(receipt.payload.taken for receipt in counted_receipts(results)):
        return groups
    for row in results.rows:
        if not (receipt := row.receipt) or row.status != "completed":
            continue
        if taken := receipt.payload.taken:
            step = finite(taken.last_step)
        else:
            is_counted = receipt.payload.attested and state.rules_at(receipt.index).values_are_counted
            step = 1 if is_counted else None
        if step is not None:
            axes = [value for name, value in row.cell.axes.items() if name != matrix.method_axis]
            point = None if matrix.follows_selection(row.stage) else row.point
            groups[row.run.stage, digest([axes, point, row.cell.metric.name])].append((step, receipt))
    return groups
