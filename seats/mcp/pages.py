"""Cuts long answers to fit an agent's context, and says how to get the rest."""

from collections.abc import Sequence
from itertools import accumulate

from ...charter.entries.values import encode

# About 1,500 tokens.
_PAGE_BYTES = 6000


def page(name: str, items: Sequence[object], start: int, limit: int | None = None) -> dict[str, object]:
    """The items from `start` on under `name`: `limit` of them, or else as many as fit."""
    start, total = max(start, 0), len(items)
    if limit is None:
        sizes = accumulate(len(encode(it)) for it in items[start : start + _PAGE_BYTES])
        limit = next((number for number, size in enumerate(sizes) if size > _PAGE_BYTES), total)
    end = min(start + max(limit, 1), total)
    more = f"these are {name} {start} to {end - 1} of {total}; call again with start = {end} for the next"
    return {name: items[start:end]} | ({"more": more} if end < total else {})
