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
from operator import add
from time import perf_counter

from .passing import send_files

# In the folder that holds this package.
SETTINGS, SOCKET, NAMES, TALLIES = "settings.json", "socket", "names", "tallies"
# Seconds spent waiting, requests with no reply, calls that returned, and calls that raised. Then the calls
# that were made a second time, and those of them that were far faster.
TALLY = struct.Struct("<dqqqqq")
# These follow a name in the record.
RAISED, CHANGED, AS_TEXT = " (raised)", " (changed its arguments)", " (read as text)"
WORKED_BEFORE = " (worked before it was called)"
# Each of these is a line of the record too. It ends the run as a crash, whatever the scorer makes of it.
NOT_IMPORTED, DIED, GARBLED = "!import", "!died", "!garbled"
# The kinds of request to the starter.
PROGRAM, WORKER = b"p", b"w"
_LONGEST_ADDRESS = 100
# A shorter call says more about the scheduler than about the candidate.
_SHORTEST_COMPARED, _FAR_FASTER, _MOST_REMEMBERED = 0.001, 5, 10_000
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
    """Give the candidate's path for one in the scorer's tree or output. Others stay as they are."""
    for place in ("output", "root"):
        if f"{path}/".startswith((ours := known[f"scorer_{place}"]) + "/"):
            return known[f"candidate_{place}"] + path[len(ours) :]
    return path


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
        # By each function's name, how long it first took on each set of arguments.
        self._first_times: dict[str, dict[int, float]] = {}
        # The same of each function's very first call, and what has been tallied of that.
        self._openings: dict[str, tuple[int, float, int]] = {}

    def note(self, name: str) -> None:
        if name not in self._noted:
            self._noted.add(name)
            with open(os.path.join(_FOLDER, NAMES), "a") as file:
                file.write(f"{json.dumps(name)}\n")

    def ask(self) -> float:
        self._add(0.0, 1, 0, 0, 0, 0)
        return perf_counter()

    def hear(self, asked: float, *, returned: bool = False, raised: bool = False) -> float:
        self._add(seconds := perf_counter() - asked, -1, returned, raised, 0, 0)
        return seconds

    def compare(self, name: str, arguments: int, seconds: float) -> None:
        """Hold a call against the first with these arguments.

        A function's very first call may compile it. If so, it is far faster on new arguments too.
        """
        times = self._first_times.setdefault(name, {})
        opening, took, tallied = self._openings.setdefault(name, (arguments, seconds, 0))
        if arguments not in times:
            if len(times) < _MOST_REMEMBERED:
                times[arguments] = seconds
            if took > _FAR_FASTER * seconds:
                times[opening], self._openings[name] = 0.0, (opening, 0.0, 0)
                self._add(0.0, 0, 0, 0, -tallied, -tallied)
        elif (first := times[arguments]) > _SHORTEST_COMPARED:
            times[arguments], is_far_faster = 0.0, first > _FAR_FASTER * seconds
            self._add(0.0, 0, 0, 0, 1, is_far_faster)
            if arguments == opening:
                self._openings[name] = opening, took, is_far_faster

    def _add(self, *more: float) -> None:
        with self._lock:
            TALLY.pack_into(self._tally, 0, *map(add, TALLY.unpack_from(self._tally), more))
