"""Does in the pauses between keys what would otherwise hold one up."""

import time
from collections.abc import Awaitable, Callable, Iterable

from .. import garbage

Chore = Callable[[], Awaitable[object]]

# A chore takes a few hundredths of a second.
_CHORE_AFTER_SECONDS = 0.4


class Lull:
    def __init__(self) -> None:
        self._chores: list[Chore] = []
        self._touched = time.monotonic()

    def add(self, chores: Iterable[Chore]) -> None:
        self._chores += chores

    def interrupt(self) -> None:
        self._touched = time.monotonic()

    async def use(self) -> None:
        """One chore at a time, so that a key waits for no more than one."""
        quiet = time.monotonic() - self._touched
        if self._chores and quiet > _CHORE_AFTER_SECONDS:
            await self._chores.pop(0)()
            if not self._chores:
                garbage.exempt_all()
        else:
            garbage.collect_in_pause(quiet)
