"""Cuts long answers to fit an agent's context, and says how to get the rest."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import msgspec

from ...charter.entries.values import encode

# This is about 1,500 tokens.
PAGE_BYTES = 6000


class Paged(msgspec.Struct, frozen=True):
    """An answer that has one long list, of `items` under `name`, beside the `rest` of its fields."""

    name: str
    items: Sequence[object]
    rest: dict[str, Any] = {}
    # A page has this many items unless the agent asks for another number. With None, it has what fits.
    limit: int | None = None

    def page(self, start: int, limit: int | None) -> dict[str, object]:
        name, start, total = self.name, max(start, 0), len(self.items)
        if (limit := self.limit if limit is None else limit) is None:
            sizes = accumulate(len(encode(item)) for item in self.items[start : start + PAGE_BYTES])
            limit = next((number for number, size in enumerate(sizes) if size > PAGE_BYTES), total)
        end = min(start + max(limit, 1), total)
        more = f"these are {name} {start} to {end - 1} of {total}; call again with start = {end} for the next"
        return self.rest | {name: self.items[start:end]} | ({"more": more} if end < total else {})
