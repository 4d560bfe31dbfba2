"""Runs, their curves and their items as flat rows, for JSON, CSV and data frames."""

import csv
import io
import json
import marshal
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Literal, TypeVar, cast

from ..charter.entries.payloads import Receipt
from ..charter.entries.values import Value, encode, plain, spell
from ..charter.results import Results, Row
from ..charter.state.selection import finite
from .analysis.curves import read_columns
from .escaping import spreadsheet

R = TypeVar("R")
ExportedValue = Value | None
What = Literal["runs", "curves", "items", "groups"]
ItemRows = Iterable[Mapping[str, object]]
# By kind and name, since a metric and a cost, say, may have the same name.
_Fields = dict[tuple[str, str], ExportedValue]
# The rows that one run gives, from its receipt if it has one.
_Parts = Callable[[Receipt | None], Iterator[_Fields]]
# Earlier kinds keep their names, whichever receipt mentions them first.
_KINDS = ("study", "run", "group", "test", "metric", "cost", "curve", "mean", "item")

_BATCH_ROWS, _IN_MEMORY_BYTES = 2000, 16 << 20


class NoRows(Exception):
    """A run's items cannot be given. The message says why."""


def rows(results: Results) -> list[dict[str, ExportedValue]]:
    """A row for every registered run. All have the same keys, with None for what a run does not have.

    A name that is taken gets its kind as a prefix: a cost called `seed` becomes `cost_seed`.
    """
    return list(_named(_of_plan(results, _numbers)))


def exported(
    plans: Iterable[Results],
    what: What,
    read: Callable[[str], bytes | None],
    items: Callable[[Receipt], ItemRows],
    *,
    is_named: bool,
) -> Iterator[dict[str, ExportedValue]]:
    """Yields what `rows` returns, one by one. Everything has been read when this returns.

    `read` gives a mirrored artifact by digest. If `is_named`, rows name their plan.
    """
    parts: dict[What, _Parts] = {
        "runs": _numbers,
        "curves": partial(_steps, read),
        "items": partial(_items, items),
        "groups": _groups,
    }
    return _named(
        {("study", "plan"): results.record.key, **own} if is_named else own
        for results in plans
        for own in _of_plan(results, parts[what])
    )


def _named(fields: Iterator[_Fields]) -> Iterator[dict[str, ExportedValue]]:
    """No row can be given until every column is known, so meanwhile the rows wait on disk."""
    keys: dict[tuple[str, str], None] = {}
    waiting = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, prefix="seat-")  # noqa: SIM115
    sizes = []
    for batch in in_batches(fields):
        keys |= dict.fromkeys(chain.from_iterable(batch))
        sizes.append(waiting.write(marshal.dumps([list(map(own.get, keys)) for own in batch])))
    columns: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    for kind, own in sorted(keys, key=lambda key: _KINDS.index(key[0])):
        name = f"test_{own}" if kind == "test" else own
        while name in taken:
            name = f"{kind}_{name}"
        taken.add(name)
        columns[kind, own] = name
    places = list(map(list(keys).index, columns))

    def named() -> Iterator[dict[str, ExportedValue]]:
        with waiting:
            waiting.seek(0)
            for values in chain.from_iterable(marshal.loads(waiting.read(size)) for size in sizes):
                values += [None] * (len(keys) - len(values))
                yield dict(zip(columns.values(), map(values.__getitem__, places), strict=True))

    return named()


def _of_plan(results: Results, parts: _Parts) -> Iterator[_Fields]:
    grid = list({name: None for row in results.rows for name in row.cell.grid})
    grid += list(results.matrix.plan.settings) if results.search else []
    for row in results.rows:
        run = _run(row, grid)
        yield from (run | part for part in parts(row.receipt.payload if row.receipt else None))


def _keyed(**kinds: Mapping[str, ExportedValue]) -> _Fields:
    return {(kind, name): value for kind, values in kinds.items() for name, value in values.items()}


def _run(row: Row, grid: list[str]) -> _Fields:
    # One cell may fix a setting that another searches over.
    settings = {name: value for name, value in row.cell.settings.items() if name not in row.cell.grid}
    settings |= row.point or {}
    return _keyed(
        run={
            "stage": row.stage.name,
            "seed": row.run.seed,
            **row.cell.axes,
            **{name: settings.get(name) for name in grid},
            "status": row.status,
            "receipt": row.receipt.id if row.receipt else None,
        }
    )


def _numbers(receipt: Receipt | None) -> Iterator[_Fields]:
    yield _keyed(test=receipt.test, metric=receipt.metrics, cost=receipt.costs) if receipt else {}


def _steps(read: Callable[[str], bytes | None], receipt: Receipt | None) -> Iterator[_Fields]:
    """A curve that was signed but cannot be read gets one row that says so."""
    if receipt is None or (artifact := receipt.artifacts.get("curve")) is None:
        return
    if (columns := read_columns(read(artifact.digest))) is None:
        yield _keyed(group={"problem": "the curve is absent, altered or unreadable"})
        return
    for values in zip_longest(*columns.values()):
        yield _keyed(curve=dict(zip(columns, values, strict=True)))


def _items(items: Callable[[Receipt], ItemRows], receipt: Receipt | None) -> Iterator[_Fields]:
    """A run whose rows cannot be given gets one row that says why."""
    try:
        for row in items(receipt) if receipt and receipt.items else []:
            yield {("item", name): _flat(value) for name, value in row.items()}
    except NoRows as why:
        yield _keyed(group={"problem": str(why)})


def _flat(value: object) -> ExportedValue:
    is_plain = value is None or isinstance(value, str | int | float)
    return cast(ExportedValue, value) if is_plain else json.dumps(value, ensure_ascii=False, default=str)


def _groups(receipt: Receipt | None) -> Iterator[_Fields]:
    """What the ledger holds of the items: each group's size and means."""
    if receipt is None or (held := receipt.items) is None:
        return
    for at, size in enumerate(held.sizes):
        sums = {name: finite(own[at]) if at < len(own) else None for name, own in held.sums.items()}
        yield _keyed(
            group={"item_set": held.digest, "group": at, "items": size},
            mean={name: None if total is None or not size else total / size for name, total in sums.items()},
        )


def to_csv(rows: Iterable[Mapping[str, ExportedValue]]) -> str:
    return "".join(csv_parts(rows))


def csv_parts(rows: Iterable[Mapping[str, ExportedValue]]) -> Iterator[str]:
    """The text of a CSV file, part by part. All the rows have the same keys."""
    batches = in_batches(rows)
    first = next(batches, [])
    yield _csv([map(spreadsheet, first[0] if first else ())])
    for batch in chain([first], batches):
        yield _csv(map(_field, row.values()) for row in batch)


def json_parts(rows: Iterable[Mapping[str, ExportedValue]]) -> Iterator[bytes]:
    """A JSON list, part by part."""
    yield b"["
    for at, batch in enumerate(in_batches(rows)):
        yield b"," * bool(at) + encode(batch)[1:-1]
    yield b"]\n"


def in_batches(rows: Iterable[R]) -> Iterator[list[R]]:
    waiting = iter(rows)
    while batch := list(islice(waiting, _BATCH_ROWS)):
        yield batch


def _csv(rows: Iterable[Iterable[str]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def _field(value: ExportedValue) -> str:
    if value is None:
        return ""
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return str(value)
    return spreadsheet(value) if isinstance(value, str) else spell(plain(value))
