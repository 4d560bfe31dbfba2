"""Runs of an evaluation, as the sums of their rows: which can be paired, and their mean or difference."""

from collections.abc import Iterable, Sequence

from ...charter.audit.problem import count
from ...charter.entries.payloads import ItemSums
from ...charter.results import Row
from ...charter.results.items import mismatch, same_items
from ...charter.statistics.items import ItemEstimate, over_items
from ...charter.statistics.seeds import Estimate, Exact


def sums_of(row: Row) -> ItemSums | None:
    return row.receipt.payload.items if row.receipt else None


def has_column(rows: Iterable[Row], name: str) -> bool:
    return any((sums := sums_of(row)) and name in sums.sums for row in rows)


def unpaired(rows: Sequence[Row], name: str) -> str:
    """Why these runs cannot be compared on that number, or "" if they can."""
    for row in rows:
        assert row.receipt, "only runs with a score are compared"
        sums, first = sums_of(row), rows[0].receipt
        if first and same_items(sums) != same_items(first.payload.items):
            sizes = (sum(own.sizes) if own else 0 for own in (first.payload.items, sums))
            return (
                f"#{first.index} and #{row.receipt.index} answered different items "
                f"({' and '.join(f'{size:,}' for size in sizes)}), and are not compared on the overlap"
            )
    for row in rows if has_column(rows, name) else ():
        assert row.receipt
        if not has_column([row], name):
            return f"#{row.receipt.index} gives no rows of {name}"
        if fault := mismatch(row.receipt.payload, row.stage, name):
            return f"in #{row.receipt.index}, {fault}"
    return ""


def by_item(
    first: Sequence[Row], second: Sequence[Row], name: str, *, fixed: bool, exact: Sequence[bool] = ()
) -> Estimate | None:
    """The mean of a column, less that of `second` if it has runs. `unpaired` must have found nothing."""
    ours, theirs = ([given for row in side if (given := sums_of(row))] for side in (first, second))
    columns = [[[float(total) for total in own.sums[name]] for own in side] for side in (ours, theirs)]
    return over_items(ours[0].sizes, ours[0].clusters, list(filter(None, columns)), fixed=fixed, exact=exact)


def extent(found: Estimate) -> str:
    """What an estimate was made from, as in "200 items in 8 clusters and 3 seeds"."""
    if isinstance(found, Exact):
        return f"declared exact, {count(found.seeds, 'run')}"
    if not isinstance(found, ItemEstimate):
        return count(found.seeds, "seed")
    drawn = (
        items_in_words(found.items, found.clusters)
        if found.unit == "item"
        else count(found.items, found.unit)
    )
    return drawn + f" and {found.seeds} seeds" * (found.seeds > 1)


def items_in_words(items: int, clusters: int) -> str:
    return count(items, "item") + f" in {count(clusters, 'cluster')}" * (clusters < items)
