"""The interface of every way to isolate a process, and the way that isolates nothing."""

import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import IO, ClassVar, Literal

from .access import Access


class Isolation(ABC):
    """Enforces as much of an `Access` as it can. Complete the description before calling any method."""

    # A receipt's evidence records this name.
    name: ClassVar[Literal["sandbox", "copy"]]
    # This says whether a file can be shown at another path than its own.
    can_mount: ClassVar[bool]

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


class NoIsolation(Isolation):
    """The process can reach all that its user can."""

    name, can_mount = "copy", False

    def start(self, arguments: list[str], cwd: Path, variables: Mapping[str, str], log: IO[bytes]) -> int:
        self.started_at = time.monotonic()
        # The object is held, since it would reap its process when it is collected.
        self._process = subprocess.Popen(
            arguments, cwd=cwd, env=variables, stdout=log, stderr=log, process_group=0
        )
        return self._process.pid
