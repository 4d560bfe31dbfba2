"""Finds the signs that one name's values are several series, and not one that has a single end."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count, groupby, pairwise, starmap
from operator import gt

from .labels import SUMMARY
from .pieces import Piece, Point, Step, points_at, values_at


def several_kinds(pieces: Iterable[Piece]) -> list[Point]:
    """The last values of two splits or printed names, or none if there are not two."""
    lasts: dict[str, Point] = {}
    for piece in (piece for piece in pieces if piece.labels and not piece.is_placed):
        rows = dict(zip(piece.each_label(), count()))
        lasts |= {label.lower(): Point(piece, at) for label, at in rows.items() if label}
    return list(lasts.values())[:2] if len(lasts) > 1 else []


def summary_among(points: Sequence[Point]) -> list[Point]:
    """A value that may sum up the others and one of those, or none if all are of one kind."""
    kinds: dict[tuple[bool, bool], Point] = {}
    for piece, at in points:
        label, fold = piece.each_label()[at], piece.each_fold()[at]
        kinds[bool(SUMMARY.search(f"{label} {fold}")), bool(fold)] = Point(piece, at)
    return list(kinds.values())[:2] if len(kinds) > 1 else []


def goes_back(pieces: Sequence[Piece]) -> bool:
    """Whether a file's steps go back, or a second file begins at the same step as another."""
    files = [list(own) for _, own in groupby(pieces, lambda piece: piece.origin.writer)]
    steps = (chain.from_iterable(piece.steps.each() for piece in own) for own in files)
    begin_alike = len({own[0].steps.first for own in files}) < len(files)
    return begin_alike or any(any(starmap(gt, pairwise(own))) for own in steps)


def fold_spans(pieces: Iterable[Piece]) -> dict[str, tuple[Step, Step]]:
    """The first and the last step of each fold."""
    spans: dict[str, tuple[Step, Step]] = {}
    for piece in (piece for piece in pieces if piece.folds):
        if isinstance(piece.folds, str):
            lows, highs = {piece.folds: piece.steps.low}, {piece.folds: piece.steps.high}
        else:
            rows = sorted(zip(piece.folds(), piece.steps.each(), strict=True))
            lows, highs = dict(reversed(rows)), dict(rows)
        for fold in filter(None, highs):
            low, high = spans.get(fold, (lows[fold], highs[fold]))
            spans[fold] = min(low, lows[fold]), max(high, highs[fold])
    return spans


def fold_ends(pieces: Sequence[Piece], ends: dict[str, Step]) -> list[list[Point]]:
    """The values of each fold at its own last step."""
    points: dict[str, list[Point]] = {fold: [] for fold in ends}
    for piece in (piece for piece in pieces if piece.folds):
        for at, (fold, step) in enumerate(zip(piece.each_fold(), piece.steps.each(), strict=True)):
            if ends.get(fold) == step:
                points[fold].append(Point(piece, at))
    return list(points.values())


def file_that_stops_short(pieces: Sequence[Piece], latest: Sequence[Piece], end: Step) -> list[Point]:
    """Two last values, if a file of the `latest` attempt goes back or ends before another."""
    files: dict[str, list[Piece]] = defaultdict(list)
    for piece in latest:
        files[piece.origin.writer].append(piece)
    final = points_at(latest, {end})[end][-1]
    writer = final.piece.origin.writer
    start = min(piece.steps.low for piece in files[writer])
    for file, own in files.items():
        last, step = Point(own[-1], own[-1].size - 1), own[-1].steps.last
        if step == end or (step < start and step == max(piece.steps.high for piece in own)):
            continue
        # Each checkpoint's log may repeat the whole history.
        twins = [point for point in points_at(pieces, {step})[step] if point.piece.origin.writer == writer]
        if file == writer or repr(last.shown()[0]) not in map(repr, values_at(twins)):
            return [final, last]
    return []


def series_that_stops_short(pieces: Sequence[Piece], end: Step) -> list[Point]:
    """Two values, if each of the first two steps has more different ones than the `end` has values."""
    if any(piece.has_rank for piece in pieces):
        return []
    low = min(piece.steps.low for piece in pieces)
    beginnings = (piece for piece in pieces if piece.steps.low == low)
    steps = sorted({step for piece in beginnings for step in piece.steps.each()})[:2]
    points = points_at(pieces, {*steps, end})
    if min(len(set(map(repr, values_at(points[step])))) for step in steps) <= len(points[end]):
        return []
    # The last step that has more values is where another series ends.
    counts: dict[Step, int] = defaultdict(int)
    for piece in pieces:
        for step in piece.steps.each():
            counts[step] += 1
    step = max(step for step, values in counts.items() if values > len(points[end]))
    return [points[end][-1], points_at(pieces, {step})[step][0]]
