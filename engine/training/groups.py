"""An evaluation's examples, summed in groups, so that a test can allow for the choice of examples.

The groups depend only on how many examples there are, and not on the rule, network, batch size or seed.
"""

import msgspec
import numpy as np

from ...charter.entries.values import Number
from ...charter.results.items import DIGITS
from ..data.store import Array

# With 31 degrees of freedom an interval is 4% wider than with very many, and the sums take under 1 KiB.
MOST_GROUPS = 32
# A passage has at least this many characters, which is four contexts, unless the text is too short for two.
SHORTEST_PASSAGE = 256


class Groups(msgspec.Struct, frozen=True):
    """This holds the number of images or characters in each group, and each group's sum of each metric."""

    # This counts the units that are taken to be independent: images, or passages of text.
    clusters: int
    sizes: list[int]
    sums: dict[str, list[Number]]


def summed(right: Array, losses: Array, *, is_text: bool) -> Groups:
    """Sum whether each prediction was right, and its loss. Both are in the order of the examples."""
    group_of = _passages(len(right)) if is_text else _dealt(len(right))
    sizes = np.bincount(group_of)
    return Groups(
        clusters=len(sizes) if is_text else len(right),
        sizes=sizes.tolist(),
        sums={
            "accuracy": [int(total) for total in np.bincount(group_of, right)],
            "nll": [float(f"{total:.{DIGITS}g}") for total in np.bincount(group_of, losses)],
        },
    )


def _passages(characters: int) -> Array:
    """Neighbouring characters are easy or hard together, so each group is one unbroken passage."""
    passages = min(MOST_GROUPS, characters, max(2, characters // SHORTEST_PASSAGE))
    return np.arange(characters) * passages // characters


def _dealt(images: int) -> Array:
    """Images are dealt out by a fixed shuffle, since a test split may be in the order of its classes."""
    return np.random.RandomState(0).permutation(images) % MOST_GROUPS
