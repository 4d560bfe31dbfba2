"""The launcher's socket for a job stays open until the fork server has it, which macOS needs."""

import signal
import socket

import psutil
from cells import script_job, until

from seatledger.charter.entries.payloads import Device
from seatledger.engine.events import Interrupted
from seatledger.engine.executors.local.launcher import Launcher
from seatledger.engine.executors.local.messages import Timeouts


def test_a_socket_in_flight_is_closed_only_once_the_server_has_it_or_is_gone(tmp_path, monkeypatch):
    before = psutil.Process().children()
    launcher = Launcher("", Device(kind="cpu", model="any", host="here"), Timeouts())
    (server,) = set(psutil.Process().children()) - set(before)
    pairs, pair = [], socket.socketpair
    monkeypatch.setattr(socket, "socketpair", lambda: pairs.append(pair()) or pairs[-1])
    try:
        server.send_signal(signal.SIGSTOP)
        launcher.start(0, script_job(tmp_path / "lost", "pass"))
        assert launcher.poll(0.1) == [] and pairs[-1][1].fileno() != -1
        server.kill()
        assert isinstance(launcher.poll(60)[0][1], Interrupted)
        launcher.start(0, script_job(tmp_path / "taken", "pass"))
        until(lambda: pairs[-1][1].fileno() == -1)
    finally:
        launcher.close()
