"""What a data set's name means to this user, which may differ from one study to the next.

data/NAME.json                 the shared meaning, which a study with none of its own takes
studies/ID/data/NAME.json      one study's own meaning
data/earlier/NAME/TAG.json     a meaning that was replaced, by which a plan's pinned data is still found
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from ...charter.entries.values import digest
from ...engine.data import Findings
from ...ledger.entry import now
from .paths import Home


class Dataset(msgspec.Struct, frozen=True):
    name: str
    summary: str
    # As the user has it, which is what a command is given.
    path: str
    # Decoded for the engine; "" if the engine cannot read it.
    prepared: str = ""
    digest: str = ""
    # Its classes and splits, what was skipped, and what was done to it.
    found: Findings = Findings()


class Scope(msgspec.Struct, frozen=True):
    """The study in which names are given and looked up."""

    id: str
    folder: Path
    # By name, the digests that its plans have pinned.
    pinned: dict[str, set[str]]
    # False if the study is only the default, so that the user may have meant another.
    is_chosen: bool


class _Shared(Dataset, frozen=True):
    # Earlier releases did not record when a name was given.
    added: str = ""


class _Own(msgspec.Struct, frozen=True):
    dataset: Dataset
    # The shared meaning when this one was given. If that has changed since, the user may have meant it here.
    beside: _Shared
    # False if it replaced another meaning when the study was only the default.
    is_sure: bool


class DataNames:
    def __init__(self, home: Home, scope: Scope | None) -> None:
        self._home, self._scope = home, scope

    def give(self, dataset: Dataset) -> None:
        """In a study that the user chose, it changes what the name means in no other study."""
        name, scope = dataset.name, self._scope
        shared, own = self._shared(name), self._own(name)
        for earlier in self._present(name):
            self._home.save(
                f"data/earlier/{name}/{digest([earlier.path, earlier.prepared])[:24]}.json", earlier
            )
        if not (scope and scope.is_chosen and shared and self._has_other_studies()):
            self._home.save(f"data/{name}.json", shared := _Shared(**asdict(dataset), added=now()))
        if scope is None:
            return
        if own:
            repoints = own.dataset.path != dataset.path or not own.is_sure
        else:
            repoints = dataset.digest not in scope.pinned.get(name, {dataset.digest})
        if (is_sure := scope.is_chosen or not repoints) or not self._has_other_studies():
            self._home.save(f"studies/{scope.id}/data/{name}.json", _Own(dataset, shared, is_sure))

    def meaning(self, name: str) -> Dataset | None:
        shared, own = self._shared(name), self._own(name)
        if own and (not shared or shared == own.beside or self._has_other_studies()):
            return own.dataset
        return shared and _plain(shared)

    def rival(self, name: str) -> Dataset | None:
        """Other data that was given this name later than the study's own, with no word of which study."""
        shared, own = self._shared(name), self._own(name)
        if not (shared and own and self._has_other_studies()) or shared == own.beside:
            return None
        return (
            None if shared.path == own.dataset.path or shared.digest == own.dataset.digest else _plain(shared)
        )

    def pinned_before(self, name: str) -> set[str]:
        """What the study's plans pinned by this name, if another study may since have taken the name over."""
        own = self._own(name)
        if self._scope and not (own and own.is_sure) and self._has_other_studies():
            return self._scope.pinned.get(name, set())
        return set()

    def all(self) -> list[Dataset]:
        names = sorted(file.stem for file in (self._home.folder / "data").glob("*.json"))
        return list(filter(None, map(self.meaning, names)))

    def ever_meant(self, name: str) -> list[Dataset]:
        """The present meaning comes first."""
        found = [self.meaning(name), *self._present(name)]
        for file in sorted((self._home.folder / "data/earlier" / name).glob("[!.]*.json")):
            with suppress(ValueError, OSError):
                found.append(msgspec.json.decode(file.read_bytes(), type=Dataset))
        return list(filter(None, found))

    def _present(self, name: str) -> list[Dataset]:
        shared, own = self._shared(name), self._own(name)
        return [*([_plain(shared)] if shared else []), *([own.dataset] if own else [])]

    def _shared(self, name: str) -> _Shared | None:
        return self._home.load(f"data/{name}.json", _Shared)

    def _own(self, name: str) -> _Own | None:
        return self._home.load(f"studies/{self._scope.id}/data/{name}.json", _Own) if self._scope else None

    def _has_other_studies(self) -> bool:
        own = self._scope.id if self._scope else ""
        return any(folder.name != own for folder in (self._home.folder / "studies").glob("[!.]*"))


def _plain(shared: _Shared) -> Dataset:
    return Dataset(*(getattr(shared, field) for field in Dataset.__struct_fields__))
