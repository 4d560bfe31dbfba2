"""Commits a study and pushes it."""

from collections.abc import Callable

import msgspec

from ...ledger.checkpoint import Head
from ...ledger.errors import Refused, Unavailable
from ...ledger.store import Tip
from ...ledger.transport import Repository
from ..study.commit import commit_study
from .remote_order import pull
from .turn import Turn
from .writer import Writer

# Writes the documents, and says which head they show and where in the files that head ends.
Prepare = Callable[[], tuple[Head, Tip]]


class Mirrored(msgspec.Struct):
    commit: str
    size: int
    # The remote that now has it, if there is one.
    pushed_to: str | None
    # Files that stay on this machine, since git hosts refuse their size.
    too_large: list[str] = []


def mirror(writer: Writer, prepare: Prepare) -> Mirrored:
    """`prepare` runs after each fetch, so that documents match the ledger that is pushed."""
    return writer.study.guarded(lambda: _mirror(writer, prepare))


def _mirror(writer: Writer, prepare: Prepare) -> Mirrored:
    study, repository = writer.study, Repository(writer.study.folder)
    study.look_again()
    local = study.peek(lambda state: state.charter.order == "local")
    if local and study.peek(study.marker.is_clone):
        raise Refused("local-order", "this is a read-only clone; mirror from the original")
    remote = repository.remote()
    offline = None
    with Turn(repository, remote or "") as turn:
        while True:
            turn.wait()
            with repository.lock.hold():
                try:
                    base = pull(study, repository, remote) if remote else repository.head()
                except Unavailable as error:
                    if not local:
                        raise
                    base, offline = repository.head(), error
                if not turn.is_due():
                    continue
                head, tip = prepare()
                signer = study.peek(writer.current_signer)
                commit = commit_study(study, repository, base, head, tip, signer, "Mirror")
                if local or not remote:
                    repository.advance(commit)
                if offline:
                    raise Unavailable(f"committed here, but not pushed: {offline}")
                if remote:
                    if not turn.push(commit):
                        continue
                    repository.advance(commit)
                    study.unmirrored.drop(keep=range(tip.segment, 10**6))
                repository.tidy()
                return Mirrored(commit, head.size, remote, repository.too_large)
