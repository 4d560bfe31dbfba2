"""How a plan's predictions stand, in the report's words."""

from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from ...charter.results import Results


class PredictionView(msgspec.Struct, frozen=True):
    stage: str
    claim: str
    verdict: str
    reason: str
    # What the evidence covers, and then all that belongs in the verdict's own sentence.
    about: str = ""
    scope: str = ""


def predictions_view(found: "Results", tries: int = 0) -> list[PredictionView]:
    from ...templates.analysis import verdicts

    return [
        PredictionView(
            judged.prediction.stage,
            (judged.prediction.says or judged.claim) + " (made after the results)" * judged.late,
            judged.verdict,
            judged.reason,
            judged.about,
            judged.scope,
        )
        for judged in verdicts(found, tries=tries)
    ]
