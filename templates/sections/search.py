"""A search's report: the confirmed gain first, then how the race led to it."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from ...charter import InputError
from ...charter.audit.problem import count
from ...charter.entries.values import describe, identity
from ...charter.results import Results, Row
from ...charter.search.changes import Changes, between, diff, unpack
from ...charter.search.confirmation import CLAIM
from ...charter.search.matrix import RACE, candidate_of
from ...charter.search.records import START, CandidateRecord, candidate_name
from ...charter.search.standings import Standings, fresh_score, trial_score
from ..analysis.cells import grouped
from ..analysis.effects import interval
from ..analysis.searches import Confirmed, Spending, spending
from ..model import Block, Code, Column, Figure, Inline, Line, Listing, Mark, Paragraph, Section, Span, joined
from ..numbers import number, probability
from .agents import USE, use_by_candidate
from .phrases import RECEIPTS, marked, table, tally
from .receipts import Citations
from .scoring import scoring

ReadArtifact = Callable[[str], bytes | None]
_MOST_DIFF_LINES, _MOST_STEPS, _MOST_CANDIDATES = 120, 100, 2000
_FLATTERED = Paragraph(
    "Each step was promoted for its lead, so luck may be part of that lead. "
    "Its runs since then are free of that luck."
)


def search_answers(results: Results, found: Confirmed) -> Iterator[Inline]:
    assert results.search
    metric, standings = results.matrix.plan.metric, results.search
    verdict: list[Span] = [f"“{CLAIM.rstrip('.')}” is ", marked(found.verdict)]
    if not (found.judgement and found.gain):
        yield [*verdict, f": {found.reason}."]
        if not found.judgement and (steps := standings.lineage()):
            yield (
                "The champion, which is the best candidate so far, "
                f"is {count(len(steps), 'step')} from the start. "
                "Its gain counts only once new seeds confirm it."
            )
        return
    champion, start = found.cells
    score = f"{'test' if champion.rows[0].stage.test else 'validation'} {metric.name}"
    # Only a gain that passed its test is called confirmed.
    what = "Confirmed gain" if found.verdict == "supported" else "Gain, not confirmed"
    yield [
        Mark(f"{what}: {number(found.gain.mean)} in {score} ({interval(found.gain) or 'no interval'})."),
        f" On {count(len(champion.rows), 'new seed')}, the champion scored {number(champion.mean)} "
        f"and the start {number(start.mean)}; {metric.better} is better.",
    ]
    paired = "seed and item" if champion.column else "seed"
    p = f" (one-sided p {probability(found.judgement.p, relation=True)}, paired by {paired})"
    why = (
        p * bool(found.judgement.p)
        if found.verdict == "supported"
        else f": {found.reason.partition('. ')[0]}"
    )
    yield [*verdict, f"{found.judgement.scope and ' '}{found.judgement.scope}{why}."]


def search_figure(found: Standings) -> Figure | None:
    if not found.entries:
        return None
    from ..figures.search import course_figure

    return course_figure(found)


def search_sections(
    results: Results, gain: Confirmed, citations: Citations, read: ReadArtifact
) -> Iterator[Section]:
    assert results.search
    found = results.search
    if runs := _confirmation(gain, citations):
        yield Section("Confirmation", runs)
    yield Section("The race", [*_race(found)])
    if steps := found.lineage():
        cut = [Paragraph(f"Only the last {_MOST_STEPS} are shown.")] * (len(steps) > _MOST_STEPS)
        yield Section(
            "From the start to the champion",
            [_FLATTERED, *cut, *(_step(found, candidate, read) for candidate in steps[-_MOST_STEPS:])],
        )
    if found.entries:
        yield Section("Seats", _seats(results))


def candidates_section(results: Results, citations: Citations) -> Iterator[Section]:
    assert results.search
    raced = grouped(
        (row for row in results.rows if row.run.stage == RACE and row.record.attempts),
        lambda row: candidate_of(row.run),
    )
    if results.search.entries:
        yield Section("Every candidate", _candidates(results, raced, citations))


def _race(found: Standings) -> Iterator[Block]:
    race, search = found.race, found.matrix.search
    outcomes = tally(found.records[index].outcome for index in found.entries)
    noise = "not known yet" if race.noise is None else number(race.noise) if race.noise else "nil"
    state = "is still on" if race.ended is None else f"ended in #{race.ended}"
    yield Paragraph(
        f"The race {state}. It has spent {race.spent:,} of {count(search.runs, 'run')} on the start and "
        f"{count(race.proposed, 'candidate')}{outcomes and f' ({outcomes})'}. "
        f"The noise, the standard deviation of one run's score, is {noise}."
    )
    if rule := " ".join(scoring(found.matrix.plan)):
        yield Paragraph(rule)


def _confirmation(found: Confirmed, citations: Citations) -> list[Block]:
    def cell(row: Row) -> Span:
        shown = number(row.score) if row.status == "completed" else row.status
        return citations.entry(row.receipt.index, shown) if row.receipt else shown

    def line(rows: tuple[Row, ...]) -> Line:
        return Line([str(rows[0].run.seed), *map(cell, rows)])

    measured = next((f" {summary.task.metric.name}" for summary in found.cells), "")
    split = "test" if any(summary.rows[0].stage.test for summary in found.cells) else "validation"
    caption = f"Each run's {split}{measured}, on seeds that were drawn when the race ended."
    columns = [Column("Seed"), Column("Champion", numeric=True), Column("Start", numeric=True)]
    pairs = list(zip(*(summary.rows for summary in found.cells), strict=True))
    return [*table(caption, columns, pairs, line, name="confirmation")]


def _step(found: Standings, candidate: CandidateRecord, read: ReadArtifact) -> Section:
    matrix, entry = found.matrix, found.entries[candidate.index]
    said, parent = (
        entry.payload,
        found.entries[candidate.parent].payload if candidate.parent != START else None,
    )
    before, after = (matrix.cell((index,)).settings for index in (candidate.parent, candidate.index))
    settings = describe(
        {name: value for name, value in after.items() if identity(value) != identity(before[name])}
    )
    earlier = parent.files if parent else {}
    files = [
        path
        for path in sorted(earlier.keys() | said.files.keys())
        if earlier.get(path) != said.files.get(path)
    ]
    since = (
        f" Its runs since then have a mean of {number(fresh_score(matrix, candidate))}."
        if candidate.fresh
        else ""
    )
    blocks: list[Block] = [
        Paragraph(said.idea),
        Paragraph(
            f"Proposed by {entry.seat}. It led {candidate_name(candidate.against)} "
            f"by {number(candidate.lead)} over {count(len(candidate.trials), 'run')}.{since}"
            f"{settings and f' It sets {settings}.'}{f' It changes {_listed(files)}.' if files else ''}"
        ),
    ]
    old, new = (_published(found, index, read) for index in (candidate.parent, candidate.index))
    if files and old is not None and new is not None:
        lines = diff(between(old, new)).split("\n")[:-1]
        more = [f"… and {count(len(lines) - _MOST_DIFF_LINES, 'more line')}"] * (
            len(lines) > _MOST_DIFF_LINES
        )
        blocks.append(Listing([line[:300] for line in lines[:_MOST_DIFF_LINES]] + more))
    elif files:
        blocks.append(
            Paragraph(
                [
                    "The code is not published. A seat sees the diff with ",
                    Code(f"seat show '#{candidate.index}'"),
                    ".",
                ]
            )
        )
    return Section(f"Candidate #{candidate.index}", blocks)


def _listed(files: list[str]) -> str:
    return ", ".join(files[:10]) + f" and {len(files) - 10} more" * (len(files) > 10)


def _published(found: Standings, index: int, read: ReadArtifact) -> Changes | None:
    if index == START or not (said := found.entries[index].payload).code:
        return {}
    with suppress(InputError):
        if found.matrix.search.publish and (data := read(said.code.digest)):
            return unpack(data, said.files)
    return None


def _seats(results: Results) -> list[Block]:
    def line(spent: Spending) -> Line:
        counts = (
            f"{each:,}" for each in (spent.candidates, spent.promoted, spent.runs, round(spent.seconds))
        )
        return Line([spent.seat, *counts, number(spent.gain, signed=True), f"{spent.ran:,}"])

    titles = "Candidates", "Promoted", "Their runs", "Their seconds", "Gain", "Runs that it ran"
    caption = (
        "What each seat's candidates spent, and what its steps in the champion's lineage gained, by the runs "
        "after each promotion. These gains are on validation data, and only their sum is confirmed."
    )
    columns = [Column("Seat"), *(Column(title, numeric=True) for title in titles)]
    return [*table(caption, columns, spending(results), line, name="seats")]


def _candidates(results: Results, raced: dict[int, list[Row]], citations: Citations) -> list[Block]:
    assert results.search
    found, used = results.search, use_by_candidate(results)

    def line(candidate: CandidateRecord) -> Line:
        said = found.entries[candidate.index].payload if candidate.index != START else None
        cited = [citations.entry(row.receipt.index) for row in raced.get(candidate.index, []) if row.receipt]
        score = trial_score(found.matrix, candidate) if said else fresh_score(found.matrix, candidate)
        outcome: list[Span] = [
            Mark(candidate.outcome, "better") if candidate.outcome == "promoted" else candidate.outcome
        ]
        return Line(
            [
                candidate_name(candidate.index),
                candidate.seat,
                said.idea[:300] if said else "",
                number(score),
                number(candidate.lead, signed=True),
                [*outcome, candidate.why and f": {candidate.why}"] if said else "",
                *used.get(candidate.index, ("", "")),
                joined(cited, " "),
            ]
        )

    columns = [
        *map(Column, ("Entry", "Seat")),
        Column("Idea", prose=True),
        *(Column(title, numeric=True) for title in ("Selected score", "Lead")),
        Column("Outcome", prose=True),
        *USE,
        RECEIPTS,
    ]
    caption = "In order of proposal. The lead is over the champion of that moment, and more is better."
    caption += " What a shift used is divided equally among its candidates." * any(map(any, used.values()))
    return [
        *table(
            caption, columns, list(found.records.values()), line, name="candidates", limit=_MOST_CANDIDATES
        )
    ]
