"""Where indexes are kept: a file for each host, user's home, copy of a study and version of the code."""

import os
import time
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from ... import charter, ledger
from ..home.paths import Home, tag
from . import index

_DAY_SECONDS, _UNUSED_DAYS = 24 * 3600, 30
_PRIVATE = "verify-"


def path_for(home: Home, study: Path) -> Path:
    """Hosts may share TMPDIR, and SQLite's log works only among the processes of one."""
    host = sha256(os.fsencode(os.uname().nodename)).hexdigest()[:8]
    return home.cache() / f"{host}-{tag(home.folder)}-{tag(study)}-{_code_digest()}.sqlite"


def private_path(home: Home) -> Path:
    return home.cache() / f"{_PRIVATE}{os.urandom(8).hex()}.sqlite"


def remove_old(new: Path) -> None:
    """As an index is made: those that it replaces, and any that nothing has written to for a long time."""
    host, home, study, _ = new.name.split("-")
    # Version 0.1.0 named no host.
    replaced = (f"{host}-{home}-{study}-", f"{home}-{study}-")
    for path in new.parent.glob("*.sqlite"):
        with suppress(OSError):
            # SQLite removes its log when the last process closes the file.
            log = Path(f"{path}-wal")
            is_replaced = path != new and path.name.startswith(replaced) and not log.exists()
            days = (time.time() - (log if log.exists() else path).stat().st_mtime) / _DAY_SECONDS
            if is_replaced or days > (1 if path.name.startswith(_PRIVATE) else _UNUSED_DAYS):
                index.Index.delete(path)


@cache
def _code_digest() -> str:
    """Hash the code that decides what an index holds, so that no index outlives it."""
    files = [index.__file__]
    for package in (charter, ledger):
        for folder, folders, names in os.walk(package.__path__[0]):
            folders[:] = sorted(set(folders) - {"__pycache__"})
            # Editors leave hidden files, such as `.#runs.py`, that are no modules.
            files += [f"{folder}/{it}" for it in sorted(names) if it.endswith(".py") and it[0] != "."]
    return sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()[:12]
