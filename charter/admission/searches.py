"""A search's own entries, and what a prereg, claim, receipt or ruling does to its race.

No entry says who was promoted. That follows from the receipts, so `verify` works it out again.
"""

import itertools
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from .. import InputError, Refused
from ..entries.payloads import Candidate, Claim, Conclude, Prereg, Receipt, Ruling, Share, Signed
from ..entries.rules import HOW_TO_UPGRADE
from ..entries.values import digest, identity
from ..plans.diff import Diff
from ..plans.goals import is_timed_search
from ..results.items import mismatch
from ..search.changes import is_editable
from ..search.judges import Declared
from ..search.matrix import CONFIRM, RACE, SearchMatrix, candidate_of, is_raced
from ..search.race import Race
from ..search.records import START, Answers, CandidateRecord, Draw, RaceRecord, TeamKey, candidate_key
from ..search.validate import broken_limit, check_settings
from ..state.records import Case, Drop, Effect, Filed, PlanRecord, Revision, RunRecord, Stored, Touch
from ..state.selection import finite
from ..state.state import State
from . import gates, plans, review, runs

MOST_PENDING = 100
# The race draws its seeds below this and the confirmation above it, so the confirmation's are unused.
_SEEDS = 2**29
_MAY_BE_REVISED = (
    "hypothesis",
    "test_command",
    "attempts",
    "limits",
    "deviations",
    "reason",
    "keep",
    "search.runs",
    "search.publish",
    "search.show_output",
    "metric.exact",
)
_BINDS_NO_DRAFT = ("keep-cells", "keep-search", "fresh-seeds")
UPGRADE_FREES_DRAFTS = f"Nothing has been run yet, so anything can change once {HOW_TO_UPGRADE}"


def prereg(state: State, entry: Signed[Prereg]) -> list[Effect]:
    """The first effect is the plan."""
    before = state.view.get(PlanRecord, entry.payload.plan.name)
    if before is None or (state.rules.drafts_may_change and state.is_draft(before.key)):
        return _register(state, entry, before)
    try:
        if entry.payload.plan.search or state.matrix(before).plan.search:
            return _revise(state, before, entry)
        return [plans.revise(state, entry, before)]
    except Refused as refusal:
        if refusal.rule in _BINDS_NO_DRAFT and state.is_draft(before.key):
            raise Refused(refusal.rule, f"{refusal.reason}. {UPGRADE_FREES_DRAFTS}") from None
        raise


def _register(state: State, entry: Signed[Prereg], draft: PlanRecord | None) -> list[Effect]:
    plan = plans.register(state, entry, draft)
    # A draft that was a search leaves its race, its start and the runs that it had drawn.
    left = [Drop(RaceRecord, plan.key), Drop(CandidateRecord, candidate_key(plan.key, START))]
    left += [Drop(RunRecord, record.key) for record in state.view.scan(RunRecord, f"{plan.key}/")]
    if not entry.payload.plan.search:
        return [plan, *left]
    number, stages = len(plan.revisions), (RACE, CONFIRM)
    revision = replace(plan.revisions[-1], since=dict.fromkeys(stages, number))
    plan = replace(plan, revisions=[*plan.revisions[:-1], revision], settled=dict.fromkeys(stages, 0))
    step = _Step(state, plan, entry, SearchMatrix(entry.payload, number), RaceRecord(plan.key))
    step.race.open(entry.seat)
    opened, *rest = step.effects()
    return [opened, *left, *rest]


