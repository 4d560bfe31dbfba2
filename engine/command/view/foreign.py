"""Runs a stranger's command on what was built for it here, and keeps it from its supervisor's files."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ...files import beside, tree
from ...job import OUTPUT, CommandJob, Foreign, Grants
from ..output.written import Written
from .confined import passed_variables

# The command can write in this folder of the run's, and so can remove its output and make it again.
OWN = "own"
_OF_ANOTHER_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION")


def own_variables(job: CommandJob) -> dict[str, str]:
    """Give those of the user's variables that the command gets."""
    passed = passed_variables(os.environ, job.grants or Grants())
    return {name: value for name, value in passed.items() if name not in _OF_ANOTHER_PYTHON}


def relocated(
    foreign: Foreign, root: Path, arguments: list[str], variables: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Give the arguments and variables that lead to the environments, and to the pinned code at `root`."""
    moved = foreign.moved | ({foreign.root: str(root)} if foreign.root else {})
    spelt = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))

    def move(text: str) -> str:
        return (
            re.sub(rf"(?<![\w./-])(?:{spelt})(?![\w.-])", lambda path: moved[path[0]], text)
            if moved
            else text
        )

    found = {
        name: value if os.environ.get(name) == value else move(value) for name, value in variables.items()
    }
    imported = [*(str(root / folder) for folder in foreign.import_folders), found.get("PYTHONPATH")]
    path = [*os.get_exec_path(found), foreign.tools]
    for folder in foreign.environments[:1]:
        found |= {"VIRTUAL_ENV": folder, "UV_PROJECT_ENVIRONMENT": folder, "UV_NO_SYNC": "1"}
        path.insert(0, f"{folder}/bin")
    found |= {"PYTHONPATH": os.pathsep.join(filter(None, imported))} if any(imported) else {}
    return list(map(move, arguments)), found | {"PATH": os.pathsep.join(path)}


def entrance(
    job: CommandJob, prefix: list[str], variables: Mapping[str, str]
) -> tuple[list[str], Mapping[str, str]]:
    """Give the arguments that enter the sandbox, and the variables to start those with.

    A stranger's variables are set only inside it. LD_PRELOAD would else run their code before it is set up.
    """
    if not (job.foreign and prefix):
        return prefix, variables
    outer = {name: value for name, value in variables.items() if os.environ.get(name) == value}
    inner = (f"{name}={value}" for name, value in variables.items() if name not in outer)
    return [*prefix, "/usr/bin/env", "--", *inner], outer


def told(job: CommandJob, written: Written) -> Written:
    """Say where a command finds its files while it runs."""
    return written._replace(output=written.output.parent / OWN / OUTPUT) if job.foreign else written


def hand_output_over(folder: Path) -> None:
    (folder / OUTPUT).rename(folder / OWN / OUTPUT)


def take_output_back(folder: Path) -> None:
    """Call this once its processes have ended."""
    (folder / OWN).chmod(0o700)
    with suppress(OSError):
        beside.open_up(folder / OWN)
    if not (output := folder / OWN / OUTPUT).is_symlink() and output.is_dir():
        for link in filter(Path.is_symlink, (output / path for path in tree.list_folder(output))):
            if (target := link.readlink()).is_relative_to(output):
                link.unlink()
                link.symlink_to(os.path.relpath(target, link.parent))
        output.rename(folder / OUTPUT)
    (folder / OUTPUT).mkdir(exist_ok=True)
    shutil.rmtree(folder / OWN)
