"""The operation by which a stranger checks a published study."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ...charter.audit.problem import count
from ...charter.state.selection import finite
from ...ledger.errors import InputError, Unavailable
from .caller import Caller
from .common import DeviceOption, table
from .definition import Answer, Param, operation

if TYPE_CHECKING:
    from ...charter.results.replays import ReplayedNumber
    from ..reproducing.outcome import Attempt, Reproduced, ReproducedPlan


def _parse_data(pairs: Sequence[str]) -> dict[str, str]:
    found = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not (name and path and Path(path).expanduser().exists()):
            raise InputError(f"--data takes NAME=PATH, with a file or folder that exists, and not {pair!r}")
        found[name] = str(Path(path).expanduser().absolute())
    return found


@operation(
    "reproduce https://example.org/lab/study.git",
    "reproduce https://example.org/lab/study.git width --data corpus=corpus.txt --yes",
    why_no_tool="only a person should agree to fetch and run a stranger's code",
)
def reproduce(
    caller: Caller,
    url: Annotated[str, Param(metavar="URL")],
    plan: Annotated[str | None, Param(metavar="PLAN")] = None,
    *,
    sample: Annotated[int, Param("Results to draw from each plan. By default, 3.", "N", least=1)] = 3,
    yes: Annotated[bool, Param("Start without asking.", flags=("--yes", "-y"))] = False,
    code: Annotated[str, Param("Your own clone of the code, or its address.", "PATH")] = "",
    data: Annotated[
        dict[str, str] | None, Param("Your own copy of data or an input.", "NAME=PATH", parse=_parse_data)
    ] = None,
    packages: Annotated[
        list[str] | None, Param("Also install this; may repeat.", "PACKAGE", flags=("--with",))
    ] = None,
    trust_names: Annotated[bool, Param("Install packages whose origin was not recorded.")] = False,
    follow: Annotated[
        list[str] | None, Param("Follow such addresses too, as ssh, s3 or file.", "SCHEME")
    ] = None,
    allow: Annotated[
        list[str] | None, Param("Give commands the network, a VARIABLE or a path; or no-sandbox.", "WHAT")
    ] = None,
    against: Annotated[
        str | None, Param("The checkpoint that a paper cites.", "CHECKPOINT", is_path=True)
    ] = None,
    into: Annotated[str | None, Param("Work here, and not in your cache.", "DIR", is_path=True)] = None,
    device: DeviceOption = None,
) -> Answer:
    """Check a published study on this machine. Needs no seat.

    It clones and verifies the study, shows what it would fetch and run, and asks. It then builds the recorded
    environment, and replays a random sample in a sandbox. It exits 0 if the numbers agree, 1 if they do not
    or the audit rejects the plan, and 4 if it could not tell.
    """
    from ..reproducing import reproducer
    from ..reproducing.environments import Choices
    from ..reproducing.hosting import Options
    from ..reproducing.web import Web
    from ..running import allowing

    allowing.allow(allow or [])
    choices = Choices(packages or [], trust_names)
    options = Options(Web(follow or []), code, data or {}, choices, allowing.users_grants())
    with caller.progress(quiet=True) as listener:

        def agree(preview: str) -> None:
            listener.notice(f"{preview}\n")
            if not yes:
                caller.agree("Nothing but the study has been fetched, and nothing has been run.")

        found = reproducer.reproduce(
            url,
            plan,
            options,
            agree,
            listener,
            size=sample,
            into=into,
            against=against,
            device=device,
            home=caller.home,
        )
    is_refuted = found.outcome == "disagrees" or any(one.audit == "rejected" for one in found.plans)
    return Answer(
        found, _lines(found), 1 if is_refuted else Unavailable.exit_code * (found.outcome != "agrees")
    )


def _lines(found: "Reproduced") -> Iterator[str]:
    if rows := [row for attempt in found.attempts for row in _rows(attempt)]:
        yield from (*table(("result", "", "number", "recorded", "replayed", "tolerance", ""), rows), "")
    notes: dict[tuple[str, ...], list[str]] = {}
    for attempt in found.attempts:
        shown = {number.fault for number in attempt.numbers}
        problems = tuple(line for line in attempt.problems if line not in shown)
        for lines in filter(None, [problems, *((line,) for line in attempt.differences)]):
            notes.setdefault(lines, []).append(f"#{attempt.receipt}")
    for (first, *rest), receipts in notes.items():
        yield from (f"{', '.join(receipts)}: {first}", *(f"    {line}" for line in rest))
    yield from [""] * bool(notes)
    for plan in found.plans:
        attempts = [attempt for attempt in found.attempts if attempt.plan == plan.name]
        others = f" Running again cannot test {count(plan.untestable, 'other result')}." * bool(
            attempts and plan.untestable
        )
        yield f"{plan.name}: {_verdict(plan, attempts)}{others} Its audit is {plan.audit}."
    yield from ["The study has no plan, so nothing was compared."] * (not found.plans)
    yield f"All that was fetched and built is in {found.folder}"


def _rows(attempt: "Attempt") -> Iterator[tuple[str, ...]]:
    start = f"#{attempt.receipt}", attempt.run
    for number in attempt.numbers:
        word = "agrees" if number.agrees else "no verdict" if attempt.is_unfaithful else "DISAGREES"
        yield *start, *_values(number), f"{number.tolerance:.3g}", word
    yield from ((*start, *_values(time), "", "no verdict") for time in attempt.times)
    if not (attempt.numbers or attempt.times):
        words = {"incomplete": "not replayed", "disagrees": "DISAGREES"}
        yield *start, "", "", "", "", words.get(attempt.outcome, "ran; no verdict")


def _values(number: "ReplayedNumber") -> tuple[str, ...]:
    values = ((value, finite(value)) for value in (number.said, number.got))
    return number.name, *(str(value) if real is None else f"{real:.8g}" for value, real in values)


def _verdict(plan: "ReproducedPlan", attempts: list["Attempt"]) -> str:
    def those(outcome: str) -> int:
        return sum(attempt.outcome == outcome for attempt in attempts)

    drawn = count(len(attempts), "drawn result")
    if not attempts:
        return "nothing was compared, since it has no result that running again could test."
    if plan.outcome == "disagrees":
        return f"the numbers DISAGREE in {those('disagrees')} of {drawn}."
    if plan.outcome == "incomplete":
        others = f", and {those('agrees')} agreed" * bool(those("agrees"))
        return f"no verdict. {those('incomplete')} of {drawn} could not be replayed as they ran{others}."
    if plan.outcome == "not compared":
        return f"no number was compared. The {drawn} ended alike, but times and NaN get no verdict."
    numbers = [number for attempt in attempts for number in attempt.numbers]
    gap = max(abs((finite(number.said) or 0) - (finite(number.got) or 0)) for number in numbers)
    widest = max(number.tolerance for number in numbers)
    how = f"They differ by at most {gap:.3g}" if gap else "They are identical"
    return (
        f"the numbers agree. It has {count(plan.results, 'result')}, and this compared {those('agrees')}. "
        f"{how}, and the tolerance was at most {widest:.3g}."
    )
