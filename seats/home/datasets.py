"""Where each named data set is on this machine."""

import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from ...charter.entries.values import NAME, nearest
from ...charter.plans.plan import DataPin, Plan
from ...engine import data
from ...ledger.disk import disk_errors
from ...ledger.errors import InputError
from .data_names import DataNames, Dataset, Scope
from .paths import Home

_RAW = "files for command plans, taken as they are"


class Datasets:
    def __init__(self, home: Home, scope: Scope | None = None) -> None:
        self._home, self._scope, self._names = home, scope, DataNames(home, scope)
        self._store = home.folder / "data" / "store"
        self._fetched = home.folder / "data" / "fetched"

    def add(self, name: str, path: str | Path, *, raw: bool = False, outer_classes: bool = False) -> Dataset:
        """With `raw`, or if it is no kind of data that the engine knows, it serves command plans only."""
        source = Path(path).expanduser().absolute()
        _check_name(name)
        if not source.exists():
            raise InputError(f"{path}: no such file or folder")
        notes = []
        if not raw:
            self._home.private_folder("data")
            try:
                prepared = data.prepare(source, self._store, outer_classes=outer_classes)
                return self._keep_prepared(name, str(source), prepared)
            except data.Unrecognised as error:
                if name in data.FETCHABLE:
                    raise
                notes.append(f"The engine cannot use it: {error}.")
        digest, found = data.fingerprint(source).digest, data.Findings(notes=notes)
        return self._keep(Dataset(name, _RAW, str(source), "", digest, found))

    def fetch(self, name: str, progress: Callable[[int, int], None] | None = None) -> Dataset:
        self._home.private_folder("data")
        prepared = data.fetch(name, self._store, progress)
        return self._keep_prepared(name, str(prepared.path), prepared)

    def _keep_prepared(self, name: str, path: str, prepared: "data.Prepared") -> Dataset:
        pin, found = prepared.pin, prepared.found
        if pin.about:
            found = msgspec.structs.replace(found, notes=[*found.notes, pin.about])
        return self._keep(Dataset(name, prepared.summary, path, str(prepared.path), pin.digest, found))

    def _keep(self, dataset: Dataset) -> Dataset:
        with disk_errors():
            self._names.give(dataset)
        return dataset

    def all(self) -> list[Dataset]:
        return self._names.all()

    def places(self) -> list[Path]:
        """Every file and folder that a known name has stood for."""
        return [Path(meant.path) for known in self.all() for meant in self._names.ever_meant(known.name)]

    def locate(self, plan: Plan, names: list[str]) -> dict[str, Path]:
        """The data that a new plan or revision is to pin. A name that could mean two things is refused."""
        found = {name: _place(plan, self._known(name)) for name in names}
        for name, path in found.items():
            own = self._known(name)
            if rival := self._names.rival(name):
                raise self._which(name, f"is {own.path} in this study, but was since added as {rival.path}")
            pinned = self._names.pinned_before(name)
            if pinned and own.digest not in pinned and pin_of(plan, path).digest not in pinned:
                raise self._which(
                    name, f"is now {own.path}, but this study's plans pinned other data by that name"
                )
        return found

    def _known(self, name: str) -> Dataset:
        if re.match(NAME, name) and (dataset := self._names.meaning(name)):
            return dataset
        how = f"`seat data fetch {name}` or " if name in data.FETCHABLE else ""
        hint = f" ({nearest(name, known)})" if (known := [other.name for other in self.all()]) else ""
        raise InputError(f"data: {name!r} is not on this machine{hint}; run {how}`seat data add {name} PATH`")

    def _which(self, name: str, doubt: str) -> InputError:
        assert self._scope
        command = f"seat data add {name} PATH --study {shlex.quote(str(self._scope.folder))}"
        return InputError(f"data: {name!r} {doubt}; say which this study is to use, with `{command}`")

    def pinned(self, plan: Plan, name: str, digest: str) -> Path:
        """Where pinned data is, whatever its name has come to mean. Other data is refused."""
        meanings = self._names.ever_meant(name) if re.match(NAME, name) else []
        places = [each.prepared if plan.reads_prepared_data else each.path for each in meanings]
        # Those that had this digest when they were added come first, since reading the wrong data takes time.
        likely = [place for place, each in zip(places, meanings, strict=True) if each.digest == digest]
        found: dict[str, str | InputError] = {}
        for place in filter(None, dict.fromkeys([*likely, *places])):
            try:
                found[place] = pin_of(plan, Path(place)).digest
            except InputError as error:
                found[place] = error
            if found[place] == digest:
                return Path(place)
        if fetched := self.fetched(plan, digest):
            return fetched
        # This refuses a name that is unknown, or that means nothing which the plan could read.
        _place(plan, self._known(name))
        if isinstance(present := found[places[0]], InputError):
            raise present
        raise InputError(
            f"data {name!r} here has digest {present[:12]}, and plan {plan.name} pinned "
            f"{digest[:12]}; add the pinned data, or revise the plan"
        )

    def fetched(self, plan: Plan, digest: str) -> Path | None:
        """Data that came from a store, if it is still as it came."""
        for path in (self._fetched / digest).glob("*"):
            with suppress(InputError):
                if pin_of(plan, path).digest == digest:
                    return path
        return None

    def adopt(self, plan: Plan, name: str, digest: str, folder: Path) -> Path:
        """Move in a folder that holds one data set from a store. It takes `name` only if that is free."""
        place = self._home.private_folder("data", self._fetched.name) / digest
        if not self.fetched(plan, digest):
            shutil.rmtree(place, ignore_errors=True)
            folder.rename(place)
        (path,) = place.iterdir()
        if re.match(NAME, name) and not self._names.meaning(name):
            if plan.reads_prepared_data:
                self._keep_prepared(name, str(path), data.prepared(path))
            else:
                self._keep(Dataset(name, _RAW, str(path), "", digest))
        return path


def _place(plan: Plan, dataset: Dataset) -> Path:
    if plan.reads_prepared_data and not dataset.prepared:
        raise InputError(f"data: {dataset.name!r} is not images or text that the engine can read")
    return Path(dataset.prepared if plan.reads_prepared_data else dataset.path)


def pin_of(plan: Plan, path: Path) -> DataPin:
    return data.prepared(path).pin if plan.reads_prepared_data else data.fingerprint(path)


def is_whole(plan: Plan, path: Path, digest: str) -> bool:
    """Unlike `pin_of`, it does not take the header of the engine's data at its word."""
    if not plan.reads_prepared_data:
        return pin_of(plan, path).digest == digest
    prepared = data.prepared(path)
    return prepared.load("train")[1] == prepared.load("test")[1] == digest


def _check_name(name: str) -> None:
    if not re.match(NAME, name):
        raise InputError(f"{name!r} cannot name data: use up to 64 letters, digits, '.', '_' and '-'")
