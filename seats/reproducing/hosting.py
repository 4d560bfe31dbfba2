"""Says what one drawn result needs, and then gets it all, so that the ordinary replay can run."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...charter.entries.payloads import Receipt, Signed
from ...charter.entries.values import digest, spell
from ...charter.plans.addresses import addresses_of
from ...charter.plans.plan import Plan, Source
from ...charter.results.dependencies import Recorded
from ...charter.results.setup import Setup, is_inner, setup_of
from ...charter.results.uses import uses
from ...engine import sandbox
from ...engine.builtin.extra import require_engine
from ...engine.command import check_source
from ...engine.job import Foreign, Grants
from ...engine.sandbox.landlock import Landlock
from ...ledger.errors import InputError, SeatError, Unavailable
from ..running.guest import Guest
from ..study.artifacts import Artifacts
from ..study.candidate_code import packed_code
from ..study.study import Study
from ..views.lacking import shell_variables
from .code import Code
from .data import PublicFetcher
from .environments import Built, Choices, Environments
from .installer import Installer
from .web import Web

# This finds a program in a folder `bin`, within an argument or a line for a shell.
_IN_BIN = re.compile(r"""(?<![^\s'"=:;&|(])([^\s'"=:;&|(]+)/bin/([\w.+-]+)""")
_USES_LOOPBACK = re.compile(r"\btorchrun\b|\btorch\.distributed\.|\{port\}")


class Options(msgspec.Struct, frozen=True):
    """These are the user's own choices. Nothing in them comes from the ledger."""

    web: Web
    code: str
    data: Mapping[str, str]
    packages: Choices
    grants: Grants


class Need(NamedTuple):
    what: str
    # This says where it would come from or, if it `is_lacking`, why it cannot be had.
    where: str
    is_lacking: bool = False


class Host:
    """This holds what all the replays of one reproduction share."""

    def __init__(
        self, study: Study, folder: Path, options: Options, hidden: list[str], notice: Callable[[str], None]
    ) -> None:
        self.study, self.folder, self.options, self.hidden, self.notice = (
            study,
            folder,
            options,
            hidden,
            notice,
        )
        self.code = Code(study, folder / "code", options.web, options.code)

    @cached_property
    def installer(self) -> Installer:
        return Installer(self.folder, self.hidden)

    @cached_property
    def environments(self) -> Environments:
        return Environments(self.folder / "environments", self.installer, self.options.packages, self.notice)

    @cached_property
    def tools(self) -> Path:
        """This folder holds uv alone, for a command that begins with `uv run`."""
        (folder := self.folder / "tools").mkdir(exist_ok=True)
        (folder / "uv").unlink(missing_ok=True)
        (folder / "uv").symlink_to(self.installer.program)
        return folder


class Hosting:
    def __init__(self, host: Host, signed: Signed[Receipt]) -> None:
        self._host, self.signed, study, options = host, signed, host.study, host.options
        run = signed.payload.run
        self.matrix, latest, charter = study.read(
            lambda state: (state.matrix_for(run), state.matrix(state.plan(run.plan)).plan, state.charter)
        )
        self._addresses = addresses_of(latest, charter)
        self.fetcher = PublicFetcher(study, self._addresses, options.web, options.data, host.notice)
        self.origin = self.matrix.origin(self.matrix.cell(run.cell))
        found = (
            setup_of(signed.payload, Artifacts(study.folder).read) if self.matrix.plan.command else Setup()
        )
        self.setup, self._is_recorded = found or Setup(), found is not None
        # This says how the replay is set up otherwise than the run was. `guest` fills it.
        self.differences: list[str] = []
        # Whether it lacks a package or a variable that the run used.
        self.is_unfaithful = False
        self._marks = study.read(lambda state: Recorded(state).of(signed))

    def needs(self) -> Iterator[Need]:
        """Nothing is contacted."""
        plan, pins, code = self.matrix.plan, self.matrix.pins, self._host.code
        if plan.engine:
            yield _need("the engine", self._engine)
        for source in pins.sources if plan.command else ():
            yield _need(f"commit {source.commit[:12]}", partial(code.origin, self._addresses.code, source))
        has_loopback = self._host.options.grants.network or sandbox.choose().isolation is not Landlock
        if _USES_LOOPBACK.search(_commands(plan)) and not has_loopback:
            why = "Landlock cannot give it apart from the network; to give both, add --allow network"
            yield Need(f"a loopback for the processes of {plan.name}", why, is_lacking=True)
        if self.matrix.files(run := self.signed.payload.run):
            yield _need(f"the code of candidate #{run.cell[0]}", self._candidate)
        for kind, names in (("data", pins.data), ("input", pins.inputs)):
            yield from (_need(f"{kind} {name}", partial(self.fetcher.origin, plan, name)) for name in names)

    def _engine(self) -> str:
        require_engine(f"plan {self.matrix.plan.name}")
        return "this install, so none of the study's code runs"

    def _candidate(self) -> str:
        study = self._host.study
        try:
            study.read(lambda state: packed_code(study, state, self.signed.payload.run.cell[0]))
        except Unavailable:
            raise InputError("the search has not published it") from None
        return "the study itself"

    def guest(self) -> Guest:
        host, plan, pins = self._host, self.matrix.plan, self.matrix.pins
        if not (plan.command and pins.source):
            return Guest(self.fetcher)
        get = partial(host.code.get, self._addresses.code, locate=self.fetcher.data)
        repositories = {source.digest: get(source) for source in pins.sources}
        repository = repositories[pins.source.digest]
        for name, pin in pins.data.items():
            self.fetcher.data(plan, name, pin.digest)
        (inputs_root := host.folder / "inputs" / digest([pins.source.folder, pins.inputs])[:16]).mkdir(
            parents=True, exist_ok=True
        )
        inputs = self.fetcher.inputs(self.matrix, repository, inputs_root)
        built = [host.environments.get(one, repository, pins.source) for one in self.setup.environments]
        unset = [name for name in shell_variables(self._marks) if name not in host.options.grants.variables]
        self.differences = [
            *self._differences(built),
            *(
                f"the run had {name} from its author's shell; if you know its value, add --allow {name}"
                for name in unset
            ),
        ]
        absent = {
            name
            for recorded, made in zip(self.setup.environments, built, strict=True)
            for name in (*made.failed, *host.options.packages.left_out(recorded))
        }
        is_missed = any(uses(self._marks, f"package {name}") for name in absent - {"seatledger"})
        self.is_unfaithful = bool(unset) or is_missed or not self._is_recorded
        folders, grants = [one.folder for one in built], host.options.grants
        shown = [*folders, str(host.tools), host.installer.program]
        return Guest(
            self.fetcher,
            {name: str(place) for name, place in repositories.items()},
            (inputs_root, inputs),
            self._foreign(folders, repository, pins.source),
            msgspec.structs.replace(grants, paths=[*grants.paths, *shown]),
            host.hidden,
        )

    def _differences(self, built: list[Built]) -> Iterator[str]:
        if not self._is_recorded:
            yield "the study holds no usable record of the run's software, so no environment was built"
        for recorded, made in zip(self.setup.environments, built, strict=True):
            if made.other_python:
                yield f"Python is {made.other_python}, and was {recorded.python.split()[1]}"
            yield from (f"package {name} is not installed: {why}" for name, why in made.failed.items())
            if names := self._host.options.packages.left_out(recorded):
                yield (
                    f"not recorded as coming from an index, and so not installed: {', '.join(names)}. "
                    "Add any that you trust with --with NAME==VERSION"
                )

    def _foreign(self, folders: list[str], repository: Path, source: Source) -> Foreign:
        """Put each environment where the commands look for it, or else turn their paths to where it is."""
        plan, setup, moved = self.matrix.plan, self.setup, {}
        places = {
            one.place: folder for one, folder in zip(setup.environments, folders, strict=True) if one.place
        }
        for start, name in _IN_BIN.findall(_commands(plan)) if folders else ():
            inner = posixpath.normpath(posixpath.join(source.folder, start))
            inner = inner.removeprefix(f"{setup.root}/") if setup.root else inner
            if inner in places or not Path(folders[0], "bin", name).exists():
                continue
            if not is_inner(inner) and inner != ".":
                moved[f"{start}/bin/{name}"] = f"{folders[0]}/bin/{name}"
            elif (
                inner != "."
                and not plan.build
                and f"{inner}/bin/{name}" not in check_source(repository, source)
            ):
                places[inner] = folders[0]
        return Foreign(
            folders, places, moved, setup.root, setup.data, setup.import_folders, str(self._host.tools)
        )


def _commands(plan: Plan) -> str:
    commands = (*plan.build, *plan.command, *plan.score_command, *plan.test_command)
    return "\n".join([*commands, *map(spell, plan.env.values())])


def _need(what: str, origin: Callable[[], str]) -> Need:
    try:
        return Need(what, origin())
    except SeatError as error:
        return Need(what, str(error), is_lacking=True)
