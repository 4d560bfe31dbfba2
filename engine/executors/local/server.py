"""The fork server. It is started by exec, so it has never held a key, and it pays for imports once.

Each socket that arrives on its control socket gets a supervisor. It ends when the control socket closes.
"""

import gc
import importlib
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from ...host.environment import inspect
from .messages import Start, receive
from .supervisor import supervise


def serve(control: socket.socket, trainer: str, warm: bool) -> None:
    software = inspect([sys.executable], Path(sys.prefix), os.environ) if trainer else None
    # What fails here fails again in the first cell, which reports it.
    with suppress(Exception):
        if not trainer:
            importlib.import_module(".command_cell", __package__)
        elif warm:
            importlib.import_module(trainer).warm_up()
    # The collector would otherwise write to, and so copy, every inherited page in each cell.
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        # The launcher keeps its copy open until it hears this.
        control.send(b"r")
        with Connection(descriptors[0]) as channel:
            if os.fork() == 0:
                try:
                    control.close()
                    os.setpgid(0, 0)
                    if isinstance(start := receive(channel), Start):
                        supervise(channel, start, trainer, software)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), trainer=sys.argv[2], warm=sys.argv[3] == "warm")
    os._exit(0)
