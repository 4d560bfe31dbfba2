"""Builds a recorded Python environment again.

A private package's name may belong to someone else on a public index. So only a package that came from an
index is asked for, and it stays only if its content is what the receipt recorded.
"""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from ...charter.audit.problem import count
from ...charter.entries.values import digest
from ...charter.plans.plan import Source
from ...charter.results.setup import Environment, Package
from ...engine.command.code.source import check_out
from ...engine.files import beside, tree
from ...engine.host.packages import installed_in, is_same
from ...ledger.errors import InputError
from .installer import Installer, Said, succeeded

# No public index takes a version such as 2.9.1+cu126. PyTorch publishes these on an index of its own.
_PYTORCH_BUILD = re.compile(r"torch(?:vision|audio|codec|text|data)?==[^+]+\+(cpu|xpu|cu\d+|rocm[\d.]+)")
_OTHER_CONTENT = "the index has other content under this name and version"
# This is uv's exit status when the indexes answered, and did not have what was asked for.
_NOT_FOUND = 1


class Built(msgspec.Struct):
    folder: str
    # This is the version of its Python, if that is not the recorded one.
    other_python: str = ""
    # By name, why each of the recorded packages that were asked for is not installed.
    failed: dict[str, str] = {}


class Choices(msgspec.Struct, frozen=True):
    # The user's own requirements, which take the place of recorded packages of the same names.
    added: Sequence[str] = ()
    # This asks for packages of unknown origin too, whose content nothing can check.
    trusts_names: bool = False

    def wanted(self, environment: Environment) -> dict[str, Package]:
        origins = ("index", "repository", *["unknown"] * self.trusts_names)
        return {
            name: package
            for name, package in self._recorded(environment)
            if package.origin in origins and (package.version or package.origin == "repository")
        }

    def left_out(self, environment: Environment) -> list[str]:
        wanted = self.wanted(environment)
        return [name for name, _ in self._recorded(environment) if name not in wanted]

    def _recorded(self, environment: Environment) -> Iterator[tuple[str, Package]]:
        replaced = {re.sub("[_.]+", "-", re.split(r"[^\w.-]", text)[0]).lower() for text in self.added}
        return ((name, package) for name, package in environment.packages.items() if name not in replaced)


