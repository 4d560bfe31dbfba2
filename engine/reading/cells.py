"""What a cell of a row holds: a number, text, or nothing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import compress, repeat
from operator import is_not
from typing import Annotated, Any, NamedTuple

import msgspec

from ...charter.entries.values import LARGEST_EXACT, Number, Scalar, spell
from .blocks import HIDDEN, Block

# How tables say that a value was not measured.
NOT_MEASURED = frozenset({"", "-", "na", "n/a", "#n/a", "<na>", "null", "none"})
# How JSON spells what it has no number for.
_SPELT = ("NaN", "Infinity", "-Infinity")
_TRUTHS = {"true": 1, "false": 0}
_Exact = Annotated[int, msgspec.Meta(ge=-LARGEST_EXACT, le=LARGEST_EXACT)]
_decode_numbers: Callable[[str], list[Number]] = msgspec.json.Decoder(list[_Exact | float]).decode


class ColumnValues(NamedTuple):
    """What a column holds in the rows that have a value."""

    # For each row, whether it has one. None if every row does.
    is_there: Sequence[object] | None
    # Numbers, and text in place of anything else.
    values: list[Any]
    has_text: bool = False


def number(cell: object) -> Number | None:
    """Text counts if it spells a number. An integer too long to be stored exactly becomes a float."""
    # Python would take the name 2024_01 for a number.
    if isinstance(cell, str) and "_" not in cell:
        for kind in (int, float):
            with suppress(ValueError):
                return number(kind(cell))
    if type(cell) is int and abs(cell) > LARGEST_EXACT:
        # By way of text, so that one which is too long for a float becomes infinity.
        return float(str(cell))
    return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else None


def flaw(explanation: str) -> str:
    """Stands in a cell for a number that is there but was not read."""
    return HIDDEN + explanation


def measured(
    cells: Sequence[Any], *, is_text: bool, grades: Mapping[str, float] = {}, truths: bool = False
) -> ColumnValues:
    """`grades` gives words their numbers. With `truths`, true and false are 1 and 0."""
    is_there: Sequence[object] | None = None
    if not all(cells) if is_text else None in cells:
        is_there = cells if is_text else list(map(is_not, cells, repeat(None)))
    given = cells if is_there is None else list(compress(cells, is_there))
    if not grades and (numbers := _all_numbers(given, is_text=is_text)) is not None:
        return ColumnValues(is_there, numbers)

    def meaning(cell: Any) -> Number | str | None:
        if cell is None:
            return None
        if not isinstance(cell, str):
            value = int(cell) if truths and isinstance(cell, bool) else number(cell)
            return type(cell).__name__ if value is None else value
        if (word := cell.strip()) in grades:
            return grades[word]
        if is_text and word.lower() in NOT_MEASURED:
            return None
        if is_text and truths and word.lower() in _TRUTHS:
            return _TRUTHS[word.lower()]
        value = number(cell) if is_text or cell in _SPELT else None
        return cell if value is None else value

    # Most columns of words have few different ones.
    if is_text or set(map(type, given)) in ({str}, {bool}):
        meanings = list(map({cell: meaning(cell) for cell in set(cells)}.__getitem__, cells))
    else:
        meanings = list(map(meaning, cells))
    is_there = list(map(is_not, meanings, repeat(None))) if None in meanings else None
    values = meanings if is_there is None else list(compress(meanings, is_there))
    return ColumnValues(is_there, values, str in set(map(type, values)))


def _all_numbers(cells: Sequence[Any], *, is_text: bool) -> list[Number] | None:
    if not is_text:
        kinds = set(map(type, cells))
        if not kinds <= {int, float}:
            return None
        return list(cells) if int not in kinds or _are_exact(cells) else None
    joined = ",".join(cells)
    # Most numbers are spelt as JSON spells them, and its parser is several times as fast as Python's.
    with suppress(msgspec.DecodeError, ValueError):
        if len(numbers := _decode_numbers(f"[{joined}]")) == len(cells):
            return numbers
    if "_" not in joined:
        with suppress(ValueError):
            whole: list[Number] = list(map(int, cells))
            return whole if _are_exact(whole) else None
        with suppress(ValueError):
            return list(map(float, cells))
    return None


def _are_exact(numbers: Sequence[Number]) -> bool:
    return -LARGEST_EXACT <= min(numbers, default=0) <= max(numbers, default=0) <= LARGEST_EXACT


def picked(block: Block, where: Mapping[str, Scalar]) -> Block:
    """The rows that have each of these values. A number matches however it is spelt."""
    for name, wanted in where.items():
        words = [cell if type(cell) is str else spell(cell) for cell in block.columns.get(name, ())]
        matching = {word for word in set(words) if _is_same(word.strip(), wanted)}
        block = block.only(list(map(matching.__contains__, words)))
    return block


def _is_same(word: str, wanted: Scalar) -> bool:
    if isinstance(wanted, bool):
        return word.lower() == spell(wanted)
    return word == wanted or ((value := number(word)) is not None and value == number(wanted))
