"""A study is closed only when no cell is running, so that the checkpoint to cite holds every result."""

import shlex

from msgspec.structs import replace

from ...charter.audit.problem import count
from ...charter.entries.payloads import Charter
from ...charter.entries.rules import HOW_TO_UPGRADE
from ...charter.state.records import Lease
from ...charter.state.state import State
from ...ledger.entry import now
from ...ledger.errors import Refused


def closing(state: State) -> Charter | None:
    """The charter that closes the study, or None if it is closed already."""
    if state.charter.closed:
        return None
    time = now()
    if running := [lease for lease in state.view.scan(Lease) if not state.lapsed(lease.attempt, time)]:
        raise _refusal(running, "under way", "`seat wait --plan {plan}` waits for the results")
    # A seat that has fallen silent may only be cut off from the remote, with its result in the outbox.
    if not state.rules.attempts_outlast_closing and (silent := state.leases()):
        advice = f"A closed study would still take such a result once {HOW_TO_UPGRADE}"
        raise _refusal(silent, "held by a seat that has fallen silent", advice)
    return replace(state.charter, closed=True)


def _refusal(leases: list[Lease], standing: str, advice: str) -> Refused:
    first = leases[0]
    plan = shlex.quote(first.run.plan)
    return Refused(
        "live-claim",
        f"the study stays open, with {count(len(leases), 'run')} {standing}, such as claim "
        f"#{first.attempt.claim} by {first.attempt.seat}. {advice.format(plan=plan)}, and "
        f"`seat stop {plan} --reason WHY` gives the work up",
    )
