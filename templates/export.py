"""Runs, their curves and their items as flat rows, for JSON, CSV and data frames."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Literal, cast

from ..charter.payloads import Receipt
from ..charter.results import Results, Row
from ..charter.selection import finite
from ..charter.values import Value, plain, spell
from .analysis.curves import read_columns
from .escaping import spreadsheet

Field = Value | None
What = Literal["runs", "curves", "items", "groups"]
# A run's own rows, or the reason why they cannot be given.
ItemRows = Sequence[Mapping[str, object]] | str
# By kind and name, since a metric and a cost, say, may have the same name.
_Fields = dict[tuple[str, str], Field]
# The rows that one run gives, from its receipt if it has one.
_Parts = Callable[[Receipt | None], Iterator[_Fields]]
# Earlier kinds keep their names, whichever receipt mentions them first.
_KINDS = ("study", "run", "group", "test", "metric", "cost", "curve", "mean", "item")


def rows(results: Results) -> list[dict[str, Field]]:
    """A row for every registered run. All have the same keys, with None for what a run does not have.

    A name that is taken gets its kind as a prefix: a cost called `seed` becomes `cost_seed`.
    """
    return _named(list(_of_plan(results, _numbers)))


def exported(
    plans: Iterable[Results],
    what: What,
    read: Callable[[str], bytes | None],
    items: Callable[[Receipt], ItemRows],
    *,
    is_named: bool,
) -> list[dict[str, Field]]:
    """Like `rows`. `read` gives a mirrored artifact by digest. If `is_named`, rows name their plan."""
    parts: dict[What, _Parts] = {
        "runs": _numbers,
        "curves": partial(_steps, read),
        "items": partial(_items, items),
        "groups": _groups,
    }
    return _named(
        [
            {("study", "plan"): it.record.key, **own} if is_named else own
            for it in plans
            for own in _of_plan(it, parts[what])
        ]
    )


def _named(fields: list[_Fields]) -> list[dict[str, Field]]:
    columns: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    for kind, own in sorted({key: None for it in fields for key in it}, key=lambda it: _KINDS.index(it[0])):
        name = f"test_{own}" if kind == "test" else own
        while name in taken:
            name = f"{kind}_{name}"
        taken.add(name)
        columns[kind, own] = name
    return [{name: own.get(key) for key, name in columns.items()} for own in fields]


def _of_plan(results: Results, parts: _Parts) -> Iterator[_Fields]:
    grid = list({name: None for row in results.rows for name in row.cell.grid})
    grid += list(results.matrix.plan.settings) if results.search else []
    for row in results.rows:
        run = _run(row, grid)
        yield from (run | it for it in parts(row.receipt.payload if row.receipt else None))


def _keyed(**kinds: Mapping[str, Field]) -> _Fields:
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
    found = items(receipt) if receipt and receipt.items else []
    if isinstance(found, str):
        yield _keyed(group={"problem": found})
    else:
        yield from (_keyed(item={name: _flat(value) for name, value in it.items()}) for it in found)


def _flat(value: object) -> Field:
    is_plain = value is None or isinstance(value, str | int | float)
    return cast(Field, value) if is_plain else json.dumps(value, ensure_ascii=False, default=str)


def _groups(receipt: Receipt | None) -> Iterator[_Fields]:
    """What the ledger holds of the items: each group's size and means."""
    if receipt is None or (held := receipt.items) is None:
        return
    for at, size in enumerate(held.sizes):
        sums = {name: finite(own[at]) if at < len(own) else None for name, own in held.sums.items()}
        yield _keyed(
            group={"item_set": held.digest, "group": at, "items": size},
            mean={name: None if it is None or not size else it / size for name, it in sums.items()},
        )


def to_csv(rows: Sequence[Mapping[str, Field]]) -> str:
    names = list({name: None for row in rows for name in row})
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet, names))
    writer.writerows([_field(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _field(value: Field) -> str:
    if value is None:
        return ""
    return spreadsheet(value) if isinstance(value, str) else spell(plain(value))