def _revise(state: State, before: PlanRecord, entry: Signed[Prereg]) -> list[Effect]:
    """Candidates were built on the registered code and judged by its scorer, so those cannot change."""
    plans.check_valid(state, entry.payload)
    plans.check_not_withdrawn(before)
    old, new = state.signed(before.revisions[-1].index, Prereg).payload, entry.payload
    plans.check_reason(before, new.plan)
    if not (old.plan.search and new.plan.search):
        raise Refused("keep-search", "a revision cannot turn a plan into a search, or back; use another name")
    # The revision that replaced a draft names the files that it changed, and a mend changes none.
    free = (*_MAY_BE_REVISED, "pins.changed") if before.drafts else _MAY_BE_REVISED
    changes = Diff(before, old, new).changes
    if fixed := [change for change in changes if change.name not in free]:
        what = "source or data" if fixed[0].field == "pins" else fixed[0].field
        raise Refused(
            "keep-search",
            f"a search keeps its {what}; `seat revise` can change its `test_command`, `search.runs`, "
            "`search.publish`, `search.show_output` and `metric.exact`, and anything else needs a new search",
        )
    if old.plan.test_command != new.plan.test_command and (
        before.settled[CONFIRM] or not (old.plan.test_command and new.plan.test_command)
    ):
        raise Refused(
            "keep-search", "`test_command` can only be mended, and only until it has given a result"
        )
    race, budget = state.race(before.key), new.plan.search.runs
    if budget != old.plan.search.runs and (race.ended is not None or budget <= race.spent):
        raise Refused(
            "keep-search", f"`search.runs` must be above the {race.spent} spent, in a race that is on"
        )
    if old.plan.metric.exact != new.plan.metric.exact and (old.plan.metric.exact or race.ended is not None):
        raise Refused("keep-search", "`metric.exact` can only be added, and only while the race is on")
    # To declare it once the repeats have agreed gains nothing over declaring it at first, since the race
    # sets that aside if the start's runs differ.
    declares_exact = {change.name for change in changes} - {"reason", "pins.changed"} == {"metric.exact"}
    is_informed = race.spent > 0 and not declares_exact
    revisions = [*before.revisions, Revision(entry.index, before.revisions[-1].since, is_informed)]
    step = _Step(state, replace(before, revisions=revisions), entry, SearchMatrix(new, len(revisions)))
    step.race.advance()
    return step.effects()


def candidate(state: State, entry: Signed[Candidate]) -> list[Effect]:
    said = entry.payload
    plan, _ = check_candidate(state, said)
    if refusal := gates.unapproved(state, plan):
        raise refusal
    if said.encrypted and not state.view.get(TeamKey, said.key):
        raise Refused("known-entry", "the key that its code is encrypted with has not been shared")
    if bool(said.files) != bool(said.code):
        raise Refused("editable", "a candidate names its code if, and only if, it changes files")
    step = _Step(state, plan, entry)
    step.race.propose(entry.seat, champion_under(state, plan.key, said.parent))
    stored = [
        Stored(f"{artifact.digest}/{plan.key}", artifact, plan.key, entry.index)
        for artifact in (said.code, said.encrypted)
        if artifact
    ]
    return [*step.effects(), Filed(_identity(said), entry.index), *stored]


def check_candidate(state: State, said: Candidate) -> tuple[PlanRecord, SearchMatrix]:
    """Makes every check that is possible before a candidate's code is stored anywhere."""
    plan, matrix = search_named(state, said.plan)
    race, source = state.race(plan.key), matrix.pins.source
    if reason := why_closed(race, matrix.search.runs):
        raise Refused("open-search", f"search {plan.key} takes no candidate: {reason}")
    assert source
    if frozen := [path for path in said.files if not is_editable(matrix.plan, source, path)]:
        raise not_editable(matrix, frozen)
    try:
        check_settings(matrix.plan, matrix.search, said.settings)
    except InputError as error:
        raise Refused("editable", str(error)) from None
    if same := [
        name
        for name, value in said.settings.items()
        if identity(value) == identity(matrix.plan.settings[name])
    ]:
        raise Refused("new-candidate", f"{same[0]} is as it was registered, so leave it out")
    if not (said.files or said.settings):
        raise Refused(
            "new-candidate", "this is the starting code with its settings; commit a change, or use --set"
        )
    if (earlier := repeated(state, said)) is not None:
        raise Refused("new-candidate", f"the same code and settings are candidate #{earlier}")
    if not state.rules.any_candidate_is_a_parent and said.parent not in race.champions:
        raise Refused("known-entry", f"its parent, #{said.parent}, has not been the champion")
    if not state.view.get(CandidateRecord, candidate_key(plan.key, said.parent)):
        raise Refused("known-entry", f"its parent, #{said.parent}, is no candidate of search {plan.key}")
    return plan, matrix


def champion_under(state: State, plan: str, index: int) -> int:
    """The champion, present or past, that a candidate is or descends from. The race knows no other parent."""
    champions = state.race(plan).champions
    while index != START and index not in champions:
        index = state.candidate(plan, index).parent
    return index


