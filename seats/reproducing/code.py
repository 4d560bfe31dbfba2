"""Gets a plan's pinned code: from a git address, or else from what the study has published."""

import os
import posixpath
from collections import deque
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

from ...charter.entries.values import digest
from ...charter.plans.plan import Source
from ...charter.results.setup import is_inner
from ...engine.command.code.source import exported
from ...ledger.errors import InputError, SeatError, Unavailable
from ...ledger.git_process import GitFailed, run_git
from ..study import published
from ..study.study import Study
from .web import Web, scheme_of

_DEEPEST_SUBMODULE = 8
_SHA_256_DIGITS = 64


class Code:
    """Nothing is checked out, so no filter or hook runs. Each run gets its files from git's objects."""

    def __init__(self, study: Study, folder: Path, web: Web, own: str) -> None:
        self._study, self._folder, self._web = study, folder, web
        # This is an address that the user gave, and so may be of any kind.
        self._own = own if not own or scheme_of(own) != "file" or "://" in own else str(Path(own).resolve())

    def origin(self, address: str, source: Source) -> str:
        """Say where the code would come from. It raises InputError if there is nowhere."""
        if self._own or (address and not self._web.refusal(address)):
            return f"{self._own or address}, with any submodules"
        if published.path_of(self._study, source).is_file():
            return "the study itself"
        raise InputError(
            (address and self._web.refusal(address))
            or "the study neither holds it nor gives its address; if you have a clone, add --code PATH"
        )

    def get(self, address: str, source: Source, locate: published.Locate) -> Path:
        """Give a repository or an archive that holds the source. A repository also has its history."""
        url = self._own or ("" if self._web.refusal(address) else address)
        if url:
            repository = self._folder / digest([url, len(source.commit)])[:16]
            try:
                self._fetch(url, source.commit, repository)
                deque(exported(repository, source), maxlen=0)
                return repository
            except SeatError as error:
                if not published.path_of(self._study, source).is_file():
                    raise Unavailable(f"commit {source.commit[:12]} from {url}: {error}") from None
        self.origin(address, source)
        return published.whole(self._study, source, locate)

    def _fetch(self, url: str, commit: str, repository: Path, depth: int = 0) -> None:
        if url != self._own and (refusal := self._web.refusal(url)):
            raise Unavailable(refusal)
        if not commit or depth > _DEEPEST_SUBMODULE:
            raise InputError("it names no commit, or its submodules lie too deep")
        repository.mkdir(parents=True, exist_ok=True)
        algorithm = "sha256" if len(commit) == _SHA_256_DIGITS else "sha1"
        run_git(repository, "init", "--quiet", "--template=", env={"GIT_DEFAULT_HASH": algorithm})
        schemes = [*self._web.schemes, *[scheme_of(url)] * (url == self._own)]
        how = {"GIT_ALLOW_PROTOCOL": ":".join(schemes), "GIT_TERMINAL_PROMPT": "0"}
        # A host need not give a commit by its name, and no branch need hold it.
        for wanted in (["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"], [commit]):
            if not _holds(repository, commit):
                options = ("--quiet", "--no-recurse-submodules", "--no-auto-gc", "--")
                run_git(repository, "fetch", *options, url, *wanted, network=True, env=how)
        for path, (inner_url, inner_commit) in _submodules(repository, commit).items():
            if inner_url.startswith(("./", "../")):
                is_path = "://" not in url
                inner_url = (
                    posixpath.normpath(f"{url}/{inner_url}") if is_path else urljoin(f"{url}/", inner_url)
                )
            self._fetch(inner_url, inner_commit, repository / path, depth + 1)


def _holds(repository: Path, commit: str) -> bool:
    with suppress(GitFailed):
        run_git(repository, "cat-file", "-e", f"{commit}^{{commit}}")
        return True
    return False


def _submodules(repository: Path, commit: str) -> dict[str, tuple[str, str]]:
    """Give the address and the commit of each, by its path."""
    listed = os.fsdecode(run_git(repository, "ls-tree", "-r", "-z", commit)).split("\0")
    links = (line.partition("\t") for line in listed if line.startswith("160000 "))
    if not (commits := {path: about.split()[2] for about, _, path in links}):
        return {}
    said = run_git(repository, "config", "--no-includes", "-z", "--list", f"--blob={commit}:.gitmodules")
    settings = dict(line.partition("\n")[::2] for line in os.fsdecode(said).split("\0"))
    urls = {path: settings.get(f"{key[:-4]}url") for key, path in settings.items() if key.endswith(".path")}
    found = {}
    for path, inner_commit in commits.items():
        if not (is_inner(path) and (url := urls.get(path))):
            raise InputError(f"the submodule {path!r} has no usable path or address")
        found[path] = url, inner_commit
    return found
