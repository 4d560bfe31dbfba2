"""Notes if the scorer reads a stand-in as text, as it would to count or to check the candidate's lines."""

from __future__ import annotations

import atexit
import os
import sys

from . import link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These open a file only to run it or to copy it.
_LOADERS = (
    "importlib.",
    "_frozen_importlib",
    "zipimport",
    "runpy",
    "pkgutil",
    "py_compile",
    "shutil",
    "_pytest.",
)
# By its file's name, the path of each stand-in in the scorer's tree; and those of them that were read.
_PATHS: dict[str, str] = {}
_READ: set[str] = set()


def watch(known: dict[str, str], *, was_run: bool = False) -> None:
    """With `was_run`, the text that was read has gone to `exec`, which is only another way to import."""
    if was_run:
        _READ.clear()
    if not _PATHS and known["modules"]:
        _PATHS.update({os.path.basename(path): path for path in known["modules"].split("\0")})
        sys.addaudithook(_hear)
        atexit.register(_note)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(file := arguments[0], (str, os.PathLike)):
        path = _PATHS.get(os.path.basename(file))
        is_ours = path and os.path.abspath(file).endswith(f"/{path}")
        if path and is_ours and not sys._getframe(1).f_globals.get("__name__", "").startswith(_LOADERS):
            _READ.add(path)


def _note() -> None:
    for path in _READ:
        link.Record().note(path + link.AS_TEXT)
