"""Starts jobs on this host through a fork server, and reads their reports."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from ....charter.entries.payloads import Device
from ...events import Advanced, Ended, Event, Interrupted
from ...job import Job
from .messages import Spawned, Start, Stop, Timeouts, receive, send
from .processes import signal_group

# The module that runs engine cells: it has `warm_up()` and `run(job, progress)`.
TRAINER = f"{__name__.rsplit('.', 3)[0]}.builtin.trainer"
# An idle thread spins for a thirtieth of the usual time, and then sleeps. A long spin keeps the thread that
# it waits for from a busy machine's cores, and with none, waking it for each operation slows an idle one.
# OpenMP reads this as torch is loaded, so the server must start with it.
ENGINE_VARIABLES = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "10000"}
# For a supervisor to finish after its cell has been killed.
_CLEANUP_SECONDS = 3.0


class Launcher:
    """Jobs are known by a number of the caller's choice. `trainer` is empty if they are all commands."""

    def __init__(self, trainer: str, device: Device, timeouts: Timeouts) -> None:
        self._trainer = trainer
        # Metal cannot be used in the fork of a process that has loaded it.
        self._warmth = "cold" if device.kind == "mps" else "warm"
        self._timeouts = timeouts
        self._channels: dict[int, Connection] = {}
        self._groups: dict[int, list[int]] = {}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # One thread, so that each of the server's answers is matched with the socket that it is about.
        self._closer = ThreadPoolExecutor(1)
        self._start_server()

    def _start_server(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            # -P keeps the working folder off the import path. A new session keeps the terminal's Ctrl-C away.
            module = [sys.executable, "-P", "-m", f"{__package__}.server"]
            self._server = subprocess.Popen(
                [*module, str(theirs.fileno()), self._trainer, self._warmth],
                env={**ENGINE_VARIABLES, **os.environ} if self._trainer else None,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def start(self, number: int, job: Job) -> None:
        if number in self._channels:
            raise ValueError(f"slot {number} is already running a job")
        if self._server.poll() is not None:
            self._control.close()
            self._start_server()
        ours, theirs = socket.socketpair()
        self._channels[number] = channel = Connection(ours.detach())
        self._groups[number] = []
        # If the server has just died, the channel reads as closed and `poll` reports an interruption.
        with suppress(OSError):
            try:
                socket.send_fds(self._control, [b"j"], [theirs.fileno()])
            finally:
                self._closer.submit(_close_once_received, theirs, self._control)
            send(channel, Start(job, self._timeouts))

    def poll(self, timeout: float) -> list[tuple[int, Event]]:
        deadline = time.monotonic() + timeout
        reports: list[tuple[int, Event]] = []
        while not reports and wait(list(self._channels.values()), max(0.0, deadline - time.monotonic())):
            reports = [(number, report) for number in list(self._channels) for report in self._read(number)]
        return reports

    def _read(self, number: int) -> list[Event]:
        reports: list[Event] = []
        while number in self._channels and self._channels[number].poll():
            message = receive(self._channels[number])
            if isinstance(message, Spawned):
                self._groups[number].append(message.group)
            elif isinstance(message, Advanced):
                reports = [message]
            elif isinstance(message, Ended):
                reports.append(message)
                self._forget(number)
            else:
                reports.append(self._lost(has_begun=bool(self._groups[number])))
                self._kill(number)
        return reports

    def _lost(self, *, has_begun: bool) -> Interrupted:
        """A job's channel has closed with no word of how it ended."""
        code = 0
        if not has_begun:
            with suppress(subprocess.TimeoutExpired):
                code = self._server.wait(_CLEANUP_SECONDS)
        size = os.fstat(self._log.fileno()).st_size
        said = os.pread(self._log.fileno(), 4000, max(0, size - 4000)).decode(errors="replace")
        # A server that was not killed, but failed, would fail again.
        if code > 0:
            return Interrupted("the process that starts cells failed", said, needs_repair=True)
        return Interrupted("the process that supervised the cell was lost", said)

    def stop(self, numbers: Iterable[int]) -> None:
        """End these jobs side by side, and return when they are gone."""
        stopping = [number for number in numbers if number in self._channels]
        for number in stopping:
            with suppress(OSError):
                send(self._channels[number], Stop())
            # A supervisor that has been stopped would not hear it.
            for group in self._groups[number][:1]:
                signal_group(group, signal.SIGCONT)
        deadline = time.monotonic() + self._timeouts.grace + _CLEANUP_SECONDS
        try:
            for number in stopping:
                self._read(number)
                # With no group yet, the server is still warming up, and the job will never begin.
                while self._groups.get(number) and self._channels[number].poll(deadline - time.monotonic()):
                    self._read(number)
        finally:
            for number in self._channels.keys() & stopping:
                self._kill(number)

    def _kill(self, number: int) -> None:
        for group in self._groups[number]:
            signal_group(group, signal.SIGKILL)
        self._forget(number)

    def _forget(self, number: int) -> None:
        self._channels.pop(number).close()
        del self._groups[number]

    def close(self) -> None:
        try:
            self.stop(list(self._channels))
        finally:
            self._server.kill()
            self._server.wait()
            self._closer.shutdown()
            self._control.close()
            self._log.close()


def _close_once_received(sent: socket.socket, control: socket.socket) -> None:
    """Wait for the server's answer or its end. macOS may destroy a socket that is closed while in flight.

    Python's own `multiprocessing.reduction` waits for the same reason. The server may still be warming up.
    """
    with sent, suppress(OSError):
        control.recv(1)
