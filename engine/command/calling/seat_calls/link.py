"""The scorer's link to the candidate's sandbox, and its own record of what went over that link.

The record is kept on this side, where the candidate cannot reach it. The supervisor reads it at the end.
"""

from __future__ import annotations

import json
import mmap
import os
import socket
import struct
import threading
from time import perf_counter

from .passing import send_files

# In the folder that holds this package.
SETTINGS, SOCKET, NAMES, TALLIES = "settings.json", "socket", "names", "tallies"
# Seconds spent waiting, requests with no reply, calls that returned, and calls that raised.
TALLY = struct.Struct("<dqqq")
# These follow a name in the record.
RAISED, CHANGED = " (raised)", " (changed its arguments)"
# Each of these is a line of the record too. It ends the run as a crash, whatever the scorer makes of it.
NOT_IMPORTED, DIED, GARBLED = "!import", "!died", "!garbled"
# The kinds of request to the starter.
PROGRAM, WORKER = b"p", b"w"
_LONGEST_ADDRESS = 100
_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def settings() -> dict[str, str]:
    with open(os.path.join(_FOLDER, SETTINGS)) as file:
        return dict(json.load(file))


def open_socket(folder: str, *, listens: bool) -> socket.socket:
    """A socket's address is short, so a deep folder is named through a descriptor."""
    end, held = socket.socket(socket.AF_UNIX), os.open(folder, os.O_RDONLY)
    try:
        address = os.path.join(folder, SOCKET)
        if len(os.fsencode(address)) > _LONGEST_ADDRESS:
            address = f"/proc/self/fd/{held}/{SOCKET}"
        end.setblocking(True)
        if listens:
            end.bind(address)
            end.listen(socket.SOMAXCONN)
        else:
            end.connect(address)
    finally:
        os.close(held)
    return end


def theirs(path: str, known: dict[str, str]) -> str:
    """Give the path in the candidate's tree that answers to one in the scorer's. Others stay as they are."""
    ours = known["scorer_root"]
    return known["candidate_root"] + path[len(ours) :] if f"{path}/".startswith(f"{ours}/") else path


def public(path: str, known: dict[str, str]) -> str:
    """Give a program's or a module's name for the ledger, which holds no path of this machine."""
    root = known["scorer_root"] + "/"
    return path[len(root) :] if path.startswith(root) else os.path.basename(path) if path[:1] == "/" else path


def start(kind: bytes, arguments: list[str], files: list[int], known: dict[str, str]) -> socket.socket:
    """Start a process in the sandbox. The socket takes signals for it, gives its exit code, and ends it."""
    line = open_socket(_FOLDER, listens=False)
    send_files(line, kind, files)
    line.sendall(json.dumps([arguments, theirs(os.getcwd(), known)]).encode() + b"\n")
    return line


class Record:
    """One process's part of the record. It is in a mapped file, so it is whole however the process ends."""

    def __init__(self) -> None:
        with open(os.path.join(_FOLDER, TALLIES, os.urandom(8).hex()), "w+b") as file:
            file.truncate(TALLY.size)
            self._tally = mmap.mmap(file.fileno(), TALLY.size)
        self._lock = threading.Lock()
        self._noted: set[str] = set()

    def note(self, name: str) -> None:
        if name not in self._noted:
            self._noted.add(name)
            with open(os.path.join(_FOLDER, NAMES), "a") as file:
                file.write(f"{json.dumps(name)}\n")

    def ask(self) -> float:
        self._add(0.0, 1, 0, 0)
        return perf_counter()

    def hear(self, asked: float, *, returned: bool = False, raised: bool = False) -> None:
        self._add(perf_counter() - asked, -1, returned, raised)

    def _add(self, seconds: float, waiting: int, returned: int, raised: int) -> None:
        with self._lock:
            was = TALLY.unpack_from(self._tally)
            TALLY.pack_into(
                self._tally, 0, was[0] + seconds, was[1] + waiting, was[2] + returned, was[3] + raised
            )
