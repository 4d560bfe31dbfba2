"""Free corrections: revisions that mend how a command's output is read, and that qualify nothing.

Such a revision changes only fields that are marked `READING`, while at most one run has ended and none has
met test data. Nobody can then have chosen the reading to suit a comparison. Admission notes this as
`Revision.corrects`, and every revision before a free correction is free of results too.

The correction restarts its stages, and their runs read again the output that they have. That work was
carried over and not discarded. A run that is trained again has had a second chance, and is disclosed as any
other such run is.
"""

from collections import defaultdict
from collections.abc import Iterator

from ..state.records import RunRecord
from . import Results, Row


def corrected_rows(results: Results) -> list[Row]:
    """The runs whose leg was last started by a free correction."""
    revisions = results.record.revisions
    legs = {leg for leg, since in revisions[-1].since.items() if revisions[since - 1].corrects}
    return [row for row in results.rows if results.matrix.leg_of(row.run).name in legs] if legs else []


def carried_over(results: Results) -> set[int]:
    """The claims, receipts and selections that a free correction replaced, with no work thrown away."""
    if not (rows := corrected_rows(results)):
        return set()
    records = defaultdict(list)
    for record in results.runs:
        records[record.run.place].append(record)
    last = max(revision.index for revision in results.record.revisions if revision.corrects)
    # A selection that came before it was made from a single run.
    carried = {index for index in results.record.former_selections if index < last}
    for row in rows:
        for record in records[row.run.place]:
            if record.key != row.record.key and _is_read_again(record, row):
                carried.update(_readings(record))
    return carried


def _is_read_again(earlier: RunRecord, row: Row) -> bool:
    """Whether the run's result comes from the output that it had then, or still may."""
    origin = row.receipt.payload.evidence.output_of if row.receipt else None
    return bool(earlier.attempts) and (origin is None or 0 < origin <= earlier.attempts[-1].claim)


def _readings(record: RunRecord) -> Iterator[int]:
    """The entries of the attempts that made and read a run's last output. Any other crash stays one."""
    last = record.counted.attempt if record.counted else len(record.attempts)
    for attempt in record.attempts[record.last_trained(last) - 1 : last]:
        if attempt.unread or not attempt.end:
            yield attempt.claim
    if record.counted:
        yield record.counted.receipt
