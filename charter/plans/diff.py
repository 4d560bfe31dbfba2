"""What differs between two revisions of a plan. It follows from the marks in `affects.py` alone."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ..entries.payloads import Prereg
from ..entries.values import Struct, digest
from ..state.records import PlanRecord
from .affects import CLAIMS
from .matrix import Matrix

# The order of their keys decides the order of cells and of grid points.
_ORDERED = ("axes", "grid")


class Change(NamedTuple):
    # Such as "timeout", "metric.goal" or "pins.source.digest".
    name: str
    affects: Meta

    @property
    def field(self) -> str:
        """The field of the plan that it is in, or "pins"."""
        return self.name.partition(".")[0]


class Diff:
    def __init__(self, record: PlanRecord, old: Prereg | Matrix, new: Prereg | Matrix) -> None:
        before, after = _contents(record, old), _contents(record, new)
        differing = (place for place in before | after if before.get(place) != after.get(place))
        self.changes = list(dict.fromkeys(change for change, _ in differing))
        self._marks = marks_of(type(old.plan))

    def fields(self, *marks: Meta) -> list[str]:
        """The plan's own fields that have one of these marks, and in which anything has changed."""
        changed = {change.field for change in self.changes}
        return [name for name, mark in self._marks.items() if name in changed and mark in marks]

    def names(self, *marks: Meta) -> list[str]:
        """Every change that affects one of these, however deep it lies in the plan or its pins."""
        return [change.name for change in self.changes if change.affects in marks]

    def others(self, *marks: Meta) -> list[str]:
        """Every change that affects none of these."""
        return [change.name for change in self.changes if change.affects not in marks]


@cache
def marks_of(struct: type[Struct]) -> dict[str, Meta]:
    """The mark of each field that has one of its own."""
    return {
        field.name: meta
        for field in _fields(struct)
        for meta in getattr(field.type, "__metadata__", ())
        if "affects" in (meta.extra or {})
    }


@cache
def _fields(struct: type[Struct]) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(struct)


# A value's name and mark, and its position in each list of tables that it is in.
_PlacedChange = tuple[Change, tuple[int, ...]]


def _contents(record: PlanRecord, revision: Prereg | Matrix) -> dict[_PlacedChange, str]:
    """The digest of each value that a revision gives."""
    plan = replace(revision.plan, tolerance=record.tolerance(revision.plan))
    return dict([*_table(plan, "", None, ()), *_table(revision.pins, "pins.", None, ())])


def _table(
    table: Struct, prefix: str, inherited: Meta | None, position: tuple[int, ...]
) -> Iterator[tuple[_PlacedChange, str]]:
    marks = marks_of(type(table))
    for field in _fields(type(table)):
        value, mark = getattr(table, field.name), marks.get(field.name, inherited)
        assert mark, f"{prefix}{field.name} has no mark that says what it affects"
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        if value != default:
            value = list(value.items()) if field.name in _ORDERED else value
            yield from _value(value, Change(prefix + field.name, mark), position)


def _value(value: Any, change: Change, position: tuple[int, ...]) -> Iterator[tuple[_PlacedChange, str]]:
    if isinstance(value, Struct) and change.affects != CLAIMS:
        yield from _table(value, f"{change.name}.", change.affects, position)
    elif isinstance(value, list) and value and isinstance(value[0], Struct):
        for number, table in enumerate(value):
            yield from _value(table, change, (*position, number))
    else:
        yield (change, position), digest(value)
