"""Runs as `sitecustomize` in each Python process of a command, and notes the top-level modules that it seeks.

That may be any Python 3, so this uses nothing new, and imports nothing that is not yet loaded.
"""

import os
import sys

_FOLDER = os.path.dirname(__file__)  # noqa: PTH120


class ImportLog:
    """It finds nothing itself. Each name is written at once, since the process may be killed."""

    def __init__(self) -> None:
        self.noted = {""}

    def note(self, *names: str) -> None:
        new = {name.partition(".")[0] for name in names} - self.noted
        if new:
            self.noted |= new
            try:
                with open(_FOLDER + "/imported", "ab") as log:  # noqa: PTH123
                    log.write(("\n".join(new) + "\n").encode(errors="replace"))
            except OSError:
                pass

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.note(name)


def _install() -> None:
    log = ImportLog()
    log.note(*sys.modules)
    sys.meta_path.insert(0, log)
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    # The installation's own module of this name still runs.
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _install()
