"""The commit of each Hugging Face model or data set that a command names, as the hub's cache has it.

The layout is huggingface_hub's: `models--ORG--NAME/snapshots/COMMIT/`, and `refs/REVISION` holding a commit.
It is read when the command has ended, since the command itself may be what downloads or updates the model.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

from ....charter.results.dependencies import HUB, Dependencies
from ..view import CommandView
from .named import Word

_REPOSITORY = re.compile(r"(?:[\w.-]{1,96}/)?[\w.-]{1,96}", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
# Libraries that use the hub's layout in a folder of their own.
_OTHER_CACHES = ("TRANSFORMERS_CACHE", "SENTENCE_TRANSFORMERS_HOME")


def hub_commits(words: list[Word], variables: Mapping[str, str], view: CommandView) -> Dependencies:
    texts = list(dict.fromkeys(part for word in words for part in word.text.split("@") if part))
    # A folder that the command names, as in `cache_dir=DIR`, comes before those that it finds by itself.
    places = (view.outside(Path(place)) for place in (*texts, *_caches(variables)))
    caches = [place for place in places if place and _is_folder(place)]
    found = {}
    for repository in _repositories(texts):
        local = view.outside(Path(repository))
        # The libraries take a local folder before a model of the same name.
        if local and _is_folder(local):
            continue
        names = [f"{kind}--{repository.replace('/', '--')}" for kind in ("models", "datasets")]
        if stored := next(filter(_is_folder, (cache / name for cache in caches for name in names)), None):
            with suppress(OSError):
                for revision, commit in _commits(stored, texts).items():
                    found[HUB.format(f"{repository}{revision}"[:160])] = commit
    return found


def _caches(variables: Mapping[str, str]) -> Iterator[str]:
    """In the order of huggingface_hub's constants.py."""
    user = variables.get("XDG_CACHE_HOME") or "~/.cache"
    home = variables.get("HF_HOME") or f"{user}/huggingface"
    own = variables.get("HF_HUB_CACHE") or variables.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    for place in filter(None, (own, *map(variables.get, _OTHER_CACHES))):
        expanded = Template(place).safe_substitute(variables)
        yield variables.get("HOME", "") + expanded[1:] if expanded.startswith("~/") else expanded


def _repositories(texts: list[str]) -> list[str]:
    """Some programs put a provider first, as in `hf/ORG/NAME` or `hf://ORG/NAME`."""
    bare = (re.sub(r"^(//|hf/|huggingface/)", "", text) for text in texts)
    return [text for text in dict.fromkeys([*texts, *bare]) if _REPOSITORY.fullmatch(text)]


def _commits(stored: Path, texts: list[str]) -> dict[str, str]:
    """By "@" and each revision that the command names; or else by "", that of the main branch."""
    snapshots = {folder.name for folder in stored.glob("snapshots/*") if _COMMIT.fullmatch(folder.name)}
    files = (file for file in stored.glob("refs/**/*") if file.is_file())
    refs = {
        file.relative_to(stored / "refs").as_posix(): file.read_text(errors="replace").strip()
        for file in files
    }
    known = {name: commit for name, commit in refs.items() if commit in snapshots}
    known |= {commit: commit for commit in snapshots}
    if asked := {f"@{text}": known[text] for text in texts if text in known and text != "main"}:
        return asked | ({"": known["main"]} if "main" in texts and "main" in known else {})
    if "main" in known:
        return {"": known["main"]}
    # The script has chosen a revision by itself, and that is known only if there is no other.
    return {"": snapshots.pop()} if len(snapshots) == 1 else {}


def _is_folder(path: Path) -> bool:
    """A word may be too long for a path, or name a place that is closed to this user."""
    with suppress(OSError):
        return path.is_dir()
    return False
