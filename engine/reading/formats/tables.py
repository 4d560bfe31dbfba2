"""CSV and TSV files, as programs and spreadsheets write them. Every field stays text."""

import codecs
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, pairwise, repeat
from pathlib import Path

from ..blocks import MOST_CELLS, MOST_ROWS, Block, Damage, OnDamage
from ..cells import NOT_MEASURED, number
from ..errors import Unreadable

_DELIMITERS = ",;\t"
# The header is among this many lines at the top.
_TOP_LINES = 200
_DECIMAL_COMMA = re.compile(r"\s*-?\d+,\d+(?:[eE][-+]?\d+)?\s*")
_THOUSANDS_POINT = re.compile(r"\s*-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?\s*")
_NUMERIC = b"0123456789.,eE+- "


def table(file: Path, on_damage: OnDamage, labels: Collection[str] | None = None) -> Iterator[Block]:
    """`labels` is for an evaluation's rows: the columns that name things, and are never numbers."""
    with file.open("rb") as start:
        is_wide = start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    # A spreadsheet may save in the system's own encoding. Ids need only be told apart, whatever they spell.
    encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
    # A field may hold a model's whole answer.
    csv.field_size_limit(1 << 30)
    with file.open(encoding=encoding, errors=errors, newline="") as lines:
        top = list(islice(lines, _TOP_LINES))
        above = _lines_above_header(top)
        if above == len(top):
            return
        header = re.sub(r"^#+ +", "", top[above])
        rows = _Rows(chain([header], top[above + 1 :], lines), _delimiter(header), above, on_damage)
        blocks = rows.blocks(may_change_header=labels is None)
        yield from _with_points(blocks, labels or ()) if rows.delimiter == ";" else blocks


def _delimiter(line: str) -> str:
    return max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", line).count)


def _fields(line: str, delimiter: str) -> list[str]:
    return [field.strip() for field in re.sub(r'"[^"]*"', "text", line).split(delimiter)]


def _lines_above_header(top: list[str]) -> int:
    """Comments and a title are passed over, unless the values begin right below, as under numpy's header."""
    filled = [at for at, line in enumerate(top) if line.strip(f"{_DELIMITERS} \r\n")]
    for at, below in pairwise(filled):
        delimiter = _delimiter(top[at] if len(_fields(top[at], _delimiter(top[at]))) > 1 else top[below])
        own, under = _fields(top[at], delimiter), _fields(top[below], delimiter)
        is_title = not any(own[1:]) and len(under) > 1 and bool(own[0])
        is_over_values = len(own) == len(under) and any(number(field) is not None for field in under)
        if not (own[0].startswith("#") or is_title) or (is_over_values and not under[0].startswith("#")):
            return at
    return filled[-1] if filled else len(top)


