"""Inside a sandbox: sends one request to the launcher, and raises what the launcher raised."""

import os
import select
import socket
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec

from ...ledger.errors import InputError, Refused, SeatError, Unavailable
from ..operations import PASS_VARIABLE
from ..running.listener import Cancelled, Listener
from .wire import Pass, Reply, Request, Work

_NO_WORK = Work()


@cache
def own_pass() -> Pass:
    return msgspec.json.decode(Path(os.environ[PASS_VARIABLE]).read_bytes(), type=Pass)


def ask(
    listener: Listener,
    operation: str,
    arguments: Mapping[str, object],
    *,
    is_tool: bool = False,
    work: Work = _NO_WORK,
) -> Reply:
    try:
        request = msgspec.json.encode(Request(own_pass().token, operation, dict(arguments), is_tool, work))
    except UnicodeError:
        raise InputError("an argument is not valid UTF-8 text") from None
    try:
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as answers:
            link.connect(own_pass().socket)
            link.sendall(request + b"\n")
            while not select.select([link], [], [], 0.5)[0]:
                if listener.is_cancelled():
                    raise Cancelled("cancelled; what was signed stays signed")
            reply = msgspec.json.decode(answers.readline(), type=Reply)
    except (OSError, msgspec.DecodeError):
        raise Unavailable("the launcher does not answer; exit, and it will start you again") from None
    for notice in reply.notices:
        listener.notice(notice)
    if reply.rule:
        raise Refused(reply.rule, reply.error)
    if reply.error:
        raise {2: InputError, 4: Unavailable}.get(reply.exit_code, SeatError)(reply.error)
    return reply
