"""Keeps receipts short. Most runs of a plan depend on the same things, so one receipt lists them for all."""

from msgspec.structs import replace

from ...charter.entries.payloads import Evidence, Receipt
from ...charter.entries.values import digest, encode
from ...charter.results.dependencies import Dependencies, difference
from ...charter.state.records import RunRecord
from ...charter.state.state import State
from ..study.study import Study

# Of the 64 KiB of an entry.
_MOST_BYTES = 24 << 10


class Shortener:
    def __init__(self, study: Study, plan: str) -> None:
        self._study, self._plan = study, plan
        # The plan's receipts that list everything, by index; and all that have been looked at.
        self._whole: dict[int, Dependencies] = {}
        self._seen: set[int] = set()

    def shortened(self, evidence: Evidence) -> Evidence:
        if not (whole := _fitted(evidence.dependencies)):
            return evidence
        for is_fresh in (False, True):
            if is_fresh:
                self._study.read(self._look)
            options = [(difference(whole, base), index) for index, base in self._whole.items()]
            if near := [it for it in options if len(it[0]) <= len(whole) / 2]:
                said, index = min(near, key=lambda it: len(it[0]))
                return replace(evidence, dependencies=said, otherwise_like=index)
        return replace(evidence, dependencies=whole)

    def _look(self, state: State) -> None:
        runs = state.view.scan(RunRecord, f"{self._plan}/")
        new = {outcome.receipt for run in runs for outcome in run.outcomes} - self._seen
        self._seen |= new
        for index, signed in state.all_signed(new, Receipt).items():
            if (evidence := signed.payload.evidence).dependencies and not evidence.otherwise_like:
                self._whole[index] = evidence.dependencies


def _fitted(whole: Dependencies) -> Dependencies:
    """If there are too many to name, each kind in turn is given as one digest."""
    for kind in ("package", "variable", "file"):
        if len(encode(whole)) > _MOST_BYTES:
            many = {name: mark for name, mark in whole.items() if name.startswith(f"{kind} ")}
            whole = {name: mark for name, mark in whole.items() if name not in many}
            whole[f"{kind}s too many to name"] = digest(many)[:16]
    return whole
