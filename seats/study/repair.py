"""Puts a damaged ledger right from every copy at hand, and destroys nothing.

Each sound line says which root it follows, so lines from the working files, git, the remote and this user's
own copy can be pooled and chained again. What is left over goes to `quarantine/`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress

import msgspec

from ...charter.state.records import Member
from ...charter.state.state import State
from ...ledger import disk
from ...ledger.checkpoint import open_note
from ...ledger.entry import Entry, Malformed, NewerFormat, check, parse
from ...ledger.errors import IntegrityError, Unavailable
from ...ledger.keys import Signer, key_bytes
from ...ledger.store import Chunk, Tip, lay
from ...ledger.transport import Repository
from ..home.seen_heads import Seen, SeenHeads
from ..home.unmirrored import Unmirrored
from .commit import commit_study
from .heads import LostHead, check_checkpoint, read_checkpoint
from .study import Study


class Repaired(msgspec.Struct):
    size: int
    # Entries that the working files lacked, or held damaged.
    restored: int
    quarantined: list[str]
    pushed: bool
    # Why the remote could not be used, if it could not.
    offline: str = ""


def repair(study: Study, signer: Callable[[State], Signer | None]) -> Repaired:
    """Raises LostHead if no copy reaches a head that was seen; only a steward's `recover` gets past that."""
    repaired = study.guarded(lambda: _Repair(study, signer).run())
    try:
        study.read(lambda _: None)
    except LostHead as lost:
        advice = "no copy here has it. Find one, or have a steward run `seat recover --reason WHY`"
        raise LostHead(f"{lost}; {advice}", lost.size, lost.root) from None
    return repaired


def set_checkpoint_aside(study: Study) -> list[str]:
    path = study.folder / "checkpoint"
    if not path.exists():
        return []
    kept = study.store.quarantine("checkpoint", path.read_bytes())
    path.unlink()
    return [str(kept)]


