"""Which plans an entry that is no part of a run can affect, so that only those are audited again.

A change of seats affects none: a check asks only whether a seat had been revoked before some earlier entry.
"""

from collections.abc import Iterator

from ..entries.payloads import Charter, Payload, Prereg, Recover, Ruling, Signed
from ..plans.plan import Plan
from ..results.lineage import lineages
from ..state.records import Case, PlanRecord, Touch, ordinal
from ..state.state import State
from .messages import locate


def touches(state: State, entry: Signed[Payload]) -> list[Touch]:
    """Returns the plans that an admitted entry touches. Call it before the entry's effects are applied."""
    said = entry.payload
    if isinstance(said, Charter | Recover):
        plans = [""]
    elif isinstance(said, Prereg):
        plans = [said.plan.name, *_sharing_seeds(state, said)]
    elif isinstance(said, Ruling):
        plans = list(_ruled_on(state, said))
    else:
        return []
    return [Touch(plan, entry.index) for plan in plans]


def _sharing_seeds(state: State, revision: Prereg) -> Iterator[str]:
    """Yields the plans that `borrowed_seeds` may now judge otherwise. It never looks at a later plan."""
    if before := state.view.get(PlanRecord, revision.plan.name):
        old, new = (
            (_seeds(version.plan, test=False), version.plan.sealed, version.pins.data)
            for version in (state.matrix(before), revision)
        )
        for other in state.plans() if old != new else []:
            if (old[0] | new[0]) & _seeds(state.matrix(other).plan, test=True):
                yield other.key


def _seeds(plan: Plan, *, test: bool) -> set[int]:
    return {seed for stage in plan.stages if stage.test == test for seed in stage.seeds}


def _ruled_on(state: State, ruling: Ruling) -> Iterator[str]:
    """The finding's plans, and those that are built on the weights of a receipt that it voids."""
    case = state.view.get(Case, ordinal(locate(state, ruling.finding)))
    assert case
    yield from case.plans or [""]
    if case.plans and ruling.decision == "upheld":
        voided = {about.id for about in state.view.entries(case.about)}
        for plan in state.plans():
            chains = lineages(state, state.matrix(plan)).values()
            if any(ancestor.receipt.id in voided for chain in chains for ancestor in chain):
                yield plan.key
