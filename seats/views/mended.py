"""Which items a search's candidate mended and broke, against the champion that it raced."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ...charter.entries.payloads import Candidate, Receipt
from ...charter.results.items import mismatch, same_items
from ...charter.search.matrix import RACE, SearchMatrix
from ...charter.search.records import CandidateRecord
from ...charter.state.state import State
from ..study.artifacts import Artifacts
from ..study.study import Study

# These go into an agent's context with every idea.
_MOST_NAMED, _NAME_CHARACTERS = 20, 80


class Mended(msgspec.Struct, omit_defaults=True):
    """An item is mended if its mean over the candidate's runs is better than that over the champion's."""

    against: int
    items: int
    mended: int
    broken: int
    # Those that changed most, by their ids. There are none if the scorer's output is withheld or elsewhere.
    mended_ids: list[str] = []
    broken_ids: list[str] = []


def mended(study: Study, state: State, index: int) -> Mended | None:
    """Returns None unless the race compared the candidate with a champion, on the same items."""
    name = state.signed(index, Candidate).payload.plan
    matrix, candidate = state.search(name), state.candidate(name, index)
    if matrix.plan.items is None or candidate.lead is None:
        return None
    pair = (candidate, state.candidate(name, candidate.against))
    sides, metric = [_receipts(state, matrix, own) for own in pair], matrix.plan.metric.name
    sums = [receipt.items for side in sides for receipt in side]
    if not (all(sides) and sums[0]) or len(set(map(same_items, sums))) > 1:
        return None
    # With few enough items, the ledger has a sum for each. Their ids are only in the scorer's files.
    is_in_ledger, is_named = max(sums[0].sizes) == 1, not matrix.plan.withholds_output
    scores = _from_rows(study, state, sides) if is_named or not is_in_ledger else None
    if scores is None:
        if not is_in_ledger:
            return None
        scores, is_named = [_from_sums(side, metric) for side in sides], False
    ours, theirs = scores
    gains = {item: matrix.sign * (score - theirs[item]) for item, score in ours.items() if item in theirs}
    better, worse = (
        sorted((item for item in gains if gains[item] * side > 0), key=lambda item: -abs(gains[item]))
        for side in (1, -1)
    )
    named = (
        [" ".join(item)[:_NAME_CHARACTERS] for item in own[: _MOST_NAMED * is_named]]
        for own in (better, worse)
    )
    return Mended(candidate.against, len(gains), len(better), len(worse), *named)


_ItemScores = dict[tuple[str, ...], float]


def _receipts(state: State, matrix: SearchMatrix, candidate: CandidateRecord) -> list[Receipt]:
    plan, stage, metric = state.plan(matrix.plan.name), matrix.stage(RACE), matrix.plan.metric.name
    runs = (matrix.run_of(RACE, candidate.index, seed) for seed in candidate.trials | candidate.fresh)
    counted = filter(None, (state.run(plan, run).counted for run in runs))
    receipts = (state.signed(outcome.receipt, Receipt).payload for outcome in counted)
    sound = [
        receipt
        for receipt in receipts
        if receipt.items and metric in receipt.items.sums and not mismatch(receipt, stage, metric)
    ]
    return sound[:1] if all(receipt.items == sound[0].items for receipt in sound) else sound


def _from_sums(receipts: list[Receipt], metric: str) -> _ItemScores:
    columns = (receipt.items.sums[metric] for receipt in receipts if receipt.items)
    return {(str(at),): statistics.mean(own) for at, own in enumerate(zip(*columns, strict=True))}


def _from_rows(study: Study, state: State, sides: list[list[Receipt]]) -> list[_ItemScores] | None:
    from ...engine.reading.item_rows import id_columns
    from ...templates.export import NoRows
    from .items import rows_of

    def scores(receipts: list[Receipt]) -> Iterator[tuple[tuple[str, ...], float]]:
        found = defaultdict(list)
        for receipt in receipts:
            matrix = state.matrix_for(receipt.run)
            assert matrix.plan.items
            columns = id_columns(matrix.plan.items)
            for row in rows_of(Artifacts(study.folder), matrix, receipt):
                item = tuple(str(row[column]) for column in columns)
                found[item].append(float(row[matrix.plan.metric.name]))
        return ((item, statistics.mean(own)) for item, own in found.items())

    try:
        return [dict(scores(side)) for side in sides]
    except NoRows:
        return None
