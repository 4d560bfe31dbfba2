"""Checks, at registration, how a search's scorer is to reach the candidate."""

import posixpath
from pathlib import Path

from git import Git

from ....charter import InputError
from ....charter.plans.plan import CANDIDATE_SECONDS, NO_COMMAND, Plan, Source
from ....charter.search.changes import is_editable
from .source import check_source

VARIABLE = "SEAT_CANDIDATE"


def calls_candidate(plan: Plan, root: Path, source: Source) -> bool:
    """It does if the plan has `search.calls`, or if the plan or the code mentions $SEAT_CANDIDATE."""
    if not (plan.search and plan.score_command):
        return False
    files = check_source(root, source) if plan.search.calls else {}
    for module in plan.search.calls:
        if (path := posixpath.normpath(posixpath.join(source.folder, module))) not in files:
            raise InputError(
                f"search.calls: {module} is no committed file, starting from {root / source.folder}"
            )
        if not is_editable(plan, source, path):
            raise InputError(f"search.calls: no candidate could change {module}; add it to `editable`")
    # Pages such as a README may mention it with no use of it.
    left_out = [":(exclude,icase)*.md", *(f":(exclude,literal){path}" for path in source.aside)]
    status, _, _ = Git(root).grep(
        "-qIwF", VARIABLE, source.commit, "--", *left_out, with_extended_output=True, with_exceptions=False
    )
    is_mentioned = status == 0 or any(VARIABLE in word for word in (*plan.score_command, *plan.test_command))
    if plan.command == NO_COMMAND and not (plan.search.calls or is_mentioned):
        raise InputError(
            "command: with none, no candidate's code would run. Give one, or list in `search.calls` the "
            f"files that the scorer imports, or have the scorer run ${VARIABLE} PROGRAM. If the scorer only "
            'reads a file, such as a prompt, pass it on with command = ["cp", "FILE", "{output}"]'
        )
    if plan.metric.name == CANDIDATE_SECONDS and not (plan.search.calls or is_mentioned):
        raise InputError(
            f"metric: {CANDIDATE_SECONDS} is the time of calls through `search.calls` or ${VARIABLE}, and "
            "the scorer has neither"
        )
    if any(f"${VARIABLE}" == word for word in (*plan.score_command[:1], *plan.test_command[:1])):
        raise InputError(
            f'score_command: no shell fills in ${VARIABLE} here; use a script, or ["sh", "-c", "…"]'
        )
    return is_mentioned or bool(plan.search.calls)
