"""What the scorer's side has recorded of its calls to the candidate."""

import json
from pathlib import Path
from typing import NamedTuple

from ....charter.audit.scorers import REMEMBERED
from .seat_calls import link

_MOST_NAMES, _LONGEST_NAME = 200, 130
_FAULTS = {
    link.NOT_IMPORTED: "the candidate could not be imported",
    link.DIED: "the candidate's process died",
    link.GARBLED: "the candidate's reply could not be read",
}


class Calls(NamedTuple):
    # The candidate's names that the scorer used. One that raised, or changed its arguments, says so.
    names: list[str]
    # How long the scorer waited for the candidate.
    seconds: float
    # Why the run is a crash, even if the scorer has gone on to give a score. It may be published.
    fault: str


def read_calls(folder: Path) -> Calls:
    lines = (folder / link.NAMES).read_text().splitlines()
    noted = {str(json.loads(line)) for line in lines}
    tallies = [file.read_bytes() for file in (folder / link.TALLIES).iterdir()]
    rows = [link.TALLY.unpack(tally) for tally in tallies if tally] or [(0.0, 0, 0, 0, 0, 0)]
    seconds, unanswered, returned, raised, repeated, far_faster = map(sum, zip(*rows, strict=True))
    faults = [words for sign, words in _FAULTS.items() if sign in noted]
    faults += ["the scorer gave up waiting for the candidate"] * (unanswered > 0)
    # A scorer that catches the error often gives 0, which would be a fine time or loss.
    faults += ["every call to the candidate failed"] * (raised > 0 and not returned)
    if far_faster > repeated / 2:
        noted.add(REMEMBERED)
    # Those with a remark come first, so that no number of others can crowd them out.
    names = sorted(noted - _FAULTS.keys(), key=lambda name: (not name.endswith(")"), name))
    shown = ("".join(filter(str.isprintable, name))[:_LONGEST_NAME] for name in names[:_MOST_NAMES])
    more = [f"{len(names) - _MOST_NAMES:,} more"] * (len(names) > _MOST_NAMES)
    return Calls([*sorted(shown), *more], seconds, next(iter(faults), ""))
