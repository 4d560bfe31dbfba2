"""Reading and writing a store, which is a folder or an fsspec URL. Nothing here trusts what it reads."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from ...ledger import disk
from ...ledger.errors import SeatError, Unavailable

# All is kept in a folder of this name, so that the store may hold other things too.
_OURS = "seatledger"
_BLOCK = 8 << 20
# In these object stores a file appears only when it is closed, and renaming one would copy it.
_PUBLISHED_BY_CLOSING = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "hf"}


class NotStored(Unavailable):
    """The store answers, and has no such file."""


class Backend(ABC):
    """Every method raises `Unavailable` if the store cannot be used."""

    # Where the files are, if that is a folder.
    folder: Path | None = None

    def __init__(self, address: str) -> None:
        self.address = address

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Give the size of each of its files, by name."""

    @abstractmethod
    def size(self, name: str) -> int | None: ...

    @abstractmethod
    def write(self, name: str, content: Iterable[bytes]) -> None:
        """The file appears whole, and only if `content` ends with no error."""

    @abstractmethod
    def _open(self, name: str) -> IO[bytes]: ...

    def to_hide(self) -> list[Path]:
        """From commands: it holds other runs' weights, and sealed data."""
        if not (self.folder and self.folder.parent.is_dir()):
            return []
        # It can be hidden only if it is there, and the first upload may come while a cell runs.
        with suppress(OSError):
            disk.make_folder(self.folder)
        return [self.folder]

    def read(self, name: str) -> Iterator[bytes]:
        with self._errors():
            try:
                file = self._open(name)
            except FileNotFoundError:
                raise NotStored(f"the store {self.address} does not hold it") from None
            with file:
                yield from blocks(file)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except SeatError:
            raise
        # Each of fsspec's file systems raises its own library's errors.
        except Exception as error:
            why = str(error) or type(error).__name__
            raise Unavailable(f"the store {self.address} cannot be used: {why}") from error


class _Folder(Backend):
    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.folder = Path(address.removeprefix("file://"), _OURS)

    def _mounted(self) -> Path:
        """The store is never made here: where it is not mounted, that would be a folder which no one sees."""
        assert self.folder
        if not self.folder.parent.is_dir():
            raise Unavailable(f"the store {self.address} is not a folder on this machine; make or mount it")
        return self.folder

    def sizes(self) -> dict[str, int]:
        with self._errors():
            found = ((it.name, self.size(it.name)) for it in self._mounted().glob("[!.]*"))
            return {name: size for name, size in found if size is not None}

    def size(self, name: str) -> int | None:
        with self._errors(), suppress(FileNotFoundError):
            return (self._mounted() / name).stat().st_size
        return None

    def write(self, name: str, content: Iterable[bytes]) -> None:
        with self._errors(), disk.replacing(self._mounted() / name) as draft, draft.open("wb") as file:
            file.writelines(content)

    def _open(self, name: str) -> IO[bytes]:
        return (self._mounted() / name).open("rb")


class _Url(Backend):
    """Credentials and endpoints come from wherever the file system's own library looks for them."""

    @cached_property
    def _connected(self) -> tuple[Any, str]:
        import fsspec

        system, root = fsspec.core.url_to_fs(self.address, skip_instance_cache=True)
        return system, posixpath.join(root, _OURS)

    def _place(self) -> tuple[Any, str]:
        """Other seats add files, so no listing is kept. SFTP's client refuses the option that says so."""
        system, root = self._connected
        system.invalidate_cache()
        return system, root

    def sizes(self) -> dict[str, int]:
        with self._errors(), suppress(FileNotFoundError):
            system, root = self._place()
            found = {posixpath.basename(file["name"]): file["size"] for file in system.ls(root, detail=True)}
            return {name: size for name, size in found.items() if not name.startswith(".")}
        return {}

    def size(self, name: str) -> int | None:
        with self._errors(), suppress(FileNotFoundError):
            system, root = self._place()
            return int(system.size(f"{root}/{name}"))
        return None

    def write(self, name: str, content: Iterable[bytes]) -> None:
        with self._errors():
            system, root = self._place()
            if self.address.partition("://")[0] in _PUBLISHED_BY_CLOSING:
                _upload(system, f"{root}/{name}", content)
                return
            if system.isdir(posixpath.dirname(root)):
                system.makedirs(root, exist_ok=True)
            # Beside its final name, because a server cannot rename a file from one file system to another.
            draft = f"{root}/.{name}.{os.urandom(8).hex()}"
            try:
                with system.open(draft, "wb") as file:
                    for block in content:
                        file.write(block)
                system.mv(draft, f"{root}/{name}")
            except BaseException:
                with suppress(Exception):
                    system.rm_file(draft)
                raise

    def _open(self, name: str) -> IO[bytes]:
        system, root = self._place()
        file: IO[bytes] = system.open(f"{root}/{name}", "rb")
        return file


def _upload(system: Any, path: str, content: Iterable[bytes]) -> None:
    """Close the file only if all was written. Some libraries ignore `autocommit=False`, or refuse it."""
    file = system.open(path, "wb")
    try:
        for block in content:
            file.write(block)
        file.close()
    except BaseException:
        # Otherwise the collector would close it, and so publish a part.
        file.closed = True
        with suppress(Exception):
            file.discard()
        raise


def open_store(address: str) -> Backend | None:
    """For a charter's `store`. Nothing is contacted yet."""
    if not address:
        return None
    return _Folder(address) if address.startswith(("/", "file://")) else _Url(address)


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    while block := file.read(_BLOCK):
        yield block
