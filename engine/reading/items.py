"""An evaluation's rows in, and out the means of their columns and the sums that a receipt holds.

An error or a note holds no id and nothing else of a row, so it can be public.
"""

import codecs
import hashlib
import json
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ...charter import InputError
from ...charter.audit.problem import count
from ...charter.items import DIGITS, LARGEST_SUM
from ...charter.payloads import ItemSums
from ...charter.plan import Items
from ...charter.values import LARGEST_EXACT, Number, encode, nearest
from . import formats
from .formats import Row
from .numbers import Numbers, number

# More clusters than this are dealt out among as many groups. A test on 256 has nearly all the power of more.
MOST_GROUPS = 256
# A receipt holds these beside its metrics, within the size limit of one entry.
_LARGEST_KEPT = 16 << 10
_WORDS = {"true": 1, "false": 0}
_MARKED = re.compile(r"-?\d+(,)\d+|-?[1-9]\d{0,2}(?:(\.)\d{3})+(?:,\d+)?")
_SPELT = ("NaN", "Infinity", "-Infinity")


class RowsError(InputError):
    """`hint` may quote the rows, so it stays on this machine."""

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(f"{problem}; {hint}")
        self.problem, self.hint = problem, hint


class Answered(NamedTuple):
    means: dict[str, Number]
    sums: ItemSums
    # For a receipt's `detail`.
    notes: list[str]

    def add_to(self, numbers: Numbers) -> None:
        """A mean takes the place of any other number of its name, since the sums must agree with it."""
        numbers.last |= self.means
        numbers.others -= self.means.keys()
        numbers.notes += self.notes
        numbers.items = self.sums


class _Item(NamedTuple):
    cluster: str
    numbers: dict[str, Number]


def item_rows(file: Path, plan: Items, *, cut_off: bool = False) -> Iterator[Row]:
    """A damaged line is an item that would go missing, so it is refused unless the run was `cut_off`."""
    damaged: formats.Damaged = (lambda _: None) if cut_off else formats.refuse
    if file.suffix.lower() not in (".csv", ".tsv"):
        yield from formats.rows(file, damaged)
        return
    with file.open("rb") as start:
        is_wide = start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    # A spreadsheet may save in the system's own encoding. Ids need only be told apart, whatever they spell.
    errors, labels = "replace" if is_wide else "surrogateescape", _labels(plan)
    with file.open(encoding="utf-16" if is_wide else "utf-8-sig", errors=errors, newline="") as lines:
        header = next((line for line in lines if line.strip()), "")
        delimiter = max(",;\t", key=re.sub(r'"[^"]*"', "", header).count)
        marks: set[str] = set()
        for row in filter(None, formats.csv_rows(chain([header], lines), delimiter, damaged)):
            if delimiter == ";":
                fields = (str(it).strip() for name, it in row.items() if name not in labels)
                marks |= {found[1] or found[2] for it in fields if (found := _MARKED.fullmatch(it))}
                if len(marks) > 1:
                    raise RowsError(
                        "the rows have decimal commas, and points that may part thousands",
                        "save them with no separator for thousands",
                    )
            # The column with no name is the index that pandas writes.
            yield {name: it if name in labels else _typed(it, delimiter) for name, it in row.items() if name}


def _typed(text: str, delimiter: str) -> object:
    # Where commas do not part the fields, a spreadsheet may use one as the decimal point.
    has_comma = delimiter == ";" and re.fullmatch(r"\s*-?\d+,\d+([eE][-+]?\d+)?\s*", text)
    found = number(text.replace(",", ".") if has_comma else text)
    return _WORDS.get(text.strip().lower(), text) if found is None else found


def answered(rows: Iterable[Row], plan: Items, wanted: Sequence[str]) -> Answered | None:
    """None if there is no row. `wanted` are the names that the plan judges by, its metric first."""
    items, repeats = _items(rows, plan, wanted)
    if not items:
        return None
    filled = Counter(name for it in items.values() for name in it.numbers)
    # A mean over the rows that happen to have a number would be one over other items.
    columns = {
        name: [it.numbers[name] for it in items.values()] for name, n in filled.items() if n == len(items)
    }
    notes = [f"rows that repeat an item, and count once: {repeats:,}"] if repeats else []
    if partial := filled.keys() - columns.keys():
        named = "".join(f", {name} among them" for name in wanted if name in partial)
        notes.append(f"no mean of {count(len(partial), 'column')} that some rows give no number for{named}")
    if broken := sum(not math.isfinite(it) for it in columns[wanted[0]]):
        notes.append(f"{wanted[0]} is not finite in {broken:,} of {count(len(items), 'row')}")

    clusters, groups = _groups([it.cluster for it in items.values()])
    sums, room = dict[str, list[Number]](), _LARGEST_KEPT
    for name in (it for it in dict.fromkeys(wanted) if it in columns):
        column = columns[name]
        if not sum(map(abs, column)) < LARGEST_SUM:
            continue
        totals = [_rounded(math.fsum(column[at] for at in group)) for group in groups]
        if (room := room - len(encode({name: totals}))) < 0:
            notes.append(f"{name} cannot be paired by item, for lack of room")
        else:
            sums[name] = totals
    named_items = json.dumps(sorted((name, it.cluster) for name, it in items.items()))
    digest = hashlib.sha256(named_items.encode()).hexdigest()
    held = ItemSums(digest=digest, clusters=clusters, sizes=list(map(len, groups)), sums=sums)
    return Answered({name: _mean(column) for name, column in columns.items()}, held, notes)