def not_editable(matrix: SearchMatrix, paths: list[str]) -> Refused:
    more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
    return Refused(
        "editable",
        f"it changes {', '.join(paths[:5])}{more}, and search {matrix.plan.name} lets a candidate change "
        f"{', '.join(matrix.search.editable) or 'only settings'}",
    )


def why_closed(race: RaceRecord, budget: int) -> str:
    """Why no candidate can be proposed now, or "" if one can."""
    if race.concluded is not None:
        return f"it was concluded in #{race.concluded}"
    if race.spent + sum(not draw.has_begun for draw in race.draws) >= budget:
        return f"its {budget:,} runs are spent{'' if race.spent >= budget else ' or spoken for'}"
    return f"{MOST_PENDING} are waiting to be decided; run those first" * (len(race.pending) >= MOST_PENDING)


def repeated(state: State, said: Candidate) -> int | None:
    """Finds an earlier candidate with the same code and settings, whatever its seat and its idea."""
    return filed.index if (filed := state.view.get(Filed, _identity(said))) else None


def _identity(said: Candidate) -> str:
    return digest([said.kind, said.plan, said.files, said.settings])


def conclude(state: State, entry: Signed[Conclude]) -> list[Effect]:
    plan, _ = search_named(state, entry.payload.plan)
    race = state.race(plan.key)
    if (index := race.concluded or race.ended) is not None:
        raise Refused(
            "one-conclusion", f"search {plan.key} was closed by #{index}, and is confirmed only once"
        )
    step = _Step(state, plan, entry)
    step.race.conclude()
    return step.effects()


def share(state: State, entry: Signed[Share]) -> list[Effect]:
    current = {member.keys[-1] for member in state.members() if member.revoked is None}
    if not current.issuperset(entry.payload.holders):
        raise Refused("known-seat", "a team key is shared only with the current keys of seats")
    known = state.view.get(TeamKey, entry.payload.key)
    return [TeamKey(entry.payload.key, entry.payload.holders | (known.holders if known else {}))]


def claim(state: State, entry: Signed[Claim]) -> list[Effect]:
    effects, run = runs.claim(state, entry), entry.payload.run
    plan = state.plan(run.plan)
    if entry.payload.attempt > 1 or not is_raced(state.matrix(plan), run):
        return effects
    step = _Step(state, plan, entry)
    step.race.begin(candidate_of(run), run.seed)
    return [*effects, *step.effects()]


def receipt(state: State, entry: Signed[Receipt]) -> list[Effect]:
    effects, said = runs.receipt(state, entry), entry.payload
    run, plan = said.run, _latest(effects, said.run.plan)
    if not isinstance(matrix := state.matrix(plan), SearchMatrix):
        return effects
    if not said.attested:
        raise Refused("plan-mode", f"in search {plan.key} only `seat run` reports results")
    if run.stage != RACE:
        return effects
    if state.run(plan, run).settled:
        raise Refused("one-result", f"{matrix.label(run)} has a result, and the race has gone on from it")
    step, index = _Step(state, plan, entry), candidate_of(run)
    score = finite(said.metrics.get(matrix.plan.metric.name))
    if said.status != "completed" or score is None:
        how = {"timeout": "it ran out of time", "failed": said.detail[:200] or "it failed"}
        step.race.fail(index, run.seed, "crashed", how.get(said.status, "it diverged"))
    # The start is what there is to beat, even if it is itself past a limit.
    elif index != START and (broken := broken_limit(matrix.search, said.metrics | said.costs)):
        step.race.fail(index, run.seed, "dropped", broken)
    else:
        step.race.score(index, run.seed, _merit(matrix, score), _answers(matrix, said))
    return [*effects, *step.effects()]


def _merit(matrix: SearchMatrix, score: float) -> float:
    """More is better, and sums of its squares stay finite."""
    return max(-1e150, min(1e150, matrix.sign * float(score)))


def _answers(matrix: SearchMatrix, said: Receipt) -> Answers | None:
    name, items = matrix.plan.metric.name, said.items
    if not (matrix.plan.items and items and name in items.sums) or mismatch(said, matrix.stage(RACE), name):
        return None
    return Answers(items.digest, items.sizes, [_merit(matrix, total) for total in items.sums[name]])


