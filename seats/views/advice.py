"""What a plan's author should know before more compute is spent on it."""

import msgspec

from ...charter.admission import gates, rehearse
from ...charter.entries.payloads import Prereg
from ...charter.plans.matrix import Matrix
from ...charter.results import Results, results
from ...charter.state.records import PlanRecord
from ...charter.state.state import State
from ...templates.analysis import detectable, grid_edges
from .race_advice import plan_advice

# Reading every receipt of a larger plan would make `status` slow, so its spread is left to the report.
_MOST_RUNS = 20_000


class CheckedPlan(msgspec.Struct):
    """What registering a plan would do."""

    plan: str
    revision: int
    # Runs in each stage, and those that would have a result already.
    total: dict[str, int]
    kept: dict[str, int]
    # Results could have been seen, so the audit would disclose it.
    after_results: bool
    advice: list[str]
    # The commit that its command would run.
    commit: str
    needs_approval: bool


def results_if_few(state: State, plan: PlanRecord) -> Results | None:
    return results(state, plan.key) if sum(plan.total.values()) <= _MOST_RUNS else None


def advice(matrix: Matrix, found: Results | None) -> list[str]:
    """What difference its seeds can detect, and which selected values lie at the edge of their grid."""
    if matrix.plan.search:
        return list(filter(None, [plan_advice(matrix.plan)]))
    if found is None or not any(row.receipt for row in found.rows):
        return [it.sentence for it in detectable(matrix)]
    return [*(it.sentence for it in detectable(found)), *(it.sentence for it in grid_edges(found))]


def edge_warnings(state: State, plan: str, family: str = "") -> list[str]:
    return [it.sentence for it in grid_edges(results(state, plan), family)]


def check_plan(state: State, seat: str, prereg: Prereg) -> CheckedPlan:
    """Raises whatever submitting it would, short of the seat's right to."""
    plan = rehearse(state, seat, prereg)
    is_registered = plan.revisions[-1].index < state.view.size
    notes = advice(Matrix(prereg), results_if_few(state, plan) if is_registered else None)
    last, source = plan.revisions[-1], prereg.pins.source
    return CheckedPlan(
        plan.key,
        len(plan.revisions),
        plan.total,
        plan.settled,
        last.informed,
        notes,
        source.commit if source and prereg.plan.command else "",
        bool(gates.unapproved(state, plan)),
    )
