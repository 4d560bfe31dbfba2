"""A file as blocks of rows. An error holds no path and nothing of the file, so it can be a public cause."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from ....charter.plans.plan import Read
from ..blocks import Block, OnDamage

STDOUT = "stdout"
TABLES = (".csv", ".tsv")
# The endings of files that need no pattern.
ENDINGS = (*TABLES, ".json", ".jsonl", ".ndjson", ".eval")


class Format(NamedTuple):
    blocks: Callable[[Path, OnDamage], Iterator[Block]]
    # What the place of a row counts. Times are in milliseconds since 1970.
    unit: Literal["line", "byte", "row", "time"] = "line"
    # A last line that was cut short still looks like a row.
    can_tear: bool = False


def needs_no_pattern(name: str) -> bool:
    return name.lower().endswith(ENDINGS) or "tfevents" in name


def format_of(file: Path, read: Read) -> Format:
    """By the plan's `read`, or by the file's name. Any other file is taken for JSON or JSON Lines."""
    if read.pattern:
        from .patterns import matches

        ends_series = read.combine in ("last", "all")
        return Format(lambda file, _: matches(file, read.pattern, ends_series=ends_series), can_tear=True)
    if read.source == STDOUT:
        from .printed import printed_objects

        return Format(printed_objects)
    if "tfevents" in file.name:
        from .tensorboard import events

        return Format(events, "byte")
    if file.suffix.lower() in TABLES:
        from .tables import table

        return Format(table, can_tear=True)
    from .documents import document, document_blocks, has_lines, json_lines

    return (
        Format(json_lines)
        if has_lines(file)
        else Format(lambda file, _: document_blocks(document(file)), "row")
    )
