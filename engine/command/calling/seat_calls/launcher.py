"""`$SEAT_CANDIDATE PROGRAM ARGS…` runs a program in the candidate's sandbox.

The program gets pipes, never the scorer's own files: through /proc it could open one of those again to write
in it, or go on writing after it had ended and the clock had stopped.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from contextlib import suppress

from . import link

_BLOCK = 1 << 20
_USAGE = 2


def main() -> None:
    if not sys.argv[1:]:
        os.write(2, b"usage: $SEAT_CANDIDATE PROGRAM ARGUMENTS...\n")
        sys.exit(_USAGE)
    run(sys.argv[1:], sys.argv[1])


def run(arguments: list[str], name: str) -> None:
    """This process ends as the program does."""
    known, record = link.settings(), link.Record()
    name = link.public(name, known)
    record.note(name)
    (their_input, our_input), *outputs = os.pipe(), os.pipe(), os.pipe()
    given, asked = [their_input, *(end for _, end in outputs)], record.ask()
    line = link.start(link.PROGRAM, [link.theirs(word, known) for word in arguments], given, known)
    for end in given:
        os.close(end)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: line.send(bytes([number])))
    threading.Thread(target=_relay, args=(0, our_input, our_input), daemon=True).start()
    relays = [
        threading.Thread(target=_relay, args=(end, _destination(stream, known), end), daemon=True)
        for stream, (end, _) in enumerate(outputs, 1)
    ]
    for relay in relays:
        relay.start()
    try:
        code = int(line.makefile("rb").readline(8))
    except (OSError, ValueError):
        record.note(link.DIED)
        os._exit(1)
    for relay in relays:
        relay.join()
    record.hear(asked, returned=code == 0, raised=code != 0)
    if code:
        record.note(name + link.RAISED)
    # An exit status has eight bits, so 256 would pass for success.
    os._exit(min(code if code >= 0 else 128 - code, 255))


def _destination(stream: int, known: dict[str, str]) -> int:
    """Numbers may be read from the scorer's log, so what would land there goes to the candidate's."""
    with suppress(OSError):
        if not os.path.samestat(os.fstat(stream), os.stat(known["scorer_log"])):
            return stream
    return os.open(known["candidate_log"], os.O_WRONLY | os.O_APPEND)


def _relay(source: int, target: int, ours: int) -> None:
    with suppress(OSError):
        while block := memoryview(os.read(source, _BLOCK)):
            while block:
                block = block[os.write(target, block) :]
    os.close(ours)
