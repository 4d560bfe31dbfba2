"""A study's git repository. Git only carries and orders the ledger; nothing is merged or forced.

Commits are built in an index of our own, so a stale `index.lock` cannot stop them, and a commit can hold
lines that are not in the working tree until the remote has accepted them.
"""

import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import git

from . import disk
from .errors import InputError, Unavailable
from .store import SEGMENT_NAME, segment_name

_ENVIRONMENT = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1"}
# Symbolic links from a remote become plain files, so that nothing is ever written through one.
_SETTINGS = ("core.autocrlf=false", "core.symlinks=false", "core.fsync=committed", "gc.autoDetach=false")
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_LOOSE_KIB = 128 * 1024
_ARTIFACT = re.compile(r"artifacts/[0-9a-f]{64}")
# Beside the ledger, its checkpoint and artifacts, a mirror holds these, and nothing else in the folder.
MIRRORED = {
    ".gitattributes": "",
    ".gitignore": "",
    "AGENTS.md": "",
    "README.md": "",
    "documents": r"/(README\.md|audit\.md|report\.html|(plans/[^/]+|rounds)/[^./][^/]*)",
    "quarantine": r"/[\w-]+\.txt",
    "source": r"/[0-9a-f]{64}\.tar",
    "templates": r"/[\w.]+\.(j2|css)",
}
_MIRRORED_PATH = re.compile("|".join(re.escape(top) + rest for top, rest in MIRRORED.items()))


class GitFailed(Unavailable):
    pass


def _run(
    folder: Path, *arguments: str, feed: bytes = b"", network: bool = False, env: Mapping[str, str] = {}
) -> bytes:
    # Inside a git hook these point at the user's own repository. None takes a variable away.
    environment: dict[str, str | None] = {**dict.fromkeys(_INHERITED), **_ENVIRONMENT, **env}
    if not (sys.stdin and sys.stdin.isatty()):
        environment["GIT_TERMINAL_PROMPT"] = "0"
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    patience = float(os.environ.get("SEAT_GIT_SECONDS", "300")) if network else None
    with tempfile.TemporaryFile() as stdin:
        stdin.write(feed)
        stdin.seek(0)
        try:
            status, output, complaint = git.Git(folder).execute(
                [
                    "env",
                    *(f"-u{name}" for name, value in environment.items() if value is None),
                    "git",
                    *settings,
                    *arguments,
                ],
                istream=stdin,
                env={name: value for name, value in environment.items() if value is not None},
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
                kill_after_timeout=patience,
            )
        except git.GitCommandNotFound as error:
            raise Unavailable(f"git could not be started: {error}") from None
    if status:
        said = re.sub(r"//[^/@\s]+@", "//", " ".join(str(complaint).split()))
        raise GitFailed(f"git {arguments[0]} failed: {said or f'exit status {status}'}")
    return bytes(output)


def _absolute(url: str) -> str:
    """Git resolves a relative path against the study, and the user meant their own folder."""
    if url.startswith("-"):
        raise InputError(f"{url!r} is not a git URL")
    return url if re.match(r"[^/]+:", url) else str(Path(url).expanduser().resolve())


def _names(output: bytes) -> list[str]:
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


