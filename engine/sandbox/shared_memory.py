"""Finds what was left in /dev/shm, which processes under Landlock must share with the rest of the machine.

Nothing is removed, since a file there does not say which process made it.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

SHARED_MEMORY = Path("/dev/shm")
# A program that is killed leaves a few semaphores of 32 bytes, and OpenMP a note of 1,024.
_MOST_LITTER_BYTES = 16384


def was_left(since_ns: int, apart: Collection[Path]) -> bool:
    """Say whether this user's files there have changed, other than those `apart` or still in use."""
    sizes: dict[str, int] = {}
    waiting = [SHARED_MEMORY.resolve()]
    while waiting:
        with suppress(OSError):
            status = (path := waiting.pop()).lstat()
            is_new = status.st_uid == os.getuid() and status.st_ctime_ns >= since_ns
            if path.is_symlink() or not path.is_dir():
                sizes[str(path)] = (status.st_size + len(path.name)) * is_new
            elif os.access(path, os.R_OK | os.X_OK):
                waiting += (inner for inner in path.iterdir() if inner not in apart)
            elif is_new:
                return True
    for process in psutil.process_iter():
        if sum(sizes.values()) <= _MOST_LITTER_BYTES:
            break
        with suppress(psutil.Error, OSError):
            mapped = (mapping.path for mapping in process.memory_maps())
            for name in (*mapped, *(file.path for file in process.open_files())):
                sizes.pop(name, None)
    return sum(sizes.values()) > _MOST_LITTER_BYTES
