"""Operations that hand results on, and the demo."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from ...charter.entries.values import plain
from ...ledger.errors import InputError
from .caller import Caller
from .common import AnyPlanArgument, tally, tell_what_strangers_lack
from .definition import Answer, Param, operation
from .pages import Paged


@operation("report", "report --check", "report sweep --paper paper/", paged=True)
def report(
    caller: Caller,
    plan: AnyPlanArgument = None,
    *,
    check: Annotated[bool, Param("Write nothing; exit 1 unless the documents match the ledger.")] = False,
    paper: Annotated[
        str | None,
        Param(
            "Instead, write figures as PDF, tables and a paragraph of methods under DIR.", "DIR", is_path=True
        ),
    ] = None,
) -> Answer:
    """Render the documents: Markdown, SVG, LaTeX and one HTML page.

    They cover every plan. With PLAN, it also lists that plan's own files.
    """
    seat = caller.seat
    if paper is not None:
        if check:
            raise InputError("--check writes nothing, so it cannot go with --paper")
        files = seat.paper(paper, plan)
        return Answer({"files": files}, files or ["no plan has been registered"])
    rendered = seat.report(check=check)
    if plan:
        # This refuses a plan that does not exist.
        seat.ask(lambda state: state.plan(plan))
    if not check:
        own = [name for name in rendered.documents if plan and name.startswith(f"documents/plans/{plan}/")]
        lines = [*(str(seat.folder / name) for name in own), rendered.page]
    elif rendered.differing:
        lines = [
            *rendered.differing,
            "these differ from what the ledger gives: they are edited, from another release, or older than "
            "its last entries. `seat mirror` renders them again",
        ]
    else:
        lines = [f"all {len(rendered.documents)} documents match the ledger"]
    exit_code = int(check and bool(rendered.differing))
    return Answer(rendered, lines, exit_code, lambda: Paged("documents", rendered.documents, plain(rendered)))


@operation(
    "export sweep --format csv > sweep.csv", "export --what curves > curves.csv", effect="reads", paged=True
)
def export(
    caller: Caller,
    plan: AnyPlanArgument = None,
    *,
    what: Annotated[
        Literal["runs", "curves", "items", "groups"],
        Param(
            "A row for each run (the default), step of its curve, item that it answered, or group of items."
        ),
    ] = "runs",
    format: Annotated[Literal["csv", "json"], Param("By default, CSV.", only_in="command")] = "csv",
) -> Answer:
    """Print runs, curves or items as rows.

    With no PLAN, it covers every plan, and the first column names the plan. Items are read from the
    runs' files on this machine. Their groups are in the ledger.
    """
    from ...templates.export import csv_parts, json_parts

    rows = caller.seat.export_rows(plan, what=what)

    def parts(form: str) -> Iterator[bytes]:
        yield from json_parts(rows) if form == "json" else map(str.encode, csv_parts(rows))

    return Answer(None, text=parts(format), json=parts("json"), brief=lambda: Paged("rows", list(rows)))


@operation("mirror", "mirror --with-source")
def mirror(
    caller: Caller,
    *,
    with_source: Annotated[bool, Param("Publish the code that the plans pin, so anyone can replay.")] = False,
) -> Answer:
    """Render, commit, and push if there is a remote."""
    mirrored = caller.seat.mirror(with_source=with_source)
    if mirrored.pushed_to:
        tell_what_strangers_lack(caller)
    pushed = f"pushed to {mirrored.pushed_to}" if mirrored.pushed_to else "there is no remote to push to"
    lines = [
        f"committed {mirrored.size:,} entries as {mirrored.commit[:12]}; {pushed}",
        f"read {caller.seat.folder / 'documents' / 'report.html'}",
    ]
    return Answer(mirrored, lines)


@operation("demo", "demo --tour", why_no_tool="it makes a study and seats of its own")
def demo(
    caller: Caller,
    folder: Annotated[str | None, Param(metavar="DIR", is_path=True)] = None,
    *,
    tour: Annotated[bool, Param("Stop after the tour, even if the engine is installed.")] = False,
) -> Answer:
    """Run a whole study offline, with keys of its own.

    In a tour of half a minute, scripted agents improve a small program, one of them cheats, and the gain is
    confirmed. With the extra `engine`, it then compares nine learning rules on six small networks.
    """
    from ..demo import demo as run_demo

    with caller.progress(quiet=True) as listener:
        shown = run_demo(None if folder is None else Path(folder), listener, tour_only=tour)
    night = shown.tour.morning
    lines = ["The agents tried:", *(f"  {idea}" for idea in shown.tour.ideas), "", *night.lines[:-1]]
    if shown.receipts:
        lines += [
            "",
            f"The learning rules took {sum(shown.receipts.values())} runs ({tally(shown.receipts)}).",
            f"The auditor's replay of #{shown.replayed} {'agrees' if shown.agrees else 'DISAGREES'}, and the "
            f"audit is {shown.verdict}.",
        ]
    lines += [
        "",
        f"The report is {shown.page}",
        "",
        "Try next:",
        f"  export SEAT_HOME={shlex.quote(shown.home)}  # the demo's keys",
        "  seat serve",
        f"  seat status {'demo' if shown.receipts else night.plan}",
        f"  seat watch{' --as auditor' * bool(shown.receipts)}",
        "  seat verify",
        "Or, in a new shell and your own repository: seat compare --help",
    ]
    return Answer(shown, lines, int(shown.verdict in ("rejected", "incomplete") or not night.passes))
