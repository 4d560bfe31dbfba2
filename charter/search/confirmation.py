"""A search's confirmation as an ordinary plan of two cells, so that it is judged like any other."""

from msgspec.structs import replace

from ..entries.payloads import Run
from ..entries.values import spell
from ..plans.matrix import Matrix
from ..plans.plan import Plan, Prediction
from ..results import Results
from .matrix import AXIS, CONFIRM, candidate_of
from .records import START

CLAIM = "The champion beats the start."
NO_SEED = "no command is given {seed}, so luck with a seed or inputs that the code fixes counts as a gain"


def withholds_seed(plan: Plan) -> bool:
    """Whether a search's commands cannot know their seed. Runs may differ all the same, as timed ones do."""
    words = (*plan.command, *plan.score_command, *plan.test_command, *map(spell, plan.env.values()))
    return bool(plan.search and plan.command) and not any("{seed}" in word for word in words)


def confirmation(results: Results) -> Results | None:
    """Returns None until the race has ended, and also if the start is still the champion then."""
    if not (found := results.search) or not found.race.seeds:
        return None
    race, registered = found.race, results.matrix.plan
    stage = replace(results.matrix.stage(CONFIRM), seeds=race.seeds)
    claim = Prediction(
        stage=CONFIRM, says=CLAIM, better={AXIS: "champion"}, than={AXIS: "start"}, within_timeout=True
    )
    # The race, which ended before these seeds were drawn, may have shown that the score is not exact.
    varies = any(found.records[index].varies for index in (START, race.champion))
    plan = replace(
        registered,
        metric=replace(registered.metric, exact=registered.metric.exact and not varies),
        search=None,
        axes={AXIS: ["champion", "start"]},
        baseline="start",
        stages=[stage],
        predictions=[claim],
    )
    first = results.revisions[results.record.drafts]
    only = replace(results.record.revisions[results.record.drafts], since={CONFIRM: 1})
    prereg = replace(first.payload, plan=plan)
    matrix = Matrix(prereg)

    def placed(run: Run) -> Run:
        return replace(run, revision=1, cell=(int(candidate_of(run) == START),))

    rows = [
        replace(row, run=run, stage=stage, cell=matrix.cell(run.cell), record=replace(row.record, run=run))
        for row in results.rows
        if row.run.stage == CONFIRM
        for run in [placed(row.run)]
    ]
    return replace(
        results,
        record=replace(results.record, revisions=[only], drafts=0),
        matrix=matrix,
        revisions=[replace(first, payload=prereg)],
        rows=rows,
        displaced=[],
        runs=[row.record for row in rows],
        search=None,
    )


def without_the_race(results: Results) -> Results:
    """Keeps only the confirmation's runs, as they were signed. No earlier stop or retry can bias them."""
    return replace(
        results,
        rows=[row for row in results.rows if row.run.stage == CONFIRM],
        runs=[record for record in results.runs if record.run.stage == CONFIRM],
        displaced=[
            displaced for displaced in results.displaced if displaced.receipt.payload.run.stage == CONFIRM
        ],
    )