class _Rows:
    def __init__(self, lines: Iterator[str], delimiter: str, above: int, on_damage: OnDamage) -> None:
        self.delimiter, self._lines, self._on_damage = delimiter, lines, on_damage
        # How many lines have been read.
        self._done = above
        self._names: list[str] = []
        # A column that has held a number. A word there may be part of a new header.
        self._numeric: int | None = None

    def blocks(self, *, may_change_header: bool) -> Iterator[Block]:
        self._name(self._parsed([next(self._lines)])[1][0])
        while batch := list(islice(self._lines, max(1, min(MOST_ROWS, MOST_CELLS // len(self._names))))):
            if (columns := self._split(batch)) and self._are_sound(columns, may_change_header):
                yield self._block(range(self._done + 1, self._done + len(batch) + 1), columns)
                self._done += len(batch)
                continue
            places, rows = self._parsed(batch)
            is_even = set(map(len, rows)) == {len(self._names)} and all(map(any, rows))
            if is_even and self._are_sound(columns := list(zip(*rows, strict=True)), may_change_header):
                yield self._block(places, columns)
            else:
                yield from self._one_by_one(places, rows, may_change_header)

    def _split(self, batch: list[str]) -> list[Sequence[str]]:
        """The columns of lines that have no quote and no space to skip, faster than `csv` gives them."""
        text, width = "".join(batch).replace("\r\n", "\n").removesuffix("\n"), len(self._names)
        if any(mark in text for mark in ('"', "\r", f"{self.delimiter} ", "\n ")):
            return []
        if set(map(str.count, batch, repeat(self.delimiter))) != {width - 1}:
            return []
        fields = text.replace("\n", self.delimiter).split(self.delimiter)
        has_empty_row = f"\n{self.delimiter * (width - 1)}\n" in f"\n{text}\n"
        return [] if has_empty_row else [fields[at::width] for at in range(width)]

    def _parsed(self, batch: list[str]) -> tuple[list[int], list[list[str]]]:
        """The rows that begin in the batch, and their lines. A quoted field may go on beyond it."""
        # Lines that were joined with tabs have no quoting, and a stray quote would swallow those after it.
        if self.delimiter == "\t" and self._names and self._has_stray_quote(batch):
            self._done += len(batch)
            places = list(range(self._done - len(batch) + 1, self._done + 1))
            return places, [line.rstrip("\r\n").split("\t") for line in batch]
        reader = csv.reader(chain(batch, self._lines), delimiter=self.delimiter, skipinitialspace=True)
        places, rows = [], []
        try:
            while reader.line_num < len(batch):
                places.append(self._done + reader.line_num + 1)
                rows.append(next(reader))
        except csv.Error:
            raise Unreadable(f"line {self._done + reader.line_num} is not CSV") from None
        self._done += reader.line_num
        return places, rows

    def _has_stray_quote(self, batch: list[str]) -> bool:
        """Whether each line is a whole row, although a quote in one is left open."""
        widths = {line.count(self.delimiter) + 1 for line in batch if line.strip()}
        return widths == {len(self._names)} and any(line.count('"') % 2 for line in batch)

    def _are_sound(self, columns: Sequence[Sequence[str]], may_change: bool) -> bool:
        """Whether no row can be a header. Most batches are sound, and need not be looked at row by row."""
        self._note_numbers([cells[0] for cells in columns])
        if may_change and self._numeric is not None:
            return not "".join(columns[self._numeric]).encode(errors="replace").translate(None, _NUMERIC)
        return set(self._names).isdisjoint(columns[0])

    def _name(self, header: list[str]) -> None:
        self._names, self._numeric = [name.strip() for name in header], None

    def _one_by_one(self, places: list[int], rows: list[list[str]], may_change: bool) -> Iterator[Block]:
        sound: list[tuple[int, list[str]]] = []
        for place, fields in zip(places, rows, strict=True):
            if not "".join(fields).strip() or (fields[0].startswith("#") and len(fields) != len(self._names)):
                continue
            if self._is_header(fields, may_change):
                yield from self._blocks_of(sound)
                sound = []
                self._name(fields)
            elif len(fields) != len(self._names):
                problem = f"line {place} has {len(fields)} fields, and the header {len(self._names)}"
                self._on_damage(Damage(place, problem))
            elif not (may_change and fields[0].startswith("#") and self._numeric == 0):
                self._note_numbers(fields)
                sound.append((place, fields))
        yield from self._blocks_of(sound)

    def _note_numbers(self, fields: list[str]) -> None:
        if self._numeric is None:
            self._numeric = next((at for at, field in enumerate(fields) if number(field) is not None), None)

    def _is_header(self, fields: list[str], may_change: bool) -> bool:
        """A script that is started again may write its header again, and a later step may write another."""
        names = [field.strip() for field in fields]
        if names[0] in self._names and sorted(names) == sorted(self._names):
            return True
        if not may_change or self._numeric is None or len(names) == 1 or names[0].startswith("#"):
            return False
        return all(
            number(name.replace(",", ".")) is None and name.lower() not in NOT_MEASURED for name in names
        )

    def _blocks_of(self, rows: list[tuple[int, list[str]]]) -> Iterator[Block]:
        if rows:
            yield self._block([place for place, _ in rows], list(zip(*(row for _, row in rows), strict=True)))

    def _block(self, places: Sequence[int], columns: list[Sequence[str]]) -> Block:
        named: dict[str, Sequence[str]] = {}
        # The column with no name is the index that pandas writes.
        for name, cells in zip(self._names, columns, strict=True):
            if name and named.setdefault(name, cells) != cells:
                raise Unreadable("two of its columns have the same name", repr(name))
        return Block(places, named, is_text=True)


def _with_points(blocks: Iterator[Block], labels: Collection[str]) -> Iterator[Block]:
    """Where commas do not part the fields, a spreadsheet may use one as the decimal point."""
    has_commas = has_points = False
    for block in blocks:
        for name, cells in block.columns.items():
            if name not in labels:
                has_points = has_points or any(map(_THOUSANDS_POINT.fullmatch, cells))
                if "," in "".join(cells):
                    pointed = [
                        cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells
                    ]
                    has_commas, block.columns[name] = has_commas or pointed != list(cells), pointed
        if has_commas and has_points:
            raise Unreadable(
                "the rows have decimal commas, and points that may part thousands",
                "save them with no separator for thousands",
            )
        yield block
