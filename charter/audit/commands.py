"""What else a command's result may have depended on, beyond what its plan pins."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from ..entries.payloads import Receipt, Signed
from ..entries.values import spell
from ..results import Results
from ..results.dependencies import (
    FOLDER,
    HUB,
    STALE,
    WEIGHTS,
    WRITTEN,
    Dependencies,
    Recorded,
    counts_if_absent,
    in_words,
    key_of,
    parts,
    subject,
)
from ..results.uses import uses
from ..state.state import State
from .problem import AuditCheck, Problem, by_method, count

_MOST_NAMED = 12
_CODE_DIGEST = re.compile(r" [0-9a-f]{16}")
# Some dependencies, and the receipts that say the same of them.
_Alike = tuple[Dependencies, list[Signed[Receipt]]]


UNPINNED_CODE = AuditCheck("unpinned-code", "qualified", "Code that the plan did not register may have run")
NO_SANDBOX = AuditCheck(
    "no-sandbox",
    "qualified",
    "Nothing stopped the runs from reading other files on their machine",
    milder="noted",
)


def without_sandbox(state: State, results: Results) -> Iterator[Problem]:
    copied = [
        receipt for receipt in counted_receipts(results) if receipt.payload.evidence.isolation == "copy"
    ]
    if exposed := [receipt for receipt in copied if receipt.payload.evidence.tree_differed]:
        message = (
            f"{count(len(exposed), 'run')} had no sandbox while the working tree differed from the pinned "
            f"source, so other code may have run ({runs_by_method(results, exposed)})"
        )
        yield UNPINNED_CODE.problem(message, [receipt.index for receipt in exposed])
    if copied:
        message, sealed = f"{count(len(copied), 'run')} had no sandbox", results.matrix.plan.sealed
        why = f"nothing kept training from the sealed data {', '.join(sealed)}" if sealed else ""
        message += f", so {why}" if sealed else ", but only a private copy of the source"
        yield NO_SANDBOX.problem(message, [receipt.index for receipt in copied], is_mild=not sealed)


DIFFERING_DEPENDENCIES = AuditCheck(
    "differing-dependencies", "qualified", "The runs did not all use the same software"
)
UNUSED_DIFFERENCES = AuditCheck(
    "unused-differences", "noted", "The runs differed in things that they were not seen to use"
)
UNCOMPARED_VARIABLES = AuditCheck(
    "uncompared-variables", "noted", "Nothing shows that all runs had the same environment variables"
)
UNPINNED_FILES = AuditCheck(
    "unpinned-files", "noted", "The runs read files that could have changed unnoticed"
)


def differing_dependencies(state: State, results: Results) -> Iterator[Problem]:
    """The runs of one stage are compared with one another, so they should depend on the same things."""
    stages: dict[str, dict[int, _Alike]] = defaultdict(dict)
    recorded = Recorded(state)
    for receipt in counted_receipts(results):
        if receipt.payload.evidence.isolation:
            marks = recorded.of(receipt)
            stages[receipt.payload.run.stage].setdefault(id(marks), (marks, []))[1].append(receipt)
    outside = set()
    for stage, alike in stages.items():
        groups = list(alike.values())
        names = sorted({name for marks, _ in groups for name in marks})
        # A run may have marked a folder before any run on its machine had written there.
        written = {FOLDER.format(folder) for name in names if (folder := subject(WRITTEN, name))}
        names = [name for name in names if name not in written]
        # The weights are part of a folder that is named anyway.
        outside |= {
            in_words(name) for name in names if name.startswith("file ") and not subject(WEIGHTS, name)
        }
        for name in (name for name in names if name.startswith(STALE)):
            if not (using := [receipt for marks, runs in groups if uses(marks, name) for receipt in runs]):
                continue
            message = (
                f"the package {name.removeprefix(STALE)} was installed from the repository, and not from the "
                f"pinned source ({runs_by_method(results, using)} in stage {stage})"
            )
            yield UNPINNED_CODE.problem(message, sorted(receipt.index for receipt in using))
        odd = {name: runs for name in names if (runs := _odd_ones(name, groups))}
        used = {name: runs for name in odd if (runs := _odd_users(name, groups))}
        unused = {name: runs for name, runs in odd.items() if name not in used}
        for check, found in ((DIFFERING_DEPENDENCIES, used), (UNUSED_DIFFERENCES, unused)):
            if found:
                message = (
                    f"some runs of stage {stage} differ from the rest in {_listed(results, found, groups)}"
                )
                yield check.problem(message, sorted({it.index for runs in found.values() for it in runs}))
        if len({key_of(mark) for marks, _ in groups for mark in marks.values()} - {""}) > 1:
            message = (
                f"several users ran stage {stage}, and one's variables' values cannot be held to another's"
            )
            yield UNCOMPARED_VARIABLES.problem(message)
    if outside:
        yield UNPINNED_FILES.problem(f"runs used the unpinned {', '.join(sorted(outside)[:_MOST_NAMED])}")


def _listed(results: Results, odd: dict[str, list[Signed[Receipt]]], groups: list[_Alike]) -> str:
    observed = [marks for marks, _ in groups]
    said = [
        f"{in_words(name)} ({_how(name, observed)}{runs_by_method(results, runs)})"
        for name, runs in list(odd.items())[:_MOST_NAMED]
    ]
    return ", ".join(said) + (f", and {len(odd) - _MOST_NAMED:,} more" if len(odd) > _MOST_NAMED else "")


def _odd_users(name: str, groups: list[_Alike]) -> list[Signed[Receipt]]:
    """Leaves out the runs that had it and did not use it. One that lacked it might have used it."""
    if not any(uses(marks, name) for marks, _ in groups):
        return []
    return _odd_ones(
        name, [(marks, runs) for marks, runs in groups if uses(marks, name) or name not in marks]
    )


def _odd_ones(name: str, groups: list[_Alike]) -> list[Signed[Receipt]]:
    """Returns the receipts that lack the commonest mark. Marks under different keys differ by nature."""
    first_under: dict[str, str] = {}
    by_mark: dict[str, list[Signed[Receipt]]] = defaultdict(list)
    for marks, runs in sorted(groups, key=lambda group: -len(group[1])):
        mark = marks.get(name, "")
        # One user may have trained a run, and another tested it.
        if all((key := key_of(part)) and first_under.setdefault(key, part) == part for part in parts(mark)):
            mark = "the usual under its key"
        if mark or counts_if_absent(name):
            by_mark[mark] += runs
    usual = max(by_mark, key=lambda mark: (len(by_mark[mark]), not mark))
    return [receipt for mark, runs in by_mark.items() if mark != usual for receipt in runs]


def _how(name: str, observed: list[Dependencies]) -> str:
    """Only some marks say something that a reader can use: a version, or a commit on the hub."""
    if subject(HUB, name):
        commits = sorted({part[:12] for own in observed if name in own for part in parts(own[name])})
        return f"commit {' or '.join(commits[:_MOST_NAMED])}; "
    if name != "python" and not name.startswith("package "):
        return ""
    marks = (mark for own in observed for mark in parts(own.get(name, "")))
    versions = sorted({_CODE_DIGEST.split(mark)[0][:40] or "absent" for mark in marks})
    return f"{' or '.join(versions[:_MOST_NAMED]) if versions[1:] else 'its code was edited'}; "


def counted_receipts(results: Results) -> list[Signed[Receipt]]:
    return [row.receipt for row in results.rows if row.receipt]


def runs_by_method(results: Results, receipts: list[Signed[Receipt]]) -> str:
    matrix = results.matrix
    methods = (spell(matrix.cell(receipt.payload.run.cell).axes[matrix.method_axis]) for receipt in receipts)
    return by_method(Counter(methods))
