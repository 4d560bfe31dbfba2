"""The code that an engine plan pins: `engine/training`, `adapters` and the plan's plugins.

Its digest is that of a tree of files, as a command's is, and the same from a wheel as from a checkout.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Literal, cast

from ... import adapters
from ...charter import InputError
from ...charter.entries.values import encode
from ...charter.plans.plan import Source
from ..files import tree

Plugin = tuple[Literal["rule", "network"], str]
# The content of each file, by a path that is the same on every machine.
Code = dict[str, bytes]

# A cell knows only its own rule and network, so `Source.version` lists the plugins of the whole plan.
_JOIN = " + "
_PLUGINS = "plugins/"
# Of the 64 KiB that a preregistration may take, this much may go to naming the plugins' files.
_LARGEST_LISTING = 12 << 10
_DIGITS = 12


def own_code() -> Code:
    """The part that every engine plan pins."""
    return _read_folders("engine/training", "adapters")


def plugin_code(used: Iterable[Plugin]) -> tuple[Code, list[str]]:
    """The files of those of `used` that are not built in, and their names, such as "rule mine"."""
    code: Code = {}
    names = []
    for kind, name in sorted(set(used)):
        try:
            files = adapters.plugin_sources(kind, name)
        except adapters.SpecError as error:
            raise InputError(f"{kind}: {error}") from error
        if files:
            names.append(f"{kind} {name}")
            code |= {_PLUGINS + inner: path.read_bytes() for inner, path in files.items() if _is_seen(inner)}
    if names:
        # Two rules of one package must not share a digest, or X0's check of one would pass for the other.
        code["plugins.txt"] = "".join(f"{name}\n" for name in names).encode()
    return code, names


def with_plugins(own: Code, used: Iterable[Plugin]) -> Source:
    plugins, names = plugin_code(used)
    files = tree.manifest(entries(own | plugins))
    return Source(
        digest=tree.digest(files), version=_JOIN.join([version("seatledger"), *names]), files=_listing(files)
    )


def plugins_of(source: Source | None) -> list[Plugin]:
    listed = source.version.split(_JOIN)[1:] if source else []
    return [cast(Plugin, plugin.partition(" ")[::2]) for plugin in listed]


def entries(code: Code) -> Iterator[tree.Entry]:
    for path, content in sorted(code.items()):
        yield tree.Entry(path, "file", len(content), io.BytesIO(content))


def install_digest() -> str:
    """Covers all the code that a cluster's node runs, and the types of the messages that it exchanges."""
    return tree.digest(tree.manifest(entries(_read_folders("engine", "adapters", "charter"))))


def _read_folders(*folders: str) -> Code:
    root = Path(__file__).parents[2]
    paths = (path.relative_to(root).as_posix() for each in folders for path in (root / each).rglob("*.py"))
    return {path: (root / path).read_bytes() for path in paths if _is_seen(path)}


def _is_seen(path: str) -> bool:
    # Editors leave hidden files, such as `.#step.py`, that are no modules.
    return not any(part.startswith(".") for part in path.split("/"))


def _listing(files: tree.Manifest) -> dict[str, str]:
    """A short digest for each path. Where plugins have too many files, their deepest folders stand for them.

    A folder's path ends in a slash, and its digest is that of the tree of files under it.
    """
    own = {path: content[:_DIGITS] for path, (_, content) in files.items() if not path.startswith(_PLUGINS)}
    plugins = {path: about for path, about in files.items() if path not in own}
    listed = {path: content[:_DIGITS] for path, (_, content) in plugins.items()}
    depth = max((path.count("/") for path in plugins), default=0)
    while len(encode(listed)) > _LARGEST_LISTING:
        folders: dict[str, tree.Manifest] = defaultdict(dict)
        for path, about in plugins.items():
            if path.count("/") >= depth:
                folders["/".join(path.split("/")[:depth]) + "/"][path] = about
        listed = {path: short for path, short in listed.items() if path.count("/") < depth}
        listed |= {folder: tree.digest(inside)[:_DIGITS] for folder, inside in folders.items()}
        depth -= 1
    return dict(sorted((own | listed).items()))
