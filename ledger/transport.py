"""A study's git repository. Git only carries and orders the ledger; nothing is merged or forced.

Commits are built in an index of our own, so a stale `index.lock` cannot stop them, and a commit can hold
lines that are not in the working tree until the remote has accepted them.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from . import disk
from .errors import InputError
from .git_process import GitFailed, OtherHash, run_git
from .mirrored import (
    ARTIFACT,
    GIT_RULES,
    LARGEST_FILE,
    MIRRORED,
    MIRRORED_PATH,
    add_git_rules,
    read_git_rules,
)
from .store import SEGMENT_NAME, segment_name

# Loose objects are packed when they take as much room as the packs do, within these bounds.
_LEAST_LOOSE_KIB, _MOST_LOOSE_KIB = 4 * 1024, 128 * 1024
# Where writers queue for their turn, on the remote and as last fetched.
_QUEUE = "refs/seat/queue/"
# A user who has edited one of these keeps their own version.
_EDITABLE = ("templates", "README.md", "AGENTS.md")


def _absolute(url: str) -> str:
    """Git resolves a relative path against the study, and the user meant their own folder."""
    if url.startswith("-"):
        raise InputError(f"{url!r} is not a git URL")
    return url if re.match(r"[^/]+:", url) else str(Path(url).expanduser().resolve())


def _names(output: bytes) -> list[str]:
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def _listing(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _identity(author: str) -> dict[str, str]:
    return {
        f"GIT_{who}_{what}": value
        for who in ("AUTHOR", "COMMITTER")
        for what, value in (("NAME", author), ("EMAIL", "seat@seatledger.invalid"))
    }


def _hash_algorithm(url: str) -> str:
    """Git before 2.41 does not tell an empty remote's hash algorithm, but always refuses the wrong one."""
    # Any other failure shows when the study's own repository tries, which may have other credentials.
    with tempfile.TemporaryDirectory() as folder, suppress(GitFailed):
        probe = Repository.create(Path(folder), None)
        try:
            probe.rehearse_push(_absolute(url))
        except OtherHash:
            return "sha256"
    return "sha1"


