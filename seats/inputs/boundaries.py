"""Pins the boundaries of a plan's sequential stages."""

from msgspec.structs import replace

from ...charter.admission.looks import kept_boundaries
from ...charter.admission.plans import is_free_correction, restarted_legs
from ...charter.entries.payloads import Prereg
from ...charter.plans.matrix import Matrix
from ...charter.state.records import PlanRecord, RunRecord
from ...charter.state.state import State
from ...charter.statistics.seeds import ALPHA


def with_boundaries(state: State, prereg: Prereg) -> Prereg:
    """Each prediction gets an equal share of the error rate. A stage that goes on keeps what it has."""
    plan = prereg.plan
    if not (stages := [stage for stage in plan.stages if stage.sequential]):
        return prereg
    from ...charter.sequential.boundaries import look_points, work_out

    kept, shares = {}, len(plan.predictions) or 1
    if (before := state.view.get(PlanRecord, plan.name)) and state.has_begun(plan.name):
        restarted = restarted_legs(state, before, matrix := Matrix(prereg))
        kept = kept_boundaries(state, before, before.total.keys() - restarted.keys())
        shares += _earlier_chances(state, before, matrix, set(restarted))
    boundaries = {
        stage.name: kept.get(stage.name)
        or work_out(look_points(len(stage.seeds)), ALPHA / shares, is_lone=len(plan.predictions) == 1)
        for stage in stages
    }
    return replace(prereg, pins=replace(prereg.pins, boundaries=boundaries))


def _earlier_chances(state: State, before: PlanRecord, new: Matrix, restarted: set[str]) -> int:
    """The report counts each replaced start of a prediction's stage as one more prediction."""
    corrected = [revision.corrects for revision in before.revisions] + [
        is_free_correction(state, before, new)
    ]
    last_correction = max((number for number, is_one in enumerate(corrected, 1) if is_one), default=0)
    starts = set()
    for record in state.view.scan(RunRecord, f"{before.key}/"):
        leg = state.leg_name(before, record.run)
        since = before.revisions[record.run.revision - 1].since[leg]
        is_replaced = leg in restarted or since != before.revisions[-1].since[leg]
        if (
            is_replaced
            and since >= last_correction
            and any(it.status == "completed" for it in record.outcomes)
        ):
            starts.add((record.run.stage, since))
    return sum(prediction.stage == stage for prediction in new.plan.predictions for stage, _ in starts)
