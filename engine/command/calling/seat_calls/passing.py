"""Sends open files over a Unix socket, as `socket.send_fds` does from Python 3.9 on."""

from __future__ import annotations

import socket
from array import array

_MOST_FILES = 3


def send_files(end: socket.socket, byte: bytes, files: list[int]) -> None:
    end.sendmsg([byte], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", files))])


def receive_files(end: socket.socket) -> tuple[bytes, list[int]]:
    """The byte is empty once the other end has closed."""
    files = array("i")
    byte, extras, _, _ = end.recvmsg(1, socket.CMSG_SPACE(_MOST_FILES * files.itemsize))
    for _, _, numbers in extras:
        files.frombytes(numbers)
    return byte, files.tolist()
