"""The operations that each role is offered, and the parameters that it may give them.

Whatever is not listed is refused, so a new operation or parameter reaches no agent until it is added here.
None of these is a path, a command or a device that the launcher would open or run.
"""

from ..home.launches import AgentRole

_EVERY_ROLE = {
    "status": "plan start limit",
    "inbox": "start limit",
    "log": "words kind by since last full",
    "show": "entry",
    "tail": "target lines",
    "audit": "plan start limit",
    "checkout": "plan candidate",
    "try": "plan settings seed",
    "take": "request",
}
_SAID = "kind document text to about title detail finding request"
_OFFERS = {
    "researcher": {**_EVERY_ROLE, "propose": "plan idea settings parent run", "submit": _SAID},
    "auditor": {
        **_EVERY_ROLE,
        "approve": "plan text",
        "replay": "receipt sample plan run_their_code",
        "submit": f"{_SAID} severity decision reason",
    },
}
# The kinds of entry that `submit`, `take` and `approve` may sign for each role.
KINDS = {
    "researcher": ("note", "request", "response", "take"),
    "auditor": ("note", "request", "response", "take", "approve", "finding", "ruling"),
}


def offers(role: AgentRole) -> dict[str, set[str]]:
    return {name: set(parameters.split()) for name, parameters in _OFFERS[role].items()}
