"""An evaluation's rows in, and out the means of their columns and the sums that a receipt holds.

A problem or a note holds no id and nothing else of a row, so it can be public. Millions of rows must fit in
memory, so an item is known by the hash of its name, and whatever can wait does so in a spool.
"""

import hashlib
import heapq
import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, repeat, takewhile
from json.encoder import encode_basestring_ascii as quoted
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from ...charter.audit.problem import count
from ...charter.entries.payloads import ItemSums
from ...charter.entries.values import LARGEST_EXACT, Number, encode, nearest
from ...charter.plans.plan import Items
from ...charter.results.items import DIGITS, LARGEST_SUM
from .blocks import MOST_CELLS, MOST_ROWS, Block, Row
from .cells import measured
from .errors import Unreadable
from .item_rows import id_columns, label_columns
from .labels import SUMMARIES
from .numbers import Numbers
from .spool import Spool, Spooled

# More clusters than this are dealt out among as many groups. A test on 256 has nearly all the power of more.
MOST_GROUPS = 256
# A receipt holds these beside its metrics, within the size limit of one entry.
_LARGEST_KEPT = 16 << 10
_MOST_SUMMARIES = 4
_DIGIT = re.compile(r"\d")

Floats = NDArray[numpy.float64]
Indices = NDArray[Any]


class Answered(NamedTuple):
    # The means of the columns, with their sums and any notes.
    numbers: Numbers
    # For each row, whether it counts.
    is_counted: NDArray[numpy.bool_]


def answered(blocks: Iterable[tuple[int, Block]], plan: Items, wanted: Sequence[str]) -> Answered | None:
    """None if there is no row. `wanted` are the names that the plan judges by, its metric first."""
    with Spool() as spool:
        rows = _Rows(plan, wanted[0], spool)
        for attempt, block in blocks:
            rows.add(attempt, block)
        return _Items(rows, plan, wanted).answered() if rows.size else None


