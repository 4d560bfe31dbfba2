"""What belongs in the store, and under which name.

DIGEST            a file that a receipt or an unseal names
data-DIGEST.tar   a data set that a plan pins
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec

from ...charter.entries.payloads import Artifact, Receipt, Unseal
from ...charter.plans.plan import Plan
from ...charter.state.records import RunRecord, Stored
from ...charter.state.state import State
from ...engine.job import Result
from ...ledger.errors import Unavailable
from ..study.artifacts import Artifacts, file_digest

# The others hold what a command printed or reported, which may be private.
_NEVER_PRIVATE = ("weights", "curve", "environment", "setup")
_LARGEST_NOTE = 1 << 20


class Trained(msgspec.Struct, frozen=True):
    """What an unseal names: all that a receipt will say of training, for another seat to test the run."""

    # With no paths and no advice.
    result: Result
    files: dict[str, Artifact]


class Altered(Unavailable):
    """A file is not what its name says."""


def data_name(digest: str) -> str:
    return f"data-{digest}.tar"


def may_leave(plan: Plan, role: str) -> bool:
    """Whether a run's file may go to the store."""
    return role in _NEVER_PRIVATE or plan.store_output or (role == "output" and plan.mirror_output)


def of_receipt(plan: Plan, files: Mapping[str, Artifact]) -> list[Artifact]:
    return [it for role, it in files.items() if may_leave(plan, role) and not it.mirrored]


def belongs(state: State, named: Sequence[Stored]) -> bool:
    """Whether a file that receipts name is for the store.

    The first receipt decides, under the revision that it ran under. Else anyone could have a private log
    sent, by revising its plan or by calling it the weights of another receipt.
    """
    first = min(named, key=lambda it: it.receipt)
    # A candidate's code travels with the study.
    if not isinstance(receipt := state.admitted(first.receipt), Receipt):
        return False
    plan = state.matrix(state.plan(first.plan), receipt.run.revision).plan
    return first.artifact in of_receipt(plan, receipt.artifacts)


def notes_of(state: State, record: RunRecord) -> list[str]:
    """The digests of a run's `Trained` notes, the latest first."""
    unseals = (state.signed(index, Unseal).payload for index in reversed(record.unseals))
    return list(dict.fromkeys(it.trained for it in unseals if it.trained))


def read_note(artifacts: Artifacts, digest: str) -> Trained | None:
    file = artifacts.find(digest)
    if file and file.stat().st_size <= _LARGEST_NOTE and file_digest(file) == digest:
        with suppress(msgspec.DecodeError):
            return msgspec.msgpack.decode(file.read_bytes(), type=Trained)
    return None


def checked(content: Iterable[bytes], digest: str, size: int | None, where: str) -> Iterator[bytes]:
    """The same blocks. It raises `Altered` at their end if the digest is wrong, or as soon as the size is."""
    hasher, seen = hashlib.sha256(), 0
    for block in content:
        hasher.update(block)
        if size is not None and (seen := seen + len(block)) > size:
            break
        yield block
    if hasher.hexdigest() != digest:
        raise Altered(f"the file {digest[:12]} {where} has been altered")
