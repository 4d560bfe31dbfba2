"""Settles a phase's numbers over all of the plan's reads. Of two values that could be one, it picks none."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...charter.entries.payloads import LAST_OF_SEVERAL
from ...charter.entries.values import Number, nearest
from ...charter.plans.plan import Combine, Metric, Read
from .blocks import HIDDEN, Block, Damage
from .cells import picked
from .cutter import Cutter
from .errors import Conflict, Unreadable
from .formats import Format
from .gaps import Blanks
from .labels import peers_in_path
from .numbers import Numbers, by_need
from .pieces import Piece, RowOrigin
from .series import PRINTED_DIGITS, NoNumber, Score, Series, agreed
from .sources import Attempts, ReadSource
from .spool import Spool
from .steps import counter_of, counters_among, counters_in_path

_MOST_CURVES = 32
_UNSETTLED, _ELSEWHERE, _SHADOWED = (
    "have no single last value",
    "were not given at the best step",
    "lost their name to `rename`",
)


class ReadingRule(NamedTuple):
    """What the plan asks of a phase's numbers."""

    metric: Metric
    # The names that the plan judges by. Any other is left out if it has no single value.
    wanted: Collection[str] = ()
    is_test: bool = False
    # It ran out of time, or is still running, so its files may end anywhere.
    cut_off: bool = False
    # If not, as under rules 2, the last of several values in one read is taken, and a note says so.
    refuses_conflicts: bool = True


class _Column(NamedTuple):
    # What messages call the read, and the script's own name for the number.
    read: str
    name: str


