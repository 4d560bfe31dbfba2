"""What a seat needs to know of a search before its next idea, and what became of one candidate."""

import msgspec

from ...charter.admission import gates
from ...charter.admission.messages import lessons
from ...charter.admission.searches import why_closed
from ...charter.entries.payloads import Candidate, Note, Receipt, Signed
from ...charter.entries.values import Number, Values, encode
from ...charter.search.changes import diff
from ...charter.search.matrix import CONFIRM, RACE
from ...charter.search.race import COULD_BE_CHANCE, NO_BETTER
from ...charter.search.records import START, CandidateOutcome
from ...charter.search.standings import fresh_score, trial_score
from ...charter.state.records import RunRecord
from ...charter.state.state import State, leg_prefix
from ...ledger.errors import SeatError
from ..study.candidate_code import step_of
from ..study.study import Study
from .mended import Mended, mended
from .race_advice import race_advice

# These keep a status under 2 KB, however long the ideas and however many the seats.
_MOST_TRYING, _MOST_LATEST, _IDEA_BYTES, _WHY_BYTES = 3, 5, 72, 64
_MOST_LESSONS, _LESSON_BYTES = 3, 160
# Its JSON may take this much, which leaves room for the headings of its text.
_STATUS_BYTES = 1950


class Idea(msgspec.Struct, omit_defaults=True):
    # The index of its entry; 0 for the start.
    index: int
    seat: str
    idea: str
    outcome: CandidateOutcome
    # The mean of the runs that it was judged by. For the champion, that of its runs since.
    score: float | None = None
    why: str = ""


class Lesson(msgspec.Struct):
    """A note about a candidate."""

    index: int
    seat: str
    about: int
    text: str


class Gain(msgspec.Struct):
    """The champion's lead over the start in the confirmation, where more is better."""

    verdict: str
    reason: str
    gain: float | None = None
    interval: tuple[float, float] | None = None
    # What belongs in the verdict's own sentence, such as "on this test set".
    scope: str = ""

    def in_words(self) -> str:
        interval = " (95% interval {:.3g} to {:.3g})".format(*self.interval) if self.interval else ""
        if self.verdict == "supported" and self.interval and self.interval[0] <= 0:
            interval = interval.replace(")", "; the test is one-sided)")
        found = self.reason if self.gain is None else f"gain {self.gain:.4g}{interval}"
        return f"{self.verdict}{self.scope and ' '}{self.scope}: {found}"


class SearchStatus(msgspec.Struct, omit_defaults=True):
    plan: str
    metric: str
    # "higher" or "lower".
    better: str
    champion: Idea
    # The champion's, where they differ from the registered ones.
    settings: Values
    start: float | None
    # The standard deviation of one run's score.
    noise: float | None
    runs: int
    runs_left: int
    candidates: int
    pending: int
    trying: list[Idea]
    latest: list[Idea]
    # Why no candidate can be proposed now.
    closed: str = ""
    # What keeps its runs from going on.
    held: str = ""
    confirmed: Gain | None = None
    # These beat their parents, but another candidate became the champion first or since.
    worth_another_try: list[int] = []
    # The latest first.
    lessons: list[Lesson] = []
    # What would keep a gain from being confirmed.
    advice: str = ""


class CandidateRun(msgspec.Struct):
    stage: str
    seed: int
    # That of its receipt; or running, waiting or voided.
    status: str
    metrics: dict[str, Number]
    receipt: int | None


class CandidateView(msgspec.Struct):
    index: int
    id: str
    plan: str
    seat: str
    idea: str
    parent: int
    settings: Values
    outcome: CandidateOutcome
    why: str
    is_champion: bool
    metric: str
    # The mean of the runs that it was judged by, and its lead over the champion `against`: more is better.
    score: float | None
    lead: float | None
    against: int
    noise: float | None
    runs: list[CandidateRun]
    lessons: list[Lesson] = []
    # In a search with items, once it has been compared with the champion.
    items: Mended | None = None


