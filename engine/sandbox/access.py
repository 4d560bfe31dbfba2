"""The description of what a process may see and write. It says nothing of how that is enforced."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path


class Access:
    """The process finds the machine as it is, except at the paths that are listed here.

    Every path is absolute and holds no link. What is said later about a path replaces what was said before.
    """

    def __init__(self, *, is_read_only: bool = False) -> None:
        # If this is set, the process can write only where it is expressly allowed to.
        self.is_read_only = is_read_only
        self.has_network = True
        # If this is set, the process can neither see nor signal any but its own, which all end with it.
        self.has_own_processes = False
        # This says what appears at each path, or None for an empty folder, and whether it can be written.
        self.shown: dict[Path, tuple[Path | None, bool]] = {}
        # What is written in these folders ends with the process. Those of the second list are also `shown`.
        self.discarded: list[Path] = []
        self.discarded_shown: list[Path] = []

    def show(self, source: Path, at: Path, *, writable: bool = False) -> None:
        """The two paths may differ only under an isolation that `can_mount`."""
        self.shown[at] = source.resolve(), writable

    def hide(self, path: Path, like: Path | None = None) -> None:
        """An empty folder or an unreadable file takes the path's place, by what it (or `like`) now is."""
        if os.path.exists(like or path):  # noqa: PTH110
            self.shown[path] = None if (like or path).is_dir() else Path(os.devnull), False

    def empty(self, folder: Path) -> None:
        """An empty folder takes this one's place. It can be written, and ends with the process."""
        self.shown[folder] = None, True

    def discard_writes(self, program: str, variables: Mapping[str, str], shown: list[Path]) -> None:
        """Let the process write where programs expect to, and in the folders `shown`, but keep none of it."""
        home = variables.get("HOME", "/")
        caches = [
            path for name, path in variables.items() if name.endswith(("_HOME", "_CACHE", "_CACHE_DIR"))
        ]
        installation = Path(shutil.which(program, path=variables.get("PATH")) or "/").parent.parent
        usual = [home, f"{home}/.cache", "/tmp", "/var/tmp", variables.get("TMPDIR") or "/tmp", *caches]
        folders = [folder.resolve() for folder in (*map(Path, usual), installation) if folder.is_absolute()]
        self.discarded = [folder for folder in folders if self.outside(folder) == folder]
        self.discarded_shown = shown

    def outside(self, path: Path) -> Path | None:
        """Say where the file really is that the process finds at this path, or None if it is hidden."""
        at = next((above for above in (path, *path.parents) if above in self.shown), None)
        if at is None:
            return path
        source, _ = self.shown[at]
        return source / path.relative_to(at) if source and source != Path(os.devnull) else None
