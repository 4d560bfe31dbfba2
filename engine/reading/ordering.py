"""Puts one name's pieces on one scale of steps, and drops what a later attempt has replaced."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice, pairwise
from operator import eq
from typing import NamedTuple

from ...charter.plans.plan import Combine
from .gaps import lost_before
from .nesting import nested
from .pieces import Piece, Point, Step, Steps
from .spool import Spool
from .steps import ORDINAL, TRACKERS_OWN


class Ordered(NamedTuple):
    pieces: list[Piece]
    # How many values with no steps came from earlier attempts, which the last may or may not continue.
    earlier: int = 0
    # The last values of two strands with no steps, such as two ranks, that differ in length.
    uneven: Sequence[Point] = ()
    # An earlier attempt's value that may be of another fold than the later attempt's, and one of those.
    doubtful: Sequence[Point] = ()
    # The last piece before which a stop has lost some steps.
    after_gap: Piece | None = None


def ordered(pieces: list[Piece], spool: Spool, combine: Combine | None) -> Ordered:
    """With `combine` "last", values that name no step are one series in the order of their writing."""
    attempts, as_one = _by_attempt(pieces), combine == "last"
    stepped = [piece.steps.counters for piece in pieces if piece.steps.counters]
    # A counter that some rows lack tells none apart.
    shared = [name for name in stepped[0] if all(name in own for own in set(stepped))] if stepped else []
    if any(piece.steps.counters != tuple(shared) for piece in pieces):
        attempts = [list(_on_one_scale(own, shared or stepped[0], pieces, spool)) for own in attempts]
    attempts = nested(attempts, spool)
    pieces, latest = list(chain.from_iterable(attempts)), _attempt(attempts[-1][0])
    folds = {"": pieces} if as_one or len(attempts) == 1 else _by_fold(pieces, spool)
    kept: list[Piece] = []
    doubtful: Sequence[Point] = ()
    after_gap = None
    for fold, own in folds.items():
        tries = _by_attempt(own) if stepped else _without_repeated(_by_attempt(own))
        if len(folds) == 1 and not as_one:
            doubtful = _of_another_fold(tries, is_combined=combine is not None)
        own = _without_replaced(tries, spool) if stepped else list(chain.from_iterable(tries))
        if stepped and latest > 1:
            after_gap = lost_before(own) or _numbered_anew(tries, own) or after_gap
        # A fold that an earlier attempt finished is as much the run's as the last attempt's folds are.
        kept += _credited(own, latest) if fold else own
    kept.sort(key=_attempt)
    if stepped:
        return Ordered(kept, doubtful=doubtful, after_gap=after_gap)
    after_gap = next((piece for piece in kept if piece.origin.is_overwritten), None)
    return _numbered(_by_attempt(kept), spool, as_one=as_one)._replace(doubtful=doubtful, after_gap=after_gap)


def _by_attempt(pieces: list[Piece]) -> list[list[Piece]]:
    return [list(own) for _, own in groupby(sorted(pieces, key=_attempt), _attempt)]


def _by_fold(pieces: list[Piece], spool: Spool) -> dict[str, list[Piece]]:
    folds = defaultdict(list)
    for piece in pieces:
        rows = defaultdict(list)
        for at, fold in enumerate(piece.each_fold()):
            rows[fold].append(at)
        for fold, own in rows.items():
            folds[fold].append(piece if len(rows) == 1 else piece.only(own, spool))
    return folds


def _credited(pieces: list[Piece], attempt: int) -> Iterator[Piece]:
    """The pieces, with the last attempt among them counted as this one."""
    for piece in pieces:
        is_last = _attempt(piece) == _attempt(pieces[-1])
        yield piece._replace(origin=piece.origin._replace(attempt=attempt)) if is_last else piece


def _of_another_fold(attempts: list[list[Piece]], *, is_combined: bool) -> list[Point]:
    """Two values, if the later may not replace the earlier although nothing names their folds."""
    for earlier, later in pairwise(attempts):
        if any(piece.has_rank for piece in later):
            continue
        files = [{piece.origin.writer for piece in own} for own in (earlier, later)]
        if earlier[0].steps.counters:
            begins_again = min(piece.steps.low for piece in later) <= min(
                piece.steps.low for piece in earlier
            )
            is_doubtful = is_combined and (
                begins_again or len(files[0]) > len(files[1]) or _starts_over(earlier)
            )
        else:
            labels = [{label for piece in own for label in piece.each_label()} for own in (earlier, later)]
            is_doubtful = not labels[0] <= labels[1] or (is_combined and not files[0] <= files[1])
        if is_doubtful:
            return [Point(earlier[0], 0), Point(later[0], 0)]
    return []


def _numbered_anew(attempts: list[list[Piece]], kept: list[Piece]) -> Piece | None:
    """A tracker numbers a new run's rows from 0, whether the script resumed or began again."""
    is_own = kept[0].steps.counters == (TRACKERS_OWN,)
    return kept[0] if is_own and _attempt(kept[0]) > _attempt(attempts[0][0]) else None


def _starts_over(pieces: list[Piece]) -> bool:
    """Whether a file returns to its first step."""
    for _, own in groupby(pieces, lambda piece: piece.origin.writer):
        steps = (step for step, _ in groupby(chain.from_iterable(piece.steps.each() for piece in own)))
        if next(steps) in steps:
            return True
    return False


def _without_replaced(attempts: list[list[Piece]], spool: Spool) -> list[Piece]:
    kept: list[Piece] = []
    for own in attempts:
        first = min(piece.steps.low for piece in own)
        kept = [*_before(kept, _resumed_at(own, kept), first, spool), *own] if kept else own
    return kept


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
        is_placed = file in files and not has_steps(piece)
        yield piece._replace(
            steps=Steps.of(named, spool),
            is_placed=is_placed,
            labels=piece.labels if has_steps(piece) or is_placed else "",
        )


def _resumed_at(later: list[Piece], earlier: list[Piece]) -> Step:
    """The step from which a later attempt replaces the earlier ones.

    That is its first, unless it only measured the start again before it leapt to its checkpoint.
    """
    first = min(piece.steps.low for piece in later)
    if first > min(piece.steps.low for piece in earlier):
        return first
    lows = (next((step for step in sorted(piece.steps.each()) if step > first), None) for piece in later[:2])
    second = min(filter(None, lows), default=first)
    steps = chain.from_iterable(piece.steps.each() for piece in earlier if piece.steps.low < second)
    if not any(first < step < second for step in steps):
        return first
    return second


def _before(pieces: list[Piece], end: Step, again: Step, spool: Spool) -> Iterator[Piece]:
    """The values before the step `end`, less any at the step that was measured `again`."""
    for piece in pieces:
        if piece.steps.high < end and not piece.steps.low <= again <= piece.steps.high:
            yield piece
        elif rows := [at for at, step in enumerate(piece.steps.each()) if again != step < end]:
            yield piece.only(rows, spool)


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