class Repository:
    def __init__(self, study: Path) -> None:
        self.study = study
        self.folder = study / ".git"
        # Held around every use of git. It is taken before the ledger's own lock, never after.
        self.lock = disk.Lock.at(self.folder / "seat.lock")
        self._last_index = self.folder / "index"

    @classmethod
    def create(cls, study: Path) -> "Repository":
        shared = (
            ["--shared=all" if mode & 0o002 else "--shared=group"]
            if (mode := study.stat().st_mode) & 0o020
            else []
        )
        # Only an interrupted `init` can have left this.
        (study / ".git/config.lock").unlink(missing_ok=True)
        (study / ".git/HEAD.lock").unlink(missing_ok=True)
        _run(study, "init", "--quiet", *shared)
        return cls(study)

    @classmethod
    def clone(cls, url: str, study: Path) -> "Repository":
        _run(
            Path.cwd(), "clone", "--quiet", "--origin=origin", "--", _absolute(url), str(study), network=True
        )
        repository = cls(study)
        if repository.head() is None:
            # The remote's HEAD names a branch that nobody pushed.
            branches = repository._text("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin")
            if len(branches.split()) == 1:
                repository._git("checkout", "--quiet", branches)
        return repository

    def _git(
        self, *arguments: str, feed: bytes = b"", network: bool = False, env: Mapping[str, str] = {}
    ) -> bytes:
        if not self.folder.exists():
            raise InputError(f"{self.study} is not a git repository; get the study with `seat clone`")
        # Naming the repository also lets a second OS user work in it.
        here = {"GIT_DIR": str(self.folder), "GIT_WORK_TREE": str(self.study)}
        return _run(self.study, *arguments, feed=feed, network=network, env={**here, **env})

    def _text(self, *arguments: str, feed: bytes = b"", env: Mapping[str, str] = {}) -> str:
        return os.fsdecode(self._git(*arguments, feed=feed, env=env)).strip()

    def _resolve(self, name: str) -> str | None:
        found = self._text("cat-file", "--batch-check=%(objectname)", feed=os.fsencode(name) + b"\n")
        return None if found.endswith(" missing") else found

    def head(self) -> str | None:
        return self._resolve("HEAD")

    def _branch(self) -> str:
        return self._text("symbolic-ref", "HEAD").removeprefix("refs/heads/")

    def remote(self) -> str | None:
        names = self._text("remote").split() if self.folder.exists() else []
        return "origin" if "origin" in names else names[0] if len(names) == 1 else None

    def set_remote(self, url: str) -> None:
        self._git("config", "remote.origin.url", _absolute(url))
        self._git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")

    def fetch(self, remote: str) -> str | None:
        """The remote's commit, or None if it has none yet."""
        branch = self._branch()
        tracking = f"refs/remotes/{remote}/{branch}"
        self._clear_stale(tracking)
        try:
            self._git(
                "fetch", "--quiet", "--no-tags", remote, f"+refs/heads/{branch}:{tracking}", network=True
            )
        except GitFailed as error:
            if "couldn't find remote ref" not in str(error):
                raise
            return self.fetch(remote) if self._follow_default_branch(remote, branch) else None
        return self._resolve(tracking)

    def _follow_default_branch(self, remote: str, branch: str) -> bool:
        """A plain `git clone` checks out the remote's default branch, and only a clone learns its name."""
        with tempfile.TemporaryDirectory() as probe:
            url = self._text("remote", "get-url", remote)
            _run(self.study, "clone", "--quiet", "--bare", "--depth=1", "--", url, probe, network=True)
            default = os.fsdecode(
                _run(self.study, "symbolic-ref", "--short", "HEAD", env={"GIT_DIR": probe})
            ).strip()
        if default != branch:
            if head := self.head():
                self._git("update-ref", f"refs/heads/{default}", head)
            self._git("symbolic-ref", "HEAD", f"refs/heads/{default}")
        return default != branch

    def push(self, remote: str, commit: str) -> None:
        """A failure says nothing of what the remote did: the reply may have been lost. Fetch to find out."""
        branch = self._branch()
        self._git("push", "--quiet", "--no-verify", remote, f"{commit}:refs/heads/{branch}", network=True)

    def segments(self, commit: str | None) -> dict[int, str]:
        """The blob of each ledger file in a commit."""
        found = {}
        for row in _names(self._git("ls-tree", "-z", commit, "ledger/")) if commit else []:
            about, _, path = row.partition("\t")
            if SEGMENT_NAME.fullmatch(name := path.removeprefix("ledger/")) and about.split()[1] == "blob":
                found[int(name[:6])] = about.split()[2]
        return found

    def blob(self, name: str) -> bytes:
        return self._git("cat-file", "blob", name)

    def file(self, commit: str, path: str) -> bytes | None:
        return self.blob(found) if (found := self._resolve(f"{commit}:{path}")) else None

    def hashes(self, segments: Iterable[int]) -> list[str]:
        """The blobs that these working files would be."""
        paths = "".join(f"{segment_name(segment)}\n" for segment in segments)
        return self._text("hash-object", "--no-filters", "--stdin-paths", feed=paths.encode()).split()

    def fork_point(self, one: str | None, other: str) -> str | None:
        with suppress(GitFailed):
            return self._text("merge-base", one, other) if one else None
        return None

    def commit(
        self,
        base: str | None,
        message: str,
        author: str,
        *,
        last: int,
        files: Mapping[str, bytes],
        whole: bool,
    ) -> str:
        """A commit on `base`, or `base` itself if nothing differs. No branch moves.

        It holds the ledger's files up to segment `last`, new artifacts, and with `whole` all that is
        `MIRRORED`, as it stands on disk. `files` take the place of what is on disk.
        """
        index = self._load_index(base)
        listed = _names(self._git("ls-files", "-z", "--others", "artifacts", env=index))
        paths = [name for name in map(segment_name, range(last + 1)) if name not in files]
        paths += filter(_ARTIFACT.fullmatch, listed)
        if whole:
            listed = _names(self._git("ls-files", "-z", "--cached", "--others", *MIRRORED, env=index))
            paths += filter(_MIRRORED_PATH.fullmatch, listed)
        feed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        self._git("update-index", "--add", "--remove", "-z", "--stdin", feed=feed, env=index)
        rows = [
            f"0 {'0' * len(blob)}\t{segment_name(it)}"
            for it, blob in self.segments(base).items()
            if it > last
        ]
        for path, data in files.items():
            rows.append(f"100644 {self._text('hash-object', '-w', '--stdin', feed=data)}\t{path}")
        self._git(
            "update-index", "--index-info", feed="".join(f"{row}\n" for row in rows).encode(), env=index
        )
        tree = self._text("write-tree", env=index)
        if base and tree == self._resolve(f"{base}^{{tree}}"):
            return base
        identity = {
            f"GIT_{who}_{what}": value
            for who in ("AUTHOR", "COMMITTER")
            for what, value in (("NAME", author), ("EMAIL", "seat@seatledger.invalid"))
        }
        parents = ["-p", base] if base else []
        return self._text("commit-tree", "--no-gpg-sign", *parents, "-m", message, tree, env=identity)

    def take(self, commit: str, since: str | None) -> None:
        """Take what changed after `since`, but for the ledger and checkpoint: those are checked first."""
        since = since or self._text("hash-object", "-t", "tree", "--stdin")
        changes = _names(self._git("diff-tree", "-r", "-z", "--no-renames", "--name-status", since, commit))
        edited = set(
            _names(self._git("diff", "-z", "--name-only", since, "--", "templates", "README.md", "AGENTS.md"))
        )
        wanted = []
        for change, path in zip(changes[::2], changes[1::2], strict=True):
            top = path.split("/")[0]
            if top in ("ledger", "checkpoint", ".lock") or (path in edited and (self.study / path).exists()):
                continue
            if top == "artifacts" and (not _ARTIFACT.fullmatch(path) or (self.study / path).exists()):
                continue
            if change != "D":
                wanted.append(path)
            elif top in ("documents", "templates") and ".." not in path.split("/"):
                (self.study / path).unlink(missing_ok=True)
        index = self._load_index(commit)
        feed = b"".join(os.fsencode(path) + b"\0" for path in wanted)
        self._git("checkout-index", "--force", "-z", "--stdin", feed=feed, env=index)

    def advance(self, commit: str) -> None:
        """Move the branch and git's own index, so that `git status` is true."""
        self._clear_stale("HEAD", f"refs/heads/{self._branch()}")
        self._git("update-ref", "-m", "seat", "HEAD", commit)
        Path(self._load_index(commit)["GIT_INDEX_FILE"]).replace(self.folder / "index")

    def tidy(self) -> None:
        """Git packs by the number of loose objects, so gigabytes of one large page could gather."""
        with suppress(GitFailed):
            counts = dict(line.split(": ", 1) for line in self._text("count-objects", "-v").splitlines())
            if int(counts["size"]) > _LOOSE_KIB:
                self._git("repack", "-d", "-l", "-q")
            self._git("gc", "--auto", "--quiet")

    def _load_index(self, commit: str | None) -> dict[str, str]:
        """Starts from the last index, whose file times spare git from hashing the whole ledger again."""
        path = self.folder / f"seat-index-{os.urandom(4).hex()}"
        index = {"GIT_INDEX_FILE": str(path)}
        if commit:
            with suppress(FileNotFoundError):
                shutil.copy2(self._last_index if self._last_index.exists() else self.folder / "index", path)
            self._git("read-tree", "--reset", commit, env=index)
        for old in self.folder.glob("seat-index-*"):
            if old != path:
                old.unlink(missing_ok=True)
        self._last_index = path
        return index

    def _clear_stale(self, *refs: str) -> None:
        """Git holds a ref's lock for an instant, so one that lasts was left by a process that died."""
        for lock in (self.folder / f"{ref}.lock" for ref in refs):
            deadline = time.monotonic() + 2
            while lock.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            lock.unlink(missing_ok=True)
