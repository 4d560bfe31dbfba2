"""The check of a sequential stage's boundaries. Admission takes them as signed, and needs no integration."""

from collections.abc import Iterator

from ..results import Results
from ..state.state import State
from .problem import AuditCheck, Problem

BOUNDARIES = AuditCheck(
    "boundaries", "rejected", "The rule for stopping early passes a false claim more often than it says"
)


def boundaries(state: State, results: Results) -> Iterator[Problem]:
    for stage, signed in results.matrix.pins.boundaries.items():
        from ..sequential.boundaries import error_rate

        # Those that this program works out leave room for machines to differ in their rounding.
        if not (rate := error_rate(signed)) <= signed.level:
            message = (
                f"stage {stage}: its boundaries pass {rate:.3%} of claims with no effect, "
                f"where {signed.level:.3%} is allowed"
            )
            yield BOUNDARIES.problem(message, [results.revisions[-1].index])
