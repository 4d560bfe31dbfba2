"""What the forms share: a part, why one may not be tested, and the test of a lead over a rival."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from ....charter.audit.problem import count
from ....charter.entries.values import nearest
from ....charter.plans.plan import Prediction
from ....charter.sequential.stopping import Ending
from ....charter.statistics.items import ItemEstimate
from ....charter.statistics.seeds import Estimate
from ...numbers import number
from ..cells import Summary, device_model, numbers
from ..contrasts import difference, other_items, where_both
from ..effects import EffectSize, names
from ..pareto import portable

ONE_SEED = "one seed cannot tell a difference from seed variation"
ONE_CLUSTER = "all items are in one cluster, which cannot tell a difference from variation between clusters"
NO_SPREAD = "no spread beyond rounding, so the seeds count as one run (the script may be ignoring its seed)"


class Stop(NamedTuple):
    """How a comparison of a sequential stage ended."""

    ending: Ending
    # How many it used, and the most that it could have.
    seeds: int
    most: int
    # What a p-value must be under, for the claim or for its opposite.
    level: float

    @property
    def words(self) -> str:
        if self.seeds == self.most:
            return f"it used all {self.most:,} seeds"
        how = " as hopeless" * (self.ending == "hopeless")
        return f"it stopped{how} after {self.seeds:,} of at most {self.most:,} seeds"


class ClaimPart(msgspec.Struct, frozen=True):
    # None if it cannot be judged. A form gives False, and the correction over the plan then decides from `p`.
    holds: bool | None
    reason: str
    # The cells whose numbers the reason quotes.
    cells: list[Summary] = []
    # One-sided and uncorrected, for the part being true. None if no test can be made.
    p: float | None = None
    # The same for its being false: 0 if a run of the method itself has refuted it.
    p_against: float | None = None
    # The difference that the reason quotes, if it quotes one.
    effect: EffectSize | None = None
    # Only in a sequential stage, once the comparison has ended. The p-values and the interval allow for it.
    stop: Stop | None = None

    @property
    def outcome(self) -> Literal["better", "worse", "undecided"] | None:
        """Of a comparison that has a `stop`: whether it showed the claim, its opposite, or neither."""
        if self.stop is None:
            return None
        is_refuted = self.p_against is not None and self.p_against < self.stop.level
        return "better" if self.holds else "worse" if is_refuted else "undecided"


def cannot_judge_yet(cells: Sequence[Summary]) -> ClaimPart | None:
    if missing := [summary for summary in cells for row in summary.rows if row.receipt is None]:
        spent = (
            ", one voided after its unseal" if any(summary.status == "voided" for summary in missing) else ""
        )
        return ClaimPart(
            None, f"{count(len(missing), 'run')} with no result{spent}, starting at {missing[0].label}"
        )
    return None


def cannot_judge(cells: Sequence[Summary]) -> ClaimPart | None:
    if waiting := cannot_judge_yet(cells):
        return waiting
    task, rows = cells[0].task, [row for summary in cells for row in summary.rows]
    if other := next((summary for summary in cells if summary.task != task), None):
        return ClaimPart(None, f"{cells[0].label} and {other.label} differ in metric or data")
    name = task.metric.name
    completed = [row for row in rows if row.status == "completed"]
    if completed and not any(name in numbers(row, task.origin) for row in completed):
        reported = {**numbers(completed[0], "scores"), **numbers(completed[0], "costs")}
        return ClaimPart(None, f"no run reports {name}; {nearest(name, reported)}")
    if varying := next((summary for summary in cells if summary.is_inexact), None):
        return ClaimPart(None, f"{name} is declared exact, but the runs of {varying.label} differ", [varying])
    if why := other_items(cells):
        return ClaimPart(None, why, list(cells))
    return on_two_devices(cells, name) if task.origin == "costs" else None


def on_two_devices(cells: Sequence[Summary], cost: str) -> ClaimPart | None:
    """Runs of one seed are compared with each other, so it is they that must share a device model."""
    if portable(cost):
        return None
    for seed in range(len(cells[0].rows)):
        if (
            len({device_model(summary.rows[seed]) for summary in cells if summary.reached[seed] is not None})
            > 1
        ):
            return ClaimPart(None, f"no one device model ran every cell, so {cost} cannot be compared")
    return None


def mishaps(summary: Summary) -> str:
    """Describes a cell's runs that have no score, or returns "" if all have one."""
    ways = ((summary.diverged.count, "diverged"), (summary.lost, "failed or gave no score"))
    return " and ".join(
        f"{runs} of {count(len(summary.rows), 'run')} of {summary.label} {how}" for runs, how in ways if runs
    )


