"""Records how a command was set up, so that a stranger can build the same environments."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ....charter.entries.values import digest, spell
from ....charter.results.setup import PYTHON, Environment, Package, Setup, is_inner
from ...files.atomic import replacing
from ...host.environment import Software
from ...host.packages import described, installed_in
from ...job import SETUP, CommandJob
from ..code.working_tree import is_environment
from ..view import CommandView

_MOST_ENVIRONMENTS = 8


def record_setup(job: CommandJob, view: CommandView, software: Software) -> bytes:
    """A step after training adds to what training recorded."""
    setup, file = _Recorder(job, view).setup(software), Path(job.folder, SETUP)
    first = None
    with suppress(OSError, msgspec.DecodeError):
        first = None if job.phase == "train" else msgspec.json.decode(file.read_bytes(), type=Setup)
    if first:
        places = {environment.place for environment in first.environments}
        added = [environment for environment in setup.environments if environment.place not in places]
        setup = Setup(
            [*first.environments, *added][:_MOST_ENVIRONMENTS],
            list(dict.fromkeys([*first.import_folders, *setup.import_folders])),
            first.data,
            first.root or setup.root,
        )
    return msgspec.json.encode(setup, order="sorted")


class _Recorder:
    def __init__(self, job: CommandJob, view: CommandView) -> None:
        self._job, self._view = job, view
        self._roots = [view.root, *view.working_trees]

    def setup(self, software: Software) -> Setup:
        job, view = self._job, self._view
        text = "\n".join([*job.command, *job.build, *map(spell, job.env.values())])
        folders = map(self._inner, map(Path, software.python.folders if software.python else ()))
        return Setup(
            [*self._environments(software, text)][:_MOST_ENVIRONMENTS],
            [inner for inner in dict.fromkeys(folders) if inner is not None and self._is_pinned(inner)],
            {name: inner for name, path in job.data.items() if (inner := self._inner(Path(path)))},
            next((str(root) for root in view.working_trees if str(root) in text), ""),
        )

    def _environments(self, software: Software, text: str) -> Iterator[Environment]:
        view, python, seen = self._view, software.python, {""}
        if python and re.search(PYTHON, python.name):
            named = (Path(name) for name in python.folders if name.endswith("-packages"))
            sites = {path: real for path in named if (real := view.outside(path)) and real.is_dir()}
            roots = (path.parents[2] for path in sites if len(path.parents) > 2)
            root = next((root for root in roots if is_environment(view.outside(root) or root)), None)
            place = (root and self._inner(root)) or ""
            # One that the plan's `build` makes in the tree is made there again.
            is_built = place and view.is_own(place) and self._job.built
            if not is_built and (not software.program or self._may_start_python(text, is_active=bool(root))):
                seen.add(place)
                yield Environment(python.name, self._packages([*sites.values()]), place)
        # A shell script may start any of these.
        for root in view.environments if software.program else ():
            site = next(root.glob("lib/python3.*/site-packages"), None)
            if site and (place := self._inner(root) or "") not in seen:
                seen.add(place)
                yield Environment(f"cpython {_version(root, site)}", self._packages([site]), place)

    def _may_start_python(self, text: str, *, is_active: bool) -> bool:
        """Every machine has some Python on PATH, and a stranger should not install all of it for nothing."""
        has_scripts = any(name.endswith(".py") for name in self._view.files)
        return bool(re.search(r"(?<![\w/])python", text)) or (
            has_scripts and (is_active or not self._view.environments)
        )

    def _packages(self, sites: list[Path]) -> dict[str, Package]:
        """Reading every RECORD takes a tenth of a second, so it is done again only after an install."""
        installed = {package.name: package for site in reversed(sites) for package in installed_in(site)}
        note = None
        with suppress(OSError, msgspec.DecodeError):
            if self._job.folder_notes:
                times = {
                    ascii(one.metadata): str(one.metadata.stat().st_ctime_ns) for one in installed.values()
                }
                trees = list(map(ascii, self._view.working_trees))
                note = Path(self._job.folder_notes) / f"packages-{digest([times, trees])[:24]}.json"
                return msgspec.json.decode(note.read_bytes(), type=dict[str, Package])
        packages = {name: described(package, self._inner) for name, package in installed.items()}
        with suppress(OSError):
            if note:
                note.parent.mkdir(parents=True, exist_ok=True)
                with replacing(note, shared=True) as draft:
                    draft.write(msgspec.json.encode(packages))
        return packages

    def _inner(self, path: Path) -> str | None:
        """Give a path's place in the repository, if it has one."""
        for form in (path.absolute(), path.resolve()):
            for root in filter(form.is_relative_to, self._roots):
                inner = "/".join(form.relative_to(root).parts)
                if is_inner(inner) and inner.isprintable():
                    return inner
        return None

    def _is_pinned(self, folder: str) -> bool:
        return not folder or any(path.startswith(f"{folder}/") for path in self._view.files)


def _version(environment: Path, site: Path) -> str:
    with suppress(OSError):
        settings = (environment / "pyvenv.cfg").read_text(errors="replace")
        if found := re.search(r"^version(?:_info)? = (3\.\d+\.\d+)", settings, re.MULTILINE):
            return found[1]
    return re.sub(r"[^\d.]", "", site.parent.name)
