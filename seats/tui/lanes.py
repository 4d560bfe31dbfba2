"""Work away from the screen. A lane has a `Seat` of its own, and answers one call at a time."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar, cast

from ...ledger.errors import IntegrityError, SeatError, Unavailable
from .. import garbage
from ..running.listener import Listener
from ..seat import Seat

H = TypeVar("H")
T = TypeVar("T")
P = ParamSpec("P")

# For a process to clean up after it has been told to stop.
_GRACE_SECONDS = 10.0
# Not the lowest priority, since a round holds locks that writers wait for.
_NICER = 10


class Post(NamedTuple):
    """What it takes to open the same seat again."""

    study: Path
    name: str
    home: Path

    @contextmanager
    def open(self, listener: Listener) -> Iterator[Seat]:
        with Seat(self.study, self.name or None, home=self.home, listener=listener) as seat:
            yield seat


class Lane(Generic[H]):
    """On a thread, started by the first call. Each call is given what `host` made of the lane's seat.

    One that `yields` gives way to the screen. As a process, it runs at a low priority.
    """

    def __init__(
        self, seat: Seat, host: Callable[[Seat], H], listener: Listener, *, yields: bool = False
    ) -> None:
        self._seat, self._host, self._listener, self._yields = seat, host, listener, yields
        self._thread = ThreadPoolExecutor(1)
        self._stack = ExitStack()
        self._made: H | None = None

    async def ask(self, call: Callable[Concatenate[H, P], T], *arguments: P.args, **named: P.kwargs) -> T:
        return cast(T, await asyncio.wrap_future(self._thread.submit(self._answer, call, arguments, named)))

    def _post(self) -> Post:
        return Post(self._seat.study.folder, self._seat.writer.name, self._seat.home.folder)

    def _answer(self, call: Callable[..., Any], arguments: Any, named: Any) -> Any:
        if self._made is None:
            self._made = self._host(self._stack.enter_context(self._post().open(self._listener)))
        return call(self._made, *arguments, **named)

    def stop(self) -> None:
        """Drop the calls that wait. `close` then waits for the one in hand."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._thread.shutdown()
        self._stack.close()


class ProcessLane(Lane[H]):
    """In a process, for work that would hold the interpreter's lock. One that has died is started again."""

    def __init__(
        self, seat: Seat, host: Callable[[Seat], H], listener: Listener, *, yields: bool = False
    ) -> None:
        super().__init__(seat, host, listener, yields=yields)
        self._process: subprocess.Popen[bytes] | None = None
        # Held while starting, so that `stop` misses no process.
        self._starting, self._stopped = threading.Lock(), False

    def _start(self) -> None:
        post = self._post()
        with self._starting:
            if self._stopped:
                raise Unavailable("the screen has closed")
            self._channel, theirs = Pipe()
            self._stack.enter_context(self._channel)
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    process_group=0,
                )
        if self._yields:
            os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + _NICER)
        self._channel.send((post, self._host))

    def _answer(self, call: Callable[..., Any], arguments: Any, named: Any) -> Any:
        try:
            if self._process is None or self._process.poll() is not None:
                self._stack.close()
                self._start()
            self._channel.send((call, arguments, named))
            while True:
                what, value = self._channel.recv()
                if what == "answer":
                    return value
                if what == "error":
                    raise value
                getattr(self._listener, what)(*value)
        except (EOFError, OSError) as error:
            self._reap()
            raise Unavailable("a process behind the screen has died; nothing was lost") from error

    def stop(self) -> None:
        super().stop()
        with self._starting:
            self._stopped = True
            if self._process:
                self._process.terminate()

    def close(self) -> None:
        self._reap()
        super().close()

    def _reap(self) -> None:
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_SECONDS)
            self._process.kill()
            self._process.wait()


class _Relay(Listener):
    def __init__(self, channel: Connection) -> None:
        self._channel = channel

    def advanced(self, lane: int, done: int, total: int) -> None:
        self._channel.send(("advanced", (lane, done, total)))

    def waiting(self, reason: str) -> None:
        self._channel.send(("waiting", (reason,)))

    def notice(self, text: str) -> None:
        self._channel.send(("notice", (text,)))


def serve(channel: Connection) -> None:
    """The far end of a `ProcessLane`. It lives until it is told to stop, or the screen has gone."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    garbage.defer()
    post, host = channel.recv()
    made = None
    with ExitStack() as stack, suppress(EOFError):
        while True:
            if not channel.poll():
                garbage.collect_if_due()
            call, arguments, named = channel.recv()
            try:
                made = made or host(stack.enter_context(post.open(_Relay(channel))))
                channel.send(("answer", call(made, *arguments, **named)))
            except SeatError as error:
                # Subclasses take arguments of their own, and would not come out of a pickle.
                kind = IntegrityError if isinstance(error, IntegrityError) else SeatError
                channel.send(("error", kind(str(error))))
            except Exception as error:
                # Standard error goes nowhere, so this is the only way for a fault of ours to be seen.
                channel.send(("error", SeatError(f"unexpected {error!r}")))
