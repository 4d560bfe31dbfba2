"""What a reader must know of how a command's output became its score."""

from collections.abc import Iterator

from ..results import Results
from ..state import State
from .commands import counted_receipts, runs_by_method
from .problem import Problem, count


def read_again(state: State, results: Results) -> Iterator[Problem]:
    """Whoever corrected the reading had seen the output. Runs that were not read again are counted too."""
    receipts = counted_receipts(results)
    if again := [it for it in receipts if it.payload.evidence.output_of]:
        message = (
            f"the output of {count(len(again), 'run')} was read again after a revision changed how numbers "
            f"are read ({runs_by_method(results, again)})"
        )
        if afresh := [it for it in receipts if not it.payload.evidence.output_of]:
            message += f"; the others were run after it ({runs_by_method(results, afresh)})"
        yield Problem("read-again", "qualified", message, [it.index for it in again])
