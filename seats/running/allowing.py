"""What the user who runs a search allows its candidates, beyond what its plan grants.

It is held in a variable, so that detached runners, Slurm's workers and replays have it too.
"""

import os
import re
from collections.abc import Iterable

from ...charter.plans.plan import Plan
from ...engine.job import Grants
from ...ledger.errors import InputError

VARIABLE = "SEAT_ALLOW"
NETWORK, NO_SANDBOX = "network", "no-sandbox"


def allow(words: Iterable[str]) -> None:
    """Allow these in this process, and in those that it starts."""
    os.environ[VARIABLE] = ",".join([*allowed(), *words])
    allowed()


def allowed() -> list[str]:
    words = [word.strip() for word in os.environ.get(VARIABLE, "").split(",") if word.strip()]
    check_allowed(words)
    return words


def check_allowed(words: Iterable[str]) -> None:
    for word in words:
        if word not in (NETWORK, NO_SANDBOX) and not re.fullmatch(r"[~/].*|[A-Z_][A-Z0-9_]*", word):
            raise InputError(
                f"--allow: {word!r} is none of network, no-sandbox, a VARIABLE, or a path from / or ~"
            )


def paths_among(words: Iterable[str]) -> list[str]:
    return [word for word in words if word[0] in "~/"]


def variables_among(words: Iterable[str]) -> list[str]:
    return [word for word in words if word.isupper() and word[0] not in "~/"]


def users_grants() -> Grants:
    words = allowed()
    return Grants(NETWORK in words, variables_among(words), paths_among(words))


def grants_of(plan: Plan) -> Grants | None:
    """What a search's `command` is given, or None if the plan runs only its registered code."""
    if not (plan.search and plan.search.editable):
        return None
    search, words = plan.search, allowed()
    paths = [path for path in paths_among(words) if path not in search.visible]
    names = [name for name in variables_among(words) if name not in search.pass_env]
    beyond = [
        *["the network"] * (NETWORK in words and not search.network),
        *(f"the variable {name}" for name in names),
        # The ledger is public, and the path is this machine's.
        *["more of the home folder"] * bool(paths),
    ]
    return Grants(
        search.network or NETWORK in words, [*search.pass_env, *names], [*search.visible, *paths], beyond
    )
