"""Runs one shift of an agent's program, and ends all that it started, even if the launcher is killed.

The launcher writes one `Order` to this process's input, and holds that open while the shift may last.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import msgspec
import psutil

_PR_SET_CHILD_SUBREAPER = 36
# A program has this long to say what it has spent.
_GRACE_SECONDS = 5.0
_NICENESS = 10


class Order(msgspec.Struct):
    arguments: list[str]
    folder: str
    variables: dict[str, str]
    # What the program reads as its input.
    text: str
    # The cores that it may use, or none for all.
    cores: list[int]


def main() -> int:
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    if sys.platform == "linux":
        # A process whose parent has gone then becomes a child of this one, and can still be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        if order.cores:
            os.sched_setaffinity(0, order.cores)
    # A shell ignores this in what it starts with `&`, and the program would inherit that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.nice(_NICENESS)
    with tempfile.TemporaryFile() as given:
        given.write(order.text.encode())
        given.seek(0)
        try:
            program = subprocess.Popen(order.arguments, cwd=order.folder, env=order.variables, stdin=given)
        except OSError as error:
            print(f"cannot start {order.arguments[0]}: {error.strerror}")
            return 127
    while program.poll() is None and not select.select([sys.stdin], [], [], 0.2)[0]:
        pass
    _signal_all(signal.SIGINT)
    deadline = time.monotonic() + _GRACE_SECONDS
    while _signal_all(signal.SIGKILL if time.monotonic() > deadline else 0):
        time.sleep(0.05)
    code = program.wait()
    return code if code >= 0 else 128 - code


def _signal_all(number: int) -> bool:
    """Say whether any descendant was left to signal."""
    found = False
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                process.send_signal(number)
                found = True
    return found


if __name__ == "__main__":
    sys.exit(main())