def ruling(state: State, entry: Signed[Ruling]) -> list[Effect]:
    """An upheld finding takes away a receipt's score, or puts a candidate out of the race."""
    effects, steps = review.ruling(state, entry), dict[str, _Step]()
    case = next(effect for effect in effects if isinstance(effect, Case))

    def race(name: str) -> Race:
        if name not in steps:
            steps[name] = _Step(state, _latest([state.plan(name), *effects], name), entry)
        return steps[name].race

    for index in case.about if case.decision == "upheld" else []:
        said = state.admitted(index)
        if isinstance(said, Candidate):
            race(said.plan).disqualify(index)
        elif isinstance(said, Receipt) and is_raced(state.matrix(state.plan(said.run.plan)), said.run):
            race(said.run.plan).void(candidate_of(said.run), said.run.seed)
    return [*effects, *(effect for step in steps.values() for effect in step.effects())]


def search_named(state: State, name: str) -> tuple[PlanRecord, SearchMatrix]:
    if (plan := state.view.get(PlanRecord, name)) is None or not isinstance(
        matrix := state.matrix(plan), SearchMatrix
    ):
        raise Refused("open-search", f"no search is named {name}; `seat new search` prints one to register")
    plans.check_not_withdrawn(plan)
    return plan, matrix


def _latest(effects: list[Effect], name: str) -> PlanRecord:
    return next(
        effect for effect in reversed(effects) if isinstance(effect, PlanRecord) and effect.key == name
    )


class _Step:
    """What one entry does to one race."""

    def __init__(
        self,
        state: State,
        plan: PlanRecord,
        entry: Signed[Any],
        matrix: SearchMatrix | None = None,
        race: RaceRecord | None = None,
    ) -> None:
        self._state, self._plan, self._entry = state, plan, entry
        self._matrix = matrix or state.search(plan.key)
        self._before = race or state.race(plan.key)
        self._numbers = itertools.count()
        self._drawn: set[int] = set()
        budget, said = self._matrix.search.runs, self._matrix.plan
        self.race = Race(
            plan.rules.race,
            self._before,
            budget,
            entry.index,
            lambda index: state.candidate(plan.key, index),
            self._draw,
            Declared(said.metric.exact, bool(said.items and said.items.fixed), is_timed_search(said)),
        )

    def _draw(self, index: int) -> int:
        """Draws an unused seed from the entry's id, which covers the whole ledger up to that entry."""
        while True:
            hashed = sha256(f"{self._entry.id} {next(self._numbers)}".encode()).digest()
            seed = int.from_bytes(hashed[:4]) % _SEEDS
            if seed not in self._drawn and not self._state.view.get(
                RunRecord, self._run(RACE, index, seed).key
            ):
                self._drawn.add(seed)
                return seed

    def _run(self, stage: str, index: int, seed: int) -> RunRecord:
        run = self._matrix.run_of(stage, index, seed)
        return RunRecord(self._state.run_key(self._plan, run), run)

    def effects(self) -> list[Effect]:
        """A run can be claimed only while it has a record, so each that is drawn gets one."""
        before, race, search = self._before, self.race.record, self._matrix.search
        was, now = ({(draw.candidate, draw.seed) for draw in each.draws} for each in (before, race))
        drawn = [self._run(RACE, *pair) for pair in sorted(now - was)]
        gone = [pair for pair in sorted(was - now) if Draw(*pair) in before.draws]
        if race.ended == self._entry.index and race.champion != START:
            race = replace(race, seeds=[_SEEDS + self._draw(START) for _ in range(search.confirm)])
            drawn += [
                self._run(CONFIRM, index, seed) for seed in race.seeds for index in (race.champion, START)
            ]
        total = {RACE: search.runs, CONFIRM: 2 * search.confirm}
        if race.ended is not None:
            total = {RACE: race.spent, CONFIRM: 2 * len(race.seeds)}
        return [
            replace(self._plan, total=total),
            race,
            *self.race.changed.values(),
            *drawn,
            *(Drop(RunRecord, self._run(RACE, *pair).key) for pair in gone),
            Touch(self._plan.key, self._entry.index),
        ]