class _Rows:
    """All the rows, column by column."""

    def __init__(self, plan: Items, metric: str, spool: Spool) -> None:
        self._plan, self._metric, self._spool = plan, metric, spool
        self.size = 0
        # Each block's attempt and rows; and by name, the blocks in which every row has a number.
        self.attempts: list[tuple[int, int]] = []
        self._columns: dict[str, list[Spooled]] = defaultdict(list)
        self._sizes: dict[str, int] = defaultdict(int)
        self._hashes: dict[str, list[Spooled]] = defaultdict(list)
        # Each row's name and cluster, in sorted runs, which are merged for the digest.
        self._unsorted: list[str] = []
        self._runs: list[list[Spooled]] = []
        self._blocks: list[Spooled] = []
        # The rows that may sum up the others, and for each whether those others are numbered.
        self.summaries: dict[int, bool] = {}

    def add(self, attempt: int, block: Block) -> None:
        plan, spool = self._plan, self._spool
        ids = (map(quoted, self._labels(block, column)) for column in id_columns(plan))
        names = list(map("[{}]".format, map(", ".join, zip(*ids, strict=True))))
        clusters = names
        if plan.cluster:
            # A cluster that is split by its spelling would count as more evidence than it is.
            spelt = self._labels(block, plan.cluster_column)
            folded = {text: unicodedata.normalize("NFKC", text).strip().casefold() for text in set(spelt)}
            clusters = list(map(folded.__getitem__, spelt))
        self._add_numbers(block)
        self._note_summaries(self._labels(block, id_columns(plan)[0]))
        hashers = map(hashlib.sha256, map(str.encode, map(ascii, clusters)))
        digests = numpy.frombuffer(b"".join(map(methodcaller("digest"), hashers)), numpy.uint64)
        self._hashes["item"].append(spool.put(numpy.fromiter(map(hash, names), numpy.int64).tobytes()))
        self._hashes["cluster"].append(spool.put(digests[::4].tobytes()))
        self._blocks.append(spool.put(names))
        self._unsorted += map("\0".join, zip(names, clusters, strict=True)) if plan.cluster else names
        if len(self._unsorted) >= 2 * MOST_CELLS:
            self._end_run()
        self.attempts.append((attempt, len(names)))
        self.size += len(names)

    def _note_summaries(self, ids: Sequence[str]) -> None:
        """They end a block, and are named like a total, or by a word where all others are numbered."""
        tail = range(max(0, len(ids) - _MOST_SUMMARIES), len(ids))
        if not (words := list(takewhile(lambda at: not _DIGIT.search(ids[at]), reversed(tail)))):
            return
        is_numbered = words[-1] >= _MOST_SUMMARIES and all(map(_DIGIT.search, ids[: words[-1]]))
        for at in words:
            if is_numbered or ids[at].strip(" :").lower() in SUMMARIES:
                self.summaries[self.size + at] = is_numbered

    def _labels(self, block: Block, column: str) -> Sequence[str]:
        """As text, so that 17 in JSON is the item that 17 is in CSV."""
        cells = block.columns.get(column, [None])
        kinds = set(map(type, cells))
        if kinds == {int}:
            return list(map(str, cells))
        labels = cells if kinds == {str} else list(map(_label, cells))
        if not all(map(str.strip if block.is_text else bool, labels)):
            at = next(at for at, label in enumerate(labels) if not label.strip())
            raise _lacking(block.row(at), column, f"row {self.size + at + 1:,} has no {column!r}")
        return labels

    def _add_numbers(self, block: Block) -> None:
        labels = label_columns(self._plan)
        for name in dict.fromkeys([self._metric, *block.columns]):
            cells = block.columns.get(name, [None] * len(block.places))
            if name in labels:
                continue
            is_there, values, has_text = measured(
                cells, is_text=block.is_text, grades=self._plan.values, truths=True
            )
            if is_there is None and not has_text:
                self._columns[name].append(self._spool.put(numpy.array(values, float).tobytes()))
                self._sizes[name] += len(values)
            elif name == self._metric:
                raise self._no_score(block, is_there or [True] * len(cells), values)
            elif not all(type(value) is str for value in values):
                self._sizes.setdefault(name, 0)

    def _no_score(self, block: Block, is_there: Sequence[object], values: list[Any]) -> Unreadable:
        given = iter(values)
        at = next(at for at, has in enumerate(is_there) if not has or type(next(given)) is str)
        problem = f"row {self.size + at + 1:,} gives no number for {self._metric!r}"
        if self._metric not in block.columns:
            return _lacking(block.row(at), self._metric, problem)
        cell = block.columns[self._metric][at]
        grades = (
            "; give each grade its number, as in values = { C = 1, I = 0 }"
            if cell and type(cell) is str
            else ""
        )
        return Unreadable(problem, f"it has {cell!r:.200}{grades}")

    def _end_run(self) -> None:
        self._unsorted.sort()
        starts = range(0, len(self._unsorted), MOST_ROWS)
        self._runs.append([self._spool.put(self._unsorted[start : start + MOST_ROWS]) for start in starts])
        self._unsorted = []

    def whole_columns(self) -> list[str]:
        return [name for name, size in self._sizes.items() if size == self.size]

    def partial_columns(self) -> list[str]:
        return [name for name, size in self._sizes.items() if size < self.size]

    def column(self, name: str) -> Floats:
        return numpy.frombuffer(b"".join(bytes(spooled()) for spooled in self._columns[name]))

    def hashes(self, kind: str) -> Indices:
        """Those of clusters are the start of a SHA-256, and so the same on every machine."""
        joined = b"".join(bytes(spooled()) for spooled in self._hashes[kind])
        return numpy.frombuffer(joined, ">u8").astype(numpy.uint64)

    def name(self, row: int) -> str:
        return ", ".join(json.loads(self.name_as_json(row)))

    def name_as_json(self, row: int) -> str:
        names: Iterator[str] = chain.from_iterable(spooled() for spooled in self._blocks)
        return next(islice(names, row, None))

    def digest(self, left_out: Collection[str]) -> str:
        """SHA-256 of a JSON list that has each item's name and cluster, in order."""
        self._end_run()
        runs = (chain.from_iterable(spooled() for spooled in run) for run in self._runs)
        distinct: Iterator[str] = map(itemgetter(0), groupby(heapq.merge(*runs)))
        if left_out:
            distinct = (entry for entry in distinct if entry.partition("\0")[0] not in left_out)
        hasher, comma = hashlib.sha256(b"["), ""
        while batch := list(islice(distinct, MOST_ROWS)):
            if self._plan.cluster:
                parts = list(map(str.partition, batch, repeat("\0")))
                names, clusters = (list(map(quoted, map(itemgetter(at), parts))) for at in (0, 2))
            else:
                names = clusters = list(map(quoted, batch))
            hasher.update(
                f"{comma}[{'], ['.join(map(', '.join, zip(names, clusters, strict=True)))}]".encode()
            )
            comma = ", "
        hasher.update(b"]")
        return hasher.hexdigest()


