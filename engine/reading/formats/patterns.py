"""Text under a plan's `pattern`: a row for each match, whose named groups are its columns.

A group must hold a whole number, and a line must not be passed over because of how its number is spelt.
Either would sign a number that the script never gave, so such a value is marked as a flaw.

Lines that differ only in their digits have the same *shape*. What a match means is worked out once for each.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import regex

from ..blocks import HIDDEN, MOST_ROWS, Block, Row, blocks_of, in_blocks
from ..cells import flaw
from ..errors import Unreadable, masked
from ..labels import DRAWN, NAMES, SPACED_MULTIPLE, SPLIT, name_before, peers_in_text, split_in, words_in
from ..steps import PROGRESS, counter_of, counters_in_text
from .missed import Missed
from .printed import printed_lines

# A pattern that backtracks is given up after this long on one line, or this long and more in all.
_LINE_SECONDS, _SECONDS, _SECONDS_FOR_EACH_BYTE = 2.0, 5.0, 1e-6
_MOST_SHAPES, _LONGEST_SHAPE = 20_000, 2000

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_GOES_ON = re.compile(r"\d|\.\d|[eE][-+]?\d")
# These go on with a number only if the pattern does not itself mention them.
_SCALE, _COMMA = re.compile(r"[kKMB](?![A-Za-z])"), re.compile(r",\d")
_BEGAN_BEFORE = re.compile(r"(?:\d\.?|\d\.?[eE][-+]?|(?<![\w.])\.)$")
_SIGN = re.compile(r"(?<![\w-])-$")
_NOT_FINITE = r"-?\b(?:nan|inf|infinity)\b"
# Spellings that a pattern for plain decimals does not allow for.
_UNUSUAL = re.compile(
    rf"{_NOT_FINITE}|(?<![\w.])(?:-?\d+(?:\.\d*)?e[-+]?\d+|(?<!-)-\d+(?:\.\d+)?|\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?)",
    re.IGNORECASE,
)
_ONE_DIGIT = re.compile(r"(?<![\w.,-])\d(?![\w.,]?\d)")
_MOST_DIGITS_TRIED = 4
_STAND_IN = "0.5555"
_FRACTION = re.compile(r"(?<![\w./])(\d+) ?/ ?\d+(?![\w./])")
# Where a pattern may have digits without caring which digit a line has.
_ANY_DIGIT = re.compile(r"\(\?P<\w+>|0-9|\{\d*,?\d*\}|\\x27")


class _Match(NamedTuple):
    start: int
    end: int
    groups: tuple[tuple[str, int, int], ...]


class _Layout(NamedTuple):
    """How a line of some shape becomes a row."""

    names: tuple[str, ...]
    # Gives the first cells. The others are the same in all such lines.
    cut: Callable[[str], tuple[str, ...]]
    fixed: tuple[str, ...]

    @classmethod
    def of(cls, parts: dict[str, slice], fixed: Row) -> "_Layout":
        parts = {name: part for name, part in parts.items() if name not in fixed}
        # Two empty cells come first, so that `itemgetter` always gives a tuple.
        cut = itemgetter(slice(0), slice(0), *parts.values())
        return cls((HIDDEN, HIDDEN, *parts, *fixed), cut, tuple(fixed.values()))


# A row's line, its names and its cells.
_Row = tuple[int, tuple[str, ...], tuple[str, ...]]


def matches(file: Path, pattern: str, *, ends_series: bool = False) -> Iterator[Block]:
    """With `ends_series`, the plan has said that the last match is the end, whatever lines follow it."""
    matcher, last = _Matcher(pattern, file.stat().st_size), None
    for rows in _batches(file, matcher):
        last = rows[-1] if rows else last
        for start in range(0, len(rows), MOST_ROWS):
            places, names, cells = zip(*rows[start : start + MOST_ROWS], strict=True)
            if len(set(names)) == 1:
                blocks = [Block(places, dict(zip(names[0], zip(*cells, strict=True), strict=True)))]
            else:
                blocks = list(blocks_of(places, list(map(dict, map(zip, names, cells)))))
            yield from map(_without_commas, blocks)
    if last and not ends_series:
        missed = matcher.missed.after(last[0], dict(zip(*last[1:], strict=True)))
        yield from map(_without_commas, in_blocks([missed] if missed else []))


def _without_commas(block: Block) -> Block:
    del block.columns[HIDDEN]
    for name, cells in block.columns.items():
        if "," in "".join(filter(None, cells)):
            block.columns[name] = [
                cell.replace(",", "") if cell and _THOUSANDS.fullmatch(cell.strip()) else cell
                for cell in cells
            ]
    return block._replace(is_text=True)


def _batches(file: Path, matcher: "_Matcher") -> Iterator[list[_Row]]:
    """A drawing of a progress bar is replaced by the next row, if that is of the same step."""
    frame: _Row | None = None
    is_bar = False
    for lines in printed_lines(file):
        found = zip(count(), lines.places, lines.texts, map(matcher.layouts, lines.texts, lines.shapes))
        rows: list[_Row] = []
        if not (frame or lines.frames):
            rows = [
                (place, names, cut(text) + fixed)
                for _, place, text, own in found
                for names, cut, fixed in own
            ]
        # This loop has nothing left to do if the lines were all taken above.
        for at, place, text, layouts in found:
            for names, cut, fixed in layouts:
                row = place, names, cut(text) + fixed
                rows += [_marked(frame, is_bar)] if frame and not _is_redrawn(frame, row) else []
                frame, is_bar = row if at in lines.frames else None, lines.frames.get(at, False)
                rows += [] if frame else [row]
        matcher.missed.place(lines)
        yield rows
    yield [_marked(frame, is_bar)] if frame else []


def _marked(frame: _Row, is_bar: bool) -> _Row:
    """A line that the script itself draws over at each step is a value like any other."""
    place, names, cells = frame
    return (place, (*names, DRAWN), (*cells, "yes")) if is_bar or not _counters(names) else frame


def _is_redrawn(frame: _Row, following: _Row) -> bool:
    before, after = (dict(zip(names, cells, strict=True)) for _, names, cells in (frame, following))
    counters = _counters(frame[1])
    return (
        bool(counters)
        and before.keys() <= after.keys()
        and all(before[name] == after[name] for name in counters)
    )


@lru_cache(maxsize=256)
def _counters(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if counter_of(name)]


class _Matcher:
    def __init__(self, pattern: str, size: int) -> None:
        # Unlike `re`, this library can be given a time limit, and lets other threads run meanwhile.
        self._pattern, self._expression = pattern, regex.compile(pattern)
        # Two processes may print onto one line, and what the second prints begins a line of its own.
        is_anchored = re.match(r"\^(?:\\s\*)?(?:[A-Za-z]|\\\W)", pattern)
        self._second = regex.compile(rf"(?<![\s_/.-])(?=\S){pattern[1:]}") if is_anchored else None
        self._names = list(self._expression.groupindex)
        self._tells_digits_apart = bool(re.search(r"\d|\(\?P=", _ANY_DIGIT.sub("", pattern)))
        self._deadline = time.thread_time() + _SECONDS + size * _SECONDS_FOR_EACH_BYTE
        self._known: dict[object, list[_Layout]] = {}
        self.missed = Missed()

    def layouts(self, line: str, shape: str) -> list[_Layout]:
        if (layouts := self._known.get(shape)) is not None:
            return layouts
        found = self._find(line)
        # Whether a line is missed for its spelling may rest on digits that the shape does not show.
        key = (shape, *found) if self._tells_digits_apart else shape
        if (layouts := self._known.get(key)) is None:
            layouts = self._lay_out(line, found)
            if not layouts:
                self.missed.note(line)
            if len(self._known) >= _MOST_SHAPES:
                self._known.clear()
            if len(shape) <= _LONGEST_SHAPE and not (self._tells_digits_apart and _UNUSUAL.search(line)):
                self._known[key] = layouts
        return layouts

    def _find(self, line: str) -> list[_Match]:
        try:
            if time.thread_time() > self._deadline:
                raise TimeoutError
            found = list(self._expression.finditer(line, timeout=_LINE_SECONDS))
            if found and self._second:
                found += self._second.finditer(line, found[-1].end(), timeout=_LINE_SECONDS)
        except TimeoutError:
            raise Unreadable(
                "its pattern takes too long to match",
                "remove any repeat within a repeat, such as (\\w+\\s*)+",
            ) from None
        spans = (tuple((name, *match.span(name)) for name in self._names if match[name]) for match in found)
        return [_Match(*match.span(), groups) for match, groups in zip(found, spans, strict=True) if groups]

    def _lay_out(self, line: str, found: list[_Match]) -> list[_Layout]:
        missed: set[int] = set()
        trials = [list(_UNUSUAL.finditer(line))]
        if not found and r"\." in self._pattern:
            trials += [[digit] for digit in _ONE_DIGIT.finditer(line)][-_MOST_DIGITS_TRIED:]
        for numbers in filter(None, trials):
            text, original = _with_stand_ins(line, numbers)
            others = [_moved(match, original) for match in self._find(text)]
            if sum(len(match.groups) for match in others) > sum(len(match.groups) for match in found):
                spelt = (one for one in numbers if not re.fullmatch(_NOT_FINITE, one[0], re.IGNORECASE))
                found, missed = others, {number.start() for number in spelt}
                break
        ends = [0, *(match.end for match in found[:-1]), len(line)]
        return [
            self._layout(line, match, at, slice(*ends[at : at + 2]), missed) for at, match in enumerate(found)
        ]

    def _layout(self, line: str, match: _Match, ordinal: int, own: slice, missed: set[int]) -> _Layout:
        """`own` is the part of the line that belongs to this match, which is the `ordinal`th."""
        parts = {name: slice(start, end) for name, start, end in match.groups}
        values = [name for name in parts if not counter_of(name)]
        fixed: Row = {}
        for name, start, end in match.groups:
            if (
                why := "passes over this number"
                if start in missed
                else self._cut(line, match, name, start, end)
            ):
                shown = _number_around(line, start, end)
                doubt = flaw(f"the pattern {why}, such as {masked(shown)}; match it with \\S+")
                fixed |= dict.fromkeys([name] if name in values else values, doubt)
                del parts[name]
            elif name in values and (unit := self._unit_left_out(line, name, end)):
                fixed[name] = flaw(
                    f"the pattern leaves out the unit {unit}, and another run may print another; "
                    f"put ' {unit}' after the group"
                )
                del parts[name]
        first = min((start for name, start, _ in match.groups if name in values), default=match.end)
        captured = {counter_of(name) for name in parts}
        implied = counters_in_text(line, 0, len(line)) | counters_in_text(line, own.start, own.stop)
        parts |= {name: part for name, part in implied.items() if counter_of(name) not in captured}
        counts = [slice(start, end) for name, start, end in match.groups if name not in values]
        peers = peers_in_text(line, own.start, own.stop)
        peers = {name: peer for name, peer in peers.items() if not _overlaps(peer, counts)}
        names = {name: name_before(line, start) for name, start, _ in match.groups if name in values}
        names = _uncaptured(names, match)
        # The digits of a name such as top-5 are not known from the line's shape.
        fixed[NAMES] = "\n".join(f"{name}\t{masked(line[part])}" for name, part in names.items())
        if any(map(counter_of, parts)):
            if fractions := list(_FRACTION.finditer(line, own.start, first)):
                parts[PROGRESS] = slice(*fractions[-1].span(1))
        else:
            before = min((part.start for part in names.values()), default=first)
            words = [*words_in(line, own.start, min(before, first)), *names.values()]
            said = _uncaptured({f"{HIDDEN}word {at}": word for at, word in enumerate(words)}, match)
            said = {name: word for name, word in said.items() if not _overlaps(word, peers.values())}
            parts |= {name: word for name, word in said.items() if re.search(r"\d", line[word])}
            plain = (word for name, word in said.items() if name not in parts and word.stop <= before)
            fixed[f"{HIDDEN}words"] = " ".join(line[word] for word in plain)
            if ordinal and not peers:
                fixed[f"{HIDDEN}match"] = f"match {ordinal + 1}"
        if split := split_in(line[own.start : first]):
            fixed[SPLIT] = split
        return _Layout.of(parts | peers, fixed)

    def _unit_left_out(self, line: str, name: str, end: int) -> str:
        unit = SPACED_MULTIPLE.match(line, end)
        return unit[1] if unit and unit[1] not in self._pattern.partition(f"<{name}>")[2] else ""

    def _cut(self, line: str, match: _Match, name: str, start: int, end: int) -> str:
        """How a group holds only a part of a number, or "" if it holds a whole one or none."""
        held, before = line[start:end], line[max(0, start - 4) : start]
        if not re.fullmatch(r"[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d*)?", held):
            return ""
        is_last, is_first = end == match.end, start == match.start
        is_whole = "." not in held and "e" not in held.lower()
        if _GOES_ON.match(line, end) or (
            is_last and (_SCALE.match(line, end) or (is_whole and _COMMA.match(line, end)))
        ):
            return "ends inside a number"
        is_signed = _SIGN.search(before) and f"-(?P<{name}>" not in self._pattern
        if _BEGAN_BEFORE.search(before) or is_signed or (is_first and re.search(r"\d,$", before)):
            return "begins inside a number"
        return ""


def _uncaptured(parts: dict[str, slice], match: _Match) -> dict[str, slice]:
    """What a group captures is a column already, and says what the plan takes it for."""
    groups = [slice(start, end) for _, start, end in match.groups]
    return {name: part for name, part in parts.items() if not _overlaps(part, groups)}


def _overlaps(part: slice, others: Iterable[slice]) -> bool:
    return any(part.start < other.stop and other.start < part.stop for other in others)


def _number_around(line: str, start: int, end: int) -> str:
    before, after = (
        re.search(r"[-\d.,]*$", line[max(0, start - 30) : start]),
        re.match(r"[-+\w.,]*", line[end:]),
    )
    return f"{before[0] if before else ''}{line[start:end]}{after[0][:30].rstrip(',.') if after else ''}"


def _with_stand_ins(line: str, numbers: list[re.Match[str]]) -> tuple[str, Callable[[int, bool], int]]:
    """The line with a plain decimal for each of these numbers, and a way back to the line's own offsets."""
    text, spans, end = "", [], 0
    for number in numbers:
        text += line[end : number.start()]
        spans.append((len(text), *number.span()))
        text, end = text + _STAND_IN, number.end()

    def original(offset: int, is_end: bool) -> int:
        for at, start, stop in reversed(spans):
            if offset >= at + len(_STAND_IN):
                return stop + offset - at - len(_STAND_IN)
            if offset >= at:
                return stop if is_end and offset > at else start
        return offset

    return text + line[end:], original


def _moved(match: _Match, original: Callable[[int, bool], int]) -> _Match:
    groups = tuple((name, original(start, False), original(end, True)) for name, start, end in match.groups)
    return _Match(original(match.start, False), original(match.end, True), groups)
