"""`seat watch` as a process in a terminal, on a clone, while another seat pushes to the remote."""

import os
import shlex
import signal
import sys
import time

import pexpect
import psutil
import pyte
import pytest

from seatledger.seats import Seat
from support import SEAT, cli, git, plan, receipt

# It tries to write over the screen by every way that a program has, and then says how nice it was.
HOOK = """\
import os, sys
print("SCRAWL"), print("SCRAWL", file=sys.stderr)
os.system("echo SCRAWL > /dev/tty")
open(sys.argv[1], "w").write(str(os.nice(0)))
"""


@pytest.fixture
def clock():
    """Other processes keep the real time, so this one does too."""


class Terminal:
    def __init__(self, arguments, home):
        environment = {name: it for name, it in os.environ.items() if name not in ("COLUMNS", "LINES")}
        environment |= {"SEAT_HOME": str(home), "TERM": "xterm-256color"}
        self.child = pexpect.spawn(SEAT[0], [*SEAT[1:], *arguments], env=environment, dimensions=(24, 80))
        self.screen, self.written = pyte.Screen(80, 24), b""
        self._stream = pyte.ByteStream(self.screen)

    def until(self, holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline, "\n".join(self.screen.display)
            try:
                data = self.child.read_nonblocking(1 << 16, 0.05)
            except pexpect.TIMEOUT:
                continue
            self.written += data
            self._stream.feed(data)

    def press(self, keys, *then):
        self.child.send(keys)
        self.until(lambda: all(it in "\n".join(self.screen.display) for it in then))


@pytest.mark.parametrize("ending", ["q", "SIGHUP", "SIGKILL"])
@pytest.mark.slow
def test_an_auditor_follows_a_remote(ending, study, tmp_path):
    bare, home, nice = tmp_path / "remote", tmp_path / "eve", tmp_path / "nice"
    git(tmp_path, "init", "--bare", bare)
    ada = Seat.init(study, "ada", remote=str(bare))
    ada.admit("eve", "auditor", cli("keygen", "eve", home=home).stdout)
    ada.submit("prereg", plan())
    cli("clone", bare, tmp_path / "clone", home=home)
    hook = shlex.join([sys.executable, "-c", HOOK, str(nice)])
    it = Terminal(["watch", "--study", str(tmp_path / "clone"), "--on-finding", hook], home)
    try:
        it.press("", "✓ intact", "◐ INCOMPLETE", "as eve", "last round just now", "next in")
        family = psutil.Process(it.child.pid).children()
        if ending == "q":
            first = ada.submit("receipt", receipt(accuracy=0.75))
            it.press("2w", "✓ 0.7500+")
            it.press("f", "Sign a finding")
            it.press("Too good\x13", "Recorded as #", "1 open finding")
            (finding,) = ada.log(kind="finding")
            assert finding.as_dict()["payload"]["about"] == [first.id]
            it.until(lambda: "next in" in it.screen.display[1])
            it.press("w")
            it.until(lambda: nice.exists() and nice.read_text())
            assert int(nice.read_text()) > os.nice(0)
            family = psutil.Process(it.child.pid).children()
            it.child.send("q")
            it.child.expect(pexpect.EOF, timeout=120)
            assert it.child.wait() == 0
            assert b"SCRAWL" not in it.written + it.child.before
            assert b"\x1b[?1049l" in it.child.before, "the shell's own screen is put back"
        else:
            it.child.kill(signal.Signals[ending])
            it.child.expect(pexpect.EOF, timeout=120)
    finally:
        it.child.close(force=True)
    assert family
    deadline = time.monotonic() + 120
    while left := [one for one in family if is_alive(one)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)
    assert ada.verify().ok


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
