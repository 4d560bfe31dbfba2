"""What a query is given: the charter's `State`, and the look-ups that only the index can answer."""

import re
from typing import TypeVar

from ...charter.state.state import State
from ...ledger.checkpoint import Head
from ...ledger.errors import InputError
from ...ledger.store import Tip
from .index import Index

T = TypeVar("T")
# An entry's index, "#index", or any unique prefix of its id.
Reference = str | int


class Snapshot(State):
    """One consistent view of the verified entries. It is valid only inside the call that it is passed to."""

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self._index = index
        self.select, self.with_nonce, self.where = index.select, index.with_nonce, index.where
        self.root_at, self.subtree, self.tip_before = index.root_at, index.subtree, index.tip_before

    @property
    def size(self) -> int:
        return self._index.size

    @property
    def head(self) -> Head:
        return Head(self.founding.id, self.size, self.root_at(self.size))

    @property
    def tip(self) -> Tip:
        """Where in the ledger's files the head ends."""
        return self._index.tip.copy()

    def recall(self, key: str, stamp: str, kind: type[T]) -> T | None:
        """What `Study.memorize` was given, if its stamp is still this one."""
        return self._index.recall(key, stamp, kind)

    def find(self, reference: Reference) -> int:
        """The index of the entry that a user means."""
        text = f"#{reference}" if isinstance(reference, int) else str(reference).strip().lower()
        if re.fullmatch(r"#[0-9]{1,18}", text):
            if int(text[1:]) < self.size:
                return int(text[1:])
            raise InputError(f"there is no entry {text}; the last is #{self.size - 1}")
        found = self._index.starting_with(text) if re.fullmatch(r"[0-9a-f]{1,64}", text) else []
        # A shell takes an unquoted # for a comment, so people type the bare index.
        if re.fullmatch(r"0|[1-9][0-9]{0,5}", text) and int(text) < self.size and found != [int(text)]:
            if found:
                raise InputError(
                    f"{text} could be an index or the start of an id; write '#{text}', or more of the id"
                )
            return int(text)
        if len(found) == 1:
            return found[0]
        problem = "more than one entry's id starts" if found else "no entry's id starts"
        raise InputError(f"{problem} with {text[:70]!r}; give more of the id, or an index as in '#3'")