class Gathering:
    """Give it the sources of one read after another, and then ask for what they `settle`."""

    def __init__(self, rule: ReadingRule, spool: Spool) -> None:
        self._rule, self._spool = rule, spool
        if rule.is_test and rule.metric.take == "best":
            self._rule = rule._replace(metric=replace(rule.metric, take="last", last=None))
        self._wanted = set(rule.wanted)
        self._reads: dict[str, Read] = {}
        self._pieces: dict[_Column, list[Piece]] = defaultdict(list)
        # By read and file.
        self._damage: dict[tuple[str, str], list[Damage]] = {}
        # By file and fold, for the names that the plan judges by.
        self._blanks: dict[_Column, dict[tuple[RowOrigin, str], Blanks]] = defaultdict(dict)
        self._numbers = Numbers()
        # How many numbers are left out, for each reason.
        self._left_out: Counter[str] = Counter()

    def add(self, label: str, read: Read, sources: Sequence[tuple[ReadSource, Format]]) -> None:
        """`label` is what messages call the read."""
        damaged, columns, rows = 0, set[str](), 0
        for source, form in sources:
            path = source.shown if len(sources) > 1 else ""
            counts, peers = counters_in_path(path), peers_in_path(path)
            try:
                attempts = Attempts(source, form, cut_off=self._rule.cut_off)
                for attempt, whole in attempts.blocks():
                    block = _with_path(picked(whole, read.where), counts, peers)
                    columns.update(_reported(whole.columns))
                    rows += len(block.places)
                    origin = RowOrigin(
                        attempt, source.shown, block.run, form.unit == "line", source.is_overwritten
                    )
                    self.add_block(label, read, block, origin)
            except Unreadable as error:
                raise _unreadable(label, error.problem, source.shown, error.hint) from None
            damaged += attempts.damaged
            if attempts.error:
                self._numbers.hints.append(f"{label} cannot be read to its end: {attempts.error}")
            self._damage[label, source.shown] = attempts.damage
        if damaged:
            self._numbers.notes.append(f"damaged records passed over in {label}: {damaged}")
        if read.where and columns and not rows:
            unknown = [
                f": none has {name!r}; {nearest(name, columns)}" for name in read.where.keys() - columns
            ]
            self._numbers.hints.append(f"no row matches the `where` of {label}{''.join(unknown[:1])}")

    def add_block(self, label: str, read: Read, block: Block, origin: RowOrigin) -> None:
        self._reads[label] = read
        if block.places:
            names = {column: read.rename.get(column, column) for column in block.columns}
            cutter = Cutter(block, names, read.values, origin, self._spool)
            for column in _reported(block.columns):
                key = _Column(label, column)
                for piece in cutter.pieces(column):
                    self._pieces[key].append(piece)
                if names[column] in self._wanted and not read.pattern:
                    for fold, rows in cutter.rows_by_fold().items():
                        blanks = Blanks(column, goes_on=origin.attempt > 1)
                        self._blanks[key].setdefault((origin, fold), blanks).add(block, origin, rows)

    def settle(self, *, attempt: int = 1, streams: Collection[str] = ()) -> Numbers:
        """What the reads in `streams` gave only before the latest `attempt` adds to the curve alone."""
        numbers, metric, columns = self._numbers, self._rule.metric.name, self._columns_by_name()
        best: tuple[Series, Score] | None = None
        for name in sorted(by_need(columns, self._wanted), key=lambda name: name != metric):
            own = {
                column: self._series(name, column, self._combine(name, column)) for column in columns[name]
            }
            latest = max(series.attempt for series in own.values())
            own = {column: series for column, series in own.items() if series.attempt == latest}
            self._draw(name, max(own.values(), key=lambda series: series.size))
            if latest < attempt and all(column.read in streams for column in own):
                continue
            try:
                if name == metric:
                    best = self._take_score(own)
                elif best:
                    self._take_beside(name, own.values(), *best)
                else:
                    last = self._agreed(own, lambda series: series.last(cut_off=self._rule.cut_off))
                    numbers.values[name] = last[1].value
            except Unreadable as error:
                self._leave_out(name, error)
        for (label, file), damage in (
            self._damage.items() if metric in self._wanted - numbers.values.keys() else ()
        ):
            if damage:
                raise _unreadable(label, damage[-1].problem, file)
        numbers.notes += (
            f"numbers that {why}, and are only in its files: {many:,}" for why, many in self._left_out.items()
        )
        numbers.values = {name: numbers.values[name] for name in columns if name in numbers.values}
        return numbers

    def _columns_by_name(self) -> dict[str, list[_Column]]:
        """A column gives way to one that is renamed to its name; in a test step, only if it is there."""
        columns = defaultdict(list)
        for column in self._pieces:
            rename = self._reads[column.read].rename
            rivals = [old for old, new in rename.items() if new == column.name and column.name not in rename]
            if any(_Column(column.read, old) in self._pieces or not self._rule.is_test for old in rivals):
                self._left_out[_SHADOWED] += 1
                self._numbers.hints.append(f"{column.read} gives the name {column.name!r} to {rivals[0]!r}")
            else:
                columns[rename.get(column.name, column.name)].append(column)
        return columns

    def _combine(self, name: str, column: _Column) -> Combine | None:
        # A counter only says how far the run got, and stands in the rows of every other number.
        if counter_of(name) and name not in self._wanted:
            return "last"
        # A test step never takes the best of several values, so there they stay a conflict.
        combine, metric = self._reads[column.read].combine, self._rule.metric
        may_be_best = combine == metric.goal if name == metric.name else combine in ("min", "max")
        return None if self._rule.is_test and may_be_best else combine

    def _series(self, name: str, column: _Column, combine: Combine | None) -> Series:
        return Series(name, column.read, self._pieces[column], combine, self._spool)

    def _draw(self, name: str, series: Series) -> None:
        is_axis = name == "step" or (counter_of(name) and not series.has_steps and name not in self._wanted)
        if (
            not is_axis
            and len(self._numbers.curves) < _MOST_CURVES
            and series.size > 1
            and len(points := series.curve()) > 1
        ):
            self._numbers.curves[name] = points

    def _take_score(self, own: dict[_Column, Series]) -> tuple[Series, Score] | None:
        """Returns the score if it is the best of a series, since other numbers then come from its step."""
        metric, cut_off = self._rule.metric, self._rule.cut_off
        series, score = self._agreed(own, lambda series: series.score(metric, cut_off=cut_off))
        self._numbers.values[metric.name], self._numbers.taken = score.value, score.taken
        return (series, score) if score.taken and score.taken.best_step is not None else None

    def _take_beside(self, name: str, own: Iterable[Series], metric: Series, score: Score) -> None:
        values: list[Number] = [
            value for series in own if (value := series.beside(metric, score)) is not None
        ]
        if not values:
            self._left_out[_ELSEWHERE] += 1
        elif (value := agreed(values, PRINTED_DIGITS)) is None:
            raise Unreadable(f"two reads give different values of {name!r} at the best step", "remove one")
        else:
            self._numbers.values[name] = value

    def _leave_out(self, name: str, error: Unreadable) -> None:
        if name in self._wanted and not self._rule.cut_off:
            raise error
        if isinstance(error, NoNumber) and not error.is_flaw:
            self._numbers.others.add(name)
        else:
            self._left_out[_UNSETTLED] += 1
            self._numbers.unsettled[name] = error

    def _agreed(self, own: dict[_Column, Series], take: Callable[[Series], Score]) -> tuple[Series, Score]:
        """Each read that has the name gives a value, and they must agree."""
        scores = [(series, self._taken(column, series, take)) for column, series in own.items()]
        if (value := agreed([score.value for _, score in scores], PRINTED_DIGITS)) is None:
            first, first_score = scores[0]
            other, score = next(
                pair for pair in scores[::-1] if repr(pair[1].value) != repr(first_score.value)
            )
            reads = (
                f"{first.read} and {other.read}" if first.read != other.read else f"two names in {first.read}"
            )
            raise Conflict(
                f"{reads} give different values of {first.name!r}",
                [(each.value, each.point.shown()[1]) for each in (first_score, score)],
                "Remove one of them, give it a `phase`, or `rename` its number. To rename a number at "
                'SEAT_METRICS, add a read with from = "{metrics}".',
            )
        series, score = max(scores, key=lambda pair: pair[0].size)
        return series, score._replace(value=value)

    def _taken(self, column: _Column, series: Series, take: Callable[[Series], Score]) -> Score:
        if series.name not in self._wanted:
            return take(series)
        self._check_damage(column, series.name)
        try:
            return self._unless_blank(column, series, take(series))
        except Conflict as conflict:
            if self._combine(series.name, column) != self._reads[column.read].combine:
                remedy = 'A test step never takes the best of several. Give it a read with phase = "test".'
                raise Conflict(conflict.problem, conflict.values, remedy) from None
            if self._rule.refuses_conflicts:
                raise
            if self._numbers.conflict is None:
                self._numbers.conflict = conflict
                self._numbers.notes.append(LAST_OF_SEVERAL)
        return take(self._series(series.name, column, "last"))

    def _unless_blank(self, column: _Column, series: Series, score: Score) -> Score:
        """A curve that ends in blanks has diverged, or was no longer measured. The plan must say which."""
        followed = self._blanks[column].items()
        # Only a fold's last attempt counts.
        attempts = {fold: origin.attempt for origin, fold in sorted(self._blanks[column])}
        ends = [
            own for (origin, fold), own in followed if origin.attempt == attempts[fold] and own.are_at_end
        ]
        meaning = self._reads[column.read].blank
        if not ends or meaning == "skipped":
            return score
        if meaning == "diverged":
            return score._replace(value=math.nan, taken=score.taken and replace(score.taken, best_step=None))
        raise Conflict(
            f"{series.name!r} ends in blanks, which is how some programs write NaN",
            [score.point.shown(), ("a blank", ends[0].where)],
            f'In {column.read}, add blank = "diverged", or blank = "skipped" if nothing was measured there.',
        )

    def _check_damage(self, column: _Column, name: str) -> None:
        """A damaged record is passed over only where the score cannot have been in it."""
        uses_all = name == self._rule.metric.name and self._rule.metric.take != "last"
        for (label, file), damage in self._damage.items():
            if label != column.read or not damage:
                continue
            own = [piece for piece in self._pieces[column] if piece.origin.file == file]
            last = own[-1].places()[-1] if own else 0
            for place, problem, text, is_seam in damage:
                is_about = bool(own) if text is None else column.name.rpartition(".")[2] in text
                # A line may be broken off before its names.
                is_about |= text is not None and place > last and not text.rstrip().endswith("}")
                if is_about and (place > last or (uses_all and not is_seam)):
                    raise _unreadable(label, problem, file)


def _unreadable(label: str, problem: str, *hints: str) -> Unreadable:
    return Unreadable(f"{label} cannot be read: {problem}", "; ".join(filter(None, hints)))


def _reported(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if not name.startswith(HIDDEN)]


def _with_path(block: Block, counts: dict[str, int], peers: dict[str, str]) -> Block:
    """Rows take the fold and rank in their file's path, and its step if they name none."""
    cells: dict[str, object] = dict(peers)
    if not counters_among(block.columns):
        cells |= {name: str(count) if block.is_text else count for name, count in counts.items()}
    return block._replace(
        columns=block.columns | {name: [cell] * len(block.places) for name, cell in cells.items()}
    )
