"""Whether a search's candidates could have had a hand in their own scores."""

import re
from collections.abc import Iterable, Iterator

from ..entries.payloads import Receipt, Signed
from ..plans.goals import is_timed_search
from ..results import Results
from ..search.matrix import CONFIRM, candidate_of
from ..search.records import START
from ..state.state import State
from .commands import counted_receipts
from .problem import AuditCheck, Problem, count

# Among the names that a scorer used, this says that most calls were far faster when they were made again.
REMEMBERED = "(remembered)"
# This follows the path of a stand-in that the scorer read, in the belief that it was the candidate's source.
AS_TEXT = " (read as text)"
_MOST_NAMED = 12
_CHECKER = re.compile(
    r"(?:^|[._])(?:is_?(?:solution|valid|correct)|verify|validate|check|grade)(?![a-z])", re.I
)

SELF_SCORED = AuditCheck("self-scored", "qualified", "The candidate scored itself")


def self_scored(state: State, results: Results) -> Iterator[Problem]:
    if results.matrix.plan.is_self_scored:
        yield SELF_SCORED.problem(
            "the plan has no scorer, so only the candidate's own code vouches for its result"
        )


CODE_IN_OUTPUT = AuditCheck(
    "code-in-output", "qualified", "The scorer may have run the candidate with all its own rights"
)
DECLARED_UNLOADED = AuditCheck(
    "declared-unloaded",
    "noted",
    "That the scorer runs none of the candidate's code is declared and not checked",
    is_in_methods=True,
)


def code_in_output(state: State, results: Results) -> Iterator[Problem]:
    assert results.search
    holding = [receipt for receipt in counted_receipts(results) if receipt.payload.evidence.output_code]
    if kinds := sorted({kind for receipt in holding for kind in receipt.payload.evidence.output_code}):
        message = f"the output of {count(len(holding), 'run')} held {' or '.join(kinds[:_MOST_NAMED])}"
        entries = [receipt.index for receipt in holding]
        if results.search.matrix.search.scorer_loads_code:
            yield CODE_IN_OUTPUT.problem(message, entries)
        else:
            yield DECLARED_UNLOADED.problem(
                f"{message}, and the plan has `scorer_loads_code = false`", entries
            )


CALLED_NAMES = AuditCheck("called-names", "noted", "The scorer called the candidate, in a sandbox of its own")
SELF_CHECKED = AuditCheck(
    "self-checked", "qualified", "The candidate may have checked its own answer", is_dismissible=True
)
UNLIKE_THE_START = AuditCheck(
    "unlike-the-start",
    "qualified",
    "The champion may have been spared a part of the scorer's work",
    is_dismissible=True,
)
REMEMBERED_ANSWERS = AuditCheck(
    "remembered-answers",
    "qualified",
    "The champion may have remembered its answers, and not worked them out",
    is_dismissible=True,
)
READ_STAND_IN = AuditCheck(
    "read-stand-in",
    "qualified",
    "Whatever the scorer made of the candidate's source is not about the candidate",
    is_dismissible=True,
)


def read_as_text(names: list[str]) -> list[str]:
    return [name.removesuffix(AS_TEXT) for name in names if name.endswith(AS_TEXT)]


def checkers(names: list[str]) -> list[str]:
    """The names that sound like a check of another's answer. With only one, checking is the task itself."""
    plain = [name for name in names if not name.endswith(")")]
    found = [name for name in plain if _CHECKER.search(name)]
    return found if len(found) < len(plain) else []


def called_names(state: State, results: Results) -> Iterator[Problem]:
    """The start shows what the scorer does with honest code.

    A champion that raises where the start did not may skip the hard cases, one that changes its arguments may
    change the question, and one whose result has methods may work after the clock has stopped.
    """
    receipts = counted_receipts(results)
    starts = [receipt for receipt in receipts if candidate_of(receipt.payload.run) == START]
    champions = [
        receipt
        for receipt in receipts
        if receipt.payload.run.stage == CONFIRM and candidate_of(receipt.payload.run) != START
    ]
    if not (names := _names([*starts, *champions])):
        return
    remembering = [receipt.index for receipt in champions if REMEMBERED in receipt.payload.evidence.called]
    if len(remembering) > len(champions) / 2 and is_timed_search(results.matrix.plan):
        message = "it was far faster on arguments that the scorer had given it before"
        yield REMEMBERED_ANSWERS.problem(message, remembering)
    yield CALLED_NAMES.problem(f"it used {listed(names)}")
    if read := read_as_text(names):
        yield READ_STAND_IN.problem(f"the scorer read {listed(read)} as text, and found only a stand-in")
    if checks := checkers(names):
        yield SELF_CHECKED.problem(f"the scorer used the candidate's {listed(checks)}")
    if new := sorted(set(names).difference(_names(starts))):
        entries = [receipt.index for receipt in champions if set(new).intersection(_names([receipt]))]
        yield UNLIKE_THE_START.problem(f"only its runs, and none of the start's, show {listed(new)}", entries)


def _names(receipts: Iterable[Signed[Receipt]]) -> list[str]:
    return sorted({name for receipt in receipts for name in receipt.payload.evidence.called} - {REMEMBERED})


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
