"""Checks that concern a whole study, and the effect of findings and rulings on all checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from msgspec.structs import replace

from ...ledger.mirrored import LARGEST_FILE
from ..admission.review import missed_rounds, unanswered
from ..entries.payloads import Recover
from ..state.records import Cadence, Case, Refusal, Stored
from ..state.state import State
from .problem import CHECKS, AuditCheck, Problem, count

DUPLICATE = AuditCheck(
    "duplicate", "rejected", "Someone tried to record a second result for a run", is_dismissible=True
)
INADMISSIBLE = AuditCheck(
    "inadmissible", "qualified", "The ledger holds an entry that its rules refuse", is_dismissible=True
)


def refusals(state: State) -> Iterator[Problem]:
    for refusal in state.view.scan(Refusal):
        body = state.entry(refusal.index).body
        message = (
            f"the {body.kind[:20]} by {body.seat[:64]} breaks rule {refusal.rule} "
            f"and has no effect: {refusal.reason}"
        )
        if body.kind == "receipt" and refusal.rule == "one-result":
            yield DUPLICATE.problem(message, [refusal.index])
        else:
            yield INADMISSIBLE.problem(message, [refusal.index])


RECOVER = AuditCheck("recover", "qualified", "Part of the ledger was lost")


def recoveries(state: State) -> Iterator[Problem]:
    for entry in state.all_signed(state.founding.recovers, Recover).values():
        lost = entry.payload
        message = (
            f"{entry.seat} declared lost a head of {lost.size:,} entries ({lost.root[:12]}): {lost.reason}"
        )
        yield RECOVER.problem(message, [entry.index])


REOPENED = AuditCheck("reopened", "qualified", "Work went on after the study had been declared over")


def reopenings(state: State) -> Iterator[Problem]:
    for (closed, before), (index, after) in pairwise(state.founding.charters):
        if before.closed and not after.closed:
            yield REOPENED.problem(f"the study was reopened after entry #{closed} closed it", [index])


MISSED_ROUNDS = AuditCheck(
    "missed-rounds",
    "noted",
    "The watcher did not look at the study as often as the charter asks",
    is_local=True,
)


def rounds(state: State, now: str) -> Iterator[Problem]:
    last = state.view.get(Cadence)
    if last and (missed := last.missed + missed_rounds(state, last.time, now)):
        yield MISSED_ROUNDS.problem(f"the watcher missed {count(missed, 'round')}")


UNANSWERED_REQUEST = AuditCheck(
    "unanswered-request", "noted", "A seat is still waiting for another's answer", is_local=True
)


def requests(state: State, now: str) -> Iterator[Problem]:
    for request in unanswered(state, now):
        message = (
            f"{request.seat}'s request to {request.to} has had no response "
            f"since {request.time}: {request.title}"
        )
        yield UNANSWERED_REQUEST.problem(message, [request.index])


OPEN_FINDING = AuditCheck(
    "open-finding", "rejected", "An auditor has raised a doubt that nobody has ruled on", milder="noted"
)
ACCEPTED_DEVIATION = AuditCheck(
    "accepted-deviation", "qualified", "An auditor found a departure from the plan, and it was let stand"
)
UPHELD_FINDING = AuditCheck(
    "upheld-finding", "rejected", "An auditor found a fault, and a ruling agreed", milder="qualified"
)


def findings(state: State) -> Iterator[Problem]:
    current = {plan.revisions[-1].index for plan in state.plans()}
    for case in state.view.scan(Case):
        what = f"{case.severity} finding #{case.index}: {case.title}"
        if case.decision is None:
            found = OPEN_FINDING.problem(f"open {what}", is_mild=case.severity != "blocking")
        elif case.decision == "accepted":
            found = ACCEPTED_DEVIATION.problem(f"accepted as a deviation, {what}")
        elif case.decision == "upheld":
            # Upholding voids a receipt, but only a revision can answer a blocking fault in a plan.
            blocks = case.severity == "blocking" and not current.isdisjoint(case.about)
            found = UPHELD_FINDING.problem(f"upheld {what}", is_mild=not blocks)
        else:
            continue
        for plan in case.plans or [""]:
            yield replace(found, entries=[case.index], plan=plan)


ALTERED_ARTIFACT = AuditCheck(
    "altered-artifact", "rejected", "A file that backs a result has been changed since it was signed"
)
MISSING_ARTIFACT = AuditCheck(
    "missing-artifact", "qualified", "Some files that back the results are not published"
)
ABSENT_WEIGHTS = AuditCheck(
    "absent-weights", "noted", "Some weights or output are kept on another machine", is_local=True
)


def artifacts(stored: Iterable[Stored], found: Mapping[str, str]) -> Iterator[Problem]:
    """`found` maps the name of each artifact file on this machine to the digest of what it holds."""
    absent: dict[tuple[str, bool], list[int]] = defaultdict(list)
    for file in stored:
        name = file.artifact.digest
        if name not in found:
            absent[file.plan, file.artifact.mirrored and file.artifact.size <= LARGEST_FILE].append(
                file.receipt
            )
        elif found[name] != name:
            message = f"artifact {name[:12]} has been altered: its digest is now {found[name][:12]}"
            yield ALTERED_ARTIFACT.problem(message, [file.receipt], plan=file.plan)
    for (plan, mirrored), receipts in absent.items():
        files, receipts = count(len(receipts), "file"), sorted(set(receipts))
        if mirrored:
            yield MISSING_ARTIFACT.problem(
                f"the mirror lacks {files} that it should hold", receipts, plan=plan
            )
        else:
            yield ABSENT_WEIGHTS.problem(
                f"{files} of weights or output not on this machine", receipts, plan=plan
            )


def apply_rulings(state: State, problems: Iterable[Problem]) -> Iterator[Problem]:
    """A ruling on the entry at fault turns a rejection into a disclosure. Nothing is ever hidden.

    A finding that names a check answers that check alone; one that names none answers them all.
    """
    ruled: dict[int, list[Case]] = defaultdict(list)
    for case in state.view.scan(Case):
        for index in case.about if case.decision else []:
            ruled[index].append(case)
    for problem in problems:
        answers = [
            case
            for case in (ruled.get(problem.entries[0], []) if problem.level == "rejected" else [])
            if case.check in ("", problem.check) and _answers(case, problem)
        ]
        if answers:
            message = f"{problem.message} ({answers[0].decision} by ruling #{answers[0].ruling})"
            problem = replace(problem, level="qualified", message=message)
        yield problem


def _answers(case: Case, problem: Problem) -> bool:
    check = CHECKS[problem.check]
    if check in (OPEN_FINDING, UPHELD_FINDING) or problem.shown_by > (case.ruling or 0):
        return False
    # The ledger cannot tell when a file was altered, so the finding has to say that it means this.
    if check is ALTERED_ARTIFACT and not case.check:
        return False
    if case.decision == "dismissed":
        return case.check == check.name and check.is_dismissible
    return True
