"""The first screen of a plan: its question, each verdict, whether it can be believed, and one figure.

The study's front page shows the same, so a `Brief` is plain data that can be stored between renderings.
"""

from collections.abc import Iterator, Sequence

import msgspec

from ...charter.audit.problem import count
from ...charter.entries.payloads import Verdict
from ...charter.results import Results
from ..analysis.forms.parts import ONE_SEED
from ..analysis.predictions import Judgement
from ..model import Block, Bullets, Figure, Inline, Mark, Paragraph, Section, Span
from ..numbers import number
from . import links
from .phrases import marked, sentence, tally, when_fixed

_MAX_ANSWERS = 12


class Brief(msgspec.Struct, frozen=True):
    question: str
    # One line, or none where the verdicts below are as quick to read.
    summary: list[Span]
    # A verdict each.
    answers: list[Inline]
    # The audit's verdict, and then what a reader must know beside it.
    belief: Inline
    disclosures: list[Inline]
    figure: Figure | None = None


def answer_section(brief: Brief, title: str) -> Section:
    blocks: list[Block] = [
        Paragraph([Mark("The hypothesis."), " ", brief.question]),
        *([Paragraph(brief.summary)] if brief.summary else []),
        Bullets(brief.answers),
        Paragraph(brief.belief),
        Bullets(brief.disclosures),
        *filter(None, [brief.figure]),
    ]
    return Section(title, blocks)


def summary(results: Results, judged: Sequence[Judgement], audit: Verdict) -> list[Span]:
    """Sums up, so that a small screen has every verdict and nobody reads a rejected result unwarned."""
    if len(judged) < 2 and audit != "rejected":
        return []
    fixed = [judgement.verdict for judgement in judged if not judgement.late]
    said = (
        f" Of {count(len(fixed), 'prediction')} fixed {when_fixed(results)}: {tally(fixed)}." if fixed else ""
    )
    return [Mark("In short."), f"{said} The audit's verdict is ", marked(audit), "."]


def shared_caveats(judged: Sequence[Judgement]) -> list[str]:
    """Returns the caveats that every prediction has, which need saying only once."""
    return [
        caveat
        for caveat in (judged[0].caveats if judged else [])
        if all(caveat in own.caveats for own in judged)
    ]


def answers(plan: str, judged: Sequence[Judgement], shown: Sequence[Judgement]) -> list[Inline]:
    """Those that are not `shown` have a table of their own."""
    if not judged:
        return ["The plan makes no prediction, so its results are described and not tested against a claim."]
    shared = shared_caveats(judged)
    numbered = [(at, own) for at, own in enumerate(judged, 1) if any(own is judgement for judgement in shown)]
    said: list[Inline] = [_answer(plan, at, judgement, shared) for at, judgement in numbered[:_MAX_ANSWERS]]
    if rest := shown[_MAX_ANSWERS:]:
        passed = sum(judgement.verdict == "supported" for judgement in rest)
        more = links.details(plan, count(len(rest), "more prediction"), "predictions")
        said.append(["Of ", more, f", the evidence supports {passed:,}."])
    return said


def verdict_words(judgement: Judgement) -> list[Span]:
    return [marked(judgement.verdict), f"{judgement.ending}."]


def _answer(plan: str, at: int, judgement: Judgement, shared: list[str]) -> Inline:
    claim = (
        f"“{judgement.prediction.says.rstrip('. ')}”"
        if judgement.prediction.says
        else f"that {judgement.claim}"
    )
    return [
        links.details(plan, f"Prediction {at}", f"prediction-{at}"),
        f", {claim},{' was made after the results and' if judgement.late else ''} is ",
        *verdict_words(judgement),
        " ",
        " ".join(
            map(sentence, [*_evidence(judgement), *(own for own in judgement.caveats if own not in shared)])
        ),
    ]


def _evidence(judgement: Judgement) -> Iterator[str]:
    part, parts = judgement.deciding, len(judgement.parts)
    assert part
    if part.holds is None:
        yield f"It cannot be judged: {part.reason}"
        return
    if not part.effect and part.reason.endswith(ONE_SEED):
        yield ONE_SEED.capitalize()
    elif parts == 1:
        yield f"What was found: {part.reason}"
    elif part.holds:
        yield f"It holds in all {parts:,} comparisons. The closest: {part.reason}"
    else:
        short = sum(not own.holds for own in judgement.parts)
        some = "any" if short == parts else f"{short:,}"
        example = "That one:" if short == 1 else "For example,"
        yield f"It is not established in {some} of its {parts:,} comparisons. {example} {part.reason}"
    if not (effect := part.effect) or effect.is_cheaper:
        return
    if effect.bound:
        what = "needs a lead of more than" if effect.bound > 0 else "allows it to trail by"
        what = "allows a difference of" if judgement.prediction.equivalent else what
        yield f"The prediction {what} {abs(effect.bound):g}"
    # An interval is two-sided and stands alone, so it can seem to contradict the verdict.
    if (half := effect.gain.half_width) and part.p is not None:
        if (
            part.holds
            and effect.gain.mean - half <= effect.bound
            and not any(cell.diverged.count for cell in part.cells)
        ):
            yield f"The test is one-sided, so it passes though the interval reaches {number(effect.bound)}"
        elif (not part.holds and effect.gain.mean - half > effect.bound) or (
            judgement.evidence == "too thin" and effect.gain.mean + half < effect.bound
        ):
            yield "This interval alone does not decide: the verdict allows for more, like other comparisons"
