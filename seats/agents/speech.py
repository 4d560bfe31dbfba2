"""What an agent may say. The charter lets an auditor hold a plan or void a result, and a night must go on."""

from ...charter.admission.messages import locate
from ...charter.entries.payloads import Candidate, Finding, Payload, Ruling
from ...charter.state.records import Case, ordinal
from ...charter.state.state import State
from ...ledger.errors import Refused

RULE = "agent-role"


def check_speech(state: State, seat: str, said: Payload) -> None:
    if isinstance(said, Finding) and (said.severity == "blocking" or said.check):
        raise Refused(RULE, "an agent's finding is minor or major, and names no check; a person may do more")
    case = state.view.get(Case, ordinal(locate(state, said.finding))) if isinstance(said, Ruling) else None
    if isinstance(said, Ruling) and case and not may_rule(state, seat, case, said.decision):
        raise Refused(
            RULE,
            "an agent may dismiss its own finding, or uphold one that is only about candidates while their "
            "race is on. Any other stays open, for a person to rule on",
        )


def may_rule(state: State, seat: str, case: Case, decision: str) -> bool:
    if state.entry(case.index).body.seat != seat:
        return False
    subjects = map(state.admitted, case.about)
    are_racing = all(isinstance(said, Candidate) and state.race(said.plan).ended is None for said in subjects)
    return decision == "dismissed" or (decision == "upheld" and are_racing)