def search_status(state: State, name: str) -> SearchStatus:
    matrix, race = state.search(name), state.race(name)

    def idea(index: int, *, as_champion: bool = False) -> Idea:
        it = state.candidate(name, index)
        text = state.signed(index, Candidate).payload.idea if index != START else "the starting code"
        score = (fresh_score if as_champion else trial_score)(matrix, it)
        # The usual reasons say nothing that the scores do not.
        why = "" if it.why in (COULD_BE_CHANCE, NO_BETTER) and it.against == it.parent else it.why
        return Idea(index, it.seat, _cut(text, _IDEA_BYTES), it.outcome, _short(score), _cut(why, _WHY_BYTES))

    blocked, refusal = len(state.blocked(name)), gates.held(state, state.plan(name))
    held = refusal.reason if refusal else f"{blocked} blocked; `seat inbox` says why" * bool(blocked)
    status = SearchStatus(
        name,
        matrix.plan.metric.name,
        matrix.plan.metric.better,
        idea(race.champion, as_champion=True),
        state.signed(race.champion, Candidate).payload.settings if race.champion != START else {},
        _short(fresh_score(matrix, state.candidate(name, START))),
        _short(race.noise),
        matrix.search.runs,
        0 if race.ended is not None else matrix.search.runs - race.spent,
        race.proposed,
        len(race.pending),
        list(map(idea, race.pending[::-1][:_MOST_TRYING])),
        list(map(idea, [it for it in race.latest[::-1] if it not in race.pending][:_MOST_LATEST])),
        why_closed(race, matrix.search.runs),
        held if state.plan(name).withdrawn is None else "it was withdrawn",
        _confirmed(state, name) if race.ended is not None else None,
        sorted(race.worth_another_try.values())[-_MOST_TRYING:] if race.ended is None else [],
        advice=race_advice(state, name),
    )
    for note in lessons(state, name)[:_MOST_LESSONS]:
        text = _cut(note.payload.text, _LESSON_BYTES)
        status.lessons.append(Lesson(note.index, note.seat, _subject(state, name, note), text))
    # The oldest item of the longest list gives way, and one of each kind stays.
    while len(encode(status)) > _STATUS_BYTES:
        lists: list[list[Idea] | list[Lesson]] = [status.latest, status.trying, status.lessons]
        if len(longest := max(lists, key=len)) <= 1:
            break
        longest.pop()
    return status


def _subject(state: State, plan: str, note: Signed[Note]) -> int:
    """The first of a search's candidates that a lesson is about."""
    for index in filter(None, map(state.view.locate, note.payload.about)):
        if isinstance(said := state.admitted(index), Candidate) and said.plan == plan:
            return index
    raise AssertionError("a lesson is about a candidate")


def _confirmed(state: State, name: str) -> Gain:
    from ...charter.results import results
    from ...templates.analysis.searches import confirmed

    found = confirmed(results(state, name))
    gain = found.gain
    interval = (gain.mean - half, gain.mean + half) if gain and (half := gain.half_width) else None
    scope = found.judgement.scope if found.judgement else ""
    return Gain(found.verdict, _cut(found.reason, 200), gain.mean if gain else None, interval, scope)


def candidate_view(study: Study, state: State, index: int) -> CandidateView:
    entry = state.signed(index, Candidate)
    said = entry.payload
    matrix, it, race = state.search(said.plan), state.candidate(said.plan, index), state.race(said.plan)
    since = state.plan(said.plan).revisions[-1].since
    prefixes = (f"{leg_prefix(said.plan, since[stage], stage)}{index}/" for stage in (RACE, CONFIRM))
    records = [run for prefix in prefixes for run in state.view.scan(RunRecord, prefix)]
    records.sort(key=lambda run: run.attempts[0].claim if run.attempts else state.view.size)
    return CandidateView(
        index,
        entry.id,
        said.plan,
        entry.seat,
        said.idea,
        said.parent,
        said.settings,
        it.outcome,
        it.why,
        index == race.champion,
        matrix.plan.metric.name,
        trial_score(matrix, it),
        it.lead,
        it.against,
        race.noise,
        [_run(state, run) for run in records],
        [Lesson(note.index, note.seat, index, note.payload.text) for note in lessons(state, index)],
        mended(study, state, index),
    )


def _run(state: State, record: RunRecord) -> CandidateRun:
    run = record.run
    if counted := record.counted:
        metrics = state.signed(counted.receipt, Receipt).payload.metrics
        return CandidateRun(run.stage, run.seed, counted.status, metrics, counted.receipt)
    return CandidateRun(
        run.stage, run.seed, "voided" if record.spent else "running" if record.live else "waiting", {}, None
    )


def diff_of(study: Study, state: State, index: int) -> str:
    """From its parent; or why that cannot be shown."""
    try:
        return diff(step_of(study, state, index))
    except SeatError as error:
        return f"({error})\n"


def _cut(text: str, most: int) -> str:
    """To so many bytes, in a terminal or in JSON."""
    text = "".join(
        it for it in " ".join(text.split()).replace('"', "'").replace("\\", "/") if it.isprintable()
    )
    return text if len(data := text.encode()) <= most else f"{data[: most - 3].decode(errors='ignore')}…"


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.6g}")
