"""Keeps a candidate from the user's files, variables and network, less what its command needs."""

import os
import pwd
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import translate
from functools import cache
from pathlib import Path

from ...job import Grants
from ...sandbox import Access

# These say where software is and how it should compute, and hold no secret.
_HARMLESS = """
    PATH HOME USER LOGNAME LANG LANGUAGE LC_* TZ TMPDIR *_NUM_THREADS CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER
    CUDA_HOME CUBLAS_WORKSPACE_CONFIG LD_LIBRARY_PATH PYTHONPATH PYTHONHOME PYTHONHASHSEED VIRTUAL_ENV
    CONDA_PREFIX PYENV_ROOT PYENV_VERSION HF_HOME HF_HUB_CACHE HF_DATASETS_CACHE TORCH_HOME XDG_CACHE_HOME
"""
is_harmless = re.compile("|".join(map(translate, _HARMLESS.split()))).match
# Without these, a library would wait for a server before it looked in its cache.
_OFFLINE = {"HF_HUB_OFFLINE": "1", "UV_OFFLINE": "1"}
# An installation's own parts. Its settings, which lie beside them, may hold a token.
_INSTALLED = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "conda-meta")
_MOST_LINKS = 20
# Any other folder at the root, such as /data or /mnt, holds what people have put there.
_SYSTEM = re.compile("s?bin|boot|dev|etc|gnu|lib.*|nix|opt|proc|run|snap|sys|tmp|usr|var")


def passed_variables(variables: Mapping[str, str], grants: Grants) -> dict[str, str]:
    passed = {
        name: value for name, value in variables.items() if is_harmless(name) or name in grants.variables
    }
    return passed if grants.network else passed | _OFFLINE


def homes() -> list[Path]:
    """The user's home folder, as the variable and the account each have it."""
    named = [os.environ.get("HOME", "/")]
    with suppress(KeyError):
        named.append(pwd.getpwuid(os.getuid()).pw_dir)
    return [home for home in dict.fromkeys(map(Path, named)) if home.is_dir() and home.resolve() != Path("/")]


def private_folders() -> list[Path]:
    """The home folder, and each at the root that is not the system's. Unsplit data may lie in any of them."""
    return list(dict.fromkeys([*homes(), *_own_at_root()]))


@cache
def _own_at_root() -> list[Path]:
    others = (folder for folder in Path("/").iterdir() if not _SYSTEM.fullmatch(folder.name))
    # A link may lead to the root, or to one of the system's folders.
    own = (
        folder
        for folder in others
        if os.path.isdir(folder) and not re.fullmatch(f"/({_SYSTEM.pattern})?", os.path.realpath(folder))  # noqa: PTH112
    )
    return sorted(own)


def confine(
    access: Access,
    grants: Grants,
    program: Path | None,
    environments: Iterable[Path],
    variables: Mapping[str, str],
) -> list[Path]:
    """Empty the private folders in `access`, and give the folders within them that are shown after all."""
    access.has_network = grants.network
    needed = [*software(program, environments, variables), *_models(variables)]
    granted = [Path(path).expanduser().absolute() for path in grants.paths]
    lent, private = {}, private_folders()
    for home in private:
        for path in (*needed, *granted):
            spelt = next((root for root in (home, home.resolve()) if root in path.parents), None)
            # What is hidden, or is covered by the pinned tree, stays so.
            if spelt and path.exists() and access.outside(path.resolve()) == path.resolve():
                lent[home.resolve() / path.relative_to(spelt)] = path
    for home in (home.resolve() for home in private):
        if access.outside(home) == home and not any(path.resolve() == home for path in granted):
            access.empty(home)
    # A link within a folder that is shown already leads where it did.
    places = [at for at in lent if lent.keys().isdisjoint(at.parents)]
    for at in places:
        access.show(lent[at], at)
    for path in _credentials(variables):
        if access.outside(real := path.resolve()) == real and path not in granted:
            access.hide(real)
    return [at for at in places if at == lent[at].resolve()]


def software(
    program: Path | None, environments: Iterable[Path], variables: Mapping[str, str]
) -> Iterator[Path]:
    """The installations of the program, of Python, and of the Python that starts the sandbox."""
    named = (Path(variables[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in variables)
    programs = [
        program,
        shutil.which("python3", path=variables.get("PATH")),
        os.path.realpath(sys.executable),
        *(environment / "bin/python" for environment in (*environments, *named)),
    ]
    for path in map(Path, filter(None, programs)):
        for _ in range(_MOST_LINKS):
            yield path
            yield from _installation(path.parent)
            if not path.is_symlink():
                break
            path = Path(os.path.normpath(path.parent / path.readlink()))
    home = Path(variables.get("HOME", "/"))
    yield from (home / name for name in (".local/lib", ".python-version", ".tool-versions"))
    # Otherwise another program of the same name would be found in silence. These two hold the user's scripts.
    for folder in map(Path, os.get_exec_path(variables)):
        if folder not in (home / "bin", home / ".local/bin"):
            yield from (folder, *_installation(folder))
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        yield from map(Path, filter(None, variables.get(name, "").split(os.pathsep)))


def _installation(folder: Path) -> list[Path]:
    """What the programs in a folder need. A shim, such as pyenv's, asks its manager for the version."""
    if folder.name == "shims":
        return [folder.parent]
    return [folder.parent / part for part in _INSTALLED] if folder.name == "bin" else []


def _hub(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("HF_HOME") or _cache(variables) / "huggingface")


def _cache(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("XDG_CACHE_HOME") or Path(variables.get("HOME", "/"), ".cache"))


def _models(variables: Mapping[str, str]) -> Iterator[Path]:
    yield Path(variables.get("HF_HUB_CACHE") or _hub(variables) / "hub")
    yield Path(variables.get("HF_DATASETS_CACHE") or _hub(variables) / "datasets")
    yield Path(variables.get("TORCH_HOME") or _cache(variables) / "torch")


def _credentials(variables: Mapping[str, str]) -> Iterator[Path]:
    """Tokens, tickets and sockets that may lie outside the home folder."""
    yield from (_hub(variables) / name for name in ("token", "stored_tokens"))
    yield from map(Path, (f"/run/user/{os.getuid()}", "/run/docker.sock", f"/tmp/krb5cc_{os.getuid()}"))
    for name in (
        "SSH_AUTH_SOCK",
        "KRB5CCNAME",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "AWS_SHARED_CREDENTIALS_FILE",
    ):
        if (path := os.environ.get(name, "").removeprefix("FILE:")).startswith("/") and name not in variables:
            yield Path(path)
