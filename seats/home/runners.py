"""Runners: `seat` commands that go on after the terminal or agent that started them has gone."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgspec

from ...ledger import disk
from ...ledger.entry import now

if TYPE_CHECKING:
    import psutil

# A cell has 20 s to save its checkpoint, and the claim is then released.
_ENDING_SECONDS = 30


class Runner(msgspec.Struct, frozen=True):
    seat: str
    # "run", "replay" or "agents", and the plan; "" if it is not of one plan.
    command: str
    plan: str
    since: str
    host: str
    pid: int
    # When that process began, since its id may be given out again.
    born: float
    log: str


def start_detached(
    seat: str, command: str, arguments: Sequence[str], home: Path, output: IO[bytes] | None = None
) -> int:
    """Start a `seat` command that outlives this process, and give its id. With no `output`, it is silent."""
    import subprocess

    return subprocess.Popen(
        [sys.executable, "-P", "-m", "seatledger.seats", command, f"--as={seat}", *arguments],
        env=os.environ | {"SEAT_HOME": str(home), "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=output or subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ).pid


class Runners:
    def __init__(self, own_folder: Path) -> None:
        self._folder = own_folder / "runners"

    def start(self, seat: str, command: str, plan: str, arguments: Sequence[str], home: Path) -> Runner:
        import psutil

        self.forget_ended(plan)
        disk.make_folder(self._folder)
        log = self._folder / f"{now()[:19].replace(':', '')}-{os.urandom(3).hex()}.log"
        with log.open("wb") as output:
            pid = start_detached(seat, command, arguments, home, output)
        born = psutil.Process(pid).create_time()
        runner = Runner(seat, command, plan, now(), os.uname().nodename, pid, born, str(log))
        disk.replace(log.with_suffix(".json"), msgspec.json.encode(runner))
        return runner

    def running(self, plan: str | None = None) -> list[Runner]:
        return [it for it in self._on_this_host(plan) if _process(it)]

    def forget_ended(self, plan: str) -> list[Runner]:
        """List a plan's runners that have ended since this was last asked. Their logs stay."""
        ended = [it for it in self._on_this_host(plan) if not _process(it)]
        for runner in ended:
            Path(runner.log).with_suffix(".json").unlink(missing_ok=True)
        return ended

    def end(self, plan: str | None) -> list[Runner]:
        return end_runners(self.running(plan))

    def _on_this_host(self, plan: str | None) -> list[Runner]:
        found = []
        for file in sorted(self._folder.glob("*.json")):
            with suppress(FileNotFoundError):
                found.append(msgspec.json.decode(file.read_bytes(), type=Runner))
        return [it for it in found if it.host == os.uname().nodename and plan in (None, it.plan)]


def this_process(seat: str, command: str, plan: str, log: str) -> Runner:
    import psutil

    return Runner(
        seat, command, plan, now(), os.uname().nodename, os.getpid(), psutil.Process().create_time(), log
    )


def is_running(runner: Runner) -> bool:
    return runner.host == os.uname().nodename and _process(runner) is not None


def end_runners(runners: list[Runner]) -> list[Runner]:
    """Ask them to stop, as Ctrl-C would, and wait until they have."""
    import psutil

    processes = [process for it in runners if (process := _process(it))]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    for _ in range(_ENDING_SECONDS * 10):
        if not any(map(_process, runners)):
            break
        psutil.wait_procs(processes, 0.1)
    return runners


def _process(runner: Runner) -> "psutil.Process | None":
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(runner.pid)
        # The time moves a little when the system's clock is set.
        if abs(process.create_time() - runner.born) < 5 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
