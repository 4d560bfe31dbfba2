"""Finds the values that a command may have copied from a file, when it wrote that file again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .blocks import HIDDEN, Block
from .cells import number
from .steps import counter_of

# Rounding that keeps fewer decimals than this would make too many different values alike.
_FEWEST_DECIMALS = 2


def carried(blocks: list[Block], before: list[Block], *, was_read: bool) -> dict[str, Counter[str]]:
    """For each name, its values that came from `before`.

    If the file `was_read`, any name may have been carried over while others were updated. If that is not
    known, it takes all of them, and a lone row that is written anew may well be the same.
    """
    old, new = _values(before), _values(blocks)
    found = {name: _copies(cells, new[name]) for name, cells in old.items() if cells}
    is_same_row = old == new and sum(len(block.places) for block in before) == 1
    is_whole = all(found[name].total() == len(old[name]) for name in found) and not is_same_row
    return {name: cells for name, cells in found.items() if cells} if was_read or is_whole else {}


def _copies(old: list[str], new: list[str]) -> Counter[str]:
    """The new values that are the old ones: all of those or only those, in any order; or all, rounded."""
    had, has = Counter(old), Counter(new)
    if had <= has or has <= had:
        return had & has
    return Counter(new[: len(old)] if len(new) >= len(old) and all(map(_is_rounded, old, new)) else ())


def _is_rounded(old: str, new: str) -> bool:
    precise, rough = number(old), number(new)
    if precise is None or rough is None or old == new:
        return old == new
    return any(round(precise, decimals) == rough for decimals in range(_FEWEST_DECIMALS, 18))


def without_values(blocks: list[Block], values: Mapping[str, Counter[str]]) -> list[Block]:
    """The blocks, less the first of each of these values."""
    left, kept = {name: Counter(cells) for name, cells in values.items()}, []
    for block in blocks:
        columns: dict[str, Sequence[Any]] = dict(block.columns)
        for name in columns.keys() & left.keys():
            columns[name] = own = list(columns[name])
            for at, cell in enumerate(own):
                if _is_value(cell, block) and left[name][str(cell)]:
                    own[at] = None
                    left[name][str(cell)] -= 1
        kept.append(block._replace(columns=columns))
    return kept


def _values(blocks: Iterable[Block]) -> dict[str, list[str]]:
    """They are given as text, since NaN equals nothing. Counters and words may have been updated."""
    values: dict[str, list[str]] = defaultdict(list)
    for block in blocks:
        for name, cells in block.columns.items():
            if not (name.startswith(HIDDEN) or counter_of(name)):
                values[name] += [str(cell) for cell in cells if _is_value(cell, block)]
    return values


def _is_value(cell: object, block: Block) -> bool:
    return bool(cell) if block.is_text else type(cell) in (int, float, bool)
