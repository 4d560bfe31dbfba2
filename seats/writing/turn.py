"""Taking turns at a remote, so that a slow clone is not beaten to it for ever.

The remote's branch alone decides what comes next. The queue only spares writers from racing for it. One that
has lost a race, or finds others waiting, takes a ticket: a ref named `NUMBER-SECONDS-WRITER`, numbered after
the last. The lowest goes next, and the push that records its entry deletes it. A ticket that holds the rest
up for more than its SECONDS is taken to be a dead writer's, and whoever goes next deletes that too.
"""

import math
import os
import random
import re
import time
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple, Self

from ...ledger.errors import Unavailable
from ...ledger.git_process import GitFailed
from ...ledger.transport import Repository

_TICKET = re.compile(r"([0-9]+)-([0-9]{1,2})-([0-9a-f]{12})")
_PROCESS = os.urandom(16)
_LONGEST_TURN_SECONDS = 60
_QUICKEST_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.05, 3.0
_MOST_REFUSED, _MOST_LOST = 4, 200
# In a clone whose host takes tickets and will not delete them.
_NO_QUEUE = "seat-no-queue"


class _Ticket(NamedTuple):
    number: int
    writer: str
    seconds: int
    name: str


class Turn:
    """Tries at one push. Losing to another writer earns a new try; a remote that refuses does not.

    Each try is `wait`, and then under the repository's lock a fetch, `is_due` and `push`.
    """

    def __init__(self, repository: Repository, remote: str) -> None:
        self._repository, self._remote = repository, remote
        self._writer = sha256(b"%b %d %b" % (_PROCESS, os.getpid(), bytes(repository.study))).hexdigest()[:12]
        self._queues = not (repository.folder / _NO_QUEUE).exists()
        # The remote's commit at each push that failed, and at the last try.
        self._failed: list[str | None] = []
        self._base: str | None = None
        self._own: _Ticket | None = None
        self._number: int | None = None
        self._ahead: list[_Ticket] = []
        self._must_wait = self._has_pushed = False
        # Since it last took a ticket.
        self._has_failed = False
        # When those ahead last changed, when this try began, and how long the longest took.
        self._moved = self._began = time.monotonic()
        self._longest_try = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._own and not isinstance(error, Unavailable):
            try:
                self._repository.push_tickets(self._remote, leave=[self._own.name])
            except GitFailed as failure:
                if self._has_pushed and "remote rejected" in str(failure):
                    with suppress(OSError):
                        (self._repository.folder / _NO_QUEUE).touch()

    def is_due(self) -> bool:
        """Whether to push on what was just fetched. If not, the next `wait` queues."""
        self._base = self._repository.fetched
        self._look()
        has_lost = self._has_failed and self._base not in self._failed
        may_go = self._is_held_up() if self._ahead else bool(self._own) or not has_lost
        self._must_wait = self._queues and self._base is not None and not may_go
        self._longest_try = max(self._longest_try, time.monotonic() - self._began)
        return not self._must_wait

    def wait(self) -> None:
        """Until at most one writer is ahead. From there, each try is also a look at the queue."""
        if self._must_wait and not self._own:
            self._join()
        while self._must_wait and self._queues and self._ahead and not self._is_held_up():
            pause = (3 * len(self._ahead) - 2) * self._pace()
            time.sleep(min(pause, _SLOWEST_POLL_SECONDS))
            if len(self._ahead) == 1:
                break
            with self._repository.lock.hold():
                self._repository.fetch(self._remote)
            self._look()
            if not self._own:
                break
        self._began = time.monotonic()

    def push(self, commit: str, *, keep: bool = False) -> bool:
        """With `keep`, this process's next push is part of the same turn."""
        leaving = [*self._ahead, *([self._own] if self._own and not keep else [])]
        # It may be the deletion that the host refuses.
        if not self._queues or self._failed.count(self._base) >= _MOST_REFUSED // 2:
            leaving = []
        try:
            self._repository.push(self._remote, commit, leave=[it.name for it in leaving])
        except GitFailed:
            self._longest_try = max(self._longest_try, time.monotonic() - self._began)
            self._failed.append(self._base)
            self._has_failed = True
            refused = self._failed.count(self._base)
            if refused >= _MOST_REFUSED or len(self._failed) >= _MOST_LOST:
                raise
            if refused > 1 or not self._queues:
                time.sleep(random.uniform(0, 0.05 * min(len(self._failed), 10)))
            return False
        self._has_pushed = True
        if keep or self._own in leaving:
            self._own = None
        return True

    def _look(self) -> None:
        found = filter(None, map(_TICKET.fullmatch, self._repository.tickets))
        queue = sorted(_Ticket(int(it[1]), it[3], int(it[2]), it[0]) for it in found)
        self._own = next((it for it in queue if it.writer == self._writer), None)
        ahead = queue[: queue.index(self._own)] if self._own else queue
        if ahead != self._ahead:
            self._ahead, self._moved = ahead, time.monotonic()

    def _join(self) -> None:
        assert self._base
        self._has_failed = False
        # One whose ticket went with a lost race, or was taken for dead, gets its place back.
        if self._number is None:
            self._number = self._ahead[-1].number + 1 if self._ahead else 0
        seconds = min(math.ceil(2 + 4 * self._longest_try), _LONGEST_TURN_SECONDS)
        own = _Ticket(self._number, self._writer, seconds, f"{self._number}-{seconds}-{self._writer}")
        try:
            self._repository.push_tickets(self._remote, join={own.name: self._base})
            self._own, self._ahead = own, [it for it in self._ahead if it < own]
        except GitFailed:
            # Some hosts take only branches and tags.
            self._queues = False

    def _is_held_up(self) -> bool:
        """Writers further back wait longer, so that the first live writer is the one to go on."""
        allowed = max(it.seconds for it in self._ahead) + 6 * (len(self._ahead) - 1) * self._pace()
        return time.monotonic() - self._moved > allowed

    def _pace(self) -> float:
        """A turn takes about three times as long: a fetch, a commit and a push."""
        return max(self._repository.fetch_seconds, _QUICKEST_POLL_SECONDS)
