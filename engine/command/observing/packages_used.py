"""Which packages a command imports. `import_log` notes the modules, and this finds whose they are."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from ....charter.results.dependencies import Dependencies
from ....charter.results.uses import IMPORTABLE, IMPORTS_UNSEEN, USED
from ...errors import writing
from ...files import spares
from ...host.environment import Software
from ...job import CommandJob
from ..view import CommandView
from .variables_used import may_hide_imports

_PREFIX = "imports-"
# In a RECORD, the first part of the path of a Python file that is not empty, and a .pth file.
_MODULE = re.compile(r"^(\w+)(?:/[^,\n]*)?\.py,[^,\n]*,[1-9]", re.MULTILINE)
_PATH_FILE = re.compile(r"^([^/,\n]+\.pth),", re.MULTILINE)
# An installer's hooks, which every process loads whether or not it imports their package.
_is_hook = re.compile(r"__editable__|_editable_|_distutils_hack$|_virtualenv$").match


class ImportWatch:
    """Give the command its `variables`, and ask for the `marks` once it has ended."""

    def __init__(self, job: CommandJob, view: CommandView, software: Software) -> None:
        self._job, self._view, self._software = job, view, software
        self._folder = Path(job.folder).resolve()
        # A timed command is left exactly as it is, and a called candidate runs in another sandbox.
        self._is_on = not (job.is_timed or job.called or job.foreign or os.pathsep in str(self._folder))
        self._is_on = self._is_on and not may_hide_imports(job, view)

    def variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        if not self._is_on:
            return {}
        with writing():
            # It is a new one, or a candidate could have left code there for its scorer to import.
            own = tempfile.mkdtemp(prefix=_PREFIX, dir=self._folder)
            shutil.copyfile(Path(__file__).with_name("import_log.py"), Path(own, "sitecustomize.py"))
        if self._job.grants:
            self._view.isolation.access.show(Path(own), Path(own), writable=True)
        return {"PYTHONPATH": os.pathsep.join(filter(None, [own, variables.get("PYTHONPATH")]))}

    def marks(self, observed: Dependencies) -> Dependencies:
        imported = set[str]()
        # What an attempt noted before it was killed is still there, and counts.
        for folder in list(self._folder.glob(f"{_PREFIX}*")):
            if os.path.isfile(log := folder / "imported") and os.path.realpath(log) == str(log):  # noqa: PTH113
                imported.update(_text(log).split())
            shutil.rmtree(folder, ignore_errors=True)
        # Python's -E, -I and -S keep the log from starting. Other code may well start no Python.
        has_python = any(path.endswith(".py") for path in self._view.files)
        if not self._is_on or not (imported or (self._software.program and not has_python)):
            return {IMPORTS_UNSEEN: "yes"}
        modules = self._modules() if imported else {}
        imported = {name for name in imported if not _is_hook(name)}

        def is_used(name: str) -> bool:
            # One with no module to go by may be a library that another loads, as torch loads NVIDIA's.
            own = modules.get(re.sub(r"[_.]+", "-", re.sub(r"^(package \S+) in .*", r"\1", name)))
            return bool(imported) and not (own and imported.isdisjoint(own))

        return {
            USED.format(name)[:200]: "yes"
            for name in observed
            if name.startswith(IMPORTABLE) and is_used(name)
        }

    def _modules(self) -> dict[str, set[str]]:
        """Give the top-level modules of each package, and of each folder of PYTHONPATH."""
        view, python = self._view, self._software.python
        sites = [view.outside(Path(folder)) for folder in (python.folders if python else ())]
        sites += (site for root in view.environments for site in root.glob("lib/*/site-packages"))
        found: dict[str, set[str]] = {}
        for site in filter(None, dict.fromkeys(sites)):
            records = sorted(str(file.relative_to(site)) for file in site.glob("*.dist-info/RECORD"))
            files = partial(spares.named_files, str(site), records)
            listed = spares.remembered(self._job.spares, f"modules {site}", files, partial(_installed, site))
            for name, modules in json.loads(listed).items():
                found.setdefault(name, set()).update(modules)
        for name, folder in python.unversioned.items() if python else ():
            if not found.get(name) and (real := view.outside(Path(folder))):
                found[name] = {*_modules_in(real), *_modules_in(real / "src"), *_modules_in(real / "python")}
        return found


def _installed(site: Path) -> str:
    found = {}
    for metadata in site.glob("*.dist-info"):
        record, modules = _text(metadata / "RECORD"), set[str]()
        if (metadata / "direct_url.json").exists():
            modules.update(_text(metadata / "top_level.txt").split())
            lines = (line for name in _PATH_FILE.findall(record) for line in _text(site / name).splitlines())
            modules.update(name for line in lines if line.startswith("/") for name in _modules_in(Path(line)))
        modules.update(name for name in _MODULE.findall(record) if not _is_hook(name))
        # A compiled module may stand beside those that are written in Python.
        modules.update(re.findall(r"^(\w+)\.[^/,\n]*so,", record, re.MULTILINE) if modules else ())
        name = re.sub(r"[_.]+", "-", metadata.name.removesuffix(".dist-info").partition("-")[0]).lower()
        found[f"package {name}"] = sorted(modules)
    return json.dumps(found)


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""


def _modules_in(folder: Path) -> Iterator[str]:
    with suppress(OSError):
        yield from (entry.name.partition(".")[0] for entry in folder.iterdir())
