"""Where a plan sets each commit against the one before it: which steps were gains, and which losses."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import msgspec

from ...charter.plans.plan import COMMIT_AXIS, Plan
from .effects import EffectSize
from .predictions import Judgement

StepOutcome = Literal["gain", "loss", "undecided", "incomplete"]


class CommitStep(msgspec.Struct, frozen=True):
    commit: str
    before: str
    outcome: StepOutcome
    judgement: Judgement

    @property
    def effect(self) -> EffectSize | None:
        return self.judgement.parts[0].effect


def commit_steps(plan: Plan, judged: Sequence[Judgement]) -> list[CommitStep]:
    """The list is empty unless there are several steps, and each has a prediction of one comparison."""
    plain = {
        (str(judgement.prediction.rival), str(judgement.prediction.better)): judgement
        for judgement in judged
        if not (
            judgement.late
            or judgement.prediction.margin
            or judgement.prediction.metric
            or judgement.parts[1:]
        )
    }
    steps = []
    for before, commit in pairwise(plan.commits if plan.commits[2:] else []):
        if (judgement := plain.get((str({COMMIT_AXIS: before}), str({COMMIT_AXIS: commit})))) is None:
            return []
        steps.append(CommitStep(commit, before, _outcome(judgement), judgement))
    return steps


def _outcome(judgement: Judgement) -> StepOutcome:
    """A loss needs as much evidence as a gain does."""
    if judgement.verdict != "not supported":
        return "gain" if judgement.verdict == "supported" else "incomplete"
    part = judgement.parts[0]
    is_behind = part.effect is not None and part.effect.gain.mean < 0
    return (
        "loss"
        if is_behind and judgement.evidence == "against" and (part.p_against or 0) < judgement.level
        else "undecided"
    )
