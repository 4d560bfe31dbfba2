"""Watches the folders that a command names, or that links in its source lead to, from its start to its end.

A folder that the command leaves as it was is an input, and is marked by its content. One to which some run of
the plan has added a file is an output, and only a model's own weights in it are marked. If files were
only replaced, nothing tells the command's own writes from another program's. The mark then says just that, so
runs agree if each of them rewrote the folder, and differ if the others found it still.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ....charter.results.dependencies import FOLDER, REWRITTEN, WEIGHTS, WRITTEN, Dependencies
from ...host.variables import is_by_nature
from ...job import CommandJob
from ..code.working_tree import is_environment
from ..view import CommandView
from .dependencies import GUESSABLE_BYTES, is_pinned, keyed_digest, links
from .folder_digest import Listing, content_digest, list_files
from .named import Word

# The usual names of a saved model's files, such as `pytorch_model.bin` or `model-00001-of-00004.safetensors`.
_IS_WEIGHTS = re.compile(
    r"((\w+_)?(model|weights)(-\d+-of-\d+)?|consolidated(\.\d+)?)"
    r"\.(safetensors|bin|pt|pth|ckpt|onnx|gguf|npz|h5|keras|msgpack)"
)
# Other programs write to these too, so they differ by nature.
_IS_CACHE_LABEL = re.compile(
    r"(?i)(^|[^a-z])(cache|tmp|temp)[_.-]?(dir|folder|path|root)?$|^(HF|TORCH|KERAS|SENTENCE_TRANSFORMERS)_HOME$"
)
_LOGS = (".log", ".out", ".err", ".txt", ".csv", ".tsv", ".json", ".jsonl")
_CACHE_NAMES = ("cache", ".cache", "tmp", "temp")
# These choose software, which shows in the program and the packages.
_IS_SEARCH_PATH = re.compile(r"PYTHONPATH|\w*LIBRARY_PATH|CPATH|(CUDA|JAVA)_(HOME|PATH)")
_SYSTEM = (
    "/proc",
    "/sys",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/lib",
    "/usr/local/bin",
)
_BROAD = ("/tmp", "/var/tmp", "/dev/shm", "/usr/local")
# Leaves room for the rest of a dependency's name.
_LONGEST_NAME = 160


class _Start(NamedTuple):
    """A folder as the command found it, and the digest of each part that is compared, by its dependency."""

    files: Listing
    digests: dict[str, str]


class Folders:
    """Make one just before the command starts, and ask for its `marks` when the command has ended."""

    def __init__(
        self, job: CommandJob, words: list[Word], variables: Mapping[str, str], view: CommandView
    ) -> None:
        self._job, self._view = job, view
        self._words = [
            word for word in words if not (is_by_nature(word.label) or _IS_SEARCH_PATH.fullmatch(word.label))
        ]
        own = (job.folder, *job.hidden, *view.working_trees, variables.get("HOME"), variables.get("TMPDIR"))
        # A folder that is or holds one of these holds all manner of things.
        self._broad = [Path(place).resolve() for place in (*_BROAD, *own) if place]
        self._links = list(links(view))
        self._written: set[Path] = set()
        self._starts = {
            name: self._start(name, path) for name, path, is_cache in self._folders() if not is_cache
        }
        self._logs = self._list_logs()

    def marks(self) -> Dependencies:
        # A log that the command names and writes to is an output, whatever it held at the start.
        found: Dependencies = {
            f"file {name}": REWRITTEN
            for name, status in self._list_logs().items()
            if name not in self._logs or not _is_still({name: self._logs[name]}, {name: status})
        }
        for name, path, is_cache in self._folders():
            start = self._starts.get(name, _Start({}, {}))
            files = {} if is_cache else list_files(path)
            self._note_added(path, [inner for inner in files if inner not in start.files])
            if is_written := is_cache or self._was_written(path):
                found[WRITTEN.format(name)] = "yes"
            for kind, before, after in (
                (FOLDER, start.files, files),
                (WEIGHTS, self._weights(path, start.files), self._weights(path, files)),
            ):
                if (dependency := kind.format(name)) in start.digests and not (kind == FOLDER and is_written):
                    found[dependency] = start.digests[dependency] if _is_still(before, after) else REWRITTEN
        return found

    def _list_logs(self) -> Listing:
        logs = {}
        for text in (word.text for word in self._words if word.text.lower().endswith(_LOGS)):
            with suppress(OSError):
                if (place := self._view.outside(Path(text))) and place.is_file() and self._is_watched(place):
                    logs[os.fsencode(text).decode(errors="replace")[:_LONGEST_NAME]] = place.stat()
        return logs

    def _start(self, name: str, path: Path) -> _Start:
        files, digests = list_files(path), {}
        parts = {} if self._was_written(path) else {FOLDER: files}
        if weights := self._weights(path, files):
            parts[WEIGHTS] = weights
        for kind, part in parts.items():
            # A file may go while it is read. The folder is then being written to.
            digests[kind.format(name)] = REWRITTEN
            with suppress(OSError):
                content = content_digest(path, part, self._job.folder_notes)
                is_guessable = sum(status.st_size for status in part.values()) < GUESSABLE_BYTES
                digests[kind.format(name)] = (
                    keyed_digest(self._job, content.encode()) if is_guessable else content[:16]
                )
        return _Start(files, digests)

    def _folders(self) -> Iterator[tuple[str, Path, bool]]:
        """Each one's public name, its place outside the sandbox, and whether it is a cache."""
        named = {word.text.rstrip("/"): self._view.outside(Path(word.text)) for word in self._words}
        caches = {word.text.rstrip("/") for word in self._words if _IS_CACHE_LABEL.search(word.label)}
        for name, place in (named | dict(self._links)).items():
            # A word may be too long for a path.
            with suppress(OSError):
                if place and place.is_dir() and self._is_watched(place):
                    is_cache = (
                        name in caches or place.name in _CACHE_NAMES or (place / "CACHEDIR.TAG").exists()
                    )
                    yield (
                        os.fsencode(name).decode(errors="replace")[:_LONGEST_NAME],
                        place.resolve(),
                        is_cache,
                    )

    def _is_watched(self, place: Path) -> bool:
        real = place.resolve()
        return not (
            is_pinned(self._job, self._view, place)
            or any(broad.is_relative_to(real) for broad in self._broad)
            or any(real.is_relative_to(folder) for folder in (*_SYSTEM, Path(self._job.folder).resolve()))
            or any(map(is_environment, (real, real.parent)))
        )

    def _weights(self, root: Path, files: Listing) -> Listing:
        """A model's files at the top of the folder, unless a run of the plan made them."""
        found = filter(_IS_WEIGHTS.fullmatch, files)
        return {name: files[name] for name in found if not self._was_written(root / name)}

    def _note_added(self, root: Path, added: list[str]) -> None:
        """Later runs, and commands that name a folder above or below this one, must know of them too."""
        files = [root / inner for inner in added]
        weights = {file for file in files if _IS_WEIGHTS.fullmatch(file.name)}
        self._written |= (
            places := weights
            | {above for folder in {file.parent for file in files} for above in (folder, *folder.parents)}
        )
        for place in places if self._job.folder_notes else ():
            with suppress(OSError):
                (note := self._note(place)).parent.mkdir(parents=True, exist_ok=True)
                note.touch()

    def _was_written(self, place: Path) -> bool:
        return place in self._written or bool(self._job.folder_notes and self._note(place).exists())

    def _note(self, place: Path) -> Path:
        return Path(self._job.folder_notes, f"{hashlib.sha256(bytes(place)).hexdigest()}.written")


def _is_still(before: Listing, after: Listing) -> bool:
    """A change of a file's owner, mode or number of links does not count."""
    first, second = (
        {path: (status.st_size, status.st_mtime_ns, status.st_ino) for path, status in files.items()}
        for files in (before, after)
    )
    return first == second
