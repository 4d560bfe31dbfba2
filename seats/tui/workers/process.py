"""What runs inside a worker's process."""

import atexit
import fcntl
import multiprocessing
import os
import signal
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ....ledger.errors import IntegrityError, SeatError, Unavailable
from ...running.listener import Listener
from ...seat import Seat, SeatAddress

# For a call to clean up after it has been told to stop.
_GRACE_SECONDS = 10.0


class _Relay(Listener):
    """Passes what it hears to the screen's listener."""

    def __init__(self, screen: Connection) -> None:
        self._screen = screen

    def advanced(self, lane: int, done: int, total: int) -> None:
        self._send("advanced", lane, done, total)

    def waiting(self, reason: str) -> None:
        self._send("waiting", reason)

    def notice(self, text: str) -> None:
        self._send("notice", text)

    def _send(self, method: str, *args: object) -> None:
        with suppress(OSError):
            self._screen.send((method, args))


# A process serves one worker, so its state is the module's.
_address: SeatAddress
_make_subject: Callable[[Seat], Any]
_relay: _Relay
_subject: Any = None
_opened = ExitStack()
_calling, _screen_closed = threading.Lock(), threading.Event()


def start(
    address: SeatAddress,
    subject: Callable[[Seat], Any],
    screen: Connection,
    niceness: int,
    environment: dict[str, str],
) -> None:
    """The pool's initializer. The seat is opened by the first call, which can report a failure."""
    global _address, _make_subject, _relay
    _address, _make_subject, _relay = address, subject, _Relay(screen)
    # Hooks and replayed commands get the user's own variables, without the one set to start this process.
    os.environ.clear()
    os.environ.update(environment)
    os.nice(niceness)
    _leave_terminal()
    atexit.register(_opened.close)
    signal.signal(signal.SIGTERM, _terminated)
    threading.Thread(target=_end_with, args=(screen,), daemon=True).start()


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    global _subject
    try:
        with _calling:
            if _screen_closed.is_set():
                raise SystemExit
            _subject = _subject or _make_subject(_opened.enter_context(_address.open(_relay)))
            return function(_subject, *args, **kwargs)
    except SystemExit:
        raise Unavailable("a process behind the screen was stopped; nothing was lost") from None
    except SeatError as error:
        # A subclass with arguments of its own would not come out of a pickle.
        raise (IntegrityError if isinstance(error, IntegrityError) else SeatError)(str(error)) from None
    except Exception as error:
        # Standard error goes nowhere, so this is the only way for a fault of ours to be seen.
        raise SeatError(f"unexpected {error!r}") from None


def _leave_terminal() -> None:
    """Give the terminal up, so that neither git nor a hook can write over the screen or take its keys.

    A new session would do that too, but Linux gives each session an equal share of the processor, whatever
    its niceness: sched(7).
    """
    os.setpgid(0, 0)
    with suppress(OSError), Path("/dev/tty").open() as terminal:
        fcntl.ioctl(terminal, termios.TIOCNOTTY)
    with Path(os.devnull).open("r+") as nowhere:
        for descriptor in (0, 1, 2):
            os.dup2(nowhere.fileno(), descriptor)


def _terminated(*_: object) -> None:
    # A closing pool ends an idle process itself, and would wait forever for the rest of a half-sent answer.
    if _calling.locked() or not _screen_closed.is_set():
        sys.exit()


def _end_with(screen: Connection) -> None:
    """A pool can neither stop a call nor end a process whose parent was killed. This does both."""
    # The screen sends nothing, so this returns when it closes its end, or dies.
    screen.poll(None)
    _screen_closed.set()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    if parent := multiprocessing.parent_process():
        parent.join(_GRACE_SECONDS)
        if not parent.is_alive() and _calling.acquire(timeout=_GRACE_SECONDS):
            _opened.close()
    os._exit(1)
