"""Whether Python would import a commit's package from somewhere else, and so run the same code for each."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import SetupError
from ...host.environment import Software
from ..view import CommandView

_PACKAGE = re.compile(r"(?:(src|lib|python)/)?(\w+)(?:/__init__)?\.py")


def require_own_packages(view: CommandView, software: Software, arguments: list[str]) -> None:
    """Where the command names no script, Python is taken to start from the repository's root."""
    if (python := software.python) is None:
        return
    script = next((word for word in arguments if word.endswith(".py") or word in ("-m", "-c")), "")
    first = (view.cwd / script).parent if script.endswith(".py") else view.cwd if script else view.root
    for found in filter(None, map(_PACKAGE.fullmatch, view.files)):
        folder, name = found.groups()
        # Only a package that is installed under its own name counts. Many leave a `tests` behind.
        if name.lower().replace("_", "-") not in python.packages:
            continue
        imported = next(_copies(view, name, [first, *map(Path, python.folders)]), None)
        if imported and not _is_pinned(view, imported):
            raise SetupError(
                f"Python would import {name} from an installed copy, which is the same for every commit",
                f"it is {imported}. Install the repository with `pip install -e .`, or set "
                f"PYTHONPATH={view.root / (folder or '')}",
            )


def _is_pinned(view: CommandView, file: Path) -> bool:
    """With no sandbox, an import from a working tree is turned to the copy."""
    roots = [view.copy, *([] if view.isolation.can_mount else view.working_trees)]
    return any(str(file.relative_to(root)) in view.files for root in roots if file.is_relative_to(root))


def _copies(view: CommandView, name: str, folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        for inner in (f"{name}/__init__.py", f"{name}.py", f"src/{name}/__init__.py"):
            if (
                (file := view.outside(folder / inner))
                and file.is_file()
                and (folder != folders[0] or "src/" not in inner)
            ):
                yield file.resolve()
