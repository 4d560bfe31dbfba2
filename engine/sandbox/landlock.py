"""Isolation by Landlock, which needs no privilege and mounts nothing.

What is hidden stays where it is, and cannot be opened. What is shown keeps its own path. In place of an
empty folder or of discarded writes, a process gets a scratch folder, and variables that lead there.
"""

import json
import os
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ..errors import writing
from . import landlock_entry
from .access import Access
from .isolation import Sandbox
from .landlock_entry import NOTHING, READ, USE, WRITE
from .scratch import Scratch, shared_parent
from .shared_memory import SHARED_MEMORY, was_left

# Before this, a file that may only be read could still be truncated.
OLDEST_ABI = 3
# Libraries make these in the home folder on their first use, unless a variable names another place.
_FIRST_USE = {
    "XDG_CACHE_HOME": ".cache",
    "TRITON_CACHE_DIR": ".triton",
    "CUDA_CACHE_PATH": ".nv",
    "KERAS_HOME": ".keras",
}


def usable_abi() -> int:
    """This is the kernel's, or the lower one that SEAT_SANDBOX=landlock-N asks for. It is 0 with none."""
    try:
        abi: int = import_module("landlockpy").abi_version()
    except OSError:
        return 0
    asked = re.fullmatch(r"landlock-([0-9]+)", os.environ.get("SEAT_SANDBOX", ""))
    return min(abi, int(asked[1])) if asked else abi


def obstacle() -> str:
    """Say why Landlock cannot be used on this Linux, or give "" if it can."""
    if not (abi := usable_abi()):
        return "this kernel offers no Landlock"
    if abi < OLDEST_ABI:
        return f"Landlock has ABI {abi} here, and needs {OLDEST_ABI} (Linux 6.2)"
    try:
        import_module("pyseccomp")
    except (RuntimeError, OSError, AttributeError):
        return "Landlock needs libseccomp, which is not installed"
    return ""


class Landlock(Sandbox):
    can_mount = False

    def __init__(self, access: Access) -> None:
        super().__init__(access)
        self.landlock_abi = usable_abi()
        self._needs_own_proc, self._made_at = False, time.time_ns()

    @cached_property
    def _scratch(self) -> Scratch:
        with writing():
            return Scratch()

    @cached_property
    def _stand_ins(self) -> dict[Path, Path]:
        """Each emptied folder gets one in the scratch folder, with a link to all that is shown within it."""
        shown, stand_ins = self.access.shown, dict[Path, Path]()
        for at, (source, writable) in sorted(shown.items()):
            above = next((folder for folder in at.parents if folder in shown), None)
            place = stand_ins[above] / at.relative_to(above) if above and above in stand_ins else None
            if source is None and writable:
                stand_ins[at] = place or self._scratch.folder / str(len(stand_ins))
                stand_ins[at].mkdir(parents=True, exist_ok=True)
            elif place and source and source != Path(os.devnull):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(source)
        return stand_ins

    def adapt(self, variables: Mapping[str, str]) -> dict[str, str]:
        # CUDA cannot start without /proc/self.
        self._needs_own_proc = bool(variables.get("CUDA_VISIBLE_DEVICES"))
        with writing():
            adapted = {name: moved for name, value in variables.items() if (moved := self._moved(value))}
            if not self._can_add_to(variables.get("TMPDIR") or "/tmp"):
                (folder := self._scratch.folder / "t").mkdir(exist_ok=True)
                # joblib would otherwise use /dev/shm.
                adapted |= dict.fromkeys(("TMPDIR", "JOBLIB_TEMP_FOLDER"), str(folder))
            if "HOME" in variables and "HOME" not in adapted and not self._can_add_to(variables["HOME"]):
                adapted |= self._first_uses(variables)
        return adapted

    def _moved(self, value: str) -> str:
        """Give the stand-in's path for one that lies in an emptied folder, and is not shown at its own."""
        if not value.startswith("/") or os.pathsep in value:
            return ""
        path = Path(os.path.realpath(value))
        emptied = next((folder for folder in (path, *path.parents) if folder in self._stand_ins), None)
        if emptied is None or self.access.outside(path) == path:
            return ""
        return str(self._stand_ins[emptied] / path.relative_to(emptied))

    def _first_uses(self, variables: Mapping[str, str]) -> dict[str, str]:
        home = Path(variables["HOME"])
        if not self.access.is_read_only:
            # Downloads belong here, and must last.
            with suppress(OSError):
                (home / ".cache").mkdir(exist_ok=True)
        return {
            name: str(self._scratch.folder / folder)
            for name, folder in _FIRST_USE.items()
            if name not in variables
            and (not (home / folder).exists() or (self.access.is_read_only and folder != ".cache"))
        }

    def _can_add_to(self, name: str) -> bool:
        folder, levels = Path(os.path.realpath(name)), self._levels()
        own = next(levels[above] for above in (folder, *folder.parents) if above in levels)
        return own == WRITE and all(level == WRITE for at, level in levels.items() if folder in at.parents)

    def _levels(self) -> dict[Path, int]:
        access, levels = self.access, {Path("/"): WRITE}
        if access.is_read_only:
            # CUDA writes to /proc/self, and Python's locks between processes are files in /dev/shm.
            levels = {Path("/"): READ, Path("/dev"): USE, Path("/proc"): USE, SHARED_MEMORY.resolve(): WRITE}
            levels[shared_parent()] = NOTHING
        if access.has_own_processes and not self._needs_own_proc:
            about_machine = (entry for entry in Path("/proc").iterdir() if not entry.name.isdigit())
            levels |= {Path("/proc"): NOTHING} | dict.fromkeys(about_machine, READ)
        levels |= dict.fromkeys(access.shown, NOTHING)
        for at, (source, writable) in access.shown.items():
            # What is said of a path itself comes before what is said of it as a source.
            if source and source != Path(os.devnull) and (source == at or source not in access.shown):
                levels[source] = WRITE if writable else READ
        if "_scratch" in vars(self):
            levels[self._scratch.folder] = WRITE
        return levels

    def prefix(self, cwd: Path) -> list[str]:
        origins = (spec.origin for name in ("landlockpy", "pyseccomp") if (spec := find_spec(name)))
        settings = {
            "abi": self.landlock_abi,
            "cwd": str(cwd),
            "is_confined": self.access.is_read_only,
            "has_network": self.access.has_network,
            "libraries": [re.sub(r"/\w+(/__init__)?\.py$", "", origin) for origin in origins if origin],
        }
        python = [os.path.realpath(sys.executable), "-I", "-S"]
        # One argument could not hold them all.
        levels = (f"{level}:{path}" for path, level in self._levels().items())
        return [*python, landlock_entry.__file__, json.dumps(settings), *levels, "--"]

    def left_shared_memory(self) -> bool:
        return self.access.is_read_only and was_left(self._made_at, self._levels())

    def close(self) -> None:
        if "_scratch" in vars(self):
            self._scratch.remove()