class _Items:
    """The rows, sorted so that those of each item stand together in the order of their writing."""

    def __init__(self, rows: _Rows, plan: Items, wanted: Sequence[str]) -> None:
        self._rows, self._plan, self._wanted = rows, plan, list(dict.fromkeys(wanted))
        self._notes: list[str] = []
        self._left_out: set[str] = set()
        hashes = rows.hashes("item")
        self._order = numpy.argsort(hashes, kind="stable").astype(numpy.uint32)
        hashes = hashes[self._order]
        self._is_first = numpy.concatenate([[True], hashes[1:] != hashes[:-1]])

    def answered(self) -> Answered:
        rows, notes, whole = self._rows, self._notes, self._rows.whole_columns()
        self._drop_summaries()
        self._check_repeats(rows.hashes("cluster"))
        if self._plan.combine:
            self._drop_abandoned_samples()
        else:
            for name in (name for name in self._wanted if name in whole):
                self._check_repeats(rows.column(name))
            self._keep(
                numpy.concatenate([self._is_first[1:], [True]]), "rows that repeat an item, and count once"
            )
        # A mean over the rows that happen to have a number would be one over other items.
        if partial := rows.partial_columns():
            named = "".join(f", {name} among them" for name in self._wanted if name in partial)
            notes.append(
                f"no mean of {count(len(partial), 'column')} that some rows give no number for{named}"
            )
        scores = self._per_item(self._wanted[0])
        if broken := int((~numpy.isfinite(scores)).sum()):
            notes.append(f"{self._wanted[0]} is not finite in {broken:,} of {count(len(scores), 'row')}")
        del scores
        is_counted = numpy.zeros(rows.size, bool)
        is_counted[self._order] = True
        means: dict[str, Number] = {name: _mean(self._per_item(name)) for name in whole}
        sums = self._sums([name for name in self._wanted if name in whole])
        return Answered(Numbers(means, notes=notes, items=sums), is_counted)

    def _drop_summaries(self) -> None:
        """Rows such as `Total` and `std` are no items, if one of them holds the others' sum or mean."""
        if not 0 < len(summaries := list(self._rows.summaries)) < self._rows.size:
            return
        scores = self._rows.column(self._wanted[0])
        mean = _mean(others := numpy.delete(scores, summaries))
        totals = numpy.array([[mean], [100 * mean], [mean * len(others)]])
        is_total = numpy.isclose(totals, scores[summaries], rtol=1e-3, atol=0.005).any(0)
        # Among words, one such as "mean" is an item if it scores as the others do.
        is_odd = numpy.array(list(self._rows.summaries.values())) | ~numpy.isin(scores[summaries], others)
        if (is_total & is_odd).any():
            self._keep(~numpy.isin(self._order, summaries), "rows that sum up the others, and are left out")
            self._left_out = set(map(self._rows.name_as_json, summaries))
        elif len(numpy.unique(others)) == 2 and (
            odd := [row for row in summaries if scores[row] not in others]
        ):
            raise Unreadable(
                f"row {odd[0] + 1:,} is unlike the others, and may sum them up",
                f"its id is {self._rows.name(odd[0])[:200]!r}. Pick the others with `where`",
            )

    def _check_repeats(self, column: Indices) -> None:
        """Else whoever wrote the file could choose between two tries at a question."""
        if self._is_first.all():
            return
        values = column[self._order]
        differs = (values[1:] != values[:-1]) & ~self._is_first[1:]
        differs &= (values[1:] == values[1:]) | (values[:-1] == values[:-1])
        if differs.any():
            row = int(self._order[1:][differs].min())
            what = "result" if column.dtype == float else "cluster"
            raise Unreadable(
                f"row {row + 1:,} has the id of an earlier row, and another {what}",
                f"the id is {self._rows.name(row)[:200]!r}. If the rows are of several kinds, pick one with "
                '`where`, as in where = { filter = "strict-match" }. If they are samples of one question, '
                'add combine = "mean"',
            )

    def _drop_abandoned_samples(self) -> None:
        """A later attempt may add to an item's samples, or draw them again. The usual count tells which."""
        attempts, sizes = zip(*self._rows.attempts, strict=True)
        if len(set(attempts)) == 1:
            return
        attempt = numpy.repeat(attempts, sizes)[self._order]
        starts, item = numpy.flatnonzero(self._is_first), numpy.cumsum(self._is_first) - 1
        is_latest = attempt == numpy.maximum.reduceat(attempt, starts)[item]
        every, latest = numpy.bincount(item), numpy.bincount(item, is_latest)
        is_split = latest < every
        usual = -1 if is_split.all() else numpy.bincount(every[~is_split]).argmax()
        if (is_split & (every != usual) & (latest != usual)).any():
            raise Unreadable(
                "an item has samples from several attempts, and it is not known which of them count",
                "start the run again with `seat retry --fresh`",
            )
        self._keep(is_latest | (every == usual)[item], "samples that a later attempt drew again")

    def _keep(self, is_kept: NDArray[numpy.bool_], note: str) -> None:
        if dropped := int((~is_kept).sum()):
            self._notes.append(f"{note}: {dropped:,}")
            item = numpy.cumsum(self._is_first)[is_kept]
            self._order, self._is_first = (
                self._order[is_kept],
                numpy.concatenate([[True], item[1:] != item[:-1]]),
            )

    def _per_item(self, name: str) -> Floats:
        values = self._rows.column(name)[self._order]
        if self._is_first.all():
            return values
        starts = numpy.flatnonzero(self._is_first)
        with numpy.errstate(all="ignore"):
            return numpy.add.reduceat(values, starts) / numpy.diff(starts, append=len(values))

    def _sums(self, names: list[str]) -> ItemSums:
        """Clusters are dealt out to groups in the order of their hashes, so that of the rows has no say."""
        hashes = self._rows.hashes("cluster")[self._order[self._is_first]]
        order = numpy.argsort(hashes).astype(numpy.uint32)
        hashes = hashes[order]
        ranks = numpy.concatenate([[False], hashes[1:] != hashes[:-1]]).cumsum(dtype=numpy.uint32)
        del hashes
        groups = (ranks % MOST_GROUPS).astype(numpy.uint8)
        order, sizes = order[numpy.argsort(groups, kind="stable")], numpy.bincount(groups)
        sums, room = dict[str, list[Number]](), _LARGEST_KEPT
        for name in names:
            if not _is_summable(column := self._per_item(name)[order]):
                continue
            totals = [_rounded(_sum(group)) for group in numpy.split(column, sizes.cumsum()[:-1])]
            if (room := room - len(encode({name: totals}))) < 0:
                self._notes.append(f"{name} cannot be paired by item, for lack of room")
            else:
                sums[name] = totals
        return ItemSums(
            digest=self._rows.digest(self._left_out),
            clusters=int(ranks[-1]) + 1,
            sizes=sizes.tolist(),
            sums=sums,
        )