def distinct(rows: Iterable[Row], plan: Items) -> list[Row]:
    """The last row of each item, which is the one that counts."""
    names = _labels(plan)[: -1 if plan.cluster else None]
    return list({tuple(_label(row, it, at) for it in names): row for at, row in enumerate(rows, 1)}.values())


def _labels(plan: Items) -> list[str]:
    """The columns that name an item, and then the one that names its cluster, if any does."""
    return [*([plan.id] if isinstance(plan.id, str) else plan.id), *filter(None, [plan.cluster])]


def _items(rows: Iterable[Row], plan: Items, wanted: Sequence[str]) -> tuple[dict[str, _Item], int]:
    """By id, and how many rows only repeated another, as those of a script that was started again may."""
    items, repeats, labels = dict[str, _Item](), 0, _labels(plan)
    for at, row in enumerate(rows, 1):
        names = [_label(row, column, at) for column in labels]
        # A cluster that is split by its spelling would count as more evidence than it is.
        cluster = unicodedata.normalize("NFKC", names.pop()).strip().casefold() if plan.cluster else None
        name, item = json.dumps(names), _numbers(row, labels)
        if wanted[0] not in item:
            raise _lacking(row, wanted[0], f"row {at:,} gives no number for {wanted[0]!r}")
        now = _Item(name if cluster is None else cluster, item)
        if before := items.get(name):
            # Else whoever wrote the file could choose between two tries at a question.
            if _judged(before, wanted) != _judged(now, wanted):
                raise RowsError(
                    f"row {at:,} has the id of an earlier row, and another result",
                    f"the id is {', '.join(names)[:200]!r}. If each try is an item, give `id` a list of "
                    "columns and make the question the `cluster`",
                )
            repeats += 1
        items[name] = now
    return items, repeats


def _lacking(row: Row, column: str, problem: str) -> RowsError:
    if column in row:
        return RowsError(problem, f"it has {row[column]!r:.200}")
    return RowsError(problem, f"of its columns, {nearest(column, row)}")


def _label(row: Row, column: str, at: int) -> str:
    """As text, so that 17 in JSON is the item that 17 is in CSV."""
    value = row.get(column)
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        raise _lacking(row, column, f"row {at:,} has no {column!r}")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _numbers(row: Row, labels: Collection[str]) -> dict[str, Number]:
    found: dict[str, Number] = {}
    for name, value in row.items():
        if name not in labels and (isinstance(value, int | float) or value in _SPELT):
            # By way of text, so that an integer too long for a float becomes infinity.
            is_long = isinstance(value, int) and abs(value) > LARGEST_EXACT
            found[name] = float(str(value) if is_long else value)
    return found


def _judged(item: _Item, wanted: Sequence[str]) -> object:
    return item.cluster, [repr(item.numbers.get(name)) for name in wanted]


def _groups(clusters: list[str]) -> tuple[int, list[list[int]]]:
    """How many clusters there are, and the rows of each group. The order of the rows has no say in them."""
    members = defaultdict(list)
    for at, cluster in enumerate(clusters):
        members[cluster].append(at)
    order = sorted(members, key=lambda it: hashlib.sha256(ascii(it).encode()).digest())
    dealt = (order[start::MOST_GROUPS] for start in range(min(len(order), MOST_GROUPS)))
    return len(order), [[at for cluster in group for at in members[cluster]] for group in dealt]


def _mean(column: list[Number]) -> float:
    if sum(map(abs, column)) < LARGEST_SUM:
        return math.fsum(column) / len(column)
    # Unlike `fsum`, this gives NaN or infinity where that is the answer.
    return sum(it / len(column) for it in column)


def _rounded(total: float) -> Number:
    return int(total) if total.is_integer() and abs(total) <= LARGEST_EXACT else float(f"{total:.{DIGITS}g}")
