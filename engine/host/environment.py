"""The software that a cell ran on, as a list that may be published.

It holds names and versions only: no path, URL, host name, time or environment variable. So the same
environment gives the same bytes on any machine, and there is nowhere for a secret to be.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from ...charter.entries.payloads import Device
from .devices import driver_version

# Run by the cell's own interpreter, which may be any Python 3 and need not have this package.
# It reads the names of metadata folders, since parsing their contents costs ten times as much.
_PROBE = r"""
import sys
sys.path[:] = filter(None, sys.path)
import json, os, re
from urllib.parse import unquote, urlsplit
packages, copies, folders = {}, {}, list(sys.path)
paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
unversioned = {"code in folder %d of PYTHONPATH" % (at + 1): path for at, path in enumerate(paths)}
for folder in filter(os.path.isdir, sys.path):
    try:
        entries = sorted(os.listdir(folder))
    except OSError:
        continue
    for entry in entries:
        found = re.fullmatch(r"([^-]+)(?:-([^-]+))?.*\.(?:dist|egg)-info", entry)
        if not found:
            continue
        name, version = re.sub("[_.]+", "-", found.group(1)).lower(), found.group(2) or "unknown"
        try:
            with open(os.path.join(folder, entry, "direct_url.json"), encoding="utf-8") as file:
                origin = json.load(file)
            commit = origin.get("vcs_info", {}).get("commit_id", "")
            if re.fullmatch("[0-9a-f]{40,64}", commit):
                version += " commit " + commit
            if origin.get("dir_info", {}).get("editable"):
                version += " editable"
                folders.append(unquote(urlsplit(origin["url"]).path))
                unversioned.setdefault("package " + name, folders[-1])
            elif "dir_info" in origin:
                copies.setdefault(name, [unquote(urlsplit(origin["url"]).path), os.path.join(folder, entry)])
        except (OSError, ValueError, KeyError):
            pass
        packages.setdefault(name, version)
name = sys.implementation.name + " " + sys.version.split()[0]
found = dict(name=name, packages=packages, folders=folders, unversioned=unversioned, copies=copies)
print("\n" + json.dumps(found))
"""
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
# Programs that only set up an environment and run the rest of their arguments in it.
_LAUNCHERS = {"env", "uv", "poetry", "pdm", "pipenv", "hatch", "pixi", "conda", "mamba", "micromamba"}
_OPTIONS_WITH_VALUES = {"-n", "--name", "-p", "--prefix", "-e", "--with", "--extra", "--group", "--project"}
_PROBE_SECONDS = 300


class Interpreter(msgspec.Struct, frozen=True):
    name: str
    packages: dict[str, str]
    # Where it imports from. For use on this machine; never listed.
    folders: list[str]
    # Of those, the ones that an editable install or PYTHONPATH gives, each under a name that may be public.
    unversioned: dict[str, str]
    # Packages that were installed as a copy of a folder: that folder, and the package's `.dist-info`.
    copies: dict[str, tuple[str, str]]


class Software(msgspec.Struct, frozen=True):
    # The name and digest of a program that is not itself Python.
    program: str
    python: Interpreter | None

    def listing(self, device: Device) -> bytes:
        lines = [f"system: {platform.system()} {platform.machine()} {' '.join(platform.libc_ver())}".strip()]
        if device.kind == "cuda":
            lines.append(f"nvidia driver: {driver_version()}")
        if self.program:
            lines.append(f"program: {self.program}")
        if self.python:
            lines.append(f"{'python3 on PATH' if self.program else 'python'}: {self.python.name}")
            lines += [f"{name}=={version}" for name, version in sorted(self.python.packages.items())]
        return "".join(f"{line}\n" for line in lines).encode(errors="replace")


# Where the file is that a command finds at a path, if it finds one.
Outside = Callable[[Path], Path | None]


def find_program(name: str, folder: Path, variables: Mapping[str, str], outside: Outside) -> Path | None:
    searched = [""] if "/" in name else os.get_exec_path(variables)
    return next((it for each in searched if (it := outside(folder / each / name)) and shutil.which(it)), None)


def inspect(
    arguments: list[str],
    folder: Path,
    variables: Mapping[str, str],
    sandbox: Sequence[str] = (),
    outside: Outside = lambda path: path,
    outer: Mapping[str, str] | None = None,
) -> Software:
    """What a command would run on, behind the arguments `sandbox`. The command itself is not run.

    The sandbox is started with the variables `outer`, if those are given.
    """
    name, outer = arguments[0], variables if outer is None else outer
    if (found := find_program(name, folder, variables, outside)) is None:
        return Software(Path(name).name, None)
    with found.open("rb") as file:
        first = file.readline(512)
        shebang = first[2:].decode(errors="replace").split() if first.startswith(b"#!") else []
        python = _python_in(arguments) or _python_in(shebang)
        if python and (interpreter := _ask(python, folder, outer, sandbox)):
            return Software("", interpreter)
        file.seek(0)
        program = f"{Path(name).name} sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    return Software(program, _ask(["python3"], folder, outer, sandbox))


def _python_in(arguments: list[str]) -> list[str]:
    """The leading arguments that start a Python interpreter, if they do."""
    names = [Path(argument).name for argument in arguments]
    for place, name in enumerate(names):
        if _PYTHON.fullmatch(name):
            return arguments[: place + 1]
        if names[:2] == ["uv", "run"] and name.endswith(".py"):
            return [*arguments[:place], "python"]
        # Past anything that may be the user's program, "python" would be only that program's argument.
        option = arguments[place].startswith("-") or "=" in arguments[place] or name == "run"
        if not (name in _LAUNCHERS or (place and (option or arguments[place - 1] in _OPTIONS_WITH_VALUES))):
            break
    return []


def _ask(
    python: list[str], folder: Path, variables: Mapping[str, str], sandbox: Sequence[str]
) -> Interpreter | None:
    try:
        said = subprocess.check_output(
            [*sandbox, *python, "-c", _PROBE],
            cwd=None if sandbox else folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_PROBE_SECONDS,
        )
        return msgspec.json.decode(said.strip().rpartition(b"\n")[2], type=Interpreter)
    except (OSError, subprocess.SubprocessError, msgspec.DecodeError):
        return None
