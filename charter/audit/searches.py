"""Checks that only a search needs."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from ..entries.values import digest
from ..results import Results
from ..results.attempts import incidents
from ..results.dependencies import ALLOWED, Recorded
from ..search.matrix import CONFIRM, candidate_of
from ..search.records import START
from ..search.validate import broken_limit
from ..state.state import State
from .problem import NOT_AS_REGISTERED, AuditCheck, Problem, count

TREE_DRIFT = AuditCheck("tree-drift", "rejected", NOT_AS_REGISTERED)
SCORER_DRIFT = AuditCheck("scorer-drift", "rejected", NOT_AS_REGISTERED)


def other_code(state: State, results: Results) -> Iterator[Problem]:
    """Each run used its candidate's files, and was scored by the registered ones."""
    assert results.search
    matrix = results.search.matrix
    for row in (row for row in results.rows if row.receipt and row.status != "failed"):
        assert row.receipt and matrix.pins.source
        evidence, label, about = row.receipt.payload.evidence, matrix.label(row.run), [row.receipt.index]
        if evidence.changes != (digest(files) if (files := matrix.files(row.run)) else ""):
            yield TREE_DRIFT.problem(f"{label}: it ran other code than was signed", about)
        if (
            matrix.plan.score_command
            and row.status == "completed"
            and evidence.scorer != matrix.pins.source.digest
        ):
            yield SCORER_DRIFT.problem(f"{label}: the registered code did not score it", about)


UNCONTAINED = AuditCheck("uncontained", "qualified", "One candidate could have tampered with another's runs")


def uncontained(state: State, results: Results) -> Iterator[Problem]:
    bare = [
        row.receipt.index
        for row in results.rows
        if row.receipt and row.receipt.payload.evidence.isolation == "copy"
    ]
    if bare and (results.matrix.plan.score_command or results.matrix.plan.is_self_scored):
        message = (
            f"{count(len(bare), 'run')} had no sandbox, so what a candidate wrote could reach later runs"
        )
        yield UNCONTAINED.problem(message, bare)


ALLOWED_ACCESS = AuditCheck("allowed-access", "noted", "Candidates were given more than the plan grants")


def allowed_access(state: State, results: Results) -> Iterator[Problem]:
    recorded, runs, start = Recorded(state), defaultdict(list), ALLOWED.format("")
    for receipt in (row.receipt for row in results.rows if row.receipt):
        for name in (name for name in recorded.of(receipt) if name.startswith(start)):
            runs[name.removeprefix(start)].append(receipt.index)
    for what, indices in sorted(runs.items()):
        yield ALLOWED_ACCESS.problem(f"{count(len(indices), 'run')} had {what}, by `--allow`", indices)


DISQUALIFIED_CHAMPION = AuditCheck("disqualified-champion", "rejected", "The search's winner does not count")
BROKEN_LIMIT = AuditCheck("broken-limit", "qualified", "The champion broke one of the search's limits")
DOUBTED_CHAMPION = AuditCheck(
    "doubted-champion", "qualified", "An auditor doubts the winner's code, and nobody has ruled on that"
)


def unfit_champion(state: State, results: Results) -> Iterator[Problem]:
    assert results.search
    found = results.search
    champion = found.records[found.race.champion]
    if champion.disqualified is not None:
        message = f"the champion, #{champion.index}, was disqualified after the race had ended"
        yield DISQUALIFIED_CHAMPION.problem(message, [champion.disqualified])
    steps = {step.index for step in found.lineage()}
    for case in results.cases:
        if case.decision is None and case.severity == "major" and (doubted := steps & {*case.about}):
            which = (
                "the champion" if champion.index in doubted else f"#{max(doubted)}, a step to the champion"
            )
            yield DOUBTED_CHAMPION.problem(
                f"open finding #{case.index} doubts {which}: {case.title}", [case.index]
            )
    for row in results.rows:
        if (
            row.receipt
            and row.run.stage == CONFIRM
            and candidate_of(row.run) != START
            and row.status == "completed"
        ):
            said = row.receipt.payload
            if broken := broken_limit(found.matrix.search, said.metrics | said.costs):
                message = f"{found.matrix.label(row.run)}: {broken}"
                yield BROKEN_LIMIT.problem(message, [row.receipt.index])


REPEATED_IDEA = AuditCheck(
    "repeated-idea", "noted", "Some ideas were tried twice, which cannot bias the confirmation"
)
RACE_SETBACKS = AuditCheck(
    "race-setbacks", "noted", "Some of the search's runs were interrupted, which cannot bias its confirmation"
)


def second_chances(state: State, results: Results) -> Iterator[Problem]:
    """A second chance in the race can put a lucky candidate into the confirmation, but not help there."""
    assert results.search
    alike: dict[tuple[int, str], list[int]] = defaultdict(list)
    for entry in results.search.entries.values():
        if not entry.payload.sampled:
            alike[entry.payload.parent, " ".join(entry.payload.idea.casefold().split())].append(entry.index)
    if again := sorted(index for own in alike.values() for index in own[1:]):
        message = (
            f"{count(len(again), 'candidate')} repeated an idea that had been tried on the same champion"
        )
        yield REPEATED_IDEA.problem(message, again)
    raced = [record for record in results.runs if record.run.stage != CONFIRM]
    if setbacks := sorted(
        incident.index
        for incident in incidents(replace(results, runs=raced))
        if incident.kind not in ("started over", "fresh start")
    ):
        message = (
            f"the race had {count(len(setbacks), 'setback')}: stops, crashes, retries or failures by hand"
        )
        yield RACE_SETBACKS.problem(message, setbacks)
