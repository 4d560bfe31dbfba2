"""Audit: can the results be believed?

Admission has let these entries in; the audit holds them against the plan and each other. A new check is
an `AuditCheck` and a function, which is listed in `receipts.RECEIPT_CHECKS`, `plan.PLAN_CHECKS` or
`plan.SEARCH_CHECKS`, or is called by `audit` if it concerns the whole study.
"""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from ..entries.payloads import Verdict
from ..results import Results
from ..state.records import Stored
from ..state.state import State
from . import study
from .plan import PLAN_CHECKS, SEARCH_CHECKS
from .problem import CHECKS, LEVELS, Problem, verdict

__all__ = ["CHECKS", "Audit", "Problem", "audit", "check_plan"]


class Audit(msgspec.Struct, frozen=True):
    verdict: Verdict
    plans: dict[str, Verdict]
    # Worst first.
    problems: list[Problem]

    def of(self, plan: str) -> list[Problem]:
        return [problem for problem in self.problems if problem.plan in ("", plan)]


def check_plan(state: State, results: Results) -> list[Problem]:
    """This is the costly part. It reads only entries, so it holds until the plan's `State.stamp` changes."""
    name, checks = results.record.key, SEARCH_CHECKS if results.search else PLAN_CHECKS
    return [replace(problem, plan=name) for check in checks for problem in check(state, results)]


def audit(
    state: State, checked: Mapping[str, Iterable[Problem]], files: Mapping[str, str], now: str
) -> Audit:
    """`checked` has `check_plan` of each plan to audit, and `files` the digest of each artifact file."""
    found = [
        *(problem for problems in checked.values() for problem in problems),
        *study.artifacts(state.view.scan(Stored), files),
        *study.findings(state),
        *study.refusals(state),
        *study.recoveries(state),
        *study.reopenings(state),
        *study.rounds(state, now),
        *study.requests(state, now),
    ]
    problems = [
        problem
        for problem in study.apply_rulings(state, found)
        if not problem.plan or problem.plan in checked
    ]
    problems.sort(key=lambda problem: LEVELS.index(problem.level))
    plans = {name: verdict(problem for problem in problems if problem.plan in ("", name)) for name in checked}
    return Audit(verdict(problems), plans, problems)
