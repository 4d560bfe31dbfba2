"""Draws the results that a stranger replays, by a number that the study's authors never see."""

from collections import Counter

from ...charter.admission import samples
from ...charter.entries.payloads import Receipt
from ...charter.state.records import PlanRecord
from ...charter.state.state import State


def draw(state: State, plan: PlanRecord, size: int, nonce: str) -> list[int]:
    """The last stage comes first, since claims rest on it. No cell is drawn twice before all have been."""
    shuffled = samples.shuffled(samples.replayable(state, plan), nonce)
    receipts = state.all_signed(shuffled, Receipt)
    stages = [stage.name for stage in state.matrix(plan).plan.stages]
    turns, keys = Counter[object](), {}
    for index in shuffled:
        run = (receipt := receipts[index].payload).run
        turns[run.stage, run.cell] += 1
        stage = stages.index(run.stage) if run.stage in stages else -1
        # A run that diverged has no score to compare.
        keys[index] = receipt.status == "nonfinite", -stage, turns[run.stage, run.cell]
    return sorted(shuffled, key=keys.__getitem__)[:size]
