"""What is kept from seats where `Plan.withholds_output` says so."""

from ..entries.payloads import Receipt
from ..plans.plan import Plan

WHY_WITHHELD = (
    "The scorer sees sealed data, so only its numbers are shown. `seat run PLAN --smoke` shows its errors on "
    "unsealed data, and `search.show_output = true` shows all"
)
# A failed receipt's `detail` begins with these words if training ended well.
SCORER_FAILED = "the scorer could not use its output"
# The role of the log in which the steps after training print.
WITHHELD = "withheld-output"


def withheld_files(plan: Plan, receipt: Receipt) -> set[str]:
    """The roles of a receipt's files that could hold answers. `plan` is the latest revision."""
    if not plan.withholds_output:
        return set()
    roles = receipt.artifacts.keys()
    was_scored = "score-step" in roles or receipt.detail.startswith(SCORER_FAILED) or receipt.failure
    # Seatledger 0.2.0 has one log for all steps, and so has a revision that showed the output.
    mixed = {"output"} if was_scored and WITHHELD not in roles else set()
    return roles & {WITHHELD, "score-step", "test-step", *mixed}
