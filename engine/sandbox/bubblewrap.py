"""Isolation by bubblewrap: the process sees the same machine, but for some mounts.

There is no new namespace for processes, so GPUs and signals work as they do outside.
Plain mounts are enough, which every version of bubblewrap has. Overlays only spare a command some errors.
"""

import os
import shutil
import subprocess
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

import psutil

from .isolation import Sandbox

# Root would otherwise keep these, and could unmount, or look in through another process's /proc/PID/root.
_DROPPED = ("CAP_SYS_ADMIN", "CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH")
_CAPABILITIES = tuple(part for name in _DROPPED for part in ("--cap-drop", name))
_BASE = ("--dev-bind", "/", "/", *_CAPABILITIES)
# In a machine that is read-only, this starts empty and ends with the command.
_PRIVATE_FOLDER = "/dev/shm"
# CUDA writes to /proc/self. System V's shared memory would outlast the command.
_READ_ONLY = (
    *("--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc"),
    *("--tmpfs", _PRIVATE_FOLDER, "--unshare-ipc", *_CAPABILITIES),
)


def obstacle() -> str:
    """Say why bubblewrap cannot be used on this Linux, or give "" if it can."""
    if (program := shutil.which("bwrap")) is None:
        return "bubblewrap is not installed"
    tried = subprocess.run([program, *_BASE, program, "--version"], capture_output=True, text=True)
    return f"bubblewrap cannot run here ({tried.stderr.strip()})" if tried.returncode else ""


class Bubblewrap(Sandbox):
    can_mount = True

    @cached_property
    def _overlaid(self) -> list[Path]:
        """Writes are discarded by an overlay, so this lists the folders that need one and can take one."""
        shown = self.access.discarded_shown
        if not (folders := [folder for folder in (*self.access.discarded, *shown) if folder.is_dir()]):
            return []
        # An overlay would hide what is mounted inside it, such as a GPU's libraries.
        points = [Path(partition.mountpoint) for partition in psutil.disk_partitions(all=True)]
        whole = {folder for folder in folders if not any(folder in point.parents for point in points)}
        wanted = sorted(folder for folder in whole if folder in shown or not _is_writable_by(folder, whole))
        return wanted if can_overlay(wanted) else [folder for folder in wanted if can_overlay([folder])]

    def adapt(self, variables: Mapping[str, str]) -> dict[str, str]:
        if not self.access.is_read_only:
            return {}
        folder = Path(variables.get("TMPDIR") or "/tmp").resolve()
        is_overlaid = folder in self._overlaid or _is_writable_by(folder, self._overlaid)
        can_write = is_overlaid and self.access.outside(folder) == folder
        return {} if can_write else {"TMPDIR": _PRIVATE_FOLDER}

    def prefix(self, cwd: Path) -> list[str]:
        base = _READ_ONLY if self.access.is_read_only else _BASE
        options: list[str | Path] = [shutil.which("bwrap") or "bwrap", *base]
        # The process still has a loopback of its own.
        options += [] if self.access.has_network else ["--unshare-net"]
        options += ["--unshare-pid", "--proc", "/proc"] if self.access.has_own_processes else []
        overlays = dict.fromkeys(self._overlaid, (Path(), False))
        mounts = sorted((self.access.shown | overlays).items(), key=lambda mount: len(mount[0].parts))
        for at, (source, writable) in mounts:
            if at in overlays:
                options += _overlay(at)
            else:
                options += ["--bind" if writable else "--ro-bind", source, at] if source else ["--tmpfs", at]
        # Empty folders become read-only last, when what belongs inside them has been mounted.
        hidden = (at for at, (source, writable) in mounts if not (source or writable))
        options += [part for at in hidden for part in ("--remount-ro", at)]
        return [*map(str, options), "--chdir", str(cwd), "--"]


def _is_writable_by(folder: Path, overlays: Collection[Path]) -> bool:
    """Say whether an overlay on a folder above this one would let a process write here.

    The kernel must copy each folder on the way down. An ordinary user's namespace knows only that user and
    their primary group, so copying fails for a folder that a supplementary group or another user owns.
    """
    for inner in (folder, *folder.parents[:-1]):
        if not inner.is_dir():
            return False
        status = inner.stat()
        if os.geteuid() and (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
            return False
        if inner.parent in overlays:
            return True
    return False


def _overlay(folder: Path) -> list[str]:
    return ["--overlay-src", str(folder), "--tmp-overlay", str(folder)]


def can_overlay(folders: list[Path]) -> bool:
    """An overlay takes bubblewrap 0.11, and a kernel and a file system that allow it."""
    program, options = (
        shutil.which("bwrap") or "bwrap",
        (part for folder in folders for part in _overlay(folder)),
    )
    return not subprocess.run(
        [program, *_READ_ONLY, *options, program, "--version"], capture_output=True
    ).returncode
