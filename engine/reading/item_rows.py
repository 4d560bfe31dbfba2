"""An evaluation's files as blocks of rows, one row for each item or sample."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...charter.entries.values import nearest
from ...charter.plans.plan import Items
from .blocks import Block, OnDamage, Row, flat
from .carried import carried
from .cells import picked
from .errors import Unreadable
from .formats import TABLES, Format
from .formats.documents import document, has_lines, json_lines, list_blocks
from .formats.tables import table
from .sources import Attempts, Source

# A collection of rows is looked for this deep within a document.
_DEEPEST = 4
# In `where`, it names one of several collections.
_LIST = "_list"


def id_columns(plan: Items) -> list[str]:
    return [plan.id] if isinstance(plan.id, str) else plan.id


def label_columns(plan: Items) -> list[str]:
    """The columns that name an item, and then the one that names its cluster, if any does."""
    return [*id_columns(plan), *filter(None, [plan.cluster_column])]


def item_blocks(
    sources: list[Source], plan: Items, metric: str, *, cut_off: bool = False
) -> Iterator[tuple[int, Block]]:
    """Each comes with the attempt that wrote it.

    A damaged line is an item that would go missing, so it is refused unless the run was `cut_off`.
    """
    columns, is_empty = set[str](), True
    for source in sources:
        form = _format(source.file, plan, metric)
        if source.before:
            _check_not_carried(source, form, plan)
        attempts = Attempts(source._replace(before=None), form, cut_off=cut_off)
        for attempt, whole in attempts.blocks():
            columns |= whole.columns.keys()
            if (block := picked(whole, plan.where)).places:
                is_empty = False
                yield attempt, block
        if attempts.damage:
            raise Unreadable(attempts.damage[0].problem, source.shown)
    if columns and is_empty:
        unknown = [f"none has {name!r}; {nearest(name, columns)}" for name in plan.where.keys() - columns]
        raise Unreadable("no row matches `items.where`", "".join(unknown[:1]))


def _format(file: Path, plan: Items, metric: str) -> Format:
    if file.suffix.lower() in TABLES:
        return Format(lambda file, on_damage: table(file, on_damage, label_columns(plan)), can_tear=True)
    if has_lines(file):
        return Format(json_lines)

    def blocks(file: Path, _: OnDamage) -> Iterator[Block]:
        return list_blocks(_rows_in(document(file), id_columns(plan), metric, plan.where.get(_LIST)))

    return Format(blocks, "row")


def _check_not_carried(source: Source, form: Format, plan: Items) -> None:
    now, before = (
        form.blocks(source.file, lambda _: None),
        Attempts(source, form, cut_off=True).blocks_before(),
    )
    if carried(*([picked(block, plan.where) for block in own] for own in (now, before)), was_read=False):
        raise Unreadable(
            "their file begins with the rows that it held before this command, which may have copied them",
            f"have it write to another file than {source.shown}, or pick its rows with `items.where`",
        )


def _rows_in(whole: object, ids: list[str], metric: str, chosen: object) -> list[Row]:
    """A list of objects, a single one, or the one list or table of rows within it that has the metric."""
    if isinstance(whole, list) and all(isinstance(row, dict) for row in whole):
        return whole
    if not isinstance(whole, dict):
        raise Unreadable("it must hold a list of JSON objects, or one on each line")
    if flat(whole).keys() >= {*ids, metric}:
        return [whole]
    collections = dict(_collections(whole, ids))
    judged = {name: rows for name, rows in collections.items() if metric in flat(rows[0])}
    if chosen is not None:
        if not isinstance(chosen, str) or chosen not in collections:
            raise Unreadable(f"it has no such rows as `where.{_LIST}` names", nearest(chosen, collections))
        return [row | {_LIST: chosen} for row in collections[chosen]]
    if len(judged) > 1:
        first, second = list(judged)[:2]
        hint = f'they are {first} and {second}; pick one, as in where = {{ {_LIST} = "{second}" }}'
        raise Unreadable("it holds several sets of rows", hint)
    # What the longest of them lacks makes the best message.
    return max((judged or collections).values(), key=len, default=[whole])


def _collections(
    table: dict[str, Any], ids: list[str], path: tuple[str, ...] = ()
) -> Iterator[tuple[str, list[Row]]]:
    """Rows that are keyed by their id need no column for it."""
    inner = [value for value in table.values() if isinstance(value, dict)]
    if inner and len(inner) == len(table) and len(ids) == 1:
        yield ".".join(path) or "its top", [{ids[0]: key} | row for key, row in table.items()]
    for key, value in table.items():
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            if flat(value[0]).keys() >= set(ids) or not path:
                yield ".".join([*path, key]), value
        elif isinstance(value, dict) and len(path) < _DEEPEST:
            yield from _collections(value, ids, (*path, key))
