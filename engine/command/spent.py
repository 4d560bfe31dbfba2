"""The time that a command has spent, and how that is kept from one attempt to the next."""

from contextlib import suppress
from pathlib import Path

import msgspec

from ...charter.entries.values import Number
from ..files.atomic import replacing

_WALL_FILE, _USAGE_FILE = "seconds", "usage.json"


class Spent(msgspec.Struct, frozen=True):
    """The fields are named as a receipt's costs. None stands for a time that is not known."""

    wall_seconds: float = 0.0
    cpu_seconds: float | None = 0.0
    waited_seconds: float | None = 0.0

    def __add__(self, later: "Spent") -> "Spent":
        return Spent(
            self.wall_seconds + later.wall_seconds,
            _sum(self.cpu_seconds, later.cpu_seconds),
            _sum(self.waited_seconds, later.waited_seconds),
        )

    def costs(self) -> dict[str, Number]:
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}

    def save(self, folder: Path) -> None:
        """The wall time has a file of its own, which every release reads, since a time limit rests on it."""
        with replacing(folder / _WALL_FILE) as draft:
            draft.write(repr(self.wall_seconds).encode())
        (folder / _USAGE_FILE).write_bytes(msgspec.json.encode(self))

    @staticmethod
    def load(folder: Path) -> "Spent":
        """Give what earlier attempts spent. Their other times are known only if saved with that wall time."""
        try:
            wall = float((folder / _WALL_FILE).read_text())
        except (FileNotFoundError, ValueError):
            # A machine that lost power may have left the file empty.
            return Spent()
        with suppress(FileNotFoundError, msgspec.DecodeError):
            saved = msgspec.json.decode((folder / _USAGE_FILE).read_bytes(), type=Spent)
            if saved.wall_seconds == wall:
                return saved
        return Spent(wall, None, None)


def _sum(earlier: float | None, later: float | None) -> float | None:
    return None if earlier is None or later is None else earlier + later