def counted_rows(blocks: Iterable[tuple[int, Block]], plan: Items, found: Answered) -> Iterator[Row]:
    """The rows behind `found`, from the same blocks. The numbers in a table are given as numbers."""
    start, labels = 0, label_columns(plan)
    for _, whole in blocks:
        block = whole.only(found.is_counted[start : (start := start + len(whole.places))].tolist())
        for name, cells in block.columns.items():
            if name not in labels and (block.is_text or plan.values):
                is_there, values, _ = measured(cells, is_text=block.is_text, grades=plan.values, truths=True)
                given = iter(values)
                typed = values if is_there is None else [next(given) if has else None for has in is_there]
                block.columns[name] = [
                    value if type(cell) is str else cell for cell, value in zip(cells, typed, strict=True)
                ]
        yield from (
            dict(zip(block.columns, row, strict=True)) for row in zip(*block.columns.values(), strict=True)
        )


def _lacking(row: Row, column: str, problem: str) -> Unreadable:
    return Unreadable(problem, f"of its columns, {nearest(column, row)}")


def _label(cell: object) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return cell if isinstance(cell, str) else json.dumps(cell, sort_keys=True)


def _is_summable(column: Floats) -> bool:
    with numpy.errstate(all="ignore"):
        return bool(numpy.abs(column).sum() < LARGEST_SUM)


def _sum(column: Floats) -> float:
    """Exact, and so the same in any order."""
    return math.fsum(numpy.ascontiguousarray(column).data)


def _mean(column: Floats) -> float:
    if _is_summable(column):
        return _sum(column) / len(column)
    # Unlike `fsum`, this gives NaN or infinity where that is the answer.
    with numpy.errstate(all="ignore"):
        return float((column / len(column)).sum())


def _rounded(total: float) -> Number:
    return int(total) if total.is_integer() and abs(total) <= LARGEST_EXACT else float(f"{total:.{DIGITS}g}")