class _Repair:
    def __init__(self, study: Study, signer: Callable[[State], Signer | None]) -> None:
        # Asked last: which seat this is may not be known until the ledger is whole again.
        self.signer, self.study, self.store = signer, study, study.store
        self.repository = Repository(self.study.folder)
        place = self.study.home.place(self.study.folder)
        self.study_id = place.study if place else None

    def run(self) -> Repaired:
        study, repository = self.study, self.repository
        with ExitStack() as locks:
            remote, ours, theirs, offline = repository.remote(), None, None, ""
            if study.has_git:
                locks.enter_context(repository.lock.hold())
                ours = repository.head()
                try:
                    theirs = repository.fetch(remote) if remote else None
                except Unavailable as error:
                    remote, offline = None, str(error)
            locks.enter_context(self.store.lock.hold())
            with suppress(IntegrityError, NewerFormat):
                study.catch_up()
            with study.snapshot() as state:
                if state.size and not self.study_id:
                    self.study_id = state.founding.id
            own = study.home.study_folder(self.study_id) if self.study_id else None
            copy = Unmirrored(own, study.folder) if own else None
            tip, sources = self._gather(ours, theirs, copy)
            chain, recovered = self._choose(tip, sources, SeenHeads(own, study.folder).all() if own else [])

            kept = {entry.line for entry in chain}
            quarantined = [
                str(self.store.quarantine(name, b"".join(line + b"\n" for line in rest)))
                for name, lines in sources.items()
                if (rest := [line for line in lines if line not in kept])
            ]
            changed = self._rewrite(tip, chain, copy)
            quarantined += self._mend_checkpoint(recovered)
            restored = len(kept - set(sources["ledger"]))
            stale = theirs is not None and sources["remote"] != [entry.line for entry in chain]
            writable = study.peek(
                lambda state: state.charter.order == "remote" or not study.marker.is_clone(state)
            )
            pushed = bool(remote and writable and (stale or quarantined))
            if study.has_git and writable and (changed or quarantined or stale):
                self._publish(remote if pushed else None, ours, theirs)
            size = study.peek(lambda state: state.size)
            return Repaired(size, restored, sorted(set(quarantined)), pushed, offline)

    def _gather(
        self, ours: str | None, theirs: str | None, copy: Unmirrored | None
    ) -> tuple[Tip, dict[str, list[bytes]]]:
        """The lines of each copy, from the first file on which any two disagree."""
        store = self.store
        working = list(store.marks())
        spare = copy.files() if copy else {}
        commits = {"git": self.repository.segments(ours), "remote": self.repository.segments(theirs)}
        hashes = dict(zip(working, self.repository.hashes(working), strict=True)) if ours or theirs else {}
        differing = [at for blobs in commits.values() for at, blob in blobs.items() if hashes.get(at) != blob]
        differing += [
            at for at, path in spare.items() if at not in working or path.read_bytes() != store.read(at)
        ]
        differing += [at for at in working if theirs and at not in commits["remote"]]
        with self.study.snapshot() as state:
            tip = state.tip_before(start := min([state.tip.segment, *differing]))
        files = {
            "ledger": [store.path(at).read_bytes() for at in working if at >= start],
            "copy": [spare[at].read_bytes() for at in sorted(spare) if at >= start],
        } | {
            name: [self.repository.blob(blob) for at, blob in blobs.items() if at >= start]
            for name, blobs in commits.items()
        }
        # Git's line-ending conversion adds a CR that was never signed.
        return tip, {
            name: [line.removesuffix(b"\r") for data in each for line in data.split(b"\n") if line]
            for name, each in files.items()
        }

    def _choose(
        self, tip: Tip, sources: dict[str, list[bytes]], heads: Sequence[Seen]
    ) -> tuple[list[Entry], bool]:
        """The best chain, and whether it holds a `recover` that the working files did not."""
        following: dict[str, list[Entry]] = defaultdict(list)
        stewards = {it.keys[-1] for it in self._seats() if "steward" in it.roles}

        def recovers(chain: list[Entry]) -> list[Entry]:
            return [it for it in chain if it.body.kind == "recover" and it.body.key in stewards]

        for line in dict.fromkeys(line for lines in sources.values() for line in lines):
            try:
                check(line)
            except Malformed:
                continue
            except NewerFormat as newer:
                # A steward's move to a new format is not damage. Anyone else's line in one is.
                if newer.key in stewards:
                    raise
                continue
            entry = parse(line)
            if entry.body.index > 0 or self.study_id in (None, entry.id):
                following[entry.body.prev].append(entry)
        remote, ours = set(sources["remote"]), set(sources["ledger"])

        def merit(found: tuple[list[Entry], str]) -> tuple[int, ...]:
            chain, root = found
            roots = {entry.body.prev for entry in chain} | {root}
            reached = sum(seen.root in roots for seen in heads)
            return (
                len(recovers(chain)),
                reached,
                sum(entry.line in remote for entry in chain),
                len(chain),
            )

        chain, _ = max(_chains(tip, following), key=merit)
        if not chain and not tip.tree.size:
            raise IntegrityError("entry #0 is damaged, and no copy here has it; clone the study again")
        return chain, any(entry.line not in ours for entry in recovers(chain))

    def _seats(self) -> list[Member]:
        with self.study.snapshot() as state:
            return [member for member in state.members() if member.revoked is None]

    def _rewrite(self, tip: Tip, chain: list[Entry], copy: Unmirrored | None) -> bool:
        chunks: list[Chunk] = []
        start, present = tip.segment, self.store.marks()
        for entry in chain:
            lay(chunks, tip, entry.line)
            tip.advance(entry.line, entry.leaf)
        end = start + len(chunks)
        changes = [
            it
            for it in chunks
            if it.segment not in present or self.store.path(it.segment).read_bytes() != it.data
        ]
        surplus = [segment for segment in present if segment >= end]
        if copy:
            # First, so that a crash below cannot lose a line that is moving between files.
            for chunk in chunks:
                copy.replace(chunk)
            copy.drop(keep=range(end))
        for chunk in changes:
            disk.replace(self.store.path(chunk.segment), bytes(chunk.data))
        for segment in reversed(surplus):
            self.store.path(segment).unlink()
        disk.sync(self.store.folder)
        self.study.catch_up()
        return bool(changes or surplus)

    def _mend_checkpoint(self, recovered: bool) -> list[str]:
        """One that a current key signed and the ledger does not reach is evidence of a loss, so it stays."""
        study = self.study
        if (note := read_checkpoint(study.folder)) is None:
            return []
        with study.snapshot() as state:
            try:
                check_checkpoint(state, note, "the checkpoint")
                return []
            except LostHead:
                with suppress(ValueError):
                    open_note(note, [(it.name, key_bytes(it.keys[-1])) for it in self._seats()])
                    if not recovered:
                        return []
            except IntegrityError:
                pass
        return set_checkpoint_aside(study)

    def _publish(self, remote: str | None, ours: str | None, theirs: str | None) -> None:
        """An ordinary commit on top of whatever the remote has."""
        study, repository, base = self.study, self.repository, ours
        if theirs and (since := repository.fork_point(ours, theirs)) != theirs:
            repository.take(theirs, since)
            base = theirs
        if remote:
            base = repository.pushable(base, theirs)
        head = None
        # No new checkpoint is signed over a loss.
        with suppress(LostHead):
            head = study.read(lambda state: state.head)
        tip, signer = study.peek(lambda state: (state.tip, self.signer(state)))
        commit = commit_study(study, repository, base, head, tip, signer, "Repair the ledger to")
        if remote:
            repository.push(remote, commit)
        repository.advance(commit)


def _chains(start: Tip, following: dict[str, list[Entry]]) -> Iterator[tuple[list[Entry], str]]:
    """Every way to go on from `start` as far as the lines allow, each with its last root."""
    forks: list[tuple[Tip, list[Entry]]] = [(start.copy(), [])]
    while forks:
        tip, chain = forks.pop()
        while options := [it for it in following[tip.tree.root().hex()] if it.body.index == tip.tree.size]:
            for other in options[1:]:
                forks.append((branch := tip.copy(), [*chain, other]))
                branch.tree.append(other.leaf)
            chain.append(options[0])
            tip.tree.append(options[0].leaf)
        yield chain, tip.tree.root().hex()
