"""What a result rests on, if agents worked on its plan."""

from collections.abc import Iterator

from ..results import Results
from ..results.agents import AgentAccount
from ..state.state import State
from .problem import AuditCheck, Problem

UNCONFINED_AGENTS = AuditCheck(
    "unconfined-agents", "qualified", "Agents could have read the answers, or signed scores of their own"
)
CONFINED_AGENTS = AuditCheck(
    "confined-agents",
    "noted",
    "Agents were kept from the keys and the sealed data, but not from the network",
    is_in_methods=True,
)


def agents(state: State, results: Results) -> Iterator[Problem]:
    if bare := [account for account in results.agents if not account.is_confined]:
        message = f"{_names(bare)} had no sandbox, and so could read every key and all sealed data"
        yield UNCONFINED_AGENTS.problem(message, [account.records[0].index for account in bare])
    if confined := [account for account in results.agents if account.is_confined]:
        yield CONFINED_AGENTS.problem(in_words(confined), [account.records[0].index for account in confined])


def in_words(confined: list[AgentAccount]) -> str:
    said = (
        f"{_names(confined)} worked in a sandbox that hid the keys and the sealed data, but had the "
        "network, so sealing protected only data that is private"
    )
    if given := list(dict.fromkeys(what for account in confined for what in account.given)):
        said += f"; the user also granted {', '.join(given)}"
    if any(record.said.landlock for account in confined for record in account.records):
        said += "; the sandbox was Landlock, under which the user's other sockets may be within reach"
    return said


def _names(accounts: list[AgentAccount]) -> str:
    *rest, last = (account.seat for account in accounts)
    return f"{', '.join(rest)} and {last}" if rest else last
