"""Whether runs that are compared had the same number of threads.

The count follows the machine and `--jobs`, so an honest stage often mixes counts. To a score that is a matter
of rounding, and is only noted. It qualifies the verdict where time decides something between methods.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from ..entries.payloads import Receipt, Signed
from ..entries.values import spell
from ..plans.plan import Plan
from ..results import Results
from ..results.dependencies import Recorded, library_threads
from ..state.state import State
from .commands import runs_by_method
from .problem import AuditCheck, Problem, count

_IS_TIME = re.compile(
    r"(?:^|[^a-z])(?:seconds?|secs?|ms|(?:run)?time|duration|elapsed|latency|throughput|speed|[fs]ps)(?:$|[^a-z])"
)
# A run's count, and the libraries that had another.
_Threads = tuple[int, tuple[tuple[str, int], ...]]
_ByThreads = dict[_Threads, list[Signed[Receipt]]]


MIXED_THREADS = AuditCheck(
    "mixed-threads",
    "qualified",
    "The runs did not all have the same number of threads, which changes their speed",
    milder="noted",
)


def mixed_threads(state: State, results: Results) -> Iterator[Problem]:
    plan, recorded = results.matrix.plan, Recorded(state)
    # A plan that sets the count has registered it, and may vary it on purpose.
    if "OMP_NUM_THREADS" in plan.env:
        return
    groups: dict[tuple[str, str], _ByThreads] = defaultdict(lambda: defaultdict(list))
    for row in results.rows:
        if row.receipt and (evidence := row.receipt.payload.evidence).threads:
            libraries = library_threads(recorded.of(row.receipt))
            others = tuple(pair for pair in libraries.items() if pair[0] not in plan.env)
            # The engine chooses its count by the network and the size of a batch.
            work = (
                f"{evidence.network} {row.cell.values(row.run.point).get('batch_size')}"
                if plan.engine
                else ""
            )
            groups[row.stage.name, work][evidence.threads, others].append(row.receipt)
    is_timed = _judges_by_time(plan)
    for (stage, _), by_threads in groups.items():
        if len(by_threads) < 2:
            continue
        said = [
            f"{_in_words(threads)} ({runs_by_method(results, receipts)})"
            for threads, receipts in sorted(by_threads.items())
        ]
        message = f"runs of stage {stage} had {' or '.join(said)}"
        receipts = [receipt for alike in by_threads.values() for receipt in alike]
        timed_out = any(receipt.payload.status == "timeout" for receipt in receipts)
        matters = (is_timed or timed_out) and _is_uneven(results, by_threads)
        if matters:
            message += f", and {'the plan judges by time' if is_timed else 'some ran out of time'}"
        entries = sorted(receipt.index for receipt in receipts)
        yield MIXED_THREADS.problem(message, entries, is_mild=not matters)


def _judges_by_time(plan: Plan) -> bool:
    """Every prediction has a `cost`, but only one about a frontier uses it."""
    metrics = [
        plan.metric,
        *(part.metric for part in plan.overrides),
        *(claim.metric for claim in plan.predictions),
    ]
    names = [metric if isinstance(metric, str) else metric.name for metric in metrics if metric]
    names += [claim.cost for claim in plan.predictions if claim.frontier]
    return any(_IS_TIME.search(name.lower()) for name in names)


def _is_uneven(results: Results, by_threads: _ByThreads) -> bool:
    """Whether, on one model of CPU, some method had a larger share of its runs at one count than another."""
    tallies: dict[str, dict[str, Counter[_Threads]]] = defaultdict(lambda: defaultdict(Counter))
    matrix = results.matrix
    for threads, receipts in by_threads.items():
        for receipt in receipts:
            if (device := receipt.payload.evidence.device) and device.kind == "cpu":
                method = spell(matrix.cell(receipt.payload.run.cell).axes[matrix.method_axis])
                tallies[device.model][method][threads] += 1
    return any(
        len({tally[threads] / tally.total() for tally in by_method.values()}) > 1
        for by_method in tallies.values()
        for threads in by_threads
    )


def _in_words(threads: _Threads) -> str:
    return count(threads[0], "thread") + "".join(f" with {name}={number}" for name, number in threads[1])
