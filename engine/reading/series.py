"""One name's values from one `read`: the score that they give, or the reason why they give no single one."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain, compress, islice, pairwise
from typing import Any, NamedTuple

from ...charter.entries.payloads import Taken
from ...charter.entries.values import Number
from ...charter.plans.plan import Combine, Metric
from .blocks import HIDDEN
from .ends import (
    file_that_stops_short,
    fold_ends,
    fold_spans,
    goes_back,
    series_that_stops_short,
    several_kinds,
    summary_among,
)
from .errors import Conflict, Unreadable
from .ordering import ordered
from .pieces import Piece, Point, Step, Steps, points_at, values_at
from .spool import Spool
from .steps import AXES, ORDINAL

MOST_POINTS = 500
# A number that was stored in 32 bits keeps this many digits.
_SINGLE_DIGITS = 6
# What one place prints may be what another holds, rounded to this many digits.
PRINTED_DIGITS = 3
# Stands at a step whose values differ.
_DISAGREED = f"{HIDDEN}disagreed"
_COMBINE = (
    'In {read}, add combine = "mean" (or "last", "sum", "min" or "max") to say what they mean, or "all" if '
    "they are one series; or pick one of them with `where`, or with a narrower `from` or `pattern`."
)
_PICK = (
    'In {read}, pick one with `where`, or with a narrower `from` or `pattern`; or add combine = "all" if '
    "they are one series in the order of their writing."
)
_AS_ONE = 'In {read}, write combine = "all" if they are one series in the order of their writing.'
_NAME_FOLDS = (
    "Start the run again with `seat retry --fresh`. Or, if each value's own row or line names its fold, have "
    "{read} call that `fold`."
)
_UNEVEN = "has several series, which end at different steps"
_MIXED = "has values with a step and values with none"
_OF_STOPPED_ATTEMPT = "has values from a stopped attempt, and it is not known whether they still count"


class Score(NamedTuple):
    value: Number
    # The value that is the score, or the last of those that it was taken from.
    point: Point
    step: Step
    taken: Taken | None = None


class NoNumber(Unreadable):
    """Where the score should be, there is text, or a number that was not read whole."""

    def __init__(self, name: str, text: str, where: str) -> None:
        self.is_flaw = text.startswith(HIDDEN)
        said = text.removeprefix(HIDDEN) if self.is_flaw else f"it is {text!r:.200}"
        problem = "was not read as it was printed" if self.is_flaw else "is not a number"
        super().__init__(f"a value of {name!r} {problem}", f"at {where}, {said}")


def agreed(values: Collection[Number], digits: int = _SINGLE_DIGITS) -> Number | None:
    """The most precise of the values, if each is that one, perhaps rounded to `digits` or more."""
    if len(values) == 1:
        return next(iter(values))
    longest = max(values, key=lambda value: len(repr(value)))
    # Whole numbers are not rounded, so 1000 is not 1004.
    least = max(digits, len(f"{abs(longest):.0f}"))
    roundings = {repr(float(f"{longest:.{kept}g}")) for kept in (*range(least, 17), 17)}
    return longest if all(repr(float(value)) in roundings for value in values) else None


def mean(values: Iterable[Number], size: int) -> float:
    try:
        return math.fsum(values) / size
    except OverflowError:
        return math.inf
    except ValueError:
        return math.nan


class Series:
    def __init__(
        self, name: str, read: str, pieces: list[Piece], combine: Combine | None, spool: Spool
    ) -> None:
        """`read` is what messages call the plan's `read`."""
        if combine == "all":
            pieces, combine = [piece._replace(steps=Steps((), [])) for piece in pieces], "last"
        self.name, self.read, self._combine = name, read, combine
        self._order = ordered(pieces, spool, combine)
        self._pieces, self._earlier = self._order.pieces, self._order.earlier
        self.attempt = self._pieces[-1].origin.attempt
        self.size = sum(piece.size for piece in self._pieces)
        self._counters = self._pieces[0].steps.counters
        self._is_rising = all(piece.steps.is_rising for piece in self._pieces) and all(
            before.steps.last < after.steps.first for before, after in pairwise(self._pieces)
        )
        self._latest = [piece for piece in self._pieces if piece.origin.attempt == self.attempt]
        is_written_last = combine == "last"
        self._end = (
            self._latest[-1].steps.last
            if is_written_last
            else max(piece.steps.high for piece in self._latest)
        )
        self._sample: dict[Number, Any] | None = None
        # The counter that the curve is drawn over.
        self._axis: int | None = None

    @property
    def has_steps(self) -> bool:
        return self._counters != (ORDINAL,)

    def last(self, *, cut_off: bool, is_one_value: bool = True) -> Score:
        """Unless the run was `cut_off`, every file and rank must have come to the same end.

        If the score `is_one_value`, it cannot be that of the fold which happens to end last.
        """
        if self._combine == "last":
            return self._at(self._end)
        if self._order.doubtful:
            raise self._conflict(_OF_STOPPED_ATTEMPT, self._order.doubtful, _NAME_FOLDS)
        if self.has_steps and (kinds := several_kinds(self._latest)):
            raise self._conflict("is given for several splits, or under several names", kinds, _PICK)
        if self._combine and (summary := summary_among(self._points(self._end))):
            raise self._conflict("has a value that may sum up the others", summary, _PICK)
        if (is_one_value or not self._is_rising) and (score := self._of_uneven_folds(is_one_value)):
            return score
        if not cut_off:
            self._check_ends()
        self._check_follower()
        return self._at(self._end)

    def score(self, metric: Metric, *, cut_off: bool) -> Score:
        last = self.last(cut_off=cut_off, is_one_value=metric.take == "last")
        if metric.take == "last":
            self._check_something_to_combine()
        # A run that ends in NaN has diverged, whatever it reached before.
        if metric.take == "last" or not math.isfinite(last.value):
            return last._replace(taken=self._taken(1))
        total = self.size if self._is_rising else sum(len(values) for _, values in self._combined())
        start = max(0, total - (metric.last or total))
        self._check_whole(start)

        def used() -> Iterator[Any]:
            return islice(chain.from_iterable(values for _, values in self._combined()), start, None)

        def step_of(value: object) -> Step:
            steps = islice(chain.from_iterable(steps for steps, _ in self._combined()), start, None)
            return next(compress(steps, (each == value for each in used())))

        if not self._is_rising or any(piece.has_text for piece in self._pieces):
            for text in islice((value for value in used() if type(value) is str), 1):
                self._at(step_of(text))
        if metric.take == "mean":
            self._check_attempts(start < self._earlier)
            return last._replace(value=mean(used(), total - start), taken=self._taken(total - start))
        step = step_of((max if metric.goal == "max" else min)(filter(math.isfinite, used())))
        self._check_attempts(not self.has_steps and step[0] <= self._earlier)
        return self._at(step)._replace(taken=self._taken(total - start, step))

    def beside(self, other: "Series", score: Score) -> Number | None:
        """The value at the step of another name's score. One that was given only once holds at every step."""
        if self.size == 1 and not self.has_steps:
            return self._at(self._end).value
        step = None
        if self.has_steps and other.has_steps:
            step = self._sharing(dict(zip(other._counters, score.step, strict=True)))
        elif (step := self._in_row_of(score.point)) is None and self.size == other.size:
            ordinal = sorted(set(other._each_step())).index(score.step)
            step = next(islice(sorted(set(self._each_step())), ordinal, None), None)
        return None if step is None else self._at(step).value

    def curve(self) -> dict[Number, Number]:
        """Up to 500 values, counted back from the last. They go by a counter that rises, or by number."""
        return {along: value for along, value in self._sampled().items() if type(value) is not str}

    def _at(self, step: Step) -> Score:
        points = self._points(step)
        values = values_at(points)
        value = self._one_of(values)
        if value == _DISAGREED:
            other = next(at for at in reversed(range(len(values))) if repr(values[at]) != repr(values[-1]))
            where = "at one step" if self.has_steps else "and no step"
            raise self._conflict(f"has several values {where}", [points[other], points[-1]], _COMBINE)
        if isinstance(value, str):
            raise NoNumber(self.name, value, points[values.index(value)].shown()[1])
        return Score(value, points[-1], step)

    def _one_of(self, values: Sequence[Any]) -> Number | str:
        if len(values) == 1 or self._combine == "last":
            last: Number | str = values[-1]
            return last
        if text := [value for value in values if type(value) is str]:
            return text[0]
        if self._combine is None:
            return _DISAGREED if (value := agreed(values)) is None else value
        if self._combine in ("mean", "sum"):
            return mean(values, len(values) if self._combine == "mean" else 1)
        numbers: Sequence[Number] = values
        return (
            math.nan if any(map(math.isnan, numbers)) else (min if self._combine == "min" else max)(numbers)
        )

    def _points(self, step: Step) -> list[Point]:
        return points_at(self._pieces, {step}).get(step, [])

    def _combined(self) -> Iterator[tuple[Iterable[Step], Sequence[Any]]]:
        """Batches of steps in order, and one value for each. A step is done when no piece can add to it."""
        if self._is_rising:
            yield from ((_lazily(piece), piece.values()) for piece in self._pieces)
            return
        pieces = (
            self._pieces
            if self._combine == "last"
            else sorted(self._pieces, key=lambda piece: piece.steps.low)
        )
        lows = list(accumulate((piece.steps.low for piece in reversed(pieces[1:])), min))[::-1]
        waiting: dict[Step, list[Any]] = defaultdict(list)
        for piece, low in zip(pieces, [*lows, None], strict=True):
            for step, value in zip(piece.steps.each(), piece.values(), strict=True):
                waiting[step].append(value)
            if low is None or low > piece.steps.low:
                done = sorted(waiting if low is None else filter(low.__gt__, waiting))
                yield done, list(map(self._one_of, map(waiting.pop, done)))

    def _each_step(self) -> Iterator[Step]:
        return chain.from_iterable(piece.steps.each() for piece in self._pieces)

    def _of_uneven_folds(self, may_combine: bool) -> Score | None:
        """Combines the last values of folds that end at different steps, as after early stopping."""
        spans = fold_spans(self._latest) if self.has_steps else {}
        ends = {fold: high for fold, (_, high) in spans.items()}
        if len(set(ends.values())) < 2:
            return None
        # Tasks that are drawn anew at each step neither begin together nor follow one another.
        are_folds = self._is_rising or len({low[0] for low, _ in spans.values()}) == 1
        if not (self._combine and may_combine and are_folds and all(piece.folds for piece in self._latest)):
            shortest, longest = min(ends, key=ends.__getitem__), max(ends, key=ends.__getitem__)
            lasts = fold_ends(self._latest, {fold: ends[fold] for fold in (longest, shortest)})
            remedy = _COMBINE if may_combine and not self._combine else _PICK
            raise self._conflict(_UNEVEN, [own[-1] for own in lasts], remedy)
        folds = fold_ends(self._latest, ends)
        points = list(chain.from_iterable(folds))
        if summary := summary_among(points):
            raise self._conflict("has a value that may sum up the others", summary, _PICK)
        if isinstance(value := self._one_of([self._one_of(values_at(own)) for own in folds]), str):
            raise NoNumber(self.name, value, points[values_at(points).index(value)].shown()[1])
        return Score(value, points[-1], self._end)

    def _check_ends(self) -> None:
        """There are two ends if a file goes back, as for a second fold, or stops short of another."""
        if self._combine and self._order.uneven:
            raise self._conflict("has no steps, and series of different lengths", self._order.uneven, _PICK)
        if self._is_rising or not self.has_steps:
            return
        if ends := file_that_stops_short(self._pieces, self._latest, self._end) or series_that_stops_short(
            self._latest, self._end
        ):
            raise self._conflict(_UNEVEN, ends, _PICK)

    def _check_follower(self) -> None:
        """A value with no step that follows a series may be its best, its mean or a test score."""
        points = self._points(self._end)
        if points[-1].piece.is_placed:
            step = max(piece.steps.high for piece in self._latest if not piece.is_placed)
            lasts = [self._at(step), self._at(self._end)]
            if agreed([score.value for score in lasts], PRINTED_DIGITS) is None:
                raise self._conflict(_MIXED, [score.point for score in lasts], _PICK)

    def _check_whole(self, start: int) -> None:
        """The values from the `start`th on are taken, so they must be of one kind, and none may be lost."""
        placed = next((piece for piece in self._pieces if piece.is_placed), None)
        if placed and self._combine != "last":
            stepped = next(piece for piece in self._pieces if not piece.is_placed)
            raise self._conflict(_MIXED, [Point(stepped, 0), Point(placed, 0)], _PICK)
        if drawn := next((piece for piece in self._pieces if piece.is_drawn), None):
            raise self._conflict(
                "is read from a progress bar, which repeats some values and skips others",
                [Point(drawn, 0)],
                "In {read}, read a log that has each value once; or remove the metric's `take`.",
            )
        if self._combine == "last":
            self._check_one_series(start)
        if (piece := self._order.after_gap) is None:
            return
        steps = chain.from_iterable(steps for steps, _ in self._combined())
        if not start or piece.steps.low > next(islice(steps, start, None)):
            raise self._conflict(
                "may lack values from before a stop, as when a log or a tracker's run is opened anew",
                [Point(piece, 0)],
                "Start it again with `seat retry --fresh`; or, in {read}, read a log that has every step.",
            )

    def _check_one_series(self, start: int) -> None:
        """Taking the last at each step would drop a whole series, and files have no order between them."""
        first, last = self._latest[0], self._latest[-1]
        ends = [Point(first, 0), Point(last, last.size - 1)]
        if self.has_steps and not any(piece.has_rank for piece in self._latest) and goes_back(self._latest):
            raise self._conflict("has steps that go back", ends, _AS_ONE)
        if not self.has_steps and start and first.origin.writer != last.origin.writer:
            raise self._conflict(
                "is in several files, so it is not known which values are the last",
                ends,
                'In {read}, rename a column of times to `step`, as in rename = { t = "step" }, and write '
                'combine = "last".',
            )

    def _check_something_to_combine(self) -> None:
        if self._combine not in (None, "last") and self._is_rising and not self.has_steps and self.size > 1:
            piece = self._pieces[-1]
            raise self._conflict(
                "has no steps, so it is not known which of its values to combine",
                [Point(self._pieces[0], 0), Point(piece, piece.size - 1)],
                'In {read}, name a `step`; or remove `combine`, and give the metric take = "mean".',
            )

    def _check_attempts(self, uses_earlier: bool) -> None:
        if uses_earlier:
            raise self._conflict(
                "has no steps, so it is not known whether a stopped attempt's values still count",
                [Point(self._pieces[0], 0), Point(self._latest[0], 0)],
                "Start the run again with `seat retry --fresh`. Or, if each value's own row or line has its "
                "step, have {read} call that `step`.",
            )

    def _conflict(self, what: str, points: Sequence[Point], remedy: str) -> Conflict:
        shown = [point.shown() for point in points]
        return Conflict(f"{self.name!r} {what}", shown, remedy.replace("{read}", self.read))

    def _sharing(self, counts: dict[str, Number]) -> Step | None:
        """The last step that agrees with those counts, if it has their finest counter."""
        named = [counter for counter in AXES if counter in counts]
        if named[0] not in self._counters:
            return None
        shared = [(at, counts[counter]) for at, counter in enumerate(self._counters) if counter in counts]
        if len(shared) == len(self._counters):
            step = tuple(value for _, value in shared)
            return step if self._points(step) else None
        steps = (step for step in self._each_step() if all(step[at] == value for at, value in shared))
        return max(steps, default=None)

    def _in_row_of(self, point: Point) -> Step | None:
        place = point.piece.places()[point.at]
        for piece in self._pieces:
            if piece.origin == point.piece.origin and place in (places := piece.places()):
                return next(islice(piece.steps.each(), places.index(place), None))
        return None

    def _sampled(self) -> dict[Number, Any]:
        if self._sample is None:
            stride, seen = math.ceil(self.size / MOST_POINTS), 0
            sample: dict[Step, tuple[int, Any]] = {}
            for piece in self._pieces:
                if rows := range((self.size - 1 - seen) % stride, piece.size, stride):
                    columns, values = [column() for column in piece.steps.columns], piece.values()
                    sample |= {tuple(own[at] for own in columns): (seen + at + 1, values[at]) for at in rows}
                seen += piece.size
            if not self._is_rising:
                sample = self._combined_sample(sample)
            steps = sorted(sample)
            for counter in (counter for counter in (*AXES, ORDINAL) if counter in self._counters):
                counts = [step[self._counters.index(counter)] for step in steps]
                if math.isfinite(sum(counts)) and all(before < after for before, after in pairwise(counts)):
                    self._axis = self._counters.index(counter)
                    break
            self._sample = {
                sample[step][0] if self._axis is None else step[self._axis]: sample[step][1] for step in steps
            }
        return self._sample

    def _combined_sample(self, sample: dict[Step, tuple[int, Any]]) -> dict[Step, tuple[int, Any]]:
        points = points_at(self._pieces, {*sample, self._end})
        steps = enumerate(sorted(points)[-MOST_POINTS:], 1)
        return {step: (number, self._one_of(values_at(points[step]))) for number, step in steps}

    def _taken(self, values: int, best: Step | None = None) -> Taken | None:
        if self.size == 1 and not self.has_steps:
            return None
        self._sampled()

        def along(step: Step) -> Number:
            if self._axis is not None and math.isfinite(step[self._axis]):
                return step[self._axis]
            return sum(map(step.__ge__, chain.from_iterable(steps for steps, _ in self._combined())))

        return Taken(
            values=values, last_step=along(self._end), best_step=None if best is None else along(best)
        )


def _lazily(piece: Piece) -> Iterator[Step]:
    yield from piece.steps.each()
