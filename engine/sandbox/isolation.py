"""The interface of every way to isolate a process, and the way that isolates nothing."""

import marshal
import os
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import IO, ClassVar, Literal

from ..errors import SetupError
from .access import Access

# bubblewrap would stay as the command's parent, die of a signal that was meant for the command, and report
# the command's death by a signal as an exit status. Setting Landlock up would count as the command's time. So
# this starts the command and ends at once. The command then becomes a child of its supervisor.
_STARTER = """
import marshal, posix, sys, time, _signal
arguments, variables, log = marshal.loads(sys.stdin.buffer.read())
posix.putenv("PATH", variables.get("PATH", "/bin:/usr/bin"))
files = [(posix.POSIX_SPAWN_DUP2, log, 1), (posix.POSIX_SPAWN_DUP2, log, 2), (posix.POSIX_SPAWN_CLOSE, log)]
files.append((posix.POSIX_SPAWN_OPEN, 0, "/dev/null", posix.O_RDONLY, 0))
ignored = (_signal.SIGPIPE, _signal.SIGXFSZ)
try:
    how = dict(file_actions=files, setpgroup=0, setsigdef=ignored)
    began = time.monotonic()
    print(posix.posix_spawnp(arguments[0], arguments, variables, **how), began, flush=True)
except OSError as error:
    print(-error.errno, 0, flush=True)
posix._exit(0)
"""


class Isolation(ABC):
    """Enforces as much of an `Access` as it can. Complete the description before calling any method."""

    # A receipt's evidence records this name.
    name: ClassVar[Literal["sandbox", "copy"]]
    # This says whether a file can be shown at another path than its own.
    can_mount: ClassVar[bool]
    # This says whether anything can be kept from the process.
    can_hide: ClassVar[bool]
    # It is 0 unless Landlock is what isolates.
    landlock_abi = 0

    def __init__(self, access: Access) -> None:
        self.access = access
        # When `start` started the process itself, by `time.monotonic`, after all that it set up.
        self.started_at = 0.0

    def adapt(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Give the variables that must be set, over these, for a program to work in this isolation."""
        return {}

    def prefix(self, cwd: Path) -> list[str]:
        """Give the arguments that run what follows them in this isolation."""
        return []

    @abstractmethod
    def start(self, arguments: list[str], cwd: Path, variables: Mapping[str, str], log: IO[bytes]) -> int:
        """Start a process in a group of its own, and give its id. The caller must be a subreaper."""

    def left_shared_memory(self) -> bool:
        """Say whether a process whose writes were to end with it may have left some in /dev/shm."""
        return False

    def close(self) -> None:  # noqa: B027
        """Discard what the process wrote for itself. Call this once it has ended."""


class Sandbox(Isolation):
    """Its `prefix` enforces the `Access`."""

    name, can_hide = "sandbox", True

    def start(self, arguments: list[str], cwd: Path, variables: Mapping[str, str], log: IO[bytes]) -> int:
        started = subprocess.run(
            [*self.prefix(cwd), os.path.realpath(sys.executable), "-I", "-S", "-c", _STARTER],
            input=marshal.dumps((arguments, dict(variables), log.fileno())),
            # The command may be quick enough to read the starter's variables.
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            capture_output=True,
            pass_fds=[log.fileno()],
        )
        if not started.stdout:
            said = started.stderr.decode(errors="replace").strip()
            raise SetupError("the sandbox cannot be set up", f"{said}; SEAT_SANDBOX=off runs without it")
        process, began = started.stdout.split()
        self.started_at = float(began)
        if (number := int(process)) < 0:
            raise OSError(-number, os.strerror(-number), arguments[0])
        return number


class NoIsolation(Isolation):
    """The process can reach all that its user can."""

    name, can_mount, can_hide = "copy", False, False

    def start(self, arguments: list[str], cwd: Path, variables: Mapping[str, str], log: IO[bytes]) -> int:
        self.started_at = time.monotonic()
        # The object is held, since it would reap its process when it is collected.
        self._process = subprocess.Popen(
            arguments, cwd=cwd, env=variables, stdout=log, stderr=log, process_group=0
        )
        return self._process.pid