class Environments:
    def __init__(
        self, folder: Path, installer: Installer, choices: Choices, notice: Callable[[str], None]
    ) -> None:
        self._folder, self._installer, self._choices, self._notice = folder, installer, choices, notice
        self._built: dict[str, Built] = {}

    def get(self, environment: Environment, repository: Path, source: Source) -> Built:
        """One that was built whole before is used again."""
        wanted = self._choices.wanted(environment)
        has_own = any(package.origin == "repository" for package in wanted.values())
        key = digest([environment.python, wanted, self._choices.added, has_own and source.digest])[:16]
        folder, note = self._folder / key, self._folder / f"{key}.whole"
        if key not in self._built and note.exists() and (folder / "bin/python").exists():
            self._built[key] = Built(str(folder), note.read_text())
        if key not in self._built:
            self._notice(
                f"building an environment of {environment.python} and {count(len(wanted), 'package')}"
            )
            self._built[key] = built = self._build(folder, environment.python, wanted, repository, source)
            if not built.failed:
                note.write_text(built.other_python)
        return self._built[key]

    def _build(
        self, folder: Path, recorded: str, wanted: dict[str, Package], repository: Path, source: Source
    ) -> Built:
        python, failed = self._installer.python(recorded), dict[str, str]()
        pins = {name: f"{name}=={one.version}" for name, one in wanted.items() if one.origin != "repository"}
        self._create(folder, python)
        lacking = self._lacking(folder, list(pins.values()), [])
        options = self._pytorch_options(folder, lacking)
        lacking = [pin for pin in lacking if not (options and _PYTORCH_BUILD.fullmatch(pin))]
        while wheels := [pin for name, pin in pins.items() if pin not in lacking and name not in failed]:
            succeeded(self._install(folder, ["--no-deps", *options, *wheels]))
            if not (others := _with_other_content(folder, wanted)):
                break
            # To uninstall them, uv would start this Python, which runs what they have left there.
            failed |= dict.fromkeys(others, _OTHER_CONTENT)
            wanted = {name: package for name, package in wanted.items() if name not in failed}
            self._create(folder, python)
        for name, package in wanted.items():
            is_due = package.origin == "repository" or pins[name] in lacking
            if is_due and (why := self._from_source(folder, name, package, repository, source)):
                failed[name] = why
        found = re.search(r"^version_info = (\S+)", (folder / "pyvenv.cfg").read_text(), re.MULTILINE)
        is_recorded = not found or f"{found[1]}.".startswith(f"{recorded.split()[1]}.")
        return Built(str(folder), found[1] if found and not is_recorded else "", failed)

    def _create(self, folder: Path, python: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        arguments = ["venv", "--no-project", "--allow-existing", f"--python={python}", str(folder)]
        succeeded(self._installer.fetch(arguments, folder))
        if self._choices.added:
            succeeded(self._install(folder, ["--", *self._choices.added]))

    def _install(self, folder: Path, arguments: list[str]) -> Said:
        options = ["--quiet", "--only-binary=:all:", f"--python={folder}", *self._installer.indexes.options]
        return self._installer.fetch(["pip", "install", *options, *arguments], folder)

    def _lacking(self, folder: Path, pins: list[str], options: list[str]) -> list[str]:
        """Give those with no wheel for this machine. uv names only the first, so this halves the list."""
        if not pins:
            return []
        said = self._install(folder, ["--dry-run", "--no-deps", *options, *pins])
        if said.status != _NOT_FOUND:
            succeeded(said)
            return []
        halves = (pins[: len(pins) // 2], pins[len(pins) // 2 :])
        return (
            pins
            if len(pins) == 1
            else [pin for half in halves for pin in self._lacking(folder, half, options)]
        )

    def _pytorch_options(self, folder: Path, lacking: list[str]) -> list[str]:
        """Give what makes uv look in PyTorch's index, if that has the builds which the user's lack."""
        if not (builds := list(filter(None, map(_PYTORCH_BUILD.fullmatch, lacking)))):
            return []
        options, pins = [f"--torch-backend={builds[0][1]}"], [build[0] for build in builds]
        return [] if self._install(folder, ["--dry-run", "--no-deps", *options, *pins]).status else options

    def _from_source(
        self, folder: Path, name: str, package: Package, repository: Path, source: Source
    ) -> str:
        """Build a package apart, and move it in only if it is the right one. Say why not, or give ""."""
        version = package.version or "0"
        if package.origin == "index" and "+" in version:
            return f"no index has this build; --with {name}=={version.partition('+')[0]} takes the usual one"
        if self._installer.indexes.are_secret:
            return "it must be built, and a build would see the password in your index settings"
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as scratch:
            work, into = Path(scratch, "work"), Path(scratch, "into")
            work.mkdir()
            into.mkdir()
            requirement, variables = f"{name}=={version}", {}
            if package.origin == "repository":
                check_out(repository, source, work / "code")
                # The copy has no tags to take a version from.
                requirement = str(work / "code" / package.folder)
                variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = version
            said = self._installer.build(requirement, folder, work, into, **variables)
            if said.status:
                return f"it has no wheel here, and could not be built: {' '.join(said.text.split())[-300:]}"
            beside.open_up(into)
            if _with_other_content(into, {name: package}):
                return _OTHER_CONTENT
            paths = (path for path in tree.list_folder(into) if path.startswith(("lib/", "bin/", "share/")))
            try:
                tree.write_folder(
                    (file for file in tree.read_files(into, paths) if file.kind != "link"), folder
                )
            except InputError as error:
                return str(error)
        return ""


def _with_other_content(folder: Path, wanted: dict[str, Package]) -> list[str]:
    found = (package for site in folder.glob("lib/*/site-packages") for package in installed_in(site))
    return [
        package.name
        for package in found
        if (recorded := wanted.get(package.name))
        and recorded.origin == "index"
        and not is_same(package, recorded)
    ]
