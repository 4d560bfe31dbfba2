"""Keeping a study and its git remote in step. In remote order, only what it accepted enters the ledger."""

from collections.abc import Callable
from contextlib import nullcontext, suppress

from ...charter.state.state import State
from ...ledger import disk
from ...ledger.checkpoint import sign_head
from ...ledger.errors import InputError, IntegrityError, Unavailable
from ...ledger.keys import Signer
from ...ledger.store import MAX_SEGMENT_BYTES, Tip, segment_name
from ...ledger.transport import Repository
from ..study.heads import check_seen
from ..study.snapshot import Snapshot
from ..study.study import Study
from ..study.transaction import Transaction
from .turn import Turn


class RemoteFault(IntegrityError):
    def __init__(self, what: object) -> None:
        super().__init__(f"on the remote, {what}; nothing was taken from it. `seat repair` sets it right")


def require_remote(repository: Repository) -> str:
    if remote := repository.remote():
        return remote
    raise InputError(
        f"this study has no git remote; add one with `git -C {repository.study} remote add origin URL`"
    )


def pull(study: Study, repository: Repository, remote: str) -> str | None:
    """Fetch, and take what is new if this copy follows the remote. Returns the commit to build on.

    The caller holds the study's turn and the repository's lock.
    """
    study.catch_up()
    # Read before fetching: another clone of this user's may move on after it.
    heads = study.seen_heads.all()
    theirs, ours = repository.fetch(remote), repository.head()
    with study.snapshot() as state:
        follows, ordered, tip = study.marker.is_clone(state), state.charter.order == "remote", state.tip
    behind = _take_entries(study, repository, theirs, ours, tip, follows)
    # Until its first push, a study is ahead of the remote that is to order it.
    if behind and follows and not (tip.tree.size == 1 and not repository.segments(theirs)):
        raise RemoteFault(
            f"the ledger has been cut back: it lacks entries that this copy has, up to #{tip.tree.size - 1}"
        )
    if theirs and (since := repository.fork_point(ours, theirs)) != theirs:
        repository.take(theirs, since)
        if follows and (checkpoint := repository.file(theirs, "checkpoint")):
            disk.replace(study.folder / "checkpoint", checkpoint)
        repository.advance(ours := theirs)
    study.look_again()

    def check(state: Snapshot) -> None:
        # Having just fetched, a copy that the remote orders may lag no other.
        for seen in heads if ordered else []:
            check_seen(state, seen, study.folder)

    study.read(check)
    return ours if follows and not ordered else repository.pushable(ours, theirs)


def _take_entries(
    study: Study, repository: Repository, theirs: str | None, ours: str | None, tip: Tip, follows: bool
) -> bool:
    """Returns whether the remote lacks entries that we have."""
    remote, committed, end = repository.segments(theirs), repository.segments(ours), (tip.segment, tip.offset)
    reached = (0, 0)
    for segment, blob in remote.items():
        if segment < end[0] and committed.get(segment) == blob and segment != max(remote):
            continue
        data = repository.blob(blob)
        known = (
            b"" if segment > end[0] else study.store.read(segment)[: end[1] if segment == end[0] else None]
        )
        reached = (segment, len(data))
        if data == known or (known.startswith(data) and segment == max(remote)):
            continue
        if not data.startswith(known) or segment < end[0] or len(data) > MAX_SEGMENT_BYTES:
            pairs = zip(data.split(b"\n"), known.split(b"\n"), strict=False)
            line = next((number for number, (one, other) in enumerate(pairs, 1) if one != other), 1)
            raise RemoteFault(
                f"history was rewritten: {segment_name(segment)}, line {line} differs from this copy"
            )
        if not follows:
            raise RemoteFault(
                f"{segment_name(segment)} has lines that this study, which orders its own, did not write"
            )
        try:
            study.receive(segment, data)
        except IntegrityError as error:
            raise RemoteFault(error) from None
    if missing := set(range(max(remote, default=0))) - remote.keys():
        raise RemoteFault(f"{segment_name(min(missing))} is missing")
    return reached < end


def append(
    study: Study, fill: Callable[[Transaction], None], signer: Callable[[State], Signer], *, keep_turn: bool
) -> None:
    """Fetch, sign on the new head, push; on a lost race or a lost reply, the same again."""
    repository = Repository(study.folder)
    remote = require_remote(repository)
    with Turn(repository, remote) as turn:
        while True:
            turn.wait()
            with repository.lock.hold():
                base = pull(study, repository, remote)
                is_due = turn.is_due()
                # Held to the end, for the sake of a local writer while the order changes to remote.
                with study.store.lock.hold() if study.last_seen()[0] == "local" else nullcontext():
                    # Never committed: the entries enter the ledger as any others do that the remote has.
                    with study.transaction() as made:
                        key = signer(made.state)
                        fill(made)
                        checkpoint = sign_head(made.state.head, key).encode()
                    if not made.entries:
                        return
                    if not is_due:
                        continue
                    segments = _grown_files(study, made)
                    files = {"checkpoint": checkpoint} | {segment_name(at): it for at, it in segments.items()}
                    body, whole = made.entries[-1].body, not repository.segments(base)
                    message = f"Record {body.kind} #{body.index}"
                    commit = repository.commit(
                        base, message, key.name, last=max(segments), files=files, whole=whole
                    )
                    if not turn.push(commit, keep=keep_turn):
                        continue
                    # The remote has it, so it is recorded; the next pull finishes whatever fails here.
                    with suppress(OSError, Unavailable):
                        for segment, data in segments.items():
                            study.receive(segment, data)
                        disk.replace(study.folder / "checkpoint", checkpoint)
                        repository.advance(commit)
                        study.read(lambda _: None)
                        # Not while others wait for the rest of this turn.
                        if not (keep_turn and repository.tickets):
                            repository.tidy()
                    return


def _grown_files(study: Study, made: Transaction) -> dict[int, bytes]:
    return {
        it.segment: (study.store.read(it.segment)[: it.offset] if it.offset else b"") + it.data
        for it in made.chunks
    }


def sync(study: Study) -> None:
    """Bring a clone up to its remote."""
    repository = Repository(study.folder)
    if remote := repository.remote():
        with repository.lock.hold():
            before = study.last_seen()
            pull(study, repository, remote)
            if study.last_seen() != before:
                repository.tidy()
