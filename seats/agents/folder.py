"""One agent's folder, within SEAT_HOME, where no other agent and no candidate can look.

code-TAG/   its clone                       bin/    its `seat` command and its pass, which it can only read
home/       its home, with its settings     the rest is the launcher's, and hidden from it

The agent may have put a link anywhere in its clone or its home. So the launcher reads nothing there, and
follows no link when it writes.
"""

import os
import shlex
import shutil
import site
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from ...engine.command.view.confined import passed_variables
from ...engine.host.threads import OPENMP
from ...engine.job import Grants
from ...ledger import disk
from ..operations import PASS_VARIABLE
from .code import Code
from .logins import copied_files
from .presets import Program
from .secrets import named_secrets_in, secrets_in
from .team import GPU, Team
from .wire import Pass

# An agent needs these to reach its model from where the user does.
_NETWORK = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "ALL_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
]
_CACHES = {
    "HF_HUB_CACHE": ("HF_HOME", "huggingface", "hub"),
    "HF_DATASETS_CACHE": ("HF_HOME", "huggingface", "datasets"),
    "TORCH_HOME": ("TORCH_HOME", "torch", ""),
}


class AgentFolder:
    def __init__(self, root: Path, program: Program, team: Team) -> None:
        self.root, self._program, self._team = root, program, team
        self.home, self.bin = root / "home", root / "bin"
        self.seat_command = self.bin / "seat"

    def clone(self, code: Code) -> Path:
        return self.root / f"code-{code.tag}"

    def first_commit(self, code: Code) -> str:
        return (self.root / f"first-{code.tag}").read_text()

    def prepare(self, code: Code, own_pass: Pass) -> None:
        """Make what is missing, before a shift. No process of the agent's may be running."""
        clone = self.clone(code)
        # An agent that has destroyed its repository gets a new one.
        if not os.path.lexists(clone / ".git/HEAD"):
            _remove(clone)
            code.clone_into(clone, self.root / f"first-{code.tag}", self.root.name)
        # A git that was killed leaves its lock.
        with suppress(OSError), ExitStack() as stack:
            os.unlink("index.lock", dir_fd=_open_folder(stack, clone, Path(".git")))
        try:
            self._furnish_home()
        except OSError:
            # The agent has put something in the way.
            _remove(self.home)
            self._furnish_home()
        disk.replace(self.bin / "pass.json", msgspec.json.encode(own_pass))
        # An MCP client starts its servers with few variables, so the script sets those that it needs.
        variables = {PASS_VARIABLE: self.bin / "pass.json", "PYTHONUSERBASE": site.getuserbase()}
        start = ["env", *(f"{name}={value}" for name, value in variables.items()), sys.executable]
        script = f'#!/bin/sh\nexec {shlex.join(start)} -P -m seatledger.seats "$@"\n'
        disk.replace(self.seat_command, os.fsencode(script))
        self.seat_command.chmod(0o700)

    def _furnish_home(self) -> None:
        """The settings are a copy, so that the agent cannot plant a hook for the user's next start."""
        # A login shell sets PATH afresh.
        profile = os.fsencode(f"export PATH={shlex.quote(self._path())}\n")
        files = {".profile": profile, ".zprofile": profile} | copied_files(self._program)
        self.home.mkdir(mode=0o700, exist_ok=True)
        for name, content in files.items():
            with ExitStack() as stack:
                folder = _open_folder(stack, self.home, Path(name).parent)
                with suppress(FileNotFoundError):
                    os.unlink(Path(name).name, dir_fd=folder)
                file = os.open(Path(name).name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
                stack.callback(os.close, file)
                disk.write_all(file, content)

    def _path(self) -> str:
        return os.pathsep.join([str(self.bin), *os.get_exec_path()])

    def variables(self) -> dict[str, str]:
        program, team = self._program, self._team
        # Several agents share the machine with the runs, and a library would start a thread for each core.
        passed = {OPENMP: "1"} | passed_variables(os.environ, Grants(True, team.variables, []))
        patterns = [*program.variables, *program.credential_variables, *_NETWORK, *map(str.lower, _NETWORK)]
        passed |= _matching(patterns)
        cache = Path(passed.pop("XDG_CACHE_HOME", Path.home() / ".cache"))
        for name, (parent, usual, inner) in _CACHES.items():
            if (folder := Path(passed.get(parent, cache / usual), inner)).is_dir():
                passed.setdefault(name, str(folder))
        passed = {name: value for name, value in passed.items() if name not in ("HF_HOME", "TMPDIR")}
        passed |= {} if GPU in team.grants else {"CUDA_VISIBLE_DEVICES": ""}
        own = {"HOME": self.home, "PYTHONUSERBASE": site.getuserbase()}
        return (
            passed
            | dict(program.sets)
            | {name: str(path) for name, path in own.items()}
            | {"PATH": self._path()}
        )

    def credentials(self) -> Iterator[bytes]:
        given = _matching([*self._program.credential_variables, *self._team.variables])
        yield from map(os.fsencode, given.values())
        for name, content in copied_files(self._program).items():
            yield from (secrets_in if name in self._program.credential_files else named_secrets_in)(content)


def _matching(patterns: list[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def _open_folder(stack: ExitStack, root: Path, inner: Path) -> int:
    """Open or make a folder within one that an agent can write. It fails if any part of `inner` is a link."""
    descriptor = stack.enter_context(disk.opened(root, os.O_RDONLY | os.O_DIRECTORY))
    for part in inner.parts:
        with suppress(FileExistsError):
            os.mkdir(part, 0o700, dir_fd=descriptor)
        descriptor = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
        stack.callback(os.close, descriptor)
    return descriptor


def _remove(folder: Path) -> None:
    """It is moved first, since the agent may have left something in it that cannot be deleted."""
    if folder.exists():
        folder.chmod(0o700)
        shutil.rmtree(folder.rename(folder.with_name(f"old-{os.urandom(4).hex()}")), ignore_errors=True)
