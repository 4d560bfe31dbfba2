"""One shift's process, as the launcher holds it: its keeper, and the transcript of what it prints."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from .keeper import Order

# A program that prints more in one shift is in a loop.
MOST_PRINTED = 64 << 20


class ShiftProcess:
    def __init__(self, order: Order, transcript: Path) -> None:
        self.began = self.printed_at = time.monotonic()
        self.printed = 0
        # The agent gets a pipe, since it could rewrite a file.
        self._file = transcript.open("wb", buffering=0)
        # Its own session keeps the terminal's Ctrl-C from it, and the terminal from the agent.
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.keeper"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()
        assert self._keeper.stdin
        self._lifeline = self._keeper.stdin
        with suppress(BrokenPipeError):
            self._lifeline.write(msgspec.json.encode(order) + b"\n")
            self._lifeline.flush()

    def _copy(self) -> None:
        assert self._keeper.stdout
        with self._keeper.stdout as output, self._file:
            while piece := os.read(output.fileno(), 1 << 16):
                if self.printed < MOST_PRINTED:
                    with suppress(OSError):
                        self._file.write(piece)
                self.printed, self.printed_at = self.printed + len(piece), time.monotonic()

    def ask_to_end(self) -> None:
        with suppress(BrokenPipeError):
            self._lifeline.close()

    def exit_code(self) -> int | None:
        """It is None until the program and all that it started have ended."""
        if (code := self._keeper.poll()) is not None:
            if code < 0:
                # The keeper itself was killed.
                with suppress(ProcessLookupError):
                    os.killpg(self._keeper.pid, signal.SIGKILL)
            self.ask_to_end()
            self._copier.join(1)
        return code
