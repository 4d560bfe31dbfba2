"""Inside a sandbox: the half of `propose` and `checkout` that runs git.

The agent controls its clone's hooks and configuration, so git runs there only with the agent's own rights.
"""

from collections.abc import Mapping
from functools import partial
from itertools import takewhile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...charter.entries.payloads import Prereg
from ...charter.entries.values import describe, plain
from ...charter.search.changes import Changes, is_editable
from ...charter.search.matrix import SearchMatrix
from ...charter.search.records import candidate_name
from ...engine.command.code.candidate import CommitNote, commit_changes, commit_named, require_committed
from ..inputs.candidate import read_code
from ..inputs.parent import MOST_COMPARED, trail_at
from ..running.checkout import CheckedOut
from ..running.listener import Listener
from .client import ask
from .wire import Reply, Work


class Terms(msgspec.Struct):
    """A search as one agent has it. The source's commit is the first of its clone."""

    prereg: Prereg
    revision: int
    clone: str


class Placing(msgspec.Struct):
    """What a checkout is to commit. There is no note if the clone is there already."""

    placed: CheckedOut
    changes: Changes
    note: CommitNote | None


def terms_of(listener: Listener, plan: str) -> tuple[SearchMatrix, Path]:
    terms = msgspec.convert(ask(listener, "terms", {"plan": plan}).value, Terms, strict=False)
    return SearchMatrix(terms.prereg, terms.revision), Path(terms.clone)


def proposal(listener: Listener, plan: str) -> Work:
    matrix, root = terms_of(listener, plan)
    changes, commit = read_code(matrix, root, None)
    files = {path: change.now for path, change in changes.items()}
    return replace(_history(matrix, root, commit), files=files) if commit else Work()


def check_out(listener: Listener, arguments: Mapping[str, object]) -> Reply:
    matrix, root = terms_of(listener, str(arguments["plan"]))
    source = matrix.pins.source
    assert source
    may_change = partial(is_editable, matrix.plan, source)
    require_committed(root, may_change, "commit or stash them first")
    reply = ask(listener, "checkout", arguments, work=_history(matrix, root, commit_named(root, "HEAD")))
    placing = msgspec.convert(reply.value, Placing, strict=False)
    placed = placing.placed
    if placing.note:
        placed.commit = commit_changes(root, source, placing.changes, may_change, placing.note)
    settings = f"; its settings: {describe(placed.settings)}" * bool(placed.settings)
    return Reply(plain(placed), f"{candidate_name(placed.candidate)} is in the working tree{settings}\n")


def _history(matrix: SearchMatrix, root: Path, commit: str) -> Work:
    trail = trail_at(matrix, root, commit)
    since = len([*takewhile(lambda ancestor: not ancestor.entry, trail.ancestors)])
    compared = (ancestor.commit for ancestor in trail.ancestors[: since + 1][:MOST_COMPARED])
    listings = {each: trail.files_at(each) for each in compared}
    return Work(commit, ancestors=[*trail.ancestors], moves=[*trail.moves], listings=listings)
