"""Which version of a plan's code each run used, where a revision has kept the runs of an earlier one."""

from collections import Counter

import msgspec

from ..entries.values import spell
from ..plans.affects import CODE, TEST_CODE
from ..plans.diff import Diff
from ..plans.matrix import Matrix
from . import Results, Row


class CodeVersion(msgspec.Struct, frozen=True):
    # The revision that brought it in.
    revision: int
    source: str
    # What differs from the version before: files, and `command` or `test_command`.
    changes: list[str]
    # Runs with a result that used it, by method. One that was begun on earlier code counts under both.
    runs: Counter[str]


def code_versions(results: Results) -> list[CodeVersion]:
    """The list is empty unless some result that counts was kept across a change of code."""
    matrices, versions = results.matrices(), list[CodeVersion]()
    if not any(matrix.plan.keep for matrix in matrices.values()):
        return []
    version_of: dict[int, CodeVersion] = {}
    for revision, matrix in matrices.items():
        before = matrices.get(revision - 1)
        changes = _changes(Diff(results.record, before, matrix), matrix) if before else []
        if changes or before is None:
            source = matrix.pins.source.digest if matrix.pins.source else ""
            versions.append(CodeVersion(revision, source, changes, Counter()))
        version_of[revision] = versions[-1]
    for row in results.rows:
        used = {version_of[used].revision for used in revisions_used(matrices, row)}
        for revision in used:
            version_of[revision].runs[spell(row.cell.axes[results.matrix.method_axis])] += 1
    first = next((at for at, version in enumerate(versions) if version.runs), len(versions))
    return (
        versions[first:]
        if any(matrices[version.revision].plan.keep for version in versions[first + 1 :])
        else []
    )


def revisions_used(matrices: dict[int, Matrix], row: Row) -> set[int]:
    """Returns the revision of a run's receipt, and those of the attempts whose work it took up."""
    if row.receipt is None:
        return set()
    receipt = row.receipt.payload
    used, attempts = {receipt.run.revision}, row.record.attempts[: receipt.attempt]
    while len(attempts) > 1 and attempts.pop().found:
        source = matrices[attempts[-1].revision].pins.source
        # The engine takes up other code's work only if training had ended, and then says whose it was.
        if matrices[receipt.run.revision].plan.resumes_on_other_code or (
            source and source.digest == receipt.evidence.source
        ):
            used.add(attempts[-1].revision)
    return used


def _changes(diff: Diff, after: Matrix) -> list[str]:
    files = after.pins.changed or ["files that cannot be named, since the earlier code was not at hand"]
    has_new_source = any(name.startswith("pins.") for name in diff.names(CODE))
    return [*(files if has_new_source else []), *(f"`{name}`" for name in diff.fields(CODE, TEST_CODE))]
