"""The first process in the candidate's sandbox. It starts what the scorer asks for, and reports its end."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from .link import PROGRAM
from .passing import receive_files

_NOT_FOUND = 127


def main() -> None:
    """The arguments are a listening socket, and a pipe that is closed once requests can be served."""
    listener = socket.socket(fileno=int(sys.argv[1]))
    os.write(int(sys.argv[2]), b"!")
    os.close(int(sys.argv[2]))
    while True:
        threading.Thread(target=_serve, args=(listener.accept()[0],), daemon=True).start()


def _serve(line: socket.socket) -> None:
    with line, line.makefile("rb") as incoming, suppress(OSError):
        kind, files = receive_files(line)
        arguments, cwd = json.loads(incoming.readline())
        process = _start(kind, arguments, cwd, files)
        if process is None:
            line.sendall(b"%d\n" % _NOT_FOUND)
            return

        def wait() -> None:
            code = process.wait()
            _signal(process.pid, signal.SIGKILL)
            with suppress(OSError):
                line.sendall(b"%d\n" % code)

        threading.Thread(target=wait, daemon=True).start()
        try:
            while number := incoming.read(1):
                _signal(process.pid, number[0])
        finally:
            if process.returncode is None:
                _signal(process.pid, signal.SIGKILL)


def _start(kind: bytes, arguments: list[str], cwd: str, files: list[int]) -> subprocess.Popen[bytes] | None:
    streams = files if kind == PROGRAM else [subprocess.DEVNULL, 1, 2]
    passed = [] if kind == PROGRAM else files
    # The scorer may be in a folder of its own making.
    cwd = cwd if os.path.isdir(cwd) else os.getcwd()
    try:
        return subprocess.Popen(
            [*arguments, *map(str, passed)],
            cwd=cwd,
            env={**os.environ, "PWD": cwd},
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            pass_fds=passed,
            start_new_session=True,
        )
    except OSError as error:
        os.write(streams[2], os.fsencode(f"{arguments[0]}: {error.strerror}, in the candidate's sandbox\n"))
        return None
    finally:
        for file in files:
            os.close(file)


def _signal(group: int, number: int) -> None:
    with suppress(OSError):
        os.killpg(group, number)
