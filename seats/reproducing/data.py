"""Gets a plan's pinned data and `inputs`. Whatever their address, only what matches the pin is kept."""

import lzma
import posixpath
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from ...charter.plans.addresses import Addresses
from ...charter.plans.matrix import Matrix
from ...charter.plans.plan import Plan
from ...charter.results.setup import is_inner
from ...engine import command, data
from ...engine.files import tree
from ...ledger.errors import InputError, Unavailable
from ..home.datasets import pin_of
from ..store.fetching import Fetcher
from ..study.data import datasets_of
from ..study.study import Study
from .web import Web, write_if_room

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError)


class PublicFetcher(Fetcher):
    """It looks at the user's `own` copies, then at the ledger's addresses, and last in the store."""

    def __init__(
        self,
        study: Study,
        addresses: Addresses,
        web: Web,
        own: Mapping[str, str],
        notice: Callable[[str], None],
    ) -> None:
        super().__init__(study, notice)
        self.store = web.store(addresses.store)
        self._addresses, self._web, self._own = addresses, web, own

    def origin(self, plan: Plan, name: str) -> str:
        """Say where a data set or an input would come from. It raises InputError if there is nowhere."""
        url, is_input = self._addresses.data.get(name), name in plan.inputs
        if name in self._own:
            return self._own[name]
        if url and not self._web.refusal(url):
            return url
        if plan.engine and name in data.FETCHABLE:
            return "Seatledger's own catalogue"
        if self.store and not is_input:
            return f"the store {self.store.address}"
        hint = url or ("" if is_input else self._addresses.store)
        why = self._web.refusal(hint) if hint else "the study gives no address for it"
        raise InputError(f"{why}; if you have a copy, add --data {name}=PATH")

    def data(self, plan: Plan, name: str, digest: str) -> Path:
        datasets = datasets_of(self._study)
        with suppress(InputError):
            return datasets.pinned(plan, name, digest)
        origin = self.origin(plan, name)
        if name in self._own:
            added = datasets.add(name, origin, raw=not plan.reads_prepared_data)
        elif origin == self._addresses.data.get(name):
            with self._downloaded(name, origin) as file:
                if not plan.reads_prepared_data:
                    return self._adopt(plan, name, digest, file, origin)
                added = datasets.add(name, file)
        elif plan.engine and name in data.FETCHABLE:
            added = datasets.fetch(name)
        else:
            return super().data(plan, name, digest)
        if added.digest != digest and self.store and name not in self._own:
            return super().data(plan, name, digest)
        if added.digest != digest:
            raise _other(name, origin)
        return datasets.pinned(plan, name, digest)

    def _adopt(self, plan: Plan, name: str, digest: str, file: Path, origin: str) -> Path:
        for form in _forms(file):
            with suppress(InputError):
                if pin_of(plan, form).digest == digest:
                    # A pin leaves out such things as `__pycache__`, so none of them may come with it.
                    (kept := file.parents[1] / "kept").mkdir()
                    for inner, pinned in data.pinned_files(form).items():
                        (target := tree.inside(kept, inner)).parent.mkdir(parents=True, exist_ok=True)
                        pinned.rename(target)
                    return datasets_of(self._study).adopt(plan, name, digest, kept)
        raise _other(name, origin)

    def inputs(self, matrix: Matrix, repository: Path, root: Path) -> dict[str, list[str]]:
        """Put each input where the pinned code expects it, under `root`. Give the files of each."""
        source = matrix.pins.source
        assert source
        pinned = command.check_source(repository, source) if matrix.pins.inputs else {}

        def matching(folder: Path, pattern: str) -> list[str]:
            paths = command.input_files(folder, source.folder, pattern, pinned)
            return paths if command.input_digest(folder, paths) == matrix.pins.inputs[pattern] else []

        for pattern in (pattern for pattern in matrix.pins.inputs if not matching(root, pattern)):
            origin = self.origin(matrix.plan, pattern)
            with self._scratch() as scratch, self._input_forms(pattern, origin) as forms:
                trees = _placings(forms, posixpath.join(source.folder, pattern), source.folder, scratch)
                if (found := next((folder for folder in trees if matching(folder, pattern)), None)) is None:
                    raise _other(pattern, origin)
                for path in matching(found, pattern):
                    (target := tree.inside(root, path)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(found / path, target)
        return {pattern: matching(root, pattern) for pattern in matrix.pins.inputs}

    @contextmanager
    def _input_forms(self, pattern: str, origin: str) -> Iterator[Iterator[Path]]:
        if pattern in self._own:
            yield iter([Path(origin)])
            return
        with self._downloaded(pattern, origin) as file:
            yield _forms(file)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._study.home.private_folder("downloads")) as scratch:
            yield Path(scratch)

    @contextmanager
    def _downloaded(self, name: str, url: str) -> Iterator[Path]:
        """The file keeps its name, since a program may tell its format by that."""
        self._notice(f"fetching {name!r} from {url}")
        last = unquote(urlsplit(url).path).rpartition("/")[2]
        with self._scratch() as scratch:
            (scratch / "download").mkdir()
            file = scratch / "download" / (last if last and is_inner(last) and len(last) < 64 else "data")
            self._web.download(url, file)
            yield file


def _other(name: str, origin: str) -> Unavailable:
    return Unavailable(f"{name!r} from {origin} is not what the plan pinned, so it was not used")


def _forms(file: Path) -> Iterator[Path]:
    """What was pinned is the download itself, or all that it unpacks to, or the one thing in it."""
    yield file
    (folder := file.parents[1] / "data").mkdir()
    with suppress(*_DAMAGED, InputError, FileExistsError, NotADirectoryError):
        for name, content, mode in _members(file):
            target = tree.inside(folder, posixpath.normpath(name))
            target.parent.mkdir(parents=True, exist_ok=True)
            write_if_room(content, target)
            target.chmod(0o755 if mode & stat.S_IXUSR else 0o644)
        yield folder
        if len(tops := [top for top in folder.iterdir() if top.name != "__MACOSX"]) == 1:
            yield tops[0]


def _members(file: Path) -> Iterator[tuple[str, IO[bytes], int]]:
    """Only plain files are taken, so nothing is ever written through a link."""
    if tarfile.is_tarfile(file):
        with tarfile.open(file) as archive:
            for member in archive:
                if member.isreg() and (content := archive.extractfile(member)):
                    yield member.name, content, member.mode
        return
    with zipfile.ZipFile(file) as zipped:
        for entry in (entry for entry in zipped.infolist() if not entry.is_dir()):
            with zipped.open(entry) as unzipped:
                yield entry.filename, unzipped, entry.external_attr >> 16


def _placings(forms: Iterator[Path], pattern: str, start: str, scratch: Path) -> Iterator[Path]:
    """Give trees in which a form stands for the input, for its glob's folder, or for where commands start."""
    parts = posixpath.normpath(pattern).split("/")
    fixed = next((at for at, part in enumerate(parts) if set(part) & set("*?[")), len(parts))
    for number, form in enumerate(forms):
        for at, place in enumerate(dict.fromkeys(["/".join(parts[:fixed]), start])):
            root = scratch / f"{number}-{at}"
            link = tree.inside(root, place) if place else root
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(form)
            yield root
