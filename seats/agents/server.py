"""One agent's socket. It reads each request within limits, and gives it to a function in a thread."""

import os
import select
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from ...ledger.errors import Unavailable
from .wire import MOST_BYTES, Reply, Request

# It is given a request, and a function that says whether the agent has hung up.
Serve = Callable[[Request, Callable[[], bool]], Reply]

_MOST_AT_ONCE = 8
_SLOWEST_SECONDS = 30


class AgentSocket(socketserver.ThreadingUnixStreamServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 64

    def __init__(self, path: Path, serve: Serve) -> None:
        self.path, self._serve = path, serve
        self._room = threading.BoundedSemaphore(_MOST_AT_ONCE)
        path.unlink(missing_ok=True)
        try:
            super().__init__(os.fspath(path), socketserver.BaseRequestHandler)
        except OSError as error:
            raise Unavailable(f"no socket can be made at {path} ({error}); set SEAT_CACHE") from None
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self.path.unlink(missing_ok=True)

    def verify_request(self, request: object, client_address: object) -> bool:
        """A flood of requests waits here, and so slows only the agent that sent it."""
        return self._room.acquire(timeout=1)

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        try:
            with suppress(OSError):
                request.settimeout(_SLOWEST_SECONDS)
                request.sendall(msgspec.json.encode(self._reply(request)) + b"\n")
        finally:
            self._room.release()

    def _reply(self, link: socket.socket) -> Reply:
        with link.makefile("rb") as lines:
            line = lines.readline(MOST_BYTES)
        try:
            request = msgspec.json.decode(line, type=Request)
        except (ValueError, RecursionError) as error:
            return Reply(exit_code=2, error=f"this is no request of at most {MOST_BYTES >> 20} MiB: {error}")
        # The agent sends nothing more, so there is something to read only when it has gone.
        return self._serve(request, lambda: bool(select.select([link], [], [], 0)[0]))
