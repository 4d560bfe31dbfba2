"""The folder of one reproduction. It has a home of its own, so a stranger's ledger never meets the user's."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs

from ...charter.entries.values import digest
from ...ledger.errors import InputError, IntegrityError, Unavailable
from ..study.create import clone
from .web import scheme_of


class Workplace(NamedTuple):
    folder: Path
    # This decides the draw. It is kept, so that the same command runs what it has shown.
    nonce: str

    @property
    def study(self) -> Path:
        return self.folder / "study"

    @property
    def home(self) -> Path:
        return self.folder / "home"


@contextmanager
def workplace(url: str, into: str | None) -> Iterator[Workplace]:
    """Hold the folder for this study, with a clone in it."""
    is_path = scheme_of(url) == "file" and "://" not in url
    tag = digest(ascii(Path(url).expanduser().resolve() if is_path else url))[:16]
    folder = (Path(into).expanduser() if into else platformdirs.user_cache_path("seatledger") / tag).resolve()
    note = folder / f"reproducing-{tag}"
    if not note.exists() and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and is not this study's; name a new folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with note.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Unavailable(f"another `seat reproduce` is at work in {folder}") from None
        if not file.tell():
            print(os.urandom(16).hex(), file=file, flush=True)
        place = Workplace(folder, note.read_text())
        if is_new := not place.study.exists():
            shutil.rmtree(draft := folder / "cloning", ignore_errors=True)
            try:
                clone(url, draft)
            except (InputError, Unavailable):
                note.unlink()
                raise
            draft.rename(place.study)
        try:
            yield place
        except IntegrityError as error:
            if is_new:
                raise
            raise IntegrityError(
                f"{url} does not go on from the copy that an earlier try left in {place.study}, or that "
                f"copy is damaged. Keep it as evidence, and start afresh with --into DIR.\n{error}"
            ) from None
