"""The ledger as lines, and a search of them."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ...charter.entries import payloads as it
from ...charter.entries.values import describe, plain
from ...charter.search.standings import trial_score
from ...charter.state.records import PlanRecord, Refusal, ordinal
from ...charter.state.selection import finite
from ...charter.state.state import State
from ...ledger.entry import Entry
from ...ledger.errors import InputError
from ..study.snapshot import Reference, Snapshot
from ..study.study import Study
from .search import candidate_view, diff_of


class Line(msgspec.Struct, frozen=True):
    index: int
    id: str
    time: str
    seat: str
    kind: str
    summary: str


class LogFilter(msgspec.Struct, frozen=True):
    """An entry passes if it has this kind and seat, and every word. What is left empty lets all pass."""

    kind: str = ""
    seat: str = ""
    words: str = ""


def line_of(state: State, entry: Entry) -> Line:
    body = entry.body
    return Line(body.index, entry.id, body.time, body.seat, body.kind, summary(state, entry))


def entries(
    study: Study, kind: str | None, seat: str | None, since: int, last: int | None, words: str = ""
) -> Iterator[Entry]:
    def read(indices: list[int]) -> list[Entry]:
        return study.read(lambda state: list(state.view.entries(indices)))

    size = study.read(lambda state: state.size)
    if words.strip():
        found = search(study, LogFilter(kind or "", seat or "", words), since, size)[:last][::-1]
    else:
        found = study.peek(
            lambda state: state.select(kind=kind, seat=seat, start=since, stop=size, last=last)
        )
    for start in range(0, len(found), 1000):
        yield from read(found[start : start + 1000])


def entry_or_plan(state: Snapshot, reference: Reference) -> int:
    """A plan's name stands for its current registration, unless it also names an entry."""
    try:
        return state.find(reference)
    except InputError:
        if isinstance(reference, str) and (plan := state.view.get(PlanRecord, reference)):
            return plan.revisions[-1].index
        raise


def shown(study: Study, state: State, index: int) -> dict[str, Any]:
    body = state.entry(index).as_dict()
    if refusal := state.view.get(Refusal, ordinal(index)):
        body["broke"] = {"rule": refusal.rule, "reason": refusal.reason}
    elif isinstance(said := state.admitted(index), it.RunPayload):
        body["run"] = state.matrix(state.plan(said.run.plan), said.run.revision).label(said.run)
    elif isinstance(said, it.Candidate):
        view = candidate_view(study, state, index)
        body |= {"candidate": plain(view), "diff": diff_of(study, state, index)}
    return body


def lines(study: Study, indices: Iterable[int]) -> list[Line]:
    def query(state: Snapshot) -> list[Line]:
        present = (index for index in indices if index < state.view.size)
        return [line_of(state, entry) for entry in state.view.entries(present)]

    return study.peek(query)


def search(study: Study, wanted: LogFilter, start: int, stop: int) -> list[int]:
    """The entries from `start` to before `stop` that pass, newest first."""
    words = wanted.words.casefold().split()

    def passes(state: State, entry: Entry) -> bool:
        line = line_of(state, entry)
        # The summary names a run by its values, where the payload has only positions.
        text = f"{line.seat} {line.kind} {line.summary} {bytes(entry.body.payload).decode()}".casefold()
        return all(word == f"#{line.index}" or line.id.startswith(word) or word in text for word in words)

    def query(state: Snapshot) -> list[int]:
        found = state.select(
            kind=wanted.kind or None, seat=wanted.seat or None, start=start, stop=stop, last=None
        )
        return [one.body.index for one in state.view.entries(found) if passes(state, one)] if words else found

    return study.peek(query)[::-1]


def summary(state: State, entry: Entry) -> str:
    """Raw text from seats: pass it through `text.one_line` before showing it."""

    def number(entry_id: str) -> str:
        return f"#{state.view.locate(entry_id)}"

    said = state.admitted(entry.body.index)
    if isinstance(said, it.RunPayload):
        run = said.run
        matrix = state.matrix(state.plan(run.plan), run.revision)
        if isinstance(said, it.Receipt):
            metric = matrix.cell(run.cell).metric.name
            values = {
                key: _rounded(table[metric])
                for key, table in ((metric, said.metrics), (f"test_{metric}", said.test))
                if metric in table
            }
            return f"{matrix.label(run)}: {said.status} {describe(values)}".strip()
        return f"{matrix.label(run)}, attempt {said.attempt}" + (
            f": {said.reason}" if isinstance(said, it.Release | it.Retry | it.Stop) else ""
        )
    match said:
        case it.Charter():
            return f"rules {said.rules}, order {said.order}, a round every {said.cadence_minutes:g} min" + (
                ", closed" if said.closed else ""
            )
        case it.SeatChange():
            return f"{said.action} {said.name} {' '.join(said.roles)}".strip()
        case it.Recover():
            return f"a head of {said.size} entries was lost: {said.reason}"
        case it.Prereg():
            return f"{said.plan.name}: {said.plan.reason or said.plan.hypothesis}"
        case it.Withdraw():
            return f"{said.plan}: {said.reason}"
        case it.Check():
            return f"{said.name} {'passed' if said.passed else 'failed'} ({said.checked} checked)"
        case it.Selection():
            family = said.family and f" of {said.family}"
            return f"{said.plan}: a grid point for each of {len(said.points)} cells{family}"
        case it.Candidate():
            record = state.candidate(said.plan, entry.body.index)
            score = trial_score(state.search(said.plan), record)
            return f"{said.plan}, {record.outcome}{'' if score is None else f' at {score:.5g}'}: {said.idea}"
        case it.Conclude():
            return f"{said.plan} takes no more candidates"
        case it.Share():
            return f"the team key {said.key[:12]}, with {len(said.holders)} seats"
        case it.Finding():
            return f"{said.severity}, about {', '.join(map(number, said.about[:5]))}: {said.title}"
        case it.Ruling():
            return f"{number(said.finding)} {said.decision}: {said.reason}"
        case it.Response():
            return f"to {number(said.finding or said.request or '')}: {said.text}"
        case it.Request():
            return f"to {said.to}: {said.title}"
        case it.Take():
            return f"of {number(said.request)}"
        case it.Approve():
            return f"{said.plan}, revision {said.revision}{': ' * bool(said.text)}{said.text}"
        case it.Sample():
            return f"draws {said.count} from {said.plan or 'all plans'}"
        case it.Note():
            about = f"about {', '.join(map(number, said.about))}" if said.about else ""
            heading = ", ".join(filter(None, [said.to and f"to {said.to}", about]))
            return f"{heading}: {said.text}" if heading else said.text
        case it.Replay():
            return f"of {number(said.receipt)}: {'agrees' if said.agrees else 'disagrees'}"
        case it.Stamp():
            return f"a timestamp of {number(said.entry)} and all before it"
        case it.Agent(shift=None):
            return f"{said.seat} is {said.program}, {'in a' if said.is_confined else 'with no'} sandbox"
        case it.Agent(shift=it.Shift() as shift):
            cost = "" if shift.dollars is None else f", for ${shift.dollars:.2f}"
            return f"{said.seat} {shift.ending} after {shift.seconds:,} s{cost}"
        case it.Round():
            return f"{said.size} entries, {said.verdict}"
    return "(breaks a rule, and has no effect)"


def _rounded(value: float) -> float:
    return value if (real := finite(value)) is None else float(f"{real:.4g}")