class Repository:
    def __init__(self, study: Path) -> None:
        self.study = study
        self.folder = study / ".git"
        # Held around every use of git. It is taken before the ledger's own lock, never after.
        self.lock = disk.Lock.at(self.folder / "seat.lock")
        self._last_index = self.folder / "index"
        self._branch_name = ""
        self._segments: dict[str, dict[int, str]] = {}
        # The commit and the writers' queue that the last fetch found, and how long it took.
        self.fetched: str | None = None
        self.tickets: list[str] = []
        self.fetch_seconds = 0.0
        # What the last commit left out for its size.
        self.too_large: list[str] = []

    @classmethod
    def create(cls, study: Path, url: str | None) -> "Repository":
        """A new repository takes the remote's hash algorithm, or else SHA-1, which every host accepts."""
        shared = (
            ["--shared=all" if mode & 0o002 else "--shared=group"]
            if (mode := study.stat().st_mode) & 0o020
            else []
        )
        # Only an interrupted `init` can have left this.
        (study / ".git/config.lock").unlink(missing_ok=True)
        (study / ".git/HEAD.lock").unlink(missing_ok=True)
        # One that is there keeps its own.
        algorithm = None if (study / ".git/HEAD").exists() else _hash_algorithm(url) if url else "sha1"
        run_git(study, "init", "--quiet", *shared, env={"GIT_DEFAULT_HASH": algorithm})
        return cls(study)

    @classmethod
    def clone(cls, url: str, study: Path) -> "Repository":
        run_git(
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
        return run_git(self.study, *arguments, feed=feed, network=network, env={**here, **env})

    def _text(self, *arguments: str, feed: bytes = b"", env: Mapping[str, str] = {}) -> str:
        return os.fsdecode(self._git(*arguments, feed=feed, env=env)).strip()

    def _resolve(self, name: str) -> str | None:
        found = self._text("cat-file", "--batch-check=%(objectname)", feed=os.fsencode(name) + b"\n")
        return None if found.endswith(" missing") else found

    def head(self) -> str | None:
        return self._resolve("HEAD")

    def _branch(self) -> str:
        self._branch_name = self._branch_name or self._text("symbolic-ref", "HEAD").removeprefix(
            "refs/heads/"
        )
        return self._branch_name

    def has_commits(self) -> bool:
        """A folder that git cannot read as a repository has none."""
        with suppress(GitFailed):
            return bool(self._text("for-each-ref", "--count=1") or self.head())
        return False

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
        wanted = f"+refs/heads/{branch}:{tracking}", f"+{_QUEUE}*:{_QUEUE}*"
        start, self.fetched, self.tickets = time.monotonic(), None, []
        try:
            self._git(
                "fetch", "--quiet", "--no-tags", "--prune", "--no-prune-tags", remote, *wanted, network=True
            )
        except GitFailed as error:
            if "couldn't find remote ref" not in str(error):
                raise
            return self.fetch(remote) if self._follow_default_branch(remote, branch) else None
        self.fetch_seconds = time.monotonic() - start
        rows = self._text("for-each-ref", "--format=%(refname) %(objectname)", tracking, _QUEUE).split("\n")
        found = dict(row.split(" ") for row in rows)
        self.tickets = [name.removeprefix(_QUEUE) for name in found if name != tracking]
        self.fetched = found[tracking]
        return self.fetched

    def _follow_default_branch(self, remote: str, branch: str) -> bool:
        """A plain `git clone` checks out the remote's default branch, and only a clone learns its name."""
        with tempfile.TemporaryDirectory() as probe:
            url = self._text("remote", "get-url", remote)
            run_git(self.study, "clone", "--quiet", "--bare", "--depth=1", "--", url, probe, network=True)
            default = os.fsdecode(
                run_git(self.study, "symbolic-ref", "--short", "HEAD", env={"GIT_DIR": probe})
            ).strip()
        if default != branch:
            if head := self.head():
                self._git("update-ref", f"refs/heads/{default}", head)
            self._git("symbolic-ref", "HEAD", f"refs/heads/{default}")
            self._branch_name = default
        return default != branch

    def push(self, remote: str, commit: str, *, leave: Sequence[str] = ()) -> None:
        """A failure says nothing of what the remote did: the reply may have been lost. Fetch to find out.

        `leave` are tickets to delete on the way.
        """
        self._push(remote, f"{commit}:refs/heads/{self._branch()}", *(f":{_QUEUE}{name}" for name in leave))

    def push_tickets(self, remote: str, *, join: Mapping[str, str] = {}, leave: Sequence[str] = ()) -> None:
        """A new ticket names a commit that the remote has already, so no object is sent."""
        made = (f"{commit}:{_QUEUE}{name}" for name, commit in join.items())
        self._push(remote, *made, *(f":{_QUEUE}{name}" for name in leave))

    def rehearse_push(self, remote: str) -> None:
        """Fails if the remote cannot be reached or written, or has another hash algorithm."""
        commit = self._commit_tree(self._text("mktree"), None, "Nothing", "seat")
        self._push("--dry-run", remote, f"{commit}:{_QUEUE}rehearsal")

    def _push(self, *arguments: str) -> None:
        self._git("push", "--quiet", "--no-verify", *arguments, network=True)

    def segments(self, commit: str | None) -> dict[int, str]:
        """The blob of each ledger file in a commit, which is given by its id."""
        if commit and commit not in self._segments:
            found = {}
            for row in _names(self._git("ls-tree", "-z", commit, "ledger/")):
                about, _, path = row.partition("\t")
                if (
                    SEGMENT_NAME.fullmatch(name := path.removeprefix("ledger/"))
                    and about.split()[1] == "blob"
                ):
                    found[int(name[:6])] = about.split()[2]
            self._segments[commit] = found
        return self._segments[commit] if commit else {}

    def blob(self, name: str) -> bytes:
        return self._git("cat-file", "blob", name)

    def file(self, commit: str, path: str) -> bytes | None:
        return self.blob(found) if (found := self._resolve(f"{commit}:{path}")) else None

    def hashes(self, segments: Iterable[int]) -> list[str]:
        """The blobs that these working files would be."""
        paths = "".join(f"{segment_name(segment)}\n" for segment in segments)
        return self._text("hash-object", "--no-filters", "--stdin-paths", feed=paths.encode()).split()

    def fork_point(self, one: str | None, other: str) -> str | None:
        if one == other:
            return one
        with suppress(GitFailed):
            return self._text("merge-base", one, other) if one else None
        return None

    def pushable(self, ours: str | None, theirs: str | None) -> str | None:
        """Returns `ours`, unless a commit of it that the remote lacks holds a file that no host would take.

        Those commits then become one, without such files. The reflog keeps the old ones.
        """
        if not ours or ours == theirs:
            return ours
        listing = ["--objects", f"--filter=blob:limit={LARGEST_FILE + 1}", "--filter-print-omitted"]
        said = self._text("rev-list", *listing, ours, *(["--not", theirs] if theirs else []))
        if not (large := {row[1:] for row in said.split("\n") if row.startswith("~")}):
            return ours
        index = self._load_index(ours)
        rows = (row.split("\t", 1) for row in _names(self._git("ls-files", "-z", "--stage", env=index)))
        self._update(
            index, "--force-remove", paths=[path for details, path in rows if details.split()[1] in large]
        )
        tree = self._text("write-tree", env=index)
        return self._commit_tree(tree, theirs, "Leave out files that are too large to push", "seat")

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
        `MIRRORED`, as it stands on disk. `files` take the place of what is on disk. A file that is
        too large for a host is left out, and named in `too_large`.
        """
        index = self._load_index(base)
        listed = _names(self._git("ls-files", "-z", "--others", "artifacts", env=index))
        paths = [name for name in map(segment_name, range(last + 1)) if name not in files]
        paths += filter(ARTIFACT.fullmatch, listed)
        if whole:
            add_git_rules(self.study)
            listed = _names(self._git("ls-files", "-z", "--cached", "--others", *MIRRORED, env=index))
            paths += filter(MIRRORED_PATH.fullmatch, listed)
        self.too_large = sorted(filter(self._is_too_large, paths))
        self._update(index, "--add", "--remove", paths=[path for path in paths if path not in self.too_large])
        # An older version of a document must not pass for this one.
        self._update(
            index, "--force-remove", paths=[path for path in self.too_large if path.startswith("documents/")]
        )
        rows = [
            f"0 {'0' * len(blob)}\t{segment_name(number)}"
            for number, blob in self.segments(base).items()
            if number > last
        ]
        for path, data in files.items():
            rows.append(f"100644 {self._text('hash-object', '-w', '--stdin', feed=data)}\t{path}")
        self._git(
            "update-index", "--index-info", feed="".join(f"{row}\n" for row in rows).encode(), env=index
        )
        tree = self._text("write-tree", env=index)
        if base and tree == self._resolve(f"{base}^{{tree}}"):
            return base
        return self._commit_tree(tree, base, message, author)

    def _is_too_large(self, path: str) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.lstat(f"{self.study}/{path}").st_size > LARGEST_FILE
        return False

    def _update(self, index: Mapping[str, str], *options: str, paths: Sequence[str]) -> None:
        if paths:
            self._git("update-index", *options, "-z", "--stdin", feed=_listing(paths), env=index)

    def _commit_tree(self, tree: str, base: str | None, message: str, author: str) -> str:
        parents = ["-p", base] if base else []
        return self._text(
            "commit-tree", "--no-gpg-sign", *parents, "-m", message, tree, env=_identity(author)
        )

    def take(self, commit: str, since: str | None) -> None:
        """Take what changed after `since`, but for the ledger and checkpoint: those are checked first."""
        # A remote's first commit, such as a host makes, may have rules of its own. Both sets are kept.
        rules = GIT_RULES if since else read_git_rules(self.study)
        since = since or self._text("hash-object", "-t", "tree", "--stdin")
        changes = _names(self._git("diff-tree", "-r", "-z", "--no-renames", "--name-status", since, commit))
        edited = []
        if any(path.split("/")[0] in _EDITABLE for path in changes[1::2]):
            edited = _names(self._git("diff", "-z", "--name-only", since, "--", *_EDITABLE))
        wanted = []
        for change, path in zip(changes[::2], changes[1::2], strict=True):
            top = path.split("/")[0]
            if top in ("ledger", "checkpoint", ".lock") or (path in edited and (self.study / path).exists()):
                continue
            if top == "artifacts" and (not ARTIFACT.fullmatch(path) or (self.study / path).exists()):
                continue
            if change != "D":
                wanted.append(path)
            elif top in ("documents", "templates") and ".." not in path.split("/"):
                (self.study / path).unlink(missing_ok=True)
        if wanted:
            index = self._load_index(commit)
            self._git("checkout-index", "--force", "-z", "--stdin", feed=_listing(wanted), env=index)
        if not GIT_RULES.keys().isdisjoint(wanted):
            add_git_rules(self.study, rules)

    def advance(self, commit: str) -> None:
        """Move the branch and git's own index, so that `git status` is true."""
        self._clear_stale("HEAD", f"refs/heads/{self._branch()}")
        self._git("update-ref", "-m", "seat", "HEAD", commit)
        Path(self._load_index(commit)["GIT_INDEX_FILE"]).replace(self.folder / "index")

    def tidy(self) -> None:
        """Each commit stores the ledger's last file whole, and git itself packs only by number of objects."""
        with suppress(GitFailed):
            counts = dict(line.split(": ", 1) for line in self._text("count-objects", "-v").splitlines())
            if int(counts["size"]) > min(max(int(counts["size-pack"]), _LEAST_LOOSE_KIB), _MOST_LOOSE_KIB):
                # A version is most like the one before, so a small window finds it.
                repack = ("repack", "-d", "-l", "-q", "--window=2", "--depth=200")
                try:
                    self._git(*repack, "--geometric=2")
                except GitFailed:  # before git 2.32
                    self._git(*repack)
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
        names = [
            *(f"{ref}.lock" for ref in refs),
            "packed-refs.lock",
            "packed-refs.new",
            "reftable/tables.list.lock",
        ]
        for lock in (*(self.folder / name for name in names), *(self.folder / _QUEUE).glob("*.lock")):
            deadline = time.monotonic() + 2
            while lock.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            # With reftable, `refs/heads` is a file.
            with suppress(FileNotFoundError, NotADirectoryError):
                lock.unlink()
