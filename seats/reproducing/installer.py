"""Runs uv in a sandbox, in one of two ways: to fetch wheels, which runs nobody's code, or to build one."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from ...engine.command.view.confined import confine, passed_variables
from ...engine.job import Grants
from ...engine.sandbox import Access, isolate
from ...ledger.errors import Unavailable
from .indexes import own_indexes

# These would make uv use another Python or other versions than those that it is given.
_MISLEADING = (
    "VIRTUAL_ENV CONDA_PREFIX PYTHONPATH PYTHONHOME UV_PYTHON UV_SYSTEM_PYTHON UV_CONSTRAINT UV_OVERRIDE"
)
_MOST_QUOTED = 1500


class Said(NamedTuple):
    status: int
    text: str


class Installer:
    def __init__(self, folder: Path, hidden: Sequence[str]) -> None:
        self.program, self.indexes = find_uv_bin(), own_indexes()
        self._cache, self._pythons, self._hidden = folder / "cache", folder / "pythons", hidden
        self._cache.mkdir(parents=True, exist_ok=True)
        self._variables = {
            name: value for name, value in os.environ.items() if name not in _MISLEADING.split()
        } | {"UV_CACHE_DIR": str(self._cache), "NO_COLOR": "1"}

    def python(self, recorded: str) -> str:
        """Give this machine's best match for a name such as "cpython 3.12.4", or else have uv download it."""
        kind, version = recorded.rstrip("+").split()
        own = Path(os.path.realpath(sys.executable))
        path = os.pathsep.join([str(own.parent), self._variables.get("PATH", "")])
        requests = [f"{kind}@{version}", f"{kind}@{'.'.join(version.split('.')[:2])}"]

        def ask(*arguments: str, **more: str) -> str:
            done = subprocess.run(
                [self.program, "python", *arguments],
                cwd="/",
                env=self._variables | {"PATH": path} | more,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
            return "" if done.returncode else os.fsdecode(done.stdout).strip()

        def find(**more: str) -> str:
            options = ("--no-project", "--system", "--no-python-downloads")
            return next(filter(None, (ask("find", *options, request, **more) for request in requests)), "")

        ours = {"UV_PYTHON_INSTALL_DIR": str(self._pythons)}
        if not (found := find() or find(**ours)):
            ask("install", "--no-bin", requests[0], **ours)
            found = find(**ours)
        return os.path.realpath(found or own)

    def fetch(self, arguments: Sequence[str], environment: Path) -> Said:
        """It has all of the user's settings, so the environment must hold nothing that Python would run."""
        access = Access(is_read_only=True)
        for folder in (self._cache, environment):
            access.show(folder, folder, writable=True)
        return self._run(arguments, access, Path("/"), self._variables | self.indexes.variables)

    def build(self, requirement: str, environment: Path, work: Path, into: Path, **more: str) -> Said:
        """It has the network and an empty home, and writes only in `work` and `into`."""
        access, grants = (
            Access(is_read_only=True),
            Grants(True, paths=[*self.indexes.paths, str(environment)]),
        )
        variables = passed_variables(self._variables, grants) | self.indexes.variables | more
        variables |= {"UV_CACHE_DIR": str(work / "cache"), "NO_COLOR": "1"}
        for path in self._hidden:
            access.hide(Path(path).resolve())
        access.has_own_processes = True
        confine(access, grants, Path(self.program), [environment], variables)
        for folder in (work, into):
            access.show(folder, folder, writable=True)
        options = ["--no-deps", "--no-sources", f"--python={environment}", f"--prefix={into}"]
        return self._run(
            ["pip", "install", *options, *self.indexes.options, requirement], access, work, variables
        )

    def _run(self, arguments: Sequence[str], access: Access, cwd: Path, variables: Mapping[str, str]) -> Said:
        isolation = isolate(access)
        variables = {**variables, **isolation.adapt(variables)}
        # A pipe would stay open for as long as anything that a build has left running.
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                [*isolation.prefix(cwd), self.program, *arguments],
                cwd=cwd,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                status = process.wait()
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                isolation.close()
            log.seek(max(0, log.tell() - _MOST_QUOTED))
            return Said(status, log.read().decode(errors="replace").strip())


def succeeded(said: Said) -> None:
    if said.status:
        raise Unavailable(f"uv could not build the environment:\n{said.text}")
