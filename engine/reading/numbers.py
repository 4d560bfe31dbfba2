"""A phase's numbers, and as many of them as a receipt has room for."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from ...charter.entries.payloads import ItemSums, Taken
from ...charter.entries.values import Number, encode
from .errors import Conflict, Unreadable

# A receipt holds two sets of metrics, within the size limit of one entry.
_LARGEST_KEPT = 16 << 10


@dataclass
class Numbers:
    values: dict[str, Number] = field(default_factory=dict)
    # Names that have text where their value should be.
    others: set[str] = field(default_factory=set)
    # For a receipt's `detail`. They hold nothing of what was read.
    notes: list[str] = field(default_factory=list)
    taken: Taken | None = None
    curves: dict[str, dict[Number, Number]] = field(default_factory=dict)
    # Of an evaluation, whose means are then among the values.
    items: ItemSums | None = None
    # The rest is for the terminal: why each name that has values has no result, a conflict that was settled
    # by taking the last value, and why a read may not have given what was expected of it.
    unsettled: dict[str, Unreadable] = field(default_factory=dict)
    conflict: Conflict | None = None
    hints: list[str] = field(default_factory=list)

    def take_means(self, means: "Numbers") -> None:
        """A mean of items replaces any other number of its name, since their sums must agree with it."""
        self.values |= means.values
        self.others -= means.values.keys()
        self.notes += means.notes
        self.items, self.taken = means.items, None

    def results(self, wanted: Collection[str]) -> dict[str, Number]:
        """As many as a receipt has room for, and those that are `wanted` first."""
        kept, room = set[str](), _LARGEST_KEPT
        for name in by_need(self.values, wanted):
            if (room := room - len(encode({name: self.values[name]}))) < 0 and name not in wanted:
                left = len(self.values) - len(kept)
                self.notes.append(f"{left:,} more numbers are only in its files, for lack of room")
                break
            kept.add(name)
        return {name: value for name, value in self.values.items() if name in kept}

    def curve(self) -> dict[str, list[Number | None]]:
        """Columns of equal length, "step" among them; or none, if no name has more than one value."""
        steps: list[Number] = sorted({step for points in self.curves.values() for step in points})
        columns = {name: [points.get(step) for step in steps] for name, points in self.curves.items()}
        return {"step": [*steps], **columns} if columns else {}


def by_need(names: Iterable[str], wanted: Collection[str]) -> list[str]:
    # A name that is not valid Unicode cannot be signed.
    sound = (name for name in names if not re.search("[\ud800-\udfff]", name))
    return sorted(sound, key=lambda name: name not in wanted)
