"""Puts one name's pieces on one scale of steps, and drops what a later attempt has replaced."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from operator import eq
from typing import NamedTuple

from .pieces import Piece, Step, Steps
from .spool import Spool

# The counter of values that name no step, and are numbered in order.
ORDINAL = "ordinal"


class Point(NamedTuple):
    piece: Piece
    at: int

    def shown(self) -> tuple[object, str]:
        return self.piece.values()[self.at], self.piece.where(self.at)


class Ordered(NamedTuple):
    pieces: list[Piece]
    # Of values with no steps: how many came from earlier attempts, which the last may or may not continue.
    earlier: int = 0
    # Of values with no steps: the last ones of two strands, such as two ranks, that differ in length.
    uneven: Sequence[Point] = ()


def ordered(pieces: list[Piece], spool: Spool, *, as_one: bool) -> Ordered:
    """With `as_one`, values that name no step are one series in the order of their writing."""
    attempts = [list(own) for _, own in groupby(sorted(pieces, key=_attempt), _attempt)]
    if not (stepped := [piece.steps.counters for piece in pieces if piece.steps.counters]):
        return _numbered(_without_repeated(attempts), spool, as_one=as_one)
    # A counter that some rows lack tells none apart.
    shared = [counter for counter in stepped[0] if all(counter in own for own in set(stepped))]
    if any(piece.steps.counters != tuple(shared) for piece in pieces):
        attempts = [list(_on_one_scale(own, shared or stepped[0], pieces, spool)) for own in attempts]
    kept: list[Piece] = []
    for own in attempts:
        kept = [*_before(kept, _resumed_at(own, kept), spool), *own] if kept else own
    return Ordered(kept)


def _attempt(piece: Piece) -> int:
    return piece.origin.attempt


def _on_one_scale(
    own: list[Piece], counters: Sequence[str], every: list[Piece], spool: Spool
) -> Iterator[Piece]:
    """A value with no step follows the one before it in its file. In a file with none, it is at the end."""

    def has_steps(piece: Piece) -> bool:
        return set(counters) <= set(piece.steps.counters)

    def counts(piece: Piece) -> list[Sequence[float]]:
        return [piece.steps.by_counter()[counter] for counter in counters]

    is_mixed = not all(map(has_steps, every))
    files = {piece.origin.writer for piece in own if has_steps(piece)}
    lasts = (tuple(column[-1] for column in counts(piece)) for piece in own if has_steps(piece))
    end = (*max(lasts, default=[math.inf] * len(counters)), 0)
    latest: dict[str, Step] = dict.fromkeys(files, (-math.inf,) * len(counters) + (0,))
    for piece in own:
        file = piece.origin.writer
        if has_steps(piece):
            columns = [*counts(piece), [0] * piece.size]
        elif file in files:
            *step, after = latest[file]
            ordinals = [after + number for number in range(1, piece.size + 1)]
            columns = [*([count] * piece.size for count in step), ordinals]
        else:
            columns = [[count] * piece.size for count in end]
        latest[file] = tuple(column[-1] for column in columns)
        named = dict(zip([*counters, *[ORDINAL] * is_mixed], columns, strict=False))
        yield piece._replace(steps=Steps.of(named, spool))


def _resumed_at(later: list[Piece], earlier: list[Piece]) -> Step:
    """The step from which a later attempt replaces the earlier ones.

    That is its first, unless it only measured the start again before it leapt to its checkpoint.
    """
    first = min(piece.steps.low for piece in later)
    if first > min(piece.steps.low for piece in earlier):
        return first
    lows = (next((it for it in sorted(piece.steps.each()) if it > first), None) for piece in later[:2])
    second = min(filter(None, lows), default=first)
    steps = chain.from_iterable(piece.steps.each() for piece in earlier if piece.steps.low < second)
    if not any(first < step < second for step in steps):
        return first
    return second


def _before(pieces: list[Piece], step: Step, spool: Spool) -> Iterator[Piece]:
    for piece in pieces:
        if piece.steps.high < step:
            yield piece
        elif piece.steps.low < step:
            yield piece.only(list(map(step.__gt__, piece.steps.each())), spool)


def _without_repeated(attempts: list[list[Piece]]) -> list[list[Piece]]:
    """An attempt that gives all of an earlier one's values again has started over."""

    def values(pieces: list[Piece]) -> Iterator[object]:
        return chain.from_iterable(piece.values() for piece in pieces)

    kept: list[list[Piece]] = []
    for own in attempts:
        earlier = list(chain.from_iterable(kept))
        is_repeated = _size(earlier) <= _size(own) and all(map(eq, values(earlier), values(own)))
        kept = [own] if is_repeated else [*kept, own]
    return kept


def _size(pieces: list[Piece]) -> int:
    return sum(piece.size for piece in pieces)


def _numbered(attempts: list[list[Piece]], spool: Spool, *, as_one: bool) -> Ordered:
    """Each file and label is a strand. Strands stand side by side, with their last values at one step."""
    numbered, done, earlier, uneven = [], 0, 0, list[Point]()
    for own in attempts:
        earlier = done
        kinds = {(piece.origin.writer, piece.labels) for piece in own}
        if as_one or (len(kinds) == 1 and isinstance(own[0].labels, str)):
            for piece in own:
                ordinals = range(done + 1, (done := done + piece.size) + 1)
                first, last = (ordinals[0],), (ordinals[-1],)
                steps = Steps((ORDINAL,), [spool.put(ordinals)], first, last, first, last)
                numbered.append(piece._replace(steps=steps))
            uneven = []
            continue
        left = Counter((piece.origin.writer, label) for piece in own for label in piece.each_label())
        lengths, ends = dict(left), dict[int, Point]()
        done += max(lengths.values())
        for piece in own:
            counts = []
            for at, label in enumerate(piece.each_label()):
                left[strand := (piece.origin.writer, label)] -= 1
                counts.append(done - left[strand])
                ends[lengths[strand]] = Point(piece, at)
            numbered.append(piece._replace(steps=Steps.of({ORDINAL: counts}, spool)))
        uneven = list(islice(ends.values(), 2)) if len(ends) > 1 else []
    return Ordered(numbered, earlier, uneven)
