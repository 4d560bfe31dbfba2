"""This user's own folder: keys, defaults, data locations, and what they remember of each study."""

import os
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec

from ...ledger import disk
from ...ledger.errors import InputError, Unavailable

T = TypeVar("T")


class Choice(msgspec.Struct):
    """A study and the seat to use in it."""

    study: str = ""
    name: str = ""


def tag(path: Path) -> str:
    return sha256(os.fsencode(path)).hexdigest()[:24]


def is_study(folder: Path) -> bool:
    ledger = folder / "ledger"
    return (ledger / "000000.jsonl").is_file() or (ledger.is_dir() and (folder / "checkpoint").is_file())


class Home:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        if not (folder := folder or os.environ.get("SEAT_HOME")):
            import platformdirs

            folder = platformdirs.user_data_path("seatledger")
        self.folder = Path(folder).expanduser().resolve()

    def load(self, name: str, kind: type[T]) -> T | None:
        path = self.folder / name
        try:
            return msgspec.json.decode(path.read_bytes(), type=kind)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise InputError(f"{path} is damaged ({error}); delete it and set it again") from None

    def save(self, name: str, value: object) -> None:
        disk.replace(self.private_folder() / name, msgspec.json.encode(value))

    def private_folder(self, *parts: str) -> Path:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.folder.joinpath(*parts)
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def study_folder(self, study_id: str) -> Path:
        """For what this user keeps of one study: heads, unmirrored lines, the outbox and runs in progress."""
        return self.private_folder("studies", study_id)

    def default(self) -> Choice:
        """Here `study` is a path."""
        return self.load("default.json", Choice) or Choice()

    def set_default(self, study: Path, name: str) -> None:
        self.save("default.json", Choice(str(study), name))

    def place(self, study: Path) -> Choice | None:
        """What this user last found at a path. Here `study` is an id."""
        return self.load(f"places/{tag(study)}.json", Choice)

    def set_place(self, study: Path, study_id: str, name: str = "") -> None:
        self.save(f"places/{tag(study)}.json", Choice(study_id, name))

    def chosen_study(self, given: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
        """The study that the user has named or is working in, and not the default."""
        if named := given or os.environ.get("SEAT_STUDY"):
            return named
        here = Path.cwd()
        return next(filter(is_study, (here, *here.parents)), None)

    def find_study(self, given: str | os.PathLike[str] | None) -> Path:
        if not (named := self.chosen_study(given) or self.default().study):
            raise InputError("no study here; give --study DIR, or start one with `seat init DIR --as NAME`")
        folder = Path(named).expanduser().resolve()
        # A known study whose ledger has gone is a damaged study, not a wrong path.
        if not (is_study(folder) or ((folder / ".git").is_dir() and self.place(folder))):
            raise InputError(f"{folder} is not a study: it has no ledger/000000.jsonl")
        return folder

    def cache(self) -> Path:
        """On this host's own disk, since SQLite's locks are not safe on NFS."""
        base = os.environ.get("SEAT_CACHE") or os.environ.get("TMPDIR") or "/tmp"
        folder = Path(base) / f"seatledger-{os.getuid()}"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise Unavailable(f"{folder} is not this user's private folder; remove it, or set SEAT_CACHE")
        return folder
