"""What a receipt says of an evaluation's rows, and when that can be used. Audit and report share this.

Two runs that answered the same items differ, within any group of items, by the difference of their sums. So
the sums of each cluster are all that a paired comparison needs, and the rows can stay off the ledger.
"""

import math
from collections.abc import Iterator

from ..entries.payloads import ItemSums, Receipt, Replay
from ..plans.plan import Plan, Stage
from ..state.selection import finite

# Significant digits of a sum that is no whole number.
DIGITS = 9
# The sum of any two must still be a float.
LARGEST_SUM = 1e300
# What a script may lose to rounding, on the very machine that ran it first.
_REPLAY_ROUNDING = 1e-4


def rows_are_due(plan: Plan, stage: Stage) -> bool:
    """Where a test step answers the items, the stages before it need only report the metric."""
    return plan.items is not None and (stage.test or not any(other.test for other in plan.stages))


def same_items(sums: ItemSums | None) -> object:
    """Returns a value that is equal for any two runs that can be paired."""
    return sums and (sums.digest, *sums.sizes)


def mismatch(receipt: Receipt, stage: Stage, name: str) -> str:
    """How a column's sums contradict the rest of the receipt, or "" if they do not."""
    assert receipt.items
    sums, sizes = [finite(total) for total in receipt.items.sums[name]], receipt.items.sizes
    sound = [total for total in sums if total is not None and abs(total) < LARGEST_SUM]
    if not len(sound) == len(sums) == len(sizes):
        return f"its rows do not give one finite sum of {name} for each of {len(sizes)} groups"
    items, said = sum(sizes), receipt.scores(stage).get(name)
    mean, rounding = math.fsum(sound) / items, math.fsum(map(abs, sound)) / items * 10 ** (2 - DIGITS)
    if (number := finite(said)) is None or abs(number - mean) > rounding:
        return f"{name} is {'not given' if said is None else said} in the receipt and {mean:.9g} by its rows"
    return ""


def replay_faults(receipt: Receipt, replay: Replay, metric: str, *, exact: bool) -> Iterator[str]:
    """Sums that are made up can have the true mean, and yet make any lead look steady."""
    if receipt.items is None:
        return
    if replay.items is None or same_items(receipt.items) != same_items(replay.items):
        yield "the replay answered other items than the receipt"
    elif exact:
        said, got = (
            [finite(total) or 0.0 for total in side.sums.get(metric, [])]
            for side in (receipt.items, replay.items)
        )
        moved = sum(abs(a - b) for a, b in zip(said, got, strict=False))
        if len(said) != len(got) or moved > _REPLAY_ROUNDING * sum(map(abs, got)):
            yield f"the rows of {metric} differ between the receipt and the replay"
