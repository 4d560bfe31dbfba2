"""What documents are rendered from. All of it follows from the ledger, so the same ledger gives the same."""

from collections import Counter

import msgspec

from ..admission.plans import test_sets as pinned_tests
from ..audit import CHECKS, Audit, Problem
from ..entries.payloads import Charter, Finding, Response, Ruling, Signed, Verdict
from ..state.records import Case, Member, PlanRecord, RunRecord, Seal, SeatActivity
from ..state.state import State, leg_prefix
from . import Results


class CaseFile(msgspec.Struct, frozen=True):
    case: Case
    finding: Signed[Finding]
    responses: list[Signed[Response]]
    ruling: Signed[Ruling] | None


class TestSet(msgspec.Struct, frozen=True):
    # "" stands for the test data of all plans that pin none.
    digest: str
    # What plans call it.
    names: list[str]
    # Runs that have opened it, by plan.
    unseals: dict[str, int]
    # By plan, how many test stages have opened it. A stage counts again each time that it is restarted.
    confirmations: dict[str, int] = {}


class Setting(msgspec.Struct, frozen=True):
    """What every report says of its study, so that shopping among plans or auditors shows."""

    study: str
    founded: str
    charter: Charter
    members: list[Member]
    # Each plan's hypothesis, in order of registration.
    plans: dict[str, str]
    test_sets: list[TestSet]
    cases: list[CaseFile]

    def of(self, plan: str) -> "Setting":
        """Returns this setting without the findings that are only about other plans."""
        return msgspec.structs.replace(self, cases=[file for file in self.cases if file.case.concerns(plan)])


class PlanReport(msgspec.Struct, frozen=True):
    # The study's, as `Setting.of` this plan.
    setting: Setting
    results: Results
    verdict: Verdict
    problems: list[Problem]


class Overview(msgspec.Struct, frozen=True):
    setting: Setting
    # The head: its size, Merkle root and last signed time.
    size: int
    root: str
    time: str
    # How many entries a second seat has signed on top of.
    witnessed: int
    plans: list[PlanRecord]
    activity: list[SeatActivity]
    audit: Audit


def case_file(state: State, case: Case) -> CaseFile:
    responses = list(state.all_signed(case.responses, Response).values())
    ruling = None if case.ruling is None else state.signed(case.ruling, Ruling)
    return CaseFile(case, state.signed(case.index, Finding), responses, ruling)


def setting(state: State) -> Setting:
    matrices = [state.matrix(plan) for plan in state.plans()]
    unseals = {seal.key: seal.plans for seal in state.view.scan(Seal)}
    names: dict[str, set[str]] = {test: set() for test in unseals}
    for matrix in matrices:
        tests = pinned_tests(matrix)
        for name, pin in matrix.pins.data.items():
            if pin.test in tests or pin.test in unseals:
                names.setdefault(pin.test, set()).add(name)
    opened = {plan: _confirmations(state, state.plan(plan)) for plan in set[str]().union(*unseals.values())}
    test_sets = []
    for test, called in names.items():
        plans = unseals.get(test, {})
        counts = {plan: max(1, opened[plan][test]) for plan in plans}
        test_sets.append(TestSet(test, sorted(called), plans, counts))
    return Setting(
        state.founding.id,
        state.founding.time,
        state.charter,
        state.members(),
        {matrix.plan.name: matrix.plan.hypothesis for matrix in matrices},
        test_sets,
        [case_file(state, case) for case in state.view.scan(Case)],
    )


def _confirmations(state: State, plan: PlanRecord) -> Counter[str]:
    """Counts, by test set, the starts of this plan's test legs that could open that set and did.

    Primary families that run apart are one confirmation together, so the one with the most starts counts.
    Each ladder is a further one.
    """
    starts: dict[str, dict[str, set[str]]] = {}
    for number, revision in enumerate(plan.revisions, 1):
        matrix = state.matrix(plan, number)
        for leg in (leg for leg in matrix.legs() if leg.stage.test):
            prefix = leg_prefix(plan.key, revision.since[leg.name], leg.name)
            starts.setdefault(leg.family, {})[prefix] = pinned_tests(matrix)

    def has_opened(prefix: str) -> bool:
        runs = state.view.scan(RunRecord, prefix)
        return any(run.unseals or any(outcome.tested for outcome in run.outcomes) for run in runs)

    # With one start there is no need to read its runs.
    is_only = sum(map(len, starts.values())) == 1
    primary, added = Counter[str](), Counter[str]()
    for family, own in starts.items():
        opened = Counter(test for leg, tests in own.items() if is_only or has_opened(leg) for test in tests)
        if state.matrix(plan).ladder(family):
            added += opened
        else:
            primary |= opened
    return primary + added


def witnessed(state: State) -> int:
    """Each entry signs all before it, so these entries are vouched for by two seats or more."""
    lasts = sorted(activity.last for activity in state.view.scan(SeatActivity))
    return lasts[-2] + 1 if len(lasts) > 1 else 0


def lasting(audit: Audit) -> Audit:
    """Returns the audit without what depends on this machine or this hour."""
    problems = [problem for problem in audit.problems if not CHECKS[problem.check].is_local]
    return Audit(audit.verdict, audit.plans, problems)
