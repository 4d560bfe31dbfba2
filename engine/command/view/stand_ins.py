"""A stand-in has the files of a data folder, and can take the cache that a script writes beside them."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from ..code.working_tree import is_under

# A data folder with more files than this gets no stand-in.
_MOST_LINKED = 20_000


class StandIn(NamedTuple):
    data: Path
    folder: Path
    # This says where each file really is, by its path inside the data.
    files: dict[str, str]

    def link_files(self, original: Path) -> None:
        """`original` is the path at which the command finds the data folder itself."""
        data = str(self.data)
        for inner, real in self.files.items():
            target = f"{original}{real.removeprefix(data)}" if real.startswith(f"{data}/") else real
            os.symlink(target, f"{self.folder}/{inner}")  # noqa: PTH211

    def count_added(self) -> int:
        return max(0, sum(len(names) for _, _, names in os.walk(self.folder)) - len(self.files))


def make_stand_in(data: Path, folder: Path, sealed: list[Path]) -> StandIn | None:
    """Make the folders of a stand-in that leaves sealed files out, unless the data has too many files."""
    listed, count = {}, 0
    for place, _, names in os.walk(data, followlinks=True):
        if (count := count + len(names)) > _MOST_LINKED:
            return None
        listed[Path(place)] = names
    files = {}
    folder.mkdir(parents=True)
    # Paths are text here, since making a `Path` of each would take longer than all else.
    for parent, names in listed.items():
        inner, real = parent.relative_to(data).as_posix(), os.path.realpath(parent)
        (folder / inner).mkdir(exist_ok=True)
        for name in names:
            if not stat.S_ISLNK(os.lstat(file := f"{real}/{name}").st_mode):
                files[f"{inner}/{name}"] = file
            elif Path(file).exists():
                files[f"{inner}/{name}"] = os.path.realpath(file)
    places = list(map(str, sealed))
    # A sealed copy within the data may be a link, and is then known by its own place.
    inside = [
        f"{form}{path.relative_to(data)}" for path in sealed if data in path.parents for form in ("", "./")
    ]
    seen = {
        inner: real
        for inner, real in files.items()
        if not (is_under(real, places) or is_under(inner, inside))
    }
    return StandIn(data, folder, seen)
