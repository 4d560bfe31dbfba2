"""Rows in, numbers out: the last value of each name is its result, and all of them are its curve."""

import glob
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ...charter import InputError
from ...charter.payloads import ItemSums
from ...charter.plan import Read
from ...charter.values import Number, encode
from . import formats
from .formats import STEPS, Row

STDOUT = "stdout"
# A receipt holds two sets of metrics, within the size limit of one entry.
_LARGEST_KEPT = 16 << 10
_MOST_CURVES, _MOST_POINTS = 32, 500
_SPELT = ("NaN", "Infinity", "-Infinity")


def number(value: object) -> Number | None:
    """Text counts if it spells a number, as all of a CSV file or a log is text."""
    if isinstance(value, str):
        # Python would take the name 2024_01 for a number.
        for kind in (int, float) if "_" not in value else ():
            with suppress(ValueError):
                return number(kind(value))
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def files_matching(pattern: str) -> list[Path]:
    """In the order of their names, where checkpoint-90 comes before checkpoint-100."""

    def order(path: str) -> list[str | int]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))]

    found = glob.glob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207
    return [file for file in map(Path, sorted(found, key=order)) if file.is_file()]


class Numbers:
    """Gathers rows from one source after another. A later value of a name takes an earlier one's place."""

    def __init__(self) -> None:
        self.last: dict[str, Number] = {}
        # Names whose last value is not a number.
        self.others: set[str] = set()
        # For a receipt's `detail`. They hold nothing of what was read.
        self.notes: list[str] = []
        # Of an evaluation, whose means are then among the last values.
        self.items: ItemSums | None = None
        self._by_step: dict[str, dict[Number, Number]] = {}
        self._in_order: dict[str, list[Number]] = {}

    def rows_of(self, file: Path, read: Read, label: str, *, cut_off: bool = False) -> Iterator[Row]:
        """A damaged record is passed over only where the result cannot have been in it.

        That is before a sound one, as when a killed attempt was resumed, or in a file that was `cut_off`.
        """
        damaged: list[str] = []
        passed = 0
        is_text = bool(read.pattern) or file.suffix.lower() in (".csv", ".tsv")
        structured = formats.printed_objects if read.source == STDOUT else formats.rows
        for row in formats.matches(file, read.pattern) if read.pattern else structured(file, damaged.append):
            passed = len(damaged)
            # In JSON, text is text, but for the spellings of what JSON has no number for.
            yield {
                read.rename.get(name, name): _typed(it) if is_text or it in _SPELT else it
                for name, it in row.items()
            }
        if len(damaged) > passed and not cut_off:
            raise InputError(damaged[-1])
        if damaged:
            self.notes.append(f"damaged records passed over in {label}: {len(damaged)}")

    def add(self, rows: Iterable[Row], *, curve_only: bool = False) -> None:
        for row in rows:
            numbers = {name: it for name, it in row.items() if type(it) in (int, float)}
            step = next(
                (numbers[name] for name in STEPS if abs(numbers.get(name, math.inf)) < math.inf), None
            )
            for name, value in numbers.items():
                if step is None:
                    self._in_order.setdefault(name, []).append(value)
                else:
                    self._by_step.setdefault(name, {})[step] = value
            if curve_only:
                continue
            self.last |= numbers
            self.others -= numbers.keys()
            # A null says only that nothing was measured at this step.
            for name in (name for name, it in row.items() if name not in numbers and it is not None):
                self.last.pop(name, None)
                self.others.add(name)

    def results(self, wanted: Collection[str]) -> dict[str, Number]:
        """As many as a receipt has room for, and those that are `wanted` first."""
        kept, room = set[str](), _LARGEST_KEPT
        for name in self._by_need(self.last, wanted):
            if (room := room - len(encode({name: self.last[name]}))) < 0 and name not in wanted:
                left = len(self.last) - len(kept)
                self.notes.append(f"{left:,} more numbers are only in its files, for lack of room")
                break
            kept.add(name)
        return {name: value for name, value in self.last.items() if name in kept}

    def curve(self, wanted: Collection[str]) -> dict[str, list[Number | None]]:
        """Columns of equal length, "step" among them; or none, if no name has more than one value."""
        series: dict[str, Mapping[Number, Number]] = {
            name: dict(enumerate(values, 1)) for name, values in self._in_order.items() if len(values) > 1
        }
        series |= {name: values for name, values in self._by_step.items() if len(values) > 1}
        names = [name for name in self._by_need(series, wanted) if name != "step"][:_MOST_CURVES]
        thinned = {name: _thinned(series[name]) for name in names}
        steps: list[Number] = sorted({step for points in thinned.values() for step in points})
        columns = {name: [points.get(step) for step in steps] for name, points in thinned.items()}
        return {"step": [*steps], **columns} if columns else {}

    def _by_need(self, names: Iterable[str], wanted: Collection[str]) -> list[str]:
        # A name that is not valid Unicode cannot be signed.
        sound = (name for name in names if not re.search("[\ud800-\udfff]", name))
        return sorted(sound, key=lambda name: name not in wanted)


def _typed(text: str) -> object:
    return text if (found := number(text)) is None else found


def _thinned(points: Mapping[Number, Number]) -> dict[Number, Number]:
    """Every nth point, counted back from the last."""
    steps = sorted(points, reverse=True)[:: math.ceil(len(points) / _MOST_POINTS)]
    return {step: points[step] for step in steps}
