"""What an agent may see of this machine. Everything keeps its real path, so any isolation can enforce it."""

import os
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs
from msgspec.structs import replace

from ...engine.command.view.confined import confine, passed_variables, software
from ...engine.job import Grants
from ...engine.sandbox import Access, Isolation, isolate
from ...ledger.errors import InputError, Unavailable
from ..store.fetching import Fetcher
from ..study.data import datasets_of
from ..study.study import Study
from .code import Code
from .presets import PRESETS, Program
from .team import GPU, Team

_GPU_DEVICES = ("nvidia*", "dri", "kfd", "dxg", "accel")
_PACKAGES = ("ledger", "charter", "adapters", "engine", "templates", "seats")


def sandbox_for(study: Study, code: Code, team: Team, program: Program) -> tuple[Isolation, Program]:
    """Give a sandbox that lacks only the agent's own folders, and the program as it is started there."""
    arguments, files = list(program.arguments), []
    if (found := shutil.which(os.path.expanduser(arguments[0]))) is None:  # noqa: PTH111
        raise InputError(f"--agent: there is no program {arguments[0]!r} on this machine's PATH")
    arguments[0] = str(Path(found).absolute())
    # A script that the command names is shown too, wherever it lies.
    for place, word in enumerate(arguments if program not in PRESETS.values() else []):
        if place and os.path.isfile(word):  # noqa: PTH113
            files.append(Path(word).resolve())
            arguments[place] = str(files[-1])
    isolation = isolate(_access(study, code, team, Path(arguments[0]), files))
    # Landlock could hide other processes only with all of /proc, and programs need /proc/self.
    isolation.access.has_own_processes = isolation.can_mount
    return isolation, replace(program, arguments=tuple(arguments))


def check_sandbox(study: Study, code: Code, team: Team, program: Program) -> None:
    """Find out now, and not in the night, if the sandbox cannot be made or `seat` cannot start in it."""
    isolation, _ = sandbox_for(study, code, team, program)
    command = [*isolation.prefix(Path("/")), sys.executable, "-P", "-c", "import seatledger.seats"]
    variables = passed_variables(os.environ, Grants()) | {"PYTHONUSERBASE": site.getuserbase()}
    tried = subprocess.run(command, env=variables, capture_output=True, stdin=subprocess.DEVNULL)
    isolation.close()
    if tried.returncode:
        said = tried.stderr.decode(errors="replace").strip()[-500:]
        other = ". SEAT_SANDBOX=landlock tries the other kind" * isolation.can_mount
        raise Unavailable(f"`seat` cannot start in an agent's sandbox: {said}{other}")


def _access(study: Study, code: Code, team: Team, program: Path, files: list[Path]) -> Access:
    access = Access(is_read_only=True)
    private = [path.resolve() for path in _private(study)]
    if clash := [path for path in (*team.paths, *files) if _is_within(path, [*private, *code.sealed])]:
        raise InputError(
            f"{clash[0]} is among the keys, the study or the sealed data, so no agent may see it"
        )
    data = [path.resolve() for path in datasets_of(study).places()]
    for path in (*private, *code.sealed, *code.trees, *code.histories(), *data):
        access.hide(path)

    # This empties the home folder, and shows the software and the models within it.
    environments = [Path(sys.prefix), *code.environments]
    confine(access, Grants(True, [], []), program, environments, os.environ)
    folders = {Path(name).resolve() for name in ("/tmp", "/var/tmp", tempfile.gettempdir())}
    temporary = [folder for folder in folders if folder.is_dir() and access.outside(folder) == folder]
    installed = [
        path.parent.resolve() / path.name
        for path in software(program, environments, os.environ)
        if path.is_absolute() and path.exists() and access.outside(path.resolve()) == path.resolve()
    ]
    for folder in temporary:
        access.empty(folder)

    wanted = [
        *(path for path in installed if any(folder in path.parents for folder in temporary)),
        *(path.resolve() for path in (*_own_software(program), *code.lent, *files, *team.paths)),
    ]
    for path in sorted(set(wanted)):
        if path.exists() and access.outside(path) is None and not _is_within(path, code.sealed):
            access.show(path, path)
    for path in (*code.copies, *_devices(team)):
        if access.outside(path.resolve()):
            access.hide(path.resolve())
    return access


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, places))


def _private(study: Study) -> Iterator[Path]:
    """The usual home is hidden too, since it may hold other seats' keys. Agents read the study by `seat`."""
    yield from (
        study.home.folder,
        platformdirs.user_data_path("seatledger"),
        study.home.cache(),
        study.folder,
    )
    yield from store.to_hide() if (store := Fetcher(study).store) else ()


def _own_software(program: Path) -> Iterator[Path]:
    """Seatledger may be installed as links to its source, and a program from npm needs those beside it."""
    yield from (Path(__file__).parents[2] / package for package in _PACKAGES)
    yield from (Path(sys.prefix, part) for part in ("bin", "lib", "pyvenv.cfg") if sys.prefix != "/usr")
    yield (real := program.resolve())
    yield from [folder for folder in real.parents if folder.name == "node_modules"][-1:]


def _devices(team: Team) -> Iterator[Path]:
    """Root could read any file from a disk's own device."""
    yield from (path for path in Path("/dev").iterdir() if path.is_block_device())
    if GPU not in team.grants:
        yield from (path for pattern in _GPU_DEVICES for path in Path("/dev").glob(pattern))
