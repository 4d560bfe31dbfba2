"""The process of a `ProcessLane`. Its argument is the descriptor of its channel."""

import fcntl
import sys
import termios
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from .lanes import serve

if __name__ == "__main__":
    # With no terminal, neither git nor a hook can write over the screen or take its keys. A new session
    # would do that too, but Linux gives each session an equal share, whatever its niceness: sched(7).
    with suppress(OSError), Path("/dev/tty").open() as terminal:
        fcntl.ioctl(terminal, termios.TIOCNOTTY)
    serve(Connection(int(sys.argv[1])))