def handicap(rival: Summary) -> str:
    """How a failure may have made this rival look worse than it is, or "" if none has.

    Whoever sees a rival's good run can make it fail, so such a run is neither left out nor put at chance.
    """
    if rival.lost:
        what = f"{rival.lost} of {count(len(rival.rows), 'run')} of {rival.label} failed or gave no score"
    elif rival.lost_in_selection:
        what = f"{count(rival.lost_in_selection, 'run')} failed or gave no score in selecting {rival.label}"
    else:
        return ""
    return f"{what}, and a rival's failure supports nothing"


def cut_short(own: Summary, rival: Summary) -> str:
    """Describes the seeds on which only the rival ran out of time, or returns "" if there is none."""
    runs = sum(theirs == "timeout" != ours for ours, theirs in zip(own.endings, rival.endings, strict=True))
    what = f"{runs} of {count(len(rival.rows), 'run')} of {rival.label} timed out"
    return (
        f"{what} and might have won, which supports only a prediction with `within_timeout`" if runs else ""
    )


def above_floor(prediction: Prediction, cells: Sequence[Summary]) -> Iterator[ClaimPart]:
    """Tests that each cell has learnt something, if the plan says what score shows that."""
    task = cells[0].task
    if (floor := prediction.floor_of(task.metric)) is None:
        return
    found = [(summary, estimate) for summary in cells if (estimate := summary.estimate)]
    # A cell with no spread counts as one run, with the widest spread of the others.
    widest = max((estimate.error or 0.0) * math.sqrt(estimate.seeds) for _, estimate in found)
    for summary, estimate in found:
        above = estimate.less(floor) if task.sign > 0 else -estimate.less(floor)
        if above.p_above(0) is None:
            above = Estimate(above.mean, above.seeds, widest)
        what = "chance" if floor == task.metric.chance else "the floor"
        reason = f"{summary.label} scores {number(estimate.mean)}, where {what} is {number(floor)}"
        yield ClaimPart(False, reason, [summary], above.p_above(0), above.p_against(0))


def untestable(found: Estimate) -> str:
    if isinstance(found, ItemEstimate) and found.groups == 1:
        return ONE_CLUSTER
    return ONE_SEED if found.error is None else "" if found.error else NO_SPREAD


def lead(own: Summary, rival: Summary, bound: float, *, within_timeout: bool) -> ClaimPart:
    """Tests that `own` leads by more than `bound`, which is negative where it need only keep up.

    Seeds on which the rival diverged are left out, since one value at chance would swamp the spread. A run
    of its own with no score stays in, at chance and never ahead of the rival.
    """
    pair, sign = [own, rival], own.task.sign
    ours, theirs = ([None if score is None else score * sign for score in side.reached] for side in pair)
    gain = difference(own, rival)
    gain = -gain if gain and sign < 0 else gain
    p, p_against = (gain.p_above(bound), gain.p_against(bound)) if gain else (None, None)
    if broken := mishaps(own):
        if own.task.metric.chance is None or p is None:
            return ClaimPart(False, f"{broken}, which counts against it", pair, p_against=0.0)
        gain = _with_mishaps(ours, theirs, own.task.metric.chance * sign)
        charged = gain.p_above(bound) if gain else None
        p, p_against = max(p, 1.0 if charged is None else charged), 0.0
    said = [f"{broken}, which counts against it"] if broken else []
    if effect := EffectSize(own, rival, gain, bound, names(own, rival)) if gain else None:
        said.insert(0, effect.sentence)
    if rival.diverged.count:
        exact = None if broken else _p_by_divergence(own, rival, bound)
        if exact is not None and (p is None or exact < p):
            p = exact
            said.append(f"{mishaps(rival)} and none of {own.label}, by Fisher's exact test")
        else:
            said.append(f"{mishaps(rival)}, left out")
    if p is None:
        found = gain or own.estimate
        said.append((found and untestable(found)) or "nothing is left to compare")
    elif not within_timeout and (late := cut_short(own, rival)):
        said, p = [*said, late], None
    return ClaimPart(False, "; ".join(said), pair, p, p_against, effect)


def _with_mishaps(ours: list[float | None], theirs: list[float | None], chance: float) -> Estimate | None:
    """Compares merits, with each None of ours no higher than chance, our worst run or the rival's run."""
    worst, best = (
        min(chance, *(score for score in ours if score is not None)),
        max(score for score in theirs if score is not None),
    )
    theirs = [best if a is None and b is None else b for a, b in zip(ours, theirs, strict=True)]
    charged = [min(worst, b) if a is None and b is not None else a for a, b in zip(ours, theirs, strict=True)]
    return where_both(charged, theirs)


def _p_by_divergence(own: Summary, rival: Summary, bound: float) -> float | None:
    """A rival that diverges on most seeds leaves few pairs. It loses by that, if `own` wins the rest."""
    if not (own.estimate and own.estimate.error):
        return None
    for ours, theirs in zip(own.reached, rival.reached, strict=True):
        other = own.task.metric.chance if theirs is None else theirs
        if ours is None or (other is not None and (ours - other) * own.task.sign <= bound):
            return None
    return rival.diverged.p_above_none()
