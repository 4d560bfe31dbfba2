"""A worker is a pool of one thread or one process, with a `Seat` of its own. It starts at its first call."""

import asyncio
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from functools import cached_property, partial
from multiprocessing.connection import Connection
from typing import Concatenate, Generic, ParamSpec, TypeVar

from ....ledger.errors import Unavailable
from ...running.listener import Listener
from ...seat import Seat
from . import process

S = TypeVar("S")
T = TypeVar("T")
P = ParamSpec("P")

# Not the lowest priority, since a round holds locks that writers wait for.
_NICENESS = 10
# How often the notices and progress of a call are collected from its process.
_LISTEN_SECONDS = 0.1


class Worker(Generic[S]):
    """Each call's first argument is what `subject` made of the worker's seat, such as its views or a watcher.

    If it is `nice` and a process, it runs at a low priority.
    """

    def __init__(
        self, seat: Seat, subject: Callable[[Seat], S], listener: Listener, *, nice: bool = False
    ) -> None:
        self._seat, self._subject, self._listener, self._nice = seat, subject, listener, nice

    async def call(self, function: Callable[Concatenate[S, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        raise NotImplementedError

    def stop(self) -> None:
        """Begin to end it, without waiting."""
        raise NotImplementedError

    def close(self) -> None:
        """After `stop`, wait until it has ended."""
        raise NotImplementedError


class ThreadWorker(Worker[S]):
    def __init__(
        self, seat: Seat, subject: Callable[[Seat], S], listener: Listener, *, nice: bool = False
    ) -> None:
        super().__init__(seat, subject, listener, nice=nice)
        self._pool, self._opened = ThreadPoolExecutor(1), ExitStack()

    @cached_property
    def _own(self) -> S:
        return self._subject(self._opened.enter_context(self._seat.address.open(self._listener)))

    async def call(self, function: Callable[Concatenate[S, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._pool.submit(lambda: function(self._own, *args, **kwargs)))

    def stop(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._pool.shutdown()
        self._opened.close()


class ProcessWorker(Worker[S]):
    """It does work that would hold the interpreter's lock or may run git. If it dies, it is replaced."""

    _pool: ProcessPoolExecutor | None = None
    # The process sends its notices and progress here, and stops its call when this is closed.
    _channel: Connection | None = None

    async def call(self, function: Callable[Concatenate[S, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            answer: asyncio.Future[T] = asyncio.wrap_future(
                self._submit(partial(process.run, function, *args, **kwargs))
            )
            try:
                while not answer.done():
                    await asyncio.wait([answer], timeout=_LISTEN_SECONDS)
                    self._listen()
            finally:
                answer.cancel()
            return answer.result()
        except BrokenExecutor as error:
            raise Unavailable("a process behind the screen has died; nothing was lost") from error
        except OSError as error:
            raise Unavailable(f"a process behind the screen cannot be started: {error}") from error

    def _submit(self, job: Callable[[], T]) -> Future[T]:
        if self._pool:
            with suppress(BrokenExecutor):
                return self._pool.submit(job)
        self.stop()
        self.close()
        self._channel, theirs = multiprocessing.Pipe()
        niceness = _NICENESS if self._nice else 0
        settings = (self._seat.address, self._subject, theirs, niceness, dict(os.environ))
        with theirs, _spawning():
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), process.start, settings)
            answer, self._pool = pool.submit(job), pool
        return answer

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while self._channel and self._channel.poll():
                method, args = self._channel.recv()
                getattr(self._listener, method)(*args)

    def stop(self) -> None:
        if self._channel:
            self._channel.close()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None


@contextmanager
def _spawning() -> Iterator[None]:
    # Else the new Python imports from the current folder, which may be a clone that others can push to.
    before = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        # `multiprocessing` needs a descriptor, and what Textual puts in the place of standard error has none.
        with redirect_stderr(sys.__stderr__):
            yield
    finally:
        if before is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = before
